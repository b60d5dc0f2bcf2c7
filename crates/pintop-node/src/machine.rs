//! What belongs to the whole node.

use pintop_core::{
    evidence::{Gpus, HugePages, Node, Processor},
    figure::{Figure, Gauge},
    units::Bytes,
};
use procfs_core::{Meminfo, SharedMemorySegments};

use crate::root::{Root, number};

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
        let meminfo: Option<Meminfo> = self.parsed("/proc/meminfo").ok();
        let huge_pages = || {
            let meminfo = meminfo.as_ref()?;
            Some(HugePages {
                size: Bytes(meminfo.hugepagesize?),
                total: meminfo.hugepages_total?,
                free: meminfo.hugepages_free?,
            })
        };
        let segments = self.parsed("/proc/sysvipc/shm").ok();
        let segments = segments.map(|SharedMemorySegments(all)| all.len() as u64);
        Node {
            host: self.host(),
            kernel: self.line("/proc/sys/kernel/osrelease"),
            page_size: Some(Bytes(rustix::param::page_size() as u64)),
            memory: meminfo.as_ref().map(memory).unwrap_or_default(),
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
            processor: self.processor(),
            ..Node::default()
        }
    }

    /// From `cpu:type:x86,ven0002fam0019mod0011:feature:...`. Reading /proc/cpuinfo would wake
    /// every core on some kernels.
    fn processor(&self) -> Option<Processor> {
        let alias = self.line("/sys/devices/system/cpu/modalias")?;
        let field = |name| u32::from_str_radix(alias.split_once(name)?.1.get(..4)?, 16).ok();
        Some(Processor {
            vendor: field("x86,ven")?,
            family: field("fam")?,
            model: field("mod")?,
        })
    }

    pub fn host(&self) -> Option<String> {
        self.line("/proc/sys/kernel/hostname")
    }

    pub fn memory(&self) -> Gauge<Bytes> {
        self.parsed("/proc/meminfo")
            .as_ref()
            .map(memory)
            .unwrap_or_default()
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

fn memory(meminfo: &Meminfo) -> Gauge<Bytes> {
    let available = meminfo
        .mem_available
        .unwrap_or(meminfo.mem_free + meminfo.cached);
    let total = Bytes(meminfo.mem_total);
    Gauge::measured(total - Bytes(available), Some(total))
}
