//! Quantities, and how people read and write them.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A size in bytes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn kib(n: u64) -> Self {
        Self(n.saturating_mul(1 << 10))
    }

    pub const fn mib(n: u64) -> Self {
        Self(n.saturating_mul(1 << 20))
    }

    pub const fn gib(n: u64) -> Self {
        Self(n.saturating_mul(1 << 30))
    }

    pub const fn times(self, n: u64) -> Self {
        Self(self.0.saturating_mul(n))
    }

    /// Pages that a range of this length touches: what the kernel charges for pinning it.
    pub fn pages(self, start: Address, page: Bytes) -> u64 {
        let page = page.0.max(1);
        (start.0 % page).saturating_add(self.0).div_ceil(page)
    }

    /// The same charge, in bytes.
    pub fn charge(self, start: Address, page: Bytes) -> Self {
        page.times(self.pages(start, page))
    }
}

impl std::ops::Add for Bytes {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::ops::AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at zero.
impl std::ops::Sub for Bytes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self(0), |a, b| a + b)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = (self.0.max(1).ilog2() / 10) as usize;
        let value = self.0 as f64 / (1u64 << (10 * step)) as f64;
        let digits = if value < 100.0 {
            format!("{value:.1}")
        } else {
            format!("{value:.0}")
        };
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][step];
        f.pad(&format!("{} {unit}", digits.trim_end_matches(".0")))
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a size; write it like 4096, 128KiB, 2G or 52GB")]
pub struct BadSize(String);

/// `K`, `M`, `G` and `T` are powers of 1024, as in Slurm, systemd and UCX; `kB`, `MB`, `GB` and
/// `TB` of 1000.
impl FromStr for Bytes {
    type Err = BadSize;

    fn from_str(text: &str) -> Result<Self, BadSize> {
        let bad = || BadSize(text.to_owned());
        let lower = text.trim().to_ascii_lowercase();
        let (number, unit) = lower.split_at(
            lower
                .find(|c: char| c.is_alphabetic())
                .unwrap_or(lower.len()),
        );
        let scale = match unit.split_at_checked(1) {
            None if unit.is_empty() => 1,
            Some(("b", "")) => 1,
            Some((prefix, rest)) => {
                let power = "kmgtp".find(prefix).ok_or_else(bad)? as u32 + 1;
                match rest {
                    "" | "i" | "ib" => 1024u64.pow(power),
                    "b" => 1000u64.pow(power),
                    _ => return Err(bad()),
                }
            }
            None => return Err(bad()),
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| bad())? * scale as f64;
        (0.0..u64::MAX as f64)
            .contains(&bytes)
            .then_some(Self(bytes as u64))
            .ok_or_else(bad)
    }
}

/// A virtual address; a hex string in JSON.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:#x}", self.0))
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for Address {
    type Error = std::num::ParseIntError;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(text.trim_start_matches("0x"), 16).map(Self)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(transparent)]
pub struct Pid(pub u32);

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    Bytes,
    Count,
}

impl Unit {
    pub fn show(self, raw: u64) -> String {
        match self {
            Self::Bytes => Bytes(raw).to_string(),
            Self::Count => count(raw),
        }
    }
}

/// What a limit is counted in: [`Bytes`], or a plain `u64` for a number of things.
pub trait Quantity: Copy + Ord {
    const UNIT: Unit;
    fn raw(self) -> u64;
}

impl Quantity for Bytes {
    const UNIT: Unit = Unit::Bytes;
    fn raw(self) -> u64 {
        self.0
    }
}

impl Quantity for u64 {
    const UNIT: Unit = Unit::Count;
    fn raw(self) -> u64 {
        self
    }
}

/// `524,272`
pub fn count(n: u64) -> String {
    let digits = n.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 rank`, `2,048 ranks`, `3 processes`
pub fn counted(n: u64, noun: &str) -> String {
    let ending = match n {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(n))
}

/// A share, which never rounds to 100% or to 0% unless it is that.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        p if p > 0.0 && p < 1.0 => "<1%".into(),
        p if (99.0..100.0).contains(&p) => format!("{:.1}%", (p * 10.0).floor() / 10.0),
        p => format!("{p:.0}%"),
    }
}

/// `0.4s`, `44m 51s`, `3h 05m`
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0..10 => format!("{:.1}s", seconds.max(0.0)),
        s @ 10..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s => format!("{}h {:02}m", s / 3600, s % 3600 / 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_write_them() {
        for (text, bytes) in [
            ("4096", 4096),
            ("128KiB", 131_072),
            ("1.5 g", 3 << 29),
            ("52GB", 52_000_000_000),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
        for text in ["", "-1", "12 parsecs", "GiB", "1é", "99999999999P"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_unaligned_buffer_is_charged_for_every_page_it_touches() {
        assert_eq!(Bytes::kib(128).pages(Address(0x640), Bytes(4096)), 33);
        assert_eq!(
            Bytes::kib(128).charge(Address(0x640), Bytes::kib(64)),
            Bytes::kib(192)
        );
    }

    #[test]
    fn figures_print_short_and_never_round_to_full() {
        assert_eq!(Bytes(57_492 * 1024).to_string(), "56.1 MiB");
        assert_eq!(Bytes::kib(128).to_string(), "128 KiB");
        assert_eq!(count(1_524_272), "1,524,272");
        assert_eq!(percent(0.99999), "99.9%");
        assert_eq!(duration(2691.0), "44m 51s");
    }
}
