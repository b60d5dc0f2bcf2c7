//! NCCL and RCCL, from NCCL's source at 2.4.8 to 2.30.7. They have no registration cache to bound.

pub mod addresses;
mod connections;
pub mod messages;
pub mod model;

use super::library::{Library, VersionIn, export};
use crate::{
    cause::Cause,
    evidence::{CallKind, Errno},
    model::Settings,
    remedy::{Action, Remedy},
    units::Bytes,
    version::Version,
};

/// Advised for where the version is unknown: every setting exists in it, and none is its default.
const USUAL: Version = Version::new(2, 19);

/// What a rank that uses the network keeps in `/dev/shm`, whatever is set.
const PROXY_POOL: Bytes = Bytes::mib(33);
const RETRIES: &str = "NCCL_IB_MQP_RETRY_CNT";

pub static LIBRARY: Library = Library {
    title: "NCCL",
    files: &["libnccl", "librccl"],
    version_in: Some(VersionIn::After("libnccl.", "NCCL version ")),
    settings: &[
        "NCCL_IB_HCA",
        "NCCL_IB_GID_INDEX",
        "NCCL_IB_DISABLE",
        "NCCL_NET",
        "NCCL_SOCKET_IFNAME",
        "NCCL_CROSS_NIC",
        "NCCL_NET_GDR_LEVEL",
        "NCCL_DMABUF_ENABLE",
        "NCCL_IB_ADDR_FAMILY",
        "NCCL_IB_ADDR_RANGE",
        "NCCL_IB_ROCE_VERSION_NUM",
        "NCCL_IB_PKEY",
        "NCCL_IB_SL",
        "NCCL_IB_TC",
        RETRIES,
    ],
    cache_bound: |_, _, _| None,
    usual_versions: &[],
    without_cache_bound: |_, _, evidence| {
        let now = evidence.process.settings.get("NCCL_MAX_NCHANNELS");
        let is_lower = now
            .and_then(|it| it.parse::<u32>().ok())
            .is_none_or(|now| now > 4);
        let fewer = export(
            "NCCL_MAX_NCHANNELS=4",
            "fewer connections and buffers; less bandwidth",
        );
        is_lower.then_some(fewer).into_iter().collect()
    },
    remedies: |cause, version, evidence| match cause {
        Cause::MaxQp | Cause::MaxCq => {
            let settings = Settings(&evidence.process.settings);
            let mut changes = model::fewer_connections(version.unwrap_or(USUAL), settings);
            // Nothing shows whether the job splits communicators at all.
            changes.sort_by_key(|it| it.settings.starts_with(model::SHARE_RESOURCES));
            let each = changes.iter();
            each.map(|change| export(&change.settings, change.cost))
                .collect()
        }
        Cause::Shm => {
            let needed = PROXY_POOL.times(evidence.local_ranks());
            let has_room = evidence
                .node
                .shm
                .limit()
                .is_none_or(|it| it.value >= needed);
            let cost = "first delete the nccl-* files that the job left there; GPUs with no direct path then use the network";
            Vec::from_iter(has_room.then(|| export("NCCL_SHM_DISABLE=1", cost)))
        }
        Cause::GpuMemory | Cause::PciIsolation => {
            let by_dmabuf = evidence.failure.as_ref().is_some_and(|failure| {
                // The libfabric plugin registers GPU memory through dma-buf where it can.
                failure.request.dmabuf || failure.call.starts_with("fi_")
            });
            let narrow = by_dmabuf.then(|| {
                export(
                    "NCCL_DMABUF_ENABLE=0",
                    "keeps GPUDirect if the peer-memory module is loaded",
                )
            });
            let blunt = export(
                "NCCL_NET_GDR_LEVEL=LOC",
                "no GPUDirect; buffers go through host memory",
            );
            narrow.into_iter().chain([blunt]).collect()
        }
        Cause::Addressing => {
            vec![export(
                "NCCL_CROSS_NIC=0",
                "if rails are not wired to each other: keeps each connection on one rail",
            )]
        }
        Cause::WrongTransport if evidence.driver().is_some_and(|driver| !driver.has_rc) => {
            vec![Remedy::user(
                add_ofi_plugin(),
                "its own transport needs RC, which this card lacks",
            )]
        }
        _ => Vec::new(),
    },
    misfit: |_, _| None,
    // From 2.24 it tries a connection again while the kernel looks for the peer's Ethernet address.
    expects: |failure, version, evidence| {
        let retries = Settings(&evidence.process.settings).number(RETRIES);
        version.is_some_and(|it| it.since(2, 24))
            && (failure.makes, failure.errno) == (CallKind::Connection, Some(Errno::ETIMEDOUT))
            && failure.repeats < retries.ok().flatten().unwrap_or(34)
    },
};

/// The value by which the environment undoes a setting of a configuration file.
pub fn undoing(name: &str) -> &'static str {
    match name {
        "NCCL_IB_GID_INDEX" => "-1",
        "NCCL_IB_DISABLE" => "0",
        "NCCL_NET" => "IB",
        _ => "",
    }
}

pub fn add_ofi_plugin() -> Action {
    Action::task(
        "add-ofi-plugin",
        "add the aws-ofi-nccl plugin to LD_LIBRARY_PATH",
    )
}
