//! MVAPICH2's own InfiniBand channel, from its source at 1.4 and 2.3.7. MVAPICH 3 and later use UCX or libfabric.

pub mod messages;
pub mod model;

use super::library::{Budget, CacheBound, Library, TIGHT_CACHE, export};
use crate::{cause::Cause, evidence::CallKind};

pub static LIBRARY: Library = Library {
    title: "MVAPICH2",
    // It is libmpi.so, like every MPI, and is told by its launcher's variables.
    files: &[],
    version_in: None,
    settings: &["MV2_COMM_WORLD_SIZE"],
    cache_bound: |_, budget, _| bound(budget),
    usual_versions: &[],
    without_cache_bound: |_, budget, _| match budget.and_then(bound) {
        Some(CacheBound { name, value }) => vec![export(&format!("{name}={value}"), TIGHT_CACHE)],
        None => vec![export(
            "MV2_USE_LAZY_MEM_UNREGISTER=0",
            "no cache; less bandwidth for large messages",
        )],
    },
    remedies: |cause, version, evidence| match cause {
        Cause::MaxQp => {
            let xrc = evidence.driver().is_none_or(|driver| driver.has_xrc);
            let xrc = xrc.then(|| {
                export(
                    "MV2_USE_XRC=1",
                    "QPs follow nodes, not ranks; needs ConnectX or later",
                )
            });
            let ud = version.is_none_or(|version| version.since(2, 0));
            xrc.into_iter()
                .chain(
                    ud.then(|| {
                        export("MV2_USE_ONLY_UD=1", "a fixed number of QPs; less bandwidth")
                    }),
                )
                .collect()
        }
        Cause::QueueSize => match evidence.failure.as_ref().map(|failure| failure.makes) {
            Some(CallKind::QueuePair) => vec![export(
                "MV2_DEFAULT_MAX_SEND_WQE=16",
                "fewer messages in flight",
            )],
            Some(CallKind::CompletionQueue) => vec![export(
                "MV2_DEFAULT_MAX_CQ_SIZE=8192",
                "too small a CQ overruns",
            )],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    },
    misfit: |_, _| None,
    expects: |_, _, _| false,
};

fn bound(budget: Budget) -> Option<CacheBound> {
    match budget {
        // The default is 1,100 to 16,384 entries; a larger budget would only enlarge the cache.
        Budget::Regions(most) => (most < 8192).then(|| CacheBound::new("MV2_NDREG_ENTRIES", most)),
        Budget::Bytes(most) => Some(CacheBound::new("MV2_DREG_CACHE_LIMIT", most.0 / 4096)),
    }
}
