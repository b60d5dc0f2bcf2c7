//! What each communication library supplies, apart from its messages and its formulas.

use crate::{
    cause::Cause,
    drivers::Driver,
    evidence::{Environment, Evidence, Failure},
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
    /// Versions to advise for where a process's own is unknown: one for each way to bound the cache.
    pub usual_versions: &'static [Version],
    /// The variable that bounds this version's registration cache, if it has one.
    pub cache_bound: fn(Version, Budget, &Evidence) -> Option<CacheBound>,
    /// What to do about its cache where no such variable, or no budget, is known.
    pub without_cache_bound: fn(Option<Version>, Option<Budget>, &Evidence) -> Vec<Remedy>,
    pub remedies: fn(Cause, Option<Version>, &Evidence) -> Vec<Remedy>,
    /// Says why, if these settings select a transport that the driver lacks.
    pub misfit: fn(&Environment, &Driver) -> Option<String>,
    /// Whether it expects that a call may fail so, and is about to try again or do without.
    pub expects: fn(&Failure, Option<Version>, &Evidence) -> bool,
}

/// Where an installed library states its version.
#[derive(Clone, Copy)]
pub enum VersionIn {
    /// After `.so.` in the name of the file that begins so.
    FileName(&'static str),
    /// As a string inside the file that begins so, with one of these major versions.
    Strings(&'static str, &'static [u32]),
    /// Inside the file that begins so, after these words.
    After(&'static str, &'static str),
}

/// What one rank's registration cache may keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Regions(u64),
    Bytes(Bytes),
}

/// A cache gets three quarters of its room, since it evicts only idle regions and only once it is
/// over its bound. `pools` is what the bound counts of the library's own buffers.
impl Budget {
    /// Rounded down to two digits.
    pub(super) fn regions(room: u64, pools: u64) -> Self {
        let margin = room.div_ceil(4).max(ABOVE_THE_BOUND);
        let most = room.saturating_sub(margin).saturating_add(pools).max(1);
        let step = 10u64.pow(most.ilog10().saturating_sub(1));
        Self::Regions(most / step * step)
    }

    /// Rounded down to whole MiB.
    pub(super) fn bytes(room: Bytes, pools: Bytes) -> Self {
        let most = Bytes(room.0 / 4 * 3) + pools;
        Self::Bytes(Bytes::mib((most.0 >> 20).max(1)))
    }
}

/// A cache evicts only after it has registered, keeps a region that is in use beside the larger one
/// that replaces it, and must leave room for a pool that grows. LAMMPS over UCX does all three.
pub(super) const ABOVE_THE_BOUND: u64 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheBound {
    pub name: &'static str,
    pub value: String,
}

impl CacheBound {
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
