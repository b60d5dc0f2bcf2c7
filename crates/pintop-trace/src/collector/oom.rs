//! Counts of OOM kills, by which a death is known to be one.

use pintop_core::units::Pid;
use pintop_node::Root;

/// The kernel's counts of OOM kills, in a process's cgroup and on the node.
#[derive(Clone, Copy, Debug, Default)]
pub struct OomKills {
    pub cgroup: Option<u64>,
    pub node: Option<u64>,
}

impl OomKills {
    pub fn now(pid: Pid) -> Self {
        let root = Root::live();
        let cgroup = root.process(pid).memory_cgroup();
        Self {
            cgroup: cgroup.and_then(|cgroup| cgroup.oom_kills),
            node: root.oom_kills(),
        }
    }

    pub fn since(self, before: Self) -> Self {
        let rise = |now: Option<u64>, before: Option<u64>| Some(now?.saturating_sub(before?));
        Self {
            cgroup: rise(self.cgroup, before.cgroup),
            node: rise(self.node, before.node),
        }
    }
}
