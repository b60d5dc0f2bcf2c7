//! A limit that a process inherits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::figure::Cap;

/// Where a limit was read. Only a rank's own is the limit that it runs under.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ReadFrom {
    #[default]
    Rank,
    /// A daemon that starts ranks, such as slurmd.
    Daemon,
    /// Another rank of the job, which may be on another node.
    OtherRank,
    Shell,
    /// A file such as limits.conf.
    Configuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rlimit<T = u64> {
    pub soft: Cap<T>,
    pub hard: Option<Cap<T>>,
    #[serde(rename = "vantage")]
    pub read_from: ReadFrom,
}
