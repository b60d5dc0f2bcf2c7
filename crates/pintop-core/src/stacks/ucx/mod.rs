//! UCX, from its source at 1.6.1 to 1.22.

mod cache;
mod interface;
pub mod messages;
pub mod model;
mod transports;

pub use cache::ignored_settings;
use transports::{Kind, List};

use super::library::{Library, VersionIn, WITHOUT_FORK_PROTECTION, export};
use crate::{
    cause::Cause,
    drivers::Driver,
    evidence::{Environment, Evidence},
    model::{Change, Settings},
    remedy::Remedy,
    version::Version,
};

pub static LIBRARY: Library = Library {
    title: "UCX",
    files: &["libucp.", "libuct.", "libuct_", "libucs.", "libucm."],
    version_in: Some(VersionIn::Strings("libucp.", &[1])),
    settings: &[
        "UCX_IB_GID_INDEX",
        "UCX_IB_SL",
        "UCX_IB_TRAFFIC_CLASS",
        "UCX_IB_PATH_MTU",
        "UCX_IB_GPU_DIRECT_RDMA",
        "UCX_IB_FORK_INIT",
        "UCX_RNDV_THRESH",
        "UCX_ZCOPY_THRESH",
    ],
    usual_versions: &[
        Version::new(1, 22),
        Version::new(1, 13),
        Version::new(1, 10),
    ],
    cache_bound: |version, budget, _| cache::bound(version, budget),
    without_cache_bound: |version, _, _| cache::without_bound(version),
    remedies,
    expects: |_, _, _| false,
    misfit,
};

fn remedies(cause: Cause, version: Option<Version>, evidence: &Evidence) -> Vec<Remedy> {
    let settings = Settings(&evidence.process.settings);
    match cause {
        Cause::MaxQp => other_transports(version, evidence),
        // Each transport that is open has two CQs on each adapter, and RC and DC an SRQ.
        Cause::MaxCq | Cause::MaxSrq => other_transports(version, evidence)
            .into_iter()
            .chain(one_adapter(evidence))
            .collect(),
        Cause::HwContexts => one_adapter(evidence).into_iter().collect(),
        Cause::MaxMapCount if version.is_none_or(|version| !version.since(1, 22)) => {
            vec![export("UCX_IB_FORK_INIT=n", WITHOUT_FORK_PROTECTION)]
        }
        Cause::Shm
            if evidence
                .failure
                .as_ref()
                .is_none_or(|failure| failure.call == "shmget") =>
        {
            let list = List::of(settings).without_sysv();
            let remedy = |list| export(&format!("UCX_TLS={list}"), "POSIX shared memory only");
            list.map(remedy).into_iter().collect()
        }
        Cause::Hugepages => vec![export(
            "UCX_SYSV_HUGETLB_MODE=n UCX_POSIX_HUGETLB_MODE=n UCX_IB_ALLOC=thp,mmap,heap",
            "buffer pools in ordinary pages",
        )],
        Cause::GpuMemory | Cause::PciIsolation => {
            vec![export(
                "UCX_IB_GPU_DIRECT_RDMA=no",
                "GPU buffers are copied through host memory",
            )]
        }
        Cause::BadAddress => vec![export(
            "UCX_RNDV_THRESH=inf UCX_ZCOPY_THRESH=inf",
            "copies every message; a bad pointer still crashes",
        )],
        Cause::QueueSize => vec![export(
            "UCX_IB_TX_QUEUE_LEN=128 UCX_IB_TX_MIN_SGE=2 UCX_IB_TX_MIN_INLINE=32",
            "fewer messages in flight",
        )],
        _ => Vec::new(),
    }
}

fn other_transports(version: Option<Version>, evidence: &Evidence) -> Vec<Remedy> {
    let settings = Settings(&evidence.process.settings);
    let has_dc = evidence.driver().is_none_or(|driver| driver.has_dc);
    let kinds = [has_dc.then_some(Kind::Dc), Some(Kind::Ud)];
    let changes = kinds
        .into_iter()
        .flatten()
        .filter_map(|kind| model::move_to(kind, version, settings));
    changes
        .map(|Change { settings, cost, .. }| export(&settings, cost))
        .collect()
}

/// Every rank opens every adapter. Naming the same one for all would leave that one as full.
fn one_adapter(evidence: &Evidence) -> Option<Remedy> {
    let list = evidence.process.settings.get("UCX_NET_DEVICES");
    let has_one = evidence.active_adapters().is_some_and(|count| count < 2)
        || list.is_some_and(|list| !list.contains([',', '^']) && list != "all");
    let cost = "a different adapter for each group of ranks, set in a wrapper script; less bandwidth for each rank";
    (!has_one).then(|| export("UCX_NET_DEVICES=DEVICE:PORT", cost))
}

fn misfit(settings: &Environment, driver: &Driver) -> Option<String> {
    let list = settings.get("UCX_TLS")?;
    List::of(Settings(settings))
        .asks_only_for_what_is_missing(driver)
        .then(|| format!("UCX_TLS={list} names no transport that {} has", driver.name))
}
