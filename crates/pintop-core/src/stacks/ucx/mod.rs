//! UCX, from its source at 1.6.1 to 1.22.

pub mod messages;
pub mod model;

use super::library::{Budget, Library, Setting, TIGHT_CACHE, VersionIn, WITHOUT_FORK_PROTECTION, export};
use crate::version::Version;
use crate::{Cause, drivers::Driver, evidence::Evidence, finding::Remedy, evidence::Environment};

pub static LIBRARY: Library = Library {
    title: "UCX",
    files: &["libucp.", "libuct.", "libuct_", "libucs.", "libucm."],
    version_in: Some(VersionIn::Strings("libucp.", &[1])),
    settings: &["UCX_NET_DEVICES", "UCX_IB_GID_INDEX", "UCX_IB_PATH_MTU", "UCX_IB_GPU_DIRECT_RDMA", "UCX_IB_FORK_INIT", "UCX_RNDV_THRESH", "UCX_ZCOPY_THRESH"],
    cache_bound,
    // Until 1.16 the cache lies below the pools, in UCT.
    cache_holds_pools: |version| !version.since(1, 16),
    without_cache_bound,
    remedies,
    misfit,
};

/// The names under which a version reads the bounds on its cache's regions and bytes.
fn bound_names(version: Version) -> Option<[&'static str; 2]> {
    match version {
        v if v.since(1, 16) => Some(["UCX_RCACHE_MAX_REGIONS", "UCX_RCACHE_MAX_SIZE"]),
        v if v.since(1, 11) => Some(["UCX_IB_RCACHE_MAX_REGIONS", "UCX_IB_RCACHE_MAX_SIZE"]),
        _ => None,
    }
}

fn has_reg_methods(version: Version) -> bool {
    !version.since(1, 16)
}

fn has_rcache_enable(version: Version) -> bool {
    version.since(1, 13)
}

fn cache_bound(version: Version, budget: Budget) -> Option<Setting> {
    let [regions, size] = bound_names(version)?;
    Some(match budget {
        Budget::Regions(most) => Setting::new(regions, most),
        Budget::Bytes(most) => Setting::new(size, format!("{}M", most.0 >> 20)),
    })
}

/// Cache settings under a name that this version does not have, each with what to set instead.
pub fn ignored_settings(version: Version, settings: &Environment) -> Vec<(&str, Remedy)> {
    let bounds = bound_names(version);
    let without_cache = if has_reg_methods(version) { "UCX_IB_REG_METHODS=direct" } else { "UCX_RCACHE_ENABLE=n" };
    let ignored = settings.iter().filter_map(|(name, value)| {
        let right = match name.as_str() {
            "UCX_RCACHE_MAX_REGIONS" | "UCX_IB_RCACHE_MAX_REGIONS" => bounds.map(|[regions, _]| regions),
            "UCX_RCACHE_MAX_SIZE" | "UCX_IB_RCACHE_MAX_SIZE" => bounds.map(|[_, size]| size),
            "UCX_IB_REG_METHODS" if !has_reg_methods(version) && !value.contains("rcache") => None,
            "UCX_RCACHE_ENABLE" if !has_rcache_enable(version) && value.starts_with(['n', 'N', '0']) => None,
            _ => return None,
        };
        let instead = right.map_or(without_cache.into(), |right| format!("{right}={value}"));
        let cost = if right.is_some() { "its name in this version" } else { "turns this version's cache off" };
        // Setting both names, for two versions, is sound.
        (!settings.contains_key(instead.split('=').next()?)).then(|| (name.as_str(), export(&instead, cost)))
    });
    ignored.collect()
}

