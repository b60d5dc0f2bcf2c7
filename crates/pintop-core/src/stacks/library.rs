//! What each communication library supplies, apart from its messages and its formulas.

use crate::{
    cause::Cause,
    drivers::Driver,
    evidence::{Environment, Evidence},
    remedy::{Action, Remedy},
    units::Bytes,
    version::Version,
};

pub struct Library {
    pub title: &'static str,
    /// How the names of its shared objects begin.
    pub files: &'static [&'static str],
    pub version_in: Option<VersionIn>,
    /// Its variables that go into records, beside those that its model reads.
    pub settings: &'static [&'static str],
    /// The variable that bounds this version's registration cache, if it has one.
    pub cache_bound: fn(Version, Budget) -> Option<Setting>,
    /// Whether that bound counts the library's own buffer pools.
    pub cache_holds_pools: fn(Version) -> bool,
    /// What to do about its cache where no such variable is known.
    pub without_cache_bound: fn(Option<Version>, Option<Budget>) -> Vec<Remedy>,
    pub remedies: fn(Cause, Option<Version>, &Evidence) -> Vec<Remedy>,
    /// Says why, if these settings select a transport that the driver lacks.
    pub misfit: fn(&Environment, &Driver) -> Option<String>,
}

/// Where an installed library states its version.
#[derive(Clone, Copy)]
pub enum VersionIn {
    /// After `.so.` in the name of the file that begins so.
    FileName(&'static str),
    /// As a string inside the file that begins so, with one of these major versions.
    Strings(&'static str, &'static [u32]),
}

/// What one rank's registration cache may keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Regions(u64),
    Bytes(Bytes),
}

impl Budget {
    /// Three quarters of a rank's share, since a cache evicts only idle regions and only once it is
    /// over.
    pub fn regions(share: u64) -> Self {
        let most = share / 4 * 3;
        let step = 10u64.pow(most.max(1).ilog10().saturating_sub(1));
        Self::Regions((most / step * step).max(1))
    }

    pub fn bytes(share: Bytes) -> Self {
        Self::Bytes(Bytes::mib(((share.0 / 4 * 3) >> 20).max(1)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
}

impl Setting {
    pub(super) fn new(name: &'static str, value: impl ToString) -> Self {
        Self {
            name,
            value: value.to_string(),
        }
    }
}

pub const TIGHT_CACHE: &str = "a tight cache can slow large messages severely";
pub const WITHOUT_FORK_PROTECTION: &str = "safe on Linux 5.12 and later, or if the job never forks";

/// `assignments` is written `NAME=VALUE NAME=VALUE`.
pub(super) fn export(assignments: &str, cost: &str) -> Remedy {
    Remedy::user(Action::set(assignments), cost)
}
