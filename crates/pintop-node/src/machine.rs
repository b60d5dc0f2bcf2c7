//! What belongs to the whole node.

use pintop_core::{
    evidence::{Gpus, HugePages, Node},
    figure::{Figure, Gauge},
    units::Bytes,
};

use crate::{
    Root,
    root::{kib, number},
};

impl Root {
    /// All of the node's, whichever of them this process is bound to.
    pub fn processors(&self) -> u32 {
        let stat = self.text("/proc/stat").unwrap_or_default();
        stat.lines()
            .filter(|line| line.starts_with("cpu") && !line.starts_with("cpu "))
            .count() as u32
    }

    /// `oom_kills` is left to the caller, who takes differences of [`Self::oom_kills`].
    pub fn node(&self) -> Node {
        let meminfo = self.text("/proc/meminfo").unwrap_or_default();
        let huge_pages = || {
            let (total, free) = (
                number(&meminfo, "HugePages_Total")?,
                number(&meminfo, "HugePages_Free")?,
            );
            Some(HugePages {
                size: kib(&meminfo, "Hugepagesize")?,
                total,
                free,
            })
        };
        let segments = self
            .text("/proc/sysvipc/shm")
            .ok()
            .map(|list| list.lines().skip(1).count() as u64);
        Node {
            host: self.host(),
            kernel: self.line("/proc/sys/kernel/osrelease"),
            page_size: Some(Bytes(rustix::param::page_size() as u64)),
            memory: memory(&meminfo),
            max_map_count: self
                .number("/proc/sys/vm/max_map_count")
                .map(Figure::measured),
            shm: self.shm().unwrap_or_default(),
            shm_segments: segments
                .zip(self.number("/proc/sys/kernel/shmmni"))
                .map(|(used, most)| Gauge::measured(used, Some(most)))
                .unwrap_or_default(),
            huge_pages: huge_pages(),
            gpus: Some(self.gpus()),
            ..Node::default()
        }
    }

    pub fn host(&self) -> Option<String> {
        self.line("/proc/sys/kernel/hostname")
    }

    pub fn memory(&self) -> Gauge<Bytes> {
        memory(&self.text("/proc/meminfo").unwrap_or_default())
    }

    /// Since boot; `None` before Linux 4.13.
    pub fn oom_kills(&self) -> Option<u64> {
        number(&self.text("/proc/vmstat").ok()?, "oom_kill")
    }

    fn shm(&self) -> Option<Gauge<Bytes>> {
        let space = rustix::fs::statvfs(self.path("/dev/shm")).ok()?;
        let block = Bytes(space.f_frsize);
        // A tmpfs with no size reports no blocks.
        let size = (space.f_blocks > 0).then(|| block.times(space.f_blocks));
        Some(Gauge::measured(
            block.times(space.f_blocks.saturating_sub(space.f_bfree)),
            size,
        ))
    }

    fn gpus(&self) -> Gpus {
        let exists = |path: &str| self.path(path).exists();
        let loaded = |module: &str| exists(&format!("/sys/module/{module}"));
        let has_client = !self.names("/sys/kernel/mm/memory_peers").is_empty();
        if loaded("nvidia") {
            let peer_memory = has_client
                || ["nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"]
                    .into_iter()
                    .any(loaded);
            return Gpus {
                vendor: Some("nvidia".into()),
                peer_memory: Some(peer_memory),
            };
        }
        // amdgpu's client is built in, and newer OFED no longer lists clients.
        Gpus {
            vendor: exists("/dev/kfd").then(|| "amd".into()),
            peer_memory: has_client.then_some(true),
        }
    }
}

fn memory(meminfo: &str) -> Gauge<Bytes> {
    let available = kib(meminfo, "MemAvailable")
        .or_else(|| Some(kib(meminfo, "MemFree")? + kib(meminfo, "Cached")?));
    let gauge = kib(meminfo, "MemTotal")
        .zip(available)
        .map(|(total, free)| Gauge::measured(total - free, Some(total)));
    gauge.unwrap_or_default()
}
