//! Counts of OOM kills, by which a death is known to be one.

use pintop_core::{
    evidence::{Evidence, MemoryCgroup},
    units::Pid,
};
use pintop_node::Root;

/// Follows the kernel's counts in one rank's cgroup, and on the node. Slurm gives each task a cgroup
/// of its own, which outlives the task, so it is read by its path.
pub struct OomKills {
    directories: Vec<String>,
    /// At the sample before last and at the last, so that only a recent kill explains a death.
    samples: [Reading; 2],
    at_death: Option<Reading>,
}

#[derive(Clone, Default)]
struct Reading {
    cgroup: Option<MemoryCgroup>,
    on_node: Option<u64>,
}

impl OomKills {
    pub fn of(pid: Pid) -> Self {
        let directories = Root::live().process(pid).cgroup_directories("memory");
        let mut kills = Self {
            directories: directories.unwrap_or_default(),
            samples: Default::default(),
            at_death: None,
        };
        let now = kills.read();
        kills.samples.fill(now);
        kills
    }

    fn read(&self) -> Reading {
        Reading {
            cgroup: Root::live().memory_cgroup(&self.directories),
            on_node: Root::live().oom_kills(),
        }
    }

    pub fn sample(&mut self) {
        if self.at_death.is_none() {
            self.samples = [self.samples[1].clone(), self.read()];
        }
    }

    pub fn latest_cgroup(&self) -> Option<MemoryCgroup> {
        self.samples[1].cgroup.clone()
    }

    /// The rank has just ended badly.
    pub fn note_death(&mut self) {
        self.at_death = Some(self.read());
    }

    /// Adds the kills that came just before the rank's death, if it has died.
    pub fn add_to(&self, last: &mut Evidence) -> Option<()> {
        let (before, now) = (&self.samples[0], self.at_death.as_ref()?);
        let rise = |now: Option<u64>, before: Option<u64>| Some(now?.saturating_sub(before?));
        last.node.oom_kills = rise(now.on_node, before.on_node);
        let seen = now.cgroup.as_ref()?;
        let cgroup = last.process.memory_cgroup.get_or_insert(seen.clone());
        // The limit that is nearest can move between a task's cgroup, its step's and its job's.
        if self.directories.contains(&cgroup.path) {
            cgroup.oom_kills = rise(seen.oom_kills, before.cgroup.as_ref()?.oom_kills);
            cgroup.peak = seen.peak;
        }
        Some(())
    }
}
