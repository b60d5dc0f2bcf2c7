//! Whole files of procfs for fixtures, since their parsers require every usual line.

use std::fs;

/// This machine's own file, with these lines first, in place of those that have the same keys.
pub fn like_ours(file: &str, lines: &str) -> String {
    let key = |line: &str| {
        line.split(':')
            .next()?
            .split("  ")
            .next()
            .map(str::to_owned)
    };
    let ours = fs::read_to_string(file).unwrap();
    let kept = ours
        .lines()
        .filter(|line| lines.lines().all(|new| key(new) != key(line)));
    lines
        .lines()
        .chain(kept)
        .map(|line| format!("{line}\n"))
        .collect()
}
