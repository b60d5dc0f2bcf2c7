//! Inside a crate no two modules need each other, directly or through others.
//!
//! A module is a file. It needs the files that define what it names, however many re-exports lie
//! between. Unit tests are left out. The source is read as tokens, so macros count too.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module's names from the crate's root, or a path as the source has it.
type Names = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each `use` brings in, by the name that it gets.
    imports: BTreeMap<String, Names>,
    globs: Vec<Names>,
    defined: BTreeSet<String>,
    /// Every path that the module uses itself, as a `pub use` does not.
    paths: Vec<Names>,
}

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(it)) if it == word)
}

fn is_mark(token: Option<&TokenTree>, mark: char) -> bool {
    matches!(token, Some(TokenTree::Punct(it)) if it.as_char() == mark)
}

/// The paths that begin here, each with the name that it brings in, and the tokens after them.
fn paths<'a>(
    mut tokens: &'a [TokenTree],
    mut path: Names,
    found: &mut Vec<(Names, String)>,
) -> &'a [TokenTree] {
    loop {
        match tokens.first() {
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                let inner = Vec::from_iter(group.stream());
                for part in inner.split(|it| is_mark(Some(it), ',')) {
                    if !part.is_empty() {
                        paths(part, path.clone(), found);
                    }
                }
                return &tokens[1..];
            }
            Some(TokenTree::Ident(name)) if name == "self" && !path.is_empty() => {}
            Some(TokenTree::Ident(name)) => path.push(name.to_string()),
            token if is_mark(token, '*') => {
                found.push((path, "*".into()));
                return &tokens[1..];
            }
            _ => break,
        }
        tokens = &tokens[1..];
        if !is_mark(tokens.first(), ':') || !is_mark(tokens.get(1), ':') {
            break;
        }
        tokens = &tokens[2..];
    }
    let name = match tokens {
        [word, name, ..] if is_word(Some(word), "as") => name.to_string(),
        _ => path.last().cloned().unwrap_or_default(),
    };
    found.push((path, name));
    tokens
}

impl Module {
    fn read(&mut self, source: TokenStream) {
        const DEFINING: &str = "fn struct enum trait type const static";
        let all = Vec::from_iter(source);
        let (mut tokens, mut is_public) = (&all[..], false);
        while let [token, rest @ ..] = tokens {
            let mut found = Vec::new();
            tokens = match token {
                TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                    let is_the_end = |it: &TokenTree| match it {
                        TokenTree::Group(it) => it.delimiter() == Delimiter::Brace,
                        _ => is_mark(Some(it), ';'),
                    };
                    &rest[rest.iter().position(is_the_end).map_or(0, |it| it + 1)..]
                }
                TokenTree::Group(group) => {
                    self.read(group.stream());
                    rest
                }
                TokenTree::Ident(word) if word == "use" => {
                    let rest = paths(rest, Names::new(), &mut found);
                    for (path, name) in &found {
                        match name.as_str() {
                            "*" => self.globs.push(path.clone()),
                            _ => drop(self.imports.insert(name.clone(), path.clone())),
                        }
                    }
                    found.retain(|_| !is_public);
                    rest
                }
                TokenTree::Ident(_) if is_mark(rest.first(), ':') && is_mark(rest.get(1), ':') => {
                    paths(tokens, Names::new(), &mut found)
                }
                TokenTree::Ident(word) => {
                    if DEFINING.split(' ').any(|it| word == it) {
                        self.defined.extend(rest.first().map(TokenTree::to_string));
                    } else if self.imports.contains_key(&word.to_string()) {
                        // A module may use what it also re-exports.
                        found.push((vec![word.to_string()], String::new()));
                    }
                    rest
                }
                _ => rest,
            };
            is_public =
                is_word(Some(token), "pub") || is_public && matches!(token, TokenTree::Group(_));
            self.paths.extend(found.into_iter().map(|(path, _)| path));
        }
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn add(&mut self, names: Names, source: &str) {
        self.0
            .entry(names)
            .or_default()
            .read(source.parse().unwrap());
    }

