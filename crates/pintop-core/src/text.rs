//! Text from jobs and logs, made safe to show.

use std::{borrow::Cow, collections::BTreeMap};

/// Escapes whatever could drive a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let drives =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(drives) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if drives(c) {
                c.escape_default().collect()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Quotes a word for a command that the user will paste into a shell.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |text| quoter.quote(text).unwrap_or_default();
    // A comma needs no quotes, and lists such as `dc,sm,self` read better without.
    match word.split(',').all(|part| quote(part) == part) {
        true => word.into(),
        false => quote(word),
    }
}

/// `0-3,7`, with numbers padded to `width`; at most `most` runs, then an ellipsis.
pub fn ranges(numbers: impl IntoIterator<Item = u64>, width: usize, most: usize) -> String {
    let mut numbers: Vec<u64> = numbers.into_iter().collect();
    numbers.sort_unstable();
    numbers.dedup();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first:0width$}-{last:0width$}"),
        _ => format!("{:0width$}", run[0]),
    });
    abridged(runs, most, ",")
}

/// `node[017,148],login1`, as Slurm and pdsh write it; at most `most` runs in each pair of
/// brackets.
pub fn host_list<'a>(hosts: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    let mut families: BTreeMap<(&str, usize), Vec<u64>> = BTreeMap::new();
    for host in hosts {
        let stem = host.trim_end_matches(|c: char| c.is_ascii_digit());
        match host[stem.len()..].parse() {
            Ok(number) => families
                .entry((stem, host.len() - stem.len()))
                .or_default()
                .push(number),
            Err(_) => drop(families.entry((host, 0)).or_default()),
        }
    }
    let names =
        families.into_iter().map(
            |((stem, width), numbers)| match ranges(numbers, width, most) {
                list if list.contains([',', '-']) => format!("{stem}[{list}]"),
                one => format!("{stem}{one}"),
            },
        );
    abridged(names, most, ",")
}

/// Joins the first `most` items, and marks that there were more.
pub fn abridged(items: impl IntoIterator<Item = String>, most: usize, separator: &str) -> String {
    let mut shown: Vec<String> = items.into_iter().take(most.saturating_add(1)).collect();
    if shown.len() > most {
        shown[most] = "...".into();
    }
    shown.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_cannot_reach_the_terminal() {
        assert_eq!(
            printable("a\x1b[2J\n\u{9b}\u{202e}é"),
            "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é"
        );
    }

    #[test]
    fn a_word_stays_one_word_in_a_shell() {
        assert_eq!(shell_word("out/a-1"), "out/a-1");
        for word in ["a; rm 'x'", "{a,b}", "", "dc,,$(id)"] {
            assert_eq!(shlex::split(&shell_word(word)).unwrap(), [word]);
        }
        assert_eq!(shell_word("{a,b}"), "'{a,b}'");
    }

    #[test]
    fn hosts_fold_as_slurm_folds_them() {
        assert_eq!(
            host_list(["node148", "node017", "node018", "login", "n1"], 9),
            "login,n1,node[017-018,148]"
        );
        assert_eq!(ranges([1, 3, 5, 7], 0, 2), "1,3,...");
    }
}
