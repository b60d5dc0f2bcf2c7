//! Open MPI's openib BTL, from its source at 1.3 to 4.1. The version is Open MPI's.

pub mod messages;
pub mod model;

use super::library::{Budget, CacheBound, Library, VersionIn, export};
use crate::{cause::Cause, evidence::Evidence, remedy::Remedy, version::Version};

pub static LIBRARY: Library = Library {
    title: "openib",
    files: &["mca_btl_openib"],
    version_in: Some(VersionIn::Strings("libmpi.", &[1, 2, 3, 4])),
    settings: &[],
    cache_bound: |version, budget, _| match budget {
        Budget::Bytes(most) if !version.since(1, 7) => Some(CacheBound::new(
            "OMPI_MCA_mpool_rdma_rcache_size_limit",
            most.0,
        )),
        _ => None,
    },
    usual_versions: &[],
    without_cache_bound: |_, _, _| {
        vec![export(
            "OMPI_MCA_mpi_leave_pinned=0",
            "no cache; less bandwidth for large messages",
        )]
    },
    remedies,
    misfit: |_, _| None,
    expects: |_, _, _| false,
};

pub const XRC_QUEUES: &str =
    "X,128,256,192,128:X,2048,256,128,32:X,12288,256,128,32:X,65536,256,128,32";
pub const TWO_QUEUES: &str = "S,12288,1024,1008,64:S,65536,256,192,64";

/// XRC is compiled out from 2.0.4 and 2.1.2.
pub fn has_xrc(version: Version) -> bool {
    match (version.major, version.minor, version.patch.unwrap_or(0)) {
        (1, ..) | (2, 0, ..4) | (2, 1, ..2) => version.since(1, 3),
        _ => false,
    }
}

fn remedies(cause: Cause, version: Option<Version>, evidence: &Evidence) -> Vec<Remedy> {
    let queues = |list: &str, cost: &str| {
        export(&format!("OMPI_MCA_btl_openib_receive_queues={list}"), cost)
    };
    match cause {
        Cause::MaxQp => {
            let xrc = version.is_none_or(has_xrc)
                && evidence.driver().is_none_or(|driver| driver.has_xrc);
            let cost = "XRC: QPs follow nodes, not ranks; needs ConnectX, and Open MPI up to 2.0.3 built with it";
            let fewer = queues(
                TWO_QUEUES,
                "half the QPs; small messages take large buffers; not with RoCE or iWARP",
            );
            xrc.then(|| queues(XRC_QUEUES, cost))
                .into_iter()
                .chain([fewer])
                .collect()
        }
        Cause::MaxSrq => {
            vec![queues(
                TWO_QUEUES,
                "two shared queues a rank; not with RoCE or iWARP",
            )]
        }
        Cause::MaxCq | Cause::HwContexts => {
            vec![export(
                "OMPI_MCA_btl_openib_max_btls=1",
                "one port; less bandwidth",
            )]
        }
        _ => Vec::new(),
    }
}