fn without_cache_bound(version: Option<Version>, budget: Option<Budget>) -> Vec<Remedy> {
    let direct = export(
        "UCX_IB_REG_METHODS=direct",
        "no bound exists before 1.11, so no cache: each large message registers anew",
    );
    let bound = |version| {
        let Setting { name, value } = cache_bound(version, budget.unwrap_or(Budget::Regions(0)))?;
        Some(format!("{name}={}", if budget.is_some() { &value } else { "N" }))
    };
    let choose = if budget.is_some() { "" } else { "N is a rank's share of the limit; " };
    match version {
        Some(version) => match bound(version) {
            Some(setting) => vec![export(&setting, &format!("{choose}{TIGHT_CACHE}"))],
            None => vec![direct],
        },
        None => {
            let both = [Version::new(1, 16), Version::new(1, 11)].map(bound).map(Option::unwrap_or_default);
            let cost = format!("from 1.16 and from 1.11 (see `ucx_info -v`); {choose}{TIGHT_CACHE}");
            vec![export(&both.join(" "), &cost), direct]
        }
    }
}

fn remedies(cause: Cause, _: Option<Version>, evidence: &Evidence) -> Vec<Remedy> {
    let one_port = || export("UCX_NET_DEVICES=DEVICE:PORT", "name one port for each rank; less bandwidth");
    match cause {
        Cause::MaxQp => {
            let has_dc = evidence.driver().is_none_or(|driver| driver.has_dc);
            let dc = has_dc.then(|| {
                export("UCX_TLS=dc,sm,self", "mlx5 only; a fixed number of QPs; slightly higher latency")
            });
            let ud = export("UCX_TLS=ud,sm,self", "one QP a rank; less bandwidth for large messages");
            dc.into_iter().chain([ud]).collect()
        }
        Cause::MaxCq | Cause::MaxSrq | Cause::HwContexts => vec![one_port()],
        Cause::Memlock => vec![export(
            "UCX_RC_RX_QUEUE_LEN=256 UCX_RC_RX_BUFS_GROW=256 UCX_UD_RX_QUEUE_LEN=256 UCX_UD_RX_BUFS_GROW=256",
            "smaller buffer pools, which may still not fit; slower many-to-one traffic",
        )],
        Cause::MaxMapCount => vec![export("UCX_IB_FORK_INIT=n", WITHOUT_FORK_PROTECTION)],
        Cause::Shm if evidence.failure.as_ref().is_none_or(|failure| failure.call == "shmget") => vec![export("UCX_TLS=^sysv", "POSIX shared memory only; keep your other exclusions")],
        Cause::Hugepages => vec![export(
            "UCX_SYSV_HUGETLB_MODE=n UCX_POSIX_HUGETLB_MODE=n UCX_IB_ALLOC=thp,mmap,heap",
            "buffer pools in ordinary pages",
        )],
        Cause::GpuMemory | Cause::PciIsolation => {
            vec![export("UCX_IB_GPU_DIRECT_RDMA=no", "GPU buffers are copied through host memory")]
        }
        Cause::BadAddress => vec![export(
            "UCX_RNDV_THRESH=inf UCX_ZCOPY_THRESH=inf",
            "copies every message; a bad pointer still crashes",
        )],
        Cause::QueueSize => {
            vec![export("UCX_IB_TX_QUEUE_LEN=128 UCX_IB_TX_MIN_SGE=2 UCX_IB_TX_MIN_INLINE=32", "fewer messages in flight")]
        }
        _ => Vec::new(),
    }
}

fn misfit(settings: &Environment, driver: &Driver) -> Option<String> {
    let list = settings.get("UCX_TLS").filter(|list| !list.starts_with('^'))?;
    let on_adapter =
        |word: &&str| ["rc", "dc", "ud", "ib", "all", "srd"].iter().any(|start| word.starts_with(start));
    let lacks = |word: &str| {
        let needs_mlx5 = word.starts_with("dc") || word.ends_with("_x") || word.ends_with("_mlx5");
        (needs_mlx5 && !driver.has_dc) || (word.starts_with("rc") && !driver.has_rc)
    };
    let mut asked = list.split(',').filter(on_adapter).peekable();
    (asked.peek().is_some() && asked.all(lacks))
        .then(|| format!("UCX_TLS={list} names no transport that {} has", driver.name))
}
