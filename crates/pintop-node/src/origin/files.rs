//! Configuration files, line by line.

use std::fmt;

use pintop_core::remedy::FileLine;

use crate::root::Root;

/// A line of a configuration file.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigLine {
    pub file: String,
    pub line: usize,
    pub text: String,
}

impl ConfigLine {
    pub fn at(&self) -> FileLine {
        FileLine {
            file: self.file.clone(),
            line: self.line,
        }
    }
}

impl fmt::Display for ConfigLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A file's lines without their comments, and with single spaces; `None` if it cannot be read.
pub fn lines(root: &Root, file: &str) -> Option<Vec<ConfigLine>> {
    let text = root.text(file).ok()?;
    let each = text.lines().zip(1..).map(|(text, line)| {
        let words: Vec<&str> = text
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        ConfigLine {
            file: file.to_owned(),
            line,
            text: words.join(" "),
        }
    });
    Some(each.filter(|place| !place.text.is_empty()).collect())
}

/// The paths in a directory that end so, in order.
pub fn files(root: &Root, directory: &str, ending: &str) -> Vec<String> {
    let names = root
        .names(directory)
        .into_iter()
        .filter(|name| name.ends_with(ending) && !name.starts_with('.'));
    names.map(|name| format!("{directory}/{name}")).collect()
}
