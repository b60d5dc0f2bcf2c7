//! libfabric, under Intel MPI and MPICH, from its source at 1.7.2 to 2.3.1.

pub mod messages;
pub mod model;

use super::library::{Budget, CacheBound, Library, TIGHT_CACHE, VersionIn, export};
use crate::{
    cause::Cause,
    evidence::Errno,
    evidence::{CallKind, Evidence},
    remedy::Remedy,
    units::Bytes,
    version::Version,
};

pub static LIBRARY: Library = Library {
    title: "libfabric",
    files: &[
        "libfabric.",
        "libverbs-",
        "librxm-fi",
        "librxd-fi",
        "libefa-fi",
        "libmlx-fi",
        "libpsm3-fi",
    ],
    version_in: Some(VersionIn::Strings("libfabric.", &[1, 2])),
    settings: &[
        "FI_VERBS_DEVICE_NAME",
        "FI_VERBS_GID_IDX",
        "FI_CXI_RX_MATCH_MODE",
        "FI_CXI_DEFAULT_CQ_SIZE",
    ],
    cache_bound,
    usual_versions: &[],
    without_cache_bound: |version, budget, evidence| match budget {
        _ if is_efa(evidence) && budget.is_none() => {
            vec![export(
                "FI_EFA_MR_CACHE_ENABLE=0",
                "no cache; less bandwidth for large messages",
            )]
        }
        Some(budget) if version.is_none() => {
            let bound = cache_bound(FIRST_WITH_BOUNDS, budget, evidence);
            let remedy =
                |CacheBound { name, value }| export(&format!("{name}={value}"), TIGHT_CACHE);
            bound.map(remedy).into_iter().collect()
        }
        Some(Budget::Regions(DEFAULT_REGIONS..)) => Vec::new(),
        _ => vec![export(
            "FI_MR_CACHE_MAX_COUNT=0",
            &format!("from 1.8; no cache; {TIGHT_CACHE}"),
        )],
    },
    remedies,
    // At its start, the EFA provider tries two pages of GPU memory to see whether GPUDirect works.
    expects: |failure, _, evidence| {
        evidence.driver().is_some_and(|driver| driver.name == "efa")
            && failure.request.length == Some(evidence.page().times(2))
            && failure.errno != Some(Errno::ENOMEM)
    },
    misfit: |settings, driver| {
        let provider = settings.get("FI_PROVIDER")?;
        let needs: &[&str] = match provider.as_str() {
            "mlx" => &["mlx4", "mlx5"],
            "psm" => &["qib"],
            "psm2" | "opx" => &["hfi1"],
            "efa" => &["efa"],
            _ => return None,
        };
        (!needs.contains(&driver.name))
            .then(|| format!("FI_PROVIDER={provider} is for {}", needs.join(" and ")))
    },
};

/// FI_MR_CACHE_MAX_COUNT's default; a larger budget would only enlarge the cache.
const DEFAULT_REGIONS: u64 = 1024;

const FIRST_WITH_BOUNDS: Version = Version::new(1, 8);

/// That provider has variables of its own, and overwrites the common ones.
fn is_efa(evidence: &Evidence) -> bool {
    match evidence.process.settings.get("FI_PROVIDER") {
        Some(provider) => provider == "efa",
        None => evidence.driver().is_some_and(|driver| driver.name == "efa"),
    }
}

fn cache_bound(version: Version, budget: Budget, evidence: &Evidence) -> Option<CacheBound> {
    match budget {
        _ if version < FIRST_WITH_BOUNDS => None,
        Budget::Regions(most) if is_efa(evidence) => {
            Some(CacheBound::new("FI_EFA_MR_MAX_CACHED_COUNT", most))
        }
        Budget::Bytes(most) if is_efa(evidence) => {
            Some(CacheBound::new("FI_EFA_MR_MAX_CACHED_SIZE", most.0))
        }
        Budget::Regions(most) => {
            (most < DEFAULT_REGIONS).then(|| CacheBound::new("FI_MR_CACHE_MAX_COUNT", most))
        }
        Budget::Bytes(most) => Some(CacheBound::new("FI_MR_CACHE_MAX_SIZE", most.0)),
    }
}

fn remedies(cause: Cause, _: Option<Version>, evidence: &Evidence) -> Vec<Remedy> {
    let provider = evidence.process.settings.get("FI_PROVIDER");
    let on_verbs = provider.is_none_or(|name| name.contains("verbs"))
        && evidence.driver().is_none_or(|driver| driver.has_rc);
    let process = &evidence.process;
    // Intel MPI switches the shared queue on by itself.
    let shares_a_pool = process.objects.srq.is_some_and(|queues| queues.value > 0)
        || process
            .settings
            .get("FI_OFI_RXM_USE_SRX")
            .is_some_and(|value| value == "1");
    let fits_a_pool = process
        .memlock
        .and_then(|limit| limit.soft.finite())
        .is_none_or(|limit| limit > Bytes::mib(64));
    match cause {
        Cause::Memlock if on_verbs && !shares_a_pool && fits_a_pool => {
            vec![export(
                "FI_OFI_RXM_USE_SRX=1",
                "verbs provider: one 64 MiB pool, not 2 MiB a peer; about 10% more latency",
            )]
        }
        Cause::MaxQp if on_verbs && evidence.driver().is_none_or(|driver| driver.has_xrc) => {
            vec![export(
                "FI_VERBS_PREFER_XRC=1 FI_OFI_RXM_USE_SRX=1",
                "verbs provider on ConnectX: QPs follow nodes, not ranks",
            )]
        }
        Cause::QueueSize
            if evidence
                .failure
                .as_ref()
                .is_none_or(|failure| failure.makes != CallKind::QueuePair) =>
        {
            vec![export(
                "FI_UNIVERSE_SIZE=256",
                "a smaller CQ; set it to the number of peers",
            )]
        }
        Cause::Hugepages => {
            vec![export(
                "FI_EFA_USE_HUGE_PAGE=0",
                "efa provider: buffer pools in ordinary pages",
            )]
        }
        _ => Vec::new(),
    }
}