    fn add_directory(&mut self, directory: &Path, parent: &[String]) {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let names = match name {
                "tests" | "bin" => continue,
                // A library's program is another crate.
                "main" if path.with_file_name("lib.rs").exists() => continue,
                "lib" | "main" | "mod" => parent.to_vec(),
                _ => [parent, &[name.into()]].concat(),
            };
            if path.is_dir() {
                self.add_directory(&path, &names);
            } else if path.extension().is_some_and(|it| it == "rs") {
                self.add(names, &fs::read_to_string(path).unwrap());
            }
        }
    }

    /// The module that a path names, or that defines what it names. `None` for another crate's.
    fn owner(&self, from: &[String], path: &[String], steps: usize) -> Option<Names> {
        let Some((name, rest)) = path.split_first() else {
            return Some(from.to_vec());
        };
        let (module, steps) = (self.0.get(from)?, steps.checked_sub(1)?);
        let child = [from, &path[..1]].concat();
        let import = module.imports.get(name);
        match name.as_str() {
            "crate" => self.owner(&[], rest, steps),
            "self" => self.owner(from, rest, steps),
            "super" => self.owner(from.split_last()?.1, rest, steps),
            // A function may have the name of the module that it is re-exported from.
            _ if self.0.contains_key(&child) && (import.is_none() || !rest.is_empty()) => {
                self.owner(&child, rest, steps)
            }
            _ if import.is_some() => self.owner(from, &[import?, rest].concat(), steps),
            _ if module.defined.contains(name) => Some(from.to_vec()),
            _ => module.globs.iter().find_map(|glob| {
                let source = self.owner(from, glob, steps / 2)?;
                self.owner(&source, path, steps / 2)
                    .filter(|_| source != from)
            }),
        }
    }

    /// The shortest circle through each module that is on one.
    fn circles(&self) -> BTreeSet<String> {
        let needs_of = |(names, module): (&Names, &Module)| {
            let owners = module
                .paths
                .iter()
                .filter_map(|it| self.owner(names, it, 32));
            (names.clone(), owners.filter(|it| it != names).collect())
        };
        let needs: BTreeMap<Names, BTreeSet<Names>> = self.0.iter().map(needs_of).collect();
        let circle_through = |start: &Names| {
            let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
            while let Some(way) = ways.pop_front() {
                for next in needs.get(way[way.len() - 1]).into_iter().flatten() {
                    if next == start {
                        let mut names = Vec::from_iter(
                            way.iter().map(|it| format!("crate::{}", it.join("::"))),
                        );
                        let first = (0..names.len()).min_by_key(|at| &names[*at])?;
                        names.rotate_left(first);
                        return Some(names.join(" > "));
                    } else if seen.insert(next) {
                        ways.push_back([&way[..], &[next]].concat());
                    }
                }
            }
            None
        };
        needs.keys().filter_map(circle_through).collect()
    }
}

#[test]
fn no_two_modules_of_a_crate_need_each_other() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let crates = fs::read_dir(workspace.join("crates")).unwrap();
    let others = ["xtask", "lab", "lab/src/bin/bench", "fuzz"].map(|it| workspace.join(it));
    let (mut circles, mut modules) = (Vec::new(), 0);
    for root in crates.map(|it| it.unwrap().path()).chain(others) {
        let mut found = Crate::default();
        let sources = Some(root.join("src")).filter(|it| it.exists());
        found.add_directory(&sources.unwrap_or(root.clone()), &[]);
        modules += found.0.len();
        let name = root.file_name().unwrap().display();
        circles.extend(found.circles().iter().map(|it| format!("{name}: {it}")));
    }
    assert!(modules > 300, "{modules}");
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_seen_through_re_exports_globs_and_macros_but_not_through_tests() {
    let circles = |b: &str| {
        let mut sample = Crate::default();
        for (names, source) in [
            ("", "pub use a::{inner::Left as Renamed}; pub use b::*;"),
            ("a", "pub mod inner;"),
            ("a inner", "use crate::right; pub struct Left;"),
            ("b", &format!("pub fn right() {{}} {b}")),
        ] {
            sample.add(names.split_whitespace().map(String::from).collect(), source);
        }
        Vec::from_iter(sample.circles())
    };
    for closing in [
        "use crate::Renamed;",
        "use super::a::{self, inner::*};",
        "use crate::a; fn f() { a::inner::Left; }",
        r#"fn f() { println!("{:?}", crate::a::inner::Left); }"#,
    ] {
        assert_eq!(
            circles(closing),
            ["crate::a::inner > crate::b"],
            "{closing}"
        );
    }
    for harmless in [
        "",
        "use other::Renamed;",
        "#[cfg(test)] mod tests { use crate::Renamed; }",
    ] {
        assert!(circles(harmless).is_empty(), "{harmless}");
    }
}
