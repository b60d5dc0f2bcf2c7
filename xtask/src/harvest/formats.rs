//! The error messages in a library's source or binary, filled in and dressed as it prints them.

use std::{collections::BTreeMap, fs, path::Path, sync::LazyLock};

use anyhow::{Context, Result};
use regex::{Captures, Regex};
use walkdir::WalkDir;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Library {
    Nccl,
    Ucx,
    Libfabric,
    OpenMpi,
}

pub struct Message {
    /// The file, from the top of the tree.
    pub source: String,
    pub text: String,
    /// With the library's prefix.
    pub printed: String,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

impl Library {
    fn macros(self) -> &'static str {
        match self {
            Self::Nccl => "WARN",
            Self::Ucx => "ucs_error|ucs_fatal",
            Self::Libfabric => r"[A-Z0-9_]+_WARN(?:_ONCE|_SPARSE)?",
            Self::OpenMpi => "BTL_ERROR|PML_UCX_ERROR|MCA_COMMON_UCX_ERROR",
        }
    }

    fn print(self, by_macro: &str, source: &str, text: &str) -> String {
        let file = source.rsplit('/').next().unwrap_or(source);
        let rule = "-".repeat(74);
        match (self, by_macro) {
            (Self::Nccl, _) => format!(
                "gpu4:4100:4200 [1] {}:120 NCCL WARN {text}",
                source.trim_start_matches("src/")
            ),
            (Self::Ucx, "ucs_fatal") => format!("[cn2:4100:0:4100] {file}:120  Fatal: {text}"),
            (Self::Ucx, _) => {
                format!("[1700000000.000001] [cn2:4100:0] {file}:120  UCX  ERROR {text}")
            }
            (Self::Libfabric, _) => {
                format!("libfabric:4100:1700000000::verbs:core:a_function():120<warn> {text}")
            }
            (Self::OpenMpi, "help") => format!("{rule}\n{text}\n{rule}"),
            (Self::OpenMpi, "BTL_ERROR") => {
                format!("[cn2][[5120,1],4][{file}:120:a_function] {text}")
            }
            (Self::OpenMpi, _) => format!("[cn2:04100] {file}:120  Error: {text}"),
        }
    }
}

/// Each distinct message once. `path` is a source tree or a binary.
pub fn harvest(library: Library, path: &Path) -> Result<Vec<Message>> {
    let call = pattern(&format!(
        r#"\b({})\s*\([^";]{{0,200}}((?:"(?:[^"\\]|\\[\s\S])*"[\s\\]*(?:PRI\w+\s*)?)+)"#,
        library.macros()
    ));
    let is_shipped = |name: &str| {
        !name.starts_with("windows")
            && ![
                "test",
                "tests",
                "fabtests",
                "examples",
                "contrib",
                "3rd-party",
                ".git",
            ]
            .contains(&name)
    };
    let files = WalkDir::new(path).sort_by_file_name().into_iter();
    let mut found = BTreeMap::new();
    for file in files.filter_entry(|it| is_shipped(&it.file_name().to_string_lossy())) {
        let file = file?;
        let source = file
            .path()
            .strip_prefix(path)?
            .to_string_lossy()
            .into_owned();
        let read = || -> Result<String> {
            let bytes = fs::read(file.path()).with_context(|| format!("reading {source}"))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let is_help = file.file_name().to_string_lossy().starts_with("help-");
        let formats = match source.rsplit('.').next() {
            _ if !file.file_type().is_file() => continue,
            _ if file.depth() == 0 => in_a_binary(&read()?),
            Some("txt") if is_help => in_help(&read()?),
            Some("c" | "cc" | "h" | "inl" | "cu") => (call.captures_iter(&read()?))
                .map(|it| (it[1].to_owned(), joined(&it[2])))
                .collect(),
            _ => continue,
        };
        let source = if file.depth() == 0 {
            "unknown.c".into()
        } else {
            source
        };
        for (by_macro, format) in formats.into_iter().filter(|(_, it)| has_words(it)) {
            let text = filled(&format).trim().to_owned();
            let printed = library.print(&by_macro, &source, &text);
            let source = source.clone();
            found.entry(format).or_insert(Message {
                source,
                text,
                printed,
            });
        }
    }
    Ok(found.into_values().collect())
}

/// A format such as `%s` only passes another's words on.
fn has_words(format: &str) -> bool {
    CONVERSION
        .replace_all(format, "")
        .chars()
        .filter(char::is_ascii_alphabetic)
        .count()
        >= 4
}

/// Adjacent string literals as one.
fn joined(literals: &str) -> String {
    static PART: LazyLock<Regex> = LazyLock::new(|| pattern(r#""((?:[^"\\]|\\[\s\S])*)"|PRI(\w)"#));
    let parts = PART.captures_iter(literals);
    let text: String = parts
        .filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str()))
        .collect();
    let escapes = [
        ("\\\n", ""),
        ("\\n", "\n"),
        ("\\t", " "),
        ("\\\"", "\""),
        ("\\'", "'"),
    ];
    escapes
        .iter()
        .fold(text, |text, (from, to)| text.replace(from, to))
}

/// The topics of a help file, but for the texts of `--help` and `--version`.
fn in_help(file: &str) -> Vec<(String, String)> {
    let lines: Vec<&str> = file.lines().filter(|line| !line.starts_with('#')).collect();
    let is_a_title = |line: &str| line.starts_with('[') && line.trim_end().ends_with(']');
    let is_asked_for = |title: &str| {
        ["usage", "version]", "help]"]
            .iter()
            .any(|it| title.contains(it))
    };
    let topics = lines.chunk_by(|_, next| !is_a_title(next));
    let errors = topics.filter(|topic| is_a_title(topic[0]) && !is_asked_for(topic[0]));
    errors
        .map(|topic| ("help".into(), topic[1..].join("\n")))
        .collect()
}

/// A binary does not say at which level it prints a string, so these go by their words.
fn in_a_binary(file: &str) -> Vec<(String, String)> {
    let trouble = pattern(r"(?i)\b(?:fail(?:ed|ure)|unable|could not|cannot|invalid|error)\b");
    let strings = file
        .split('\0')
        .filter(|it| it.is_ascii() && !it.trim().contains(char::is_control));
    let errors = strings.filter(|it| it.contains(' ') && it.len() < 400 && trouble.is_match(it));
    errors.map(|it| (String::new(), it.to_owned())).collect()
}

static CONVERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"%[-#0 +]*[\d*]*(?:\.[\d*]+)?[hlzjt]*([a-zA-Z%])"));

fn filled(format: &str) -> String {
    let value = |conversion: &Captures| match &conversion[1] {
        "%" => "%",
        "s" => "name",
        "m" => "Invalid argument",
        "p" => "0x7f0000001000",
        "c" => "c",
        _ => "3",
    };
    CONVERSION.replace_all(format, value).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_joined_filled_and_given_its_prefix() {
        let tree = tempfile::tempdir().unwrap();
        let code = "WARN(\"%s\", why);\nINFO(\"fine\");\nWARN(\"lost %\" PRIu64 \" of \"\n \"%-4d at %p: %m\\n\", a, b, c);";
        fs::write(tree.path().join("ring.cc"), code).unwrap();
        let found = harvest(Library::Nccl, tree.path()).unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| &it.printed)),
            [
                "gpu4:4100:4200 [1] ring.cc:120 NCCL WARN lost 3 of 3 at 0x7f0000001000: Invalid argument"
            ]
        );
    }
}
