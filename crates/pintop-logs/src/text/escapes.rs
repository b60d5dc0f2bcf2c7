//! Colours, entities and backslashes, which terminals, web pages and programs add to text.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

/// A colour whose escape character was spelt out or lost: `\u001b[31m`, `^[[0m`, `[1;31m`.
static SPELT_COLOUR: LazyLock<Regex> = LazyLock::new(|| {
    let escape = r"(?:\\+(?:u001[bB]|x1[bB]|0?33|e)|\^\[|#033|<0x1[bB]>|ESC|␛|\x{FFFD})";
    Regex::new(&format!(
        r"{escape}\\?\[[0-9;]*[mK]|\\?\[[0-9]{{1,2}}(?:;[0-9]{{1,3}})*m"
    ))
    .expect("the pattern is fixed")
});

/// The line in printable ASCII, with tabs. A carriage return, or a `\n` that was spelt out, becomes
/// a line break.
pub fn plain(raw: &[u8]) -> Cow<'_, [u8]> {
    // Folded without branches, so that it is vectorised: most lines are plain already.
    let is_odd = raw.iter().fold(false, |is_odd, &byte| {
        is_odd | !(b' '..=b'~').contains(&byte) | matches!(byte, b'&' | b'\\')
    });
    let ends_a_colour = |at: usize| at > 1 && matches!(raw[at - 1], b'0'..=b'9' | b'[');
    if !is_odd && !memchr::memchr_iter(b'm', raw).any(ends_a_colour) {
        return raw.into();
    }
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(raw)).to_string();
    let text = SPELT_COLOUR.replace_all(&text, "");
    let text = html_escape::decode_html_entities(&text);
    let mut plain = Vec::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let is_escaped = |next: &char| next.is_ascii_punctuation() || "nrt".contains(*next);
        plain.extend(match character {
            '\\' => match characters.next_if(is_escaped) {
                Some('n' | 'r') => Some(b'\n'),
                Some('t') => Some(b'\t'),
                escaped => Some(escaped.unwrap_or('\\') as u8),
            },
            _ => ascii(character),
        });
    }
    plain.into()
}

/// Whether cleaning is sure to leave the first of these bytes in its place, whatever the line is.
/// Anything else may begin an escape, a colour, quoting or a wider gap, or end a JSON string.
pub fn is_left_as_it_is(bytes: &[u8]) -> bool {
    match bytes {
        [b'\\' | b'&' | b'>' | b'"' | b'[' | b'^' | b'#' | b'<', ..] => false,
        [b'E', b'S', b'C', ..] => false,
        [b' ', next, ..] => next.is_ascii_graphic(),
        [byte, ..] => byte.is_ascii_graphic(),
        [] => false,
    }
}

/// Mail programs and web pages put typographer's marks in place of plain ones.
fn ascii(character: char) -> Option<u8> {
    match character {
        ' '..='~' | '\t' => Some(character as u8),
        '\n' | '\r' => Some(b'\n'),
        '\u{2018}' | '\u{2019}' => Some(b'\''),
        '\u{201c}' | '\u{201d}' => Some(b'"'),
        '\u{2013}' => Some(b'-'),
        _ if character.is_alphanumeric() => Some(b'?'),
        _ => character.is_whitespace().then_some(b' '),
    }
}
