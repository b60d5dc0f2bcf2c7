//! The rest of an error message: how far it goes, its errno, and what the call had asked for.

use std::sync::LazyLock;

use pintop_core::{
    evidence::{CallKind, Errno, Memory, MemoryKind, Request},
    units::{Address, Bytes},
};
use regex::bytes::Regex;

use crate::{
    catalog::regex,
    clean::Text,
    prefix::{number, opens_message},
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
    "chunk", "tx", "rx", "qp", "create", "memory", "page", "",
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
        let (mut start, mut depth, mut others, mut keyed) = (at, 0usize, 0, None);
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
                if let Some((errno, length)) = errno_at(&bytes[from..]).filter(|_| {
                    !wrapped || from == start || !plain || is_joining(&bytes[start..from])
                }) {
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
                        // The next line of a log may begin `ERROR 12-05 10:00:00`.
                        let is_date = matches!(
                            bytes[from - 1..],
                            [b'-' | b':' | b'/' | b'.', b'0'..=b'9', ..]
                        );
                        let value = number::<i32>(part).filter(|value| {
                            !is_date && keyed.is_some_and(|least| (least..134).contains(value))
                        });
                        rest.errno = rest.errno.or(value.map(Errno));
                    }
                    _ => plain &= !part.iter().any(u8::is_ascii_digit),
                }
                let is = |names: &[&str]| {
                    names
                        .iter()
                        .any(|name| part.eq_ignore_ascii_case(name.as_bytes()))
                };
                rest.failed |= depth == 0
                    && others < 2
                    && is(&["failed", "fails", "failure", "fail", "error", "null"]);
                // A plain -1 is no errno.
                keyed = if is(&["errno"]) {
                    Some(1)
                } else {
                    is(&["error", "err", "ret", "rc"]).then_some(2)
                };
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

fn is_joining(word: &[u8]) -> bool {
    let word = &word[..word
        .iter()
        .rposition(|byte| !b":,.=-()".contains(byte))
        .map_or(0, |last| last + 1)];
    JOINING
        .iter()
        .any(|joining| word.eq_ignore_ascii_case(joining.as_bytes()))
}

/// The errno whose text or name these bytes begin with, and that text's length.
fn errno_at(bytes: &[u8]) -> Option<(Errno, usize)> {
    let first = *bytes.first().filter(|first| first.is_ascii_uppercase())?;
    // musl's wording comes last.
    let each = Errno::KNOWN
        .iter()
        .chain(&[(Errno::ENOMEM, "ENOMEM", "Out of memory")]);
    let mut texts = each
        .map(|(errno, name, text)| (*errno, if first == b'E' { name } else { text }.as_bytes()));
    texts
        .find(|(_, text)| text[0] == first && bytes.starts_with(text))
        .map(|(errno, text)| (errno, text.len()))
}

/// The errno in a field such as `Cannot allocate memory (errno=12)` or `errno=12`.
pub fn errno_in(field: &[u8]) -> Option<Errno> {
    errno_at(field)
        .map(|(errno, _)| errno)
        .or_else(|| number(field.strip_prefix(b"errno=")?).map(Errno))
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

/// The name that these bytes begin with.
pub fn name_at(bytes: &[u8]) -> &str {
    let length = bytes
        .iter()
        .take(64)
        .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
        .count();
    str::from_utf8(&bytes[..length]).unwrap_or_default()
}

/// Whether a word names a device, as `mlx5_0` does and `mlx5_core` does not.
pub fn is_device(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let stems = [
        "mlx4_",
        "mlx5_",
        "mlx5_bond_",
        "mlx5_ib",
        "mthca",
        "qib",
        "hfi1_",
        "irdma",
        "bnxt_re",
        "rxe",
        "siw",
        "efa_",
    ];
    stem.len() < name.len()
        && (stems.contains(&stem) || stem.starts_with("rdmap") && stem.ends_with('s'))
}

pub fn device_in(statement: &[u8]) -> Option<String> {
    let mut words = statement
        .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
        .map(name_at);
    words.find(|word| is_device(word)).map(str::to_owned)
}

static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\b(address|addr|ptr|buf|memory|length|len|size|MR of|access|exp_access|cqe|wr|sge|inl|mem_type bit|type)(?: = |[=:] ?| )(0x[0-9a-f]+|\d+)\b(?: \((\w+))?",
    )
});

/// The arguments that a message states for a call that makes this.
pub fn request(statement: &[u8], makes: CallKind) -> Request {
    let mut request = Request::default();
    let memory = |kind| {
        Some(Memory {
            kind,
            permissions: None,
            path: None,
        })
    };
    for found in ARGUMENT.captures_iter(statement) {
        let value = match name_at(&found[2]).strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok(),
            None => number(&found[2]),
        };
        let Some(value) = value else { continue };
        match (&found[1].to_ascii_lowercase()[..], makes.is_queue()) {
            (b"address" | b"addr" | b"ptr" | b"buf" | b"memory", false)
                if found[2].starts_with(b"0x") =>
            {
                request.address.get_or_insert(Address(value));
            }
            (b"length" | b"len" | b"size" | b"mr of", false) => {
                request.length = request.length.or(Some(Bytes(value)))
            }
            (b"access", false) => request.access = u32::try_from(value).ok(),
            // UCX's bit 0 and NCCL's type 1 are host memory.
            (b"mem_type bit", false) if value > 1 => request.memory = memory(MemoryKind::Gpu),
            (b"type", false) if value == 2 => request.memory = memory(MemoryKind::Gpu),
            (b"cqe" | b"wr" | b"size", true) => request.depth = request.depth.max(Some(value)),
            (b"sge", true) => request.sge = request.sge.max(Some(value)),
            (b"inl", true) => request.inline = Some(value),
            _ => {}
        }
        if found
            .get(3)
            .is_some_and(|kind| [&b"cuda"[..], b"rocm", b"ze"].contains(&kind.as_bytes()))
        {
            request.memory = memory(MemoryKind::Gpu);
        }
    }
    request
}
