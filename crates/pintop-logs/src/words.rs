//! Numbers, names and hosts in a log's words.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// For the patterns in this crate and in the tables. They match in any case.
pub fn regex(pattern: &str) -> Regex {
    RegexBuilder::new(pattern)
        .unicode(false)
        .case_insensitive(true)
        .build()
        .expect("the tests compile each pattern")
}

/// In any case.
pub fn is_one_of(word: &[u8], list: &[&str]) -> bool {
    (list.iter()).any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
}

pub fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn number<T: TryFrom<u64>>(digits: &[u8]) -> Option<T> {
    let add = |sum: u64, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| sum * 10 + u64::from(byte - b'0'))
    };
    (1..=19)
        .contains(&digits.len())
        .then(|| digits.iter().try_fold(0, add))??
        .try_into()
        .ok()
}

/// Decimal, or hexadecimal after `0x`.
pub fn number_in_either_base<T: TryFrom<u64>>(digits: &[u8]) -> Option<T> {
    match digits.strip_prefix(b"0x") {
        Some(hex) => u64::from_str_radix(name_at(hex), 16).ok()?.try_into().ok(),
        None => number(digits),
    }
}

pub fn leading_number<T: TryFrom<u64>>(bytes: &[u8]) -> Option<T> {
    let digits = bytes.iter().take_while(|byte| byte.is_ascii_digit());
    number(&bytes[..digits.count()])
}

/// What comes before the first `at`, and what comes after it.
pub fn split(bytes: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    let index = bytes.iter().position(|byte| *byte == at)?;
    Some((&bytes[..index], &bytes[index + 1..]))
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

/// `2024-05-01`, `12:00:01.5` or `2024-05-01T12:00:01Z`
pub fn is_clock(word: &[u8]) -> bool {
    matches!(
        word,
        [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, ..] | [_, _, b':', _, _, b':', _, _, ..]
    ) && word
        .iter()
        .all(|byte| byte.is_ascii_digit() || b"-:.,+TZ".contains(byte))
}

/// Whether a name can be a host's, in a place where a library prints one.
pub fn may_be_a_host(name: &[u8]) -> bool {
    const SOURCES: &[&str] = &[
        "c", "cc", "cpp", "cxx", "h", "hpp", "cu", "cuh", "inl", "py", "rs", "go", "jl", "java",
        "f", "f90", "sh", "x", "exe", "out", "log",
    ];
    let is_a_file = name
        .iter()
        .rposition(|byte| *byte == b'.')
        .is_some_and(|dot| is_one_of(&name[dot + 1..], SOURCES));
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
    (1..=253).contains(&name.len())
        && name.iter().all(is_allowed)
        && !name.iter().all(u8::is_ascii_digit)
        && !is_a_file
        && !is_clock(name)
}

/// Whether a name is surely a host's, in a place where `python3` or `epoch12` could stand as well.
pub fn looks_like_a_host(name: &[u8]) -> bool {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"[a-z0-9-]*(?:node|host|compute|login|server|dgx)[a-z-]*\d[a-z0-9.-]*",
            r"(?:cn|nid|n|c)-?\d[a-z0-9.-]*",
            r"(?:gpu|cpu|hpc)-?\d\d[a-z0-9.-]*",
            // A place in a rack: `r12n03`, `x3001c0s7b0n0`, `c101-002`.
            r"[a-z]\d+(?:(?:[a-z]|-)\d+)+",
            r"(?:ip-)?\d{1,3}(?:[.-]\d{1,3}){3}[a-z.]*",
        ];
        regex(&format!("^(?:{})$", forms.join("|")))
    });
    name.iter().any(u8::is_ascii_digit) && may_be_a_host(name) && HOST.is_match(name)
}

/// Libraries differ on whether they print a host's domain.
pub fn short_host(host: &[u8]) -> String {
    let is_address = host.first().is_some_and(u8::is_ascii_digit);
    let mut parts = host.split(|byte| *byte == b'.' && !is_address);
    string(parts.next().unwrap_or(host))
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
