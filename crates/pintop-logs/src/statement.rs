//! The rest of an error message: how far it goes, and its errno.

use std::sync::LazyLock;

use pintop_core::evidence::Errno;
use regex::bytes::Regex;

use crate::{
    prefix::opens_message,
    text::Text,
    words::{is_one_of, number, regex},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Rest {
    /// Just past the errno, or else past the last word that belongs to the message.
    pub end: usize,
    pub errno: Option<Errno>,
    /// Its words say that something failed.
    pub failed: bool,
    /// It is a format string in somebody's source, and was never printed.
    pub is_source: bool,
}

/// Words that join a call to its errno. Only these, numbers, arguments and brackets carry a message
/// past a line's end.
const JOINING: &[&str] = &[
    "failed", "fails", "failure", "with", "error", "err", "errno", "says", "reason", "on", "of",
    "for", "in", "to", "at", "size", "length", "len", "bytes", "device", "rank", "rc", "ret",
    "returned", "null", "status", "code", "syndrome", "datatype", "mem_type", "bit", "address",
    "chunk", "tx", "rx", "qp", "create", "memory", "page", "ud", "dc", "verbs", "connect", "",
];

impl Rest {
    /// Reads on from `at`, which is on `line`.
    pub fn after(text: &Text, mut line: usize, at: usize) -> Self {
        let bytes = &text.bytes[..text.bytes.len().min(at + 400)];
        while text.end_of(line) < at {
            line += 1;
        }
        let mut rest = Self {
            end: at,
            ..Self::default()
        };
        let (mut start, mut depth, mut others) = (at, 0usize, 0);
        let mut previous: &[u8] = b"";
        while start < bytes.len() {
            let end = bytes[start..]
                .iter()
                .position(|byte| *byte == b' ')
                .map_or(bytes.len(), |gap| start + gap);
            let word = &bytes[start..end];
            let wrapped = start >= text.end_of(line);
            if start > at
                && (word.first() == Some(&b'-')
                    || word.contains(&b':')
                    || word.first() == Some(&b'['))
                && opens_message(word)
            {
                break;
            }
            // The second is how NVSHMEM's next message begins.
            if wrapped && rest.errno.is_some() || word == b"non-zero" {
                break;
            }
            let adds_the_errno = || {
                ["Reason", "RC", "Err", "err"]
                    .iter()
                    .any(|lead| word.starts_with(lead.as_bytes()))
            };
            if start > at
                && bytes[..start].ends_with(b". ")
                && !adds_the_errno()
                && errno_at(&bytes[start..]).is_none()
            {
                break;
            }
            let is_argument =
                word.first().is_some_and(u8::is_ascii_lowercase) && word.contains(&b'=');
            let (mut plain, mut from) = (depth == 0 && !is_argument, start);
            // The parts of `(ofi_init.c:982:Cannot` and of `errno=12`.
            for part in
                word.split(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'_' | b'%'))
            {
                if let Some(SpeltErrno { errno, length }) = errno_at(&bytes[from..])
                    .or_else(|| in_lower_case(bytes, from))
                    .filter(|_| {
                        !wrapped || from == start || !plain || is_joining(&bytes[start..from])
                    })
                {
                    return Self {
                        end: from + length,
                        errno: Some(errno),
                        ..rest
                    };
                }
                from += part.len() + 1;
                match part {
                    [] => continue,
                    [b'%', b's' | b'm' | b'd' | b'p' | b'z', ..] => rest.is_source = true,
                    [b'0'..=b'9', ..] => {
                        plain = false;
                        let (earlier, following) =
                            (&bytes[..from - part.len() - 1], &bytes[from - 1..]);
                        let errno = numbered_errno(previous, part, earlier, following)
                            .filter(|_| depth == 0 || rest.failed);
                        // Old UCX prints the call's return value, and then a stale errno's text.
                        if errno.is_some() && previous == b"returned" {
                            return Self { end, errno, ..rest };
                        }
                        rest.errno = rest.errno.or(errno);
                    }
                    _ => plain &= !part.iter().any(u8::is_ascii_digit),
                }
                rest.failed |= depth == 0
                    && others < 2
                    && says_failed(previous, part, &bytes[from - 1..], others == 0);
                previous = part;
            }
            if plain
                && !bytes[..start].ends_with(b" for ")
                && !word.starts_with(b"(")
                && start > at
                && !is_joining(word)
            {
                others += 1;
                if wrapped || others > 5 {
                    break;
                }
            }
            for byte in word {
                depth =
                    (depth + usize::from(*byte == b'(')).saturating_sub(usize::from(*byte == b')'));
            }
            (rest.end, start) = (end, end + 1);
        }
        rest
    }
}

/// Where the first word begins by which a line could say that a call failed.
pub fn next_word_of_failure(bytes: &[u8]) -> Option<usize> {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let errnos = Errno::KNOWN
            .iter()
            .flat_map(|(_, name, text)| [*name, *text]);
        let errnos = Vec::from_iter(errnos).join("|").replace(' ', r"\s+");
        let words =
            r"fail|err|unable|cannot|could|(?:returns|is)\W+null|returned|out\s+of\s+memory";
        let numbers = r"(?:ret|rc|status|code)\W+[1-9]|\s\[\d{2,3}\]";
        regex(&format!("{words}|{numbers}|{errnos}"))
    });
    WORDS.find(bytes).map(|it| it.start())
}

