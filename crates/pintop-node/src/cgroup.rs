//! The rdma and memory controllers, in cgroup v1 and v2.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use pintop_core::{
    evidence::{MemoryCgroup, RdmaCgroup},
    figure::{Cap, Figure, Gauge},
    units::Bytes,
};
use procfs_core::{ProcessCGroups, process::MountInfo};

use crate::{
    process::Proc,
    root::{Root, number},
};

/// cgroup v1 writes "no limit" as the largest multiple of a page.
const NO_LIMIT_V1: u64 = 1 << 62;

impl Proc<'_> {
    /// The directories of the process's cgroup and its visible ancestors, innermost first.
    pub fn cgroup_directories(&self, controller: &str) -> Option<Vec<String>> {
        let ProcessCGroups(memberships) = self.root.parsed(&self.file("cgroup")).ok()?;
        let v1 = memberships
            .iter()
            .find(|it| it.controllers.iter().any(|name| name == controller));
        let path = &v1
            .or(memberships.iter().find(|it| it.hierarchy == 0))?
            .pathname;
        let (below, top) = self.root.cgroup_mounts()?.iter().find_map(|mount| {
            let has_controller = match v1 {
                Some(_) => mount.super_options.contains_key(controller),
                None => mount.fs_type == "cgroup2",
            };
            let below = path.strip_prefix(mount.root.trim_end_matches('/'))?;
            has_controller.then(|| (below, mount.mount_point.display().to_string()))
        })?;
        let below = below.trim_end_matches('/');
        let ends =
            std::iter::once(below.len()).chain(below.rmatch_indices('/').map(|(index, _)| index));
        Some(ends.map(|end| format!("{top}{}", &below[..end])).collect())
    }

    pub fn rdma_cgroups(&self) -> Option<Vec<RdmaCgroup>> {
        let mut tightest: BTreeMap<String, RdmaCgroup> = BTreeMap::new();
        for cgroup in self
            .cgroup_directories("rdma")?
            .iter()
            .flat_map(|directory| rdma_limits(self.root, directory))
        {
            let room = |cgroup: &RdmaCgroup| {
                let [objects, handles] =
                    [cgroup.objects, cgroup.handles].map(|gauge| match gauge.limit() {
                        Some(limit) => gauge.free().unwrap_or(limit.value),
                        None => u64::MAX,
                    });
                (objects > 0, handles > 0, objects, handles)
            };
            if room(&cgroup)
                < room(
                    tightest
                        .get(&cgroup.device)
                        .unwrap_or(&RdmaCgroup::default()),
                )
            {
                tightest.insert(cgroup.device.clone(), cgroup);
            }
        }
        Some(tightest.into_values().collect())
    }

    /// `oom_kills` is the count since the cgroup was made; the caller takes differences.
    pub fn memory_cgroup(&self) -> Option<MemoryCgroup> {
        self.root.memory_cgroup(&self.cgroup_directories("memory")?)
    }
}

impl Root {
    /// A node with many containers has thousands of other mounts, so this machine's are read once.
    fn cgroup_mounts(&self) -> Option<Arc<[MountInfo]>> {
        static LIVE: OnceLock<Arc<[MountInfo]>> = OnceLock::new();
        if let Some(known) = LIVE.get().filter(|_| self.is_live()) {
            return Some(known.clone());
        }
        let all = self.text("/proc/self/mountinfo").ok()?;
        let lines = all.lines().filter(|line| line.contains(" - cgroup"));
        let mounts: Arc<[MountInfo]> = lines.flat_map(MountInfo::from_line).collect();
        if self.is_live() && !mounts.is_empty() {
            LIVE.get_or_init(|| mounts.clone());
        }
        Some(mounts)
    }

    /// The same for a cgroup and its ancestors, which may have outlived their process.
    pub fn memory_cgroup(&self, directories: &[String]) -> Option<MemoryCgroup> {
        let levels: Vec<_> = directories
            .iter()
            .filter_map(|directory| memory_level(self, directory))
            .collect();
        // v1 counts a kill only in the victim's own cgroup, v2 in its ancestors too.
        let own_kills = levels.first()?.oom_kills;
        let tightest = levels
            .iter()
            .filter(|level| level.memory.limit().is_some())
            .min_by_key(|level| level.memory.free());
        let level = tightest.unwrap_or(&levels[0]).clone();
        Some(MemoryCgroup {
            oom_kills: own_kills,
            ..level
        })
    }
}

fn rdma_limits(root: &Root, directory: &str) -> Vec<RdmaCgroup> {
    let read = |file| {
        root.text(&format!("{directory}/{file}"))
            .unwrap_or_default()
    };
    let (max, current) = (read("rdma.max"), read("rdma.current"));
    let value = |text: &str, device: &str, key: &str| {
        let line = crate::root::field(text, device)?;
        line.split(' ')
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
    };
    let devices = max.lines().filter_map(|line| line.split(' ').next());
    devices
        .map(|device| {
            let gauge = |key| Gauge {
                used: value(&current, device, key).map(Figure::measured),
                cap: Some(Cap::measured(value(&max, device, key))),
            };
            RdmaCgroup {
                device: device.into(),
                path: directory.into(),
                objects: gauge("hca_object"),
                handles: gauge("hca_handle"),
            }
        })
        .collect()
}

fn memory_level(root: &Root, directory: &str) -> Option<MemoryCgroup> {
    let value = |file| root.number(&format!("{directory}/memory.{file}"));
    let text = |file| {
        root.text(&format!("{directory}/memory.{file}"))
            .unwrap_or_default()
    };
    let (used, limit, peak, events, total) = match value("current") {
        Some(used) => (used, value("max"), value("peak"), text("events"), ""),
        None => (
            value("usage_in_bytes")?,
            value("limit_in_bytes"),
            value("max_usage_in_bytes"),
            text("oom_control"),
            "total_",
        ),
    };
    let stat = text("stat");
    let cache: u64 = ["active_file", "inactive_file"]
        .iter()
        .filter_map(|key| number(&stat, &format!("{total}{key}")))
        .sum();
    Some(MemoryCgroup {
        path: directory.into(),
        memory: Gauge::measured(
            Bytes(used) - Bytes(cache),
            limit.filter(|limit| *limit < NO_LIMIT_V1).map(Bytes),
        ),
        peak: peak.map(Bytes),
        oom_kills: number(&events, "oom_kill"),
    })
}
