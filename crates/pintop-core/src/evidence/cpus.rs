//! Which processors a process may use, and how long it waited for one.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{figure::is_default, text::ranges};

/// Above the kernel's largest NR_CPUS.
const MOST_CPUS: u32 = 1 << 14;
const MOST_RUNS_SHOWN: usize = 6;

/// Written as the kernel does: `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Cpus(pub BTreeSet<u32>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scheduling {
    /// Those that its first thread may run on.
    pub allowed: Cpus,
    /// From its start to this reading.
    pub seconds: f64,
    /// The seconds for which that thread was ready to run, and had no processor.
    pub waiting: f64,
    /// The job's other processors that were mostly idle. It is read only for a process that waited much.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_elsewhere: Cpus,
    /// The job's other ranks on this node that are bound within `allowed`, under the same condition.
    #[serde(skip_serializing_if = "is_default")]
    pub sharers: Vec<u32>,
}

impl Scheduling {
    /// Seconds. A shorter run is mostly its start.
    pub const LEAST_TIME: f64 = 5.0;

    /// Two busy threads on one processor each wait half of the time.
    pub fn has_waited_much(&self) -> bool {
        self.seconds >= Self::LEAST_TIME && self.waiting >= self.seconds * 0.3
    }
}

impl From<String> for Cpus {
    fn from(list: String) -> Self {
        let run = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse::<u32>().ok()?..=last.parse::<u32>().ok()?.min(MOST_CPUS))
        };
        Self(list.trim().split(',').filter_map(run).flatten().collect())
    }
}

impl Cpus {
    fn list(&self, most_runs: usize) -> String {
        ranges(self.0.iter().copied().map(u64::from), 0, most_runs)
    }
}

impl From<Cpus> for String {
    fn from(cpus: Cpus) -> Self {
        cpus.list(usize::MAX)
    }
}

/// `CPU 3` or `CPUs 0-3,8`
impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.0.len() == 1 { "CPU" } else { "CPUs" };
        write!(f, "{noun} {}", self.list(MOST_RUNS_SHOWN))
    }
}