/// Whether a word says that a call failed, as `failed=0` and `no error` do not.
fn says_failed(previous: &[u8], word: &[u8], following: &[u8], is_next: bool) -> bool {
    // After other words, the nouns are about something else: `latency error bars`.
    let is_word = is_one_of(word, &["failed", "fails", "fail"])
        || is_next && is_one_of(word, &["failure", "error"])
        || is_one_of(word, &["null"]) && is_one_of(previous, &["returned", "returns", "is"]);
    let separators = following
        .iter()
        .take(3)
        .take_while(|byte| b"=: ".contains(byte));
    let value = following[separators.count()..]
        .split(|byte| b" ,;)".contains(byte))
        .next();
    let is_none = value.is_some_and(|it| {
        is_one_of(
            it,
            &[
                "0",
                "none",
                "false",
                "success",
                "handling",
                "handler",
                "injection",
            ],
        )
    });
    let returned_minus_one = word == b"returned" && following.starts_with(b" -1 ");
    returned_minus_one
        || is_word && !is_none && !is_one_of(previous, &["0", "no", "without", "never", "not"])
}

/// The errno in `errno=12`, `ret -12`, `status: 110` or `failed [110]`.
fn numbered_errno(
    previous: &[u8],
    digits: &[u8],
    earlier: &[u8],
    following: &[u8],
) -> Option<Errno> {
    const HIGHEST: i32 = 133;
    // The next line of a log may begin `ERROR 12-05 10:00:00`.
    let is_a_date = matches!(following, [b'-' | b':' | b'/' | b'.', b'0'..=b'9', ..]);
    let errno = number::<i32>(digits)
        .filter(|it| (1..=HIGHEST).contains(it) && !is_a_date)
        .map(Errno)?;
    // Small numbers are more often a library's own codes.
    let is_known = errno.0 >= Errno::EAGAIN.0 && Errno::KNOWN.iter().any(|(it, ..)| *it == errno);
    let is_bracketed = matches!(
        (earlier.last(), following.first()),
        (Some(b'['), Some(b']')) | (Some(b'('), Some(b')'))
    );
    let is_an_errno = match () {
        _ if is_one_of(previous, &["errno"]) => true,
        // A plain -1 is no errno.
        _ if is_one_of(previous, &["error", "err", "ret", "rc"]) => errno.0 > 1,
        _ if is_one_of(previous, &["status", "returned", "code"]) => is_known,
        _ if is_one_of(previous, &["failed"]) => {
            is_known && (is_bracketed || earlier.ends_with(b": ") || earlier.ends_with(b"-"))
        }
        _ => is_known && is_bracketed && earlier.ends_with(b" ["),
    };
    is_an_errno.then_some(errno)
}

fn is_joining(word: &[u8]) -> bool {
    let word = &word[..word
        .iter()
        .rposition(|byte| !b":,.=-()".contains(byte))
        .map_or(0, |last| last + 1)];
    is_one_of(word, JOINING)
}

struct SpeltErrno {
    errno: Errno,
    length: usize,
}

/// The errno whose text or name these bytes begin with.
fn errno_at(bytes: &[u8]) -> Option<SpeltErrno> {
    let first = *bytes.first().filter(|first| first.is_ascii_uppercase())?;
    // musl's wording comes last.
    let each = Errno::KNOWN
        .iter()
        .chain(&[(Errno::ENOMEM, "ENOMEM", "Out of memory")]);
    let mut texts = each
        .map(|(errno, name, text)| (*errno, if first == b'E' { name } else { text }.as_bytes()));
    texts
        .find(|(_, text)| text[0] == first && bytes.starts_with(text))
        .map(|(errno, text)| SpeltErrno {
            errno,
            length: text.len(),
        })
}

/// Go writes `failed: cannot allocate memory`.
fn in_lower_case(bytes: &[u8], at: usize) -> Option<SpeltErrno> {
    let rest = Some(&bytes[at..]).filter(|_| bytes[..at].ends_with(b": "))?;
    Errno::KNOWN.iter().find_map(|(errno, _, text)| {
        let (errno, length) = (*errno, text.len());
        let is_it = rest.get(..length)?.eq_ignore_ascii_case(text.as_bytes());
        is_it.then_some(SpeltErrno { errno, length })
    })
}

/// The errno in a field such as `Cannot allocate memory (errno=12)`, `errno=12` or `12`.
pub fn errno_in(field: &[u8]) -> Option<Errno> {
    errno_at(field)
        .map(|spelt| spelt.errno)
        .or_else(|| number(field.strip_prefix(b"errno=").unwrap_or(field)).map(Errno))
}

/// The value of a field of a help block: all that follows its label.
pub fn field<'a>(block: &'a [u8], labels: &[&str]) -> Option<&'a [u8]> {
    labels
        .iter()
        .filter(|label| label.len() <= block.len())
        .find_map(|label| {
            Some(&block[memchr::memmem::find(block, label.as_bytes())? + label.len()..])
        })
}
