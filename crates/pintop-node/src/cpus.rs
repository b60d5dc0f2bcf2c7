//! What the scheduler says of a process and of the node's processors.

use std::collections::BTreeMap;

use pintop_core::evidence::{Cpus, Scheduling};
use rustix::{
    process::Pid,
    thread::{CpuSet, sched_getaffinity},
};

use crate::{process::Proc, root::Root};

/// In clock ticks since boot.
#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    pub idle: u64,
    pub all: u64,
}

impl Root {
    /// By each processor's number.
    pub fn cpu_times(&self) -> BTreeMap<u32, CpuTime> {
        let of_line = |line: &str| {
            let mut words = line.strip_prefix("cpu")?.split(' ');
            let number = words.next()?.parse().ok()?;
            // The last two of its ten times are parts of the first two.
            let times: Vec<u64> = words.take(8).filter_map(|it| it.parse().ok()).collect();
            let (idle, all) = (times.get(3..5)?.iter().sum(), times.iter().sum());
            Some((number, CpuTime { idle, all }))
        };
        let text = self.text("/proc/stat").unwrap_or_default();
        text.lines().filter_map(of_line).collect()
    }
}

impl Proc<'_> {
    /// `seconds` is how long it has lived. `None` on a kernel that does not keep the time of waiting.
    pub fn scheduling(&self, seconds: f64) -> Option<Scheduling> {
        let nanoseconds: u64 = self
            .text("schedstat")
            .ok()?
            .split(' ')
            .nth(1)?
            .parse()
            .ok()?;
        let set = sched_getaffinity(Some(Pid::from_raw(self.pid.0 as i32)?)).ok()?;
        let allowed = (0..CpuSet::MAX_CPU).filter(|it| set.is_set(*it));
        Some(Scheduling {
            allowed: Cpus(allowed.map(|it| it as u32).collect()),
            seconds,
            waiting: nanoseconds as f64 / 1e9,
            ..Scheduling::default()
        })
    }

    /// Whether a quota of processor time has ever held its cgroup back. That counts as waiting too.
    pub fn was_throttled(&self) -> bool {
        let of = |directory: &String| {
            let text = self
                .root
                .text(&format!("{directory}/cpu.stat"))
                .unwrap_or_default();
            (text.lines()).any(|line| {
                line.strip_prefix("nr_throttled ")
                    .is_some_and(|it| it != "0")
            })
        };
        self.cgroup_directories("cpu").iter().flatten().any(of)
    }

    /// The processors that its cgroup allows; `None` if nothing limits them.
    pub fn cpuset(&self) -> Option<Cpus> {
        let files = ["cpuset.cpus.effective", "cpuset.effective_cpus"];
        let of = |directory: &String| {
            files
                .iter()
                .find_map(|it| self.root.line(&format!("{directory}/{it}")))
        };
        Some(
            self.cgroup_directories("cpuset")?
                .iter()
                .find_map(of)?
                .into(),
        )
    }
}
