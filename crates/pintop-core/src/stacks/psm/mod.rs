//! PSM and PSM2, from opa-psm2's source. They drive the card without verbs, and need only contexts.

pub mod messages;
pub mod model;

use super::{Library, export};
use crate::Cause;

pub static LIBRARY: Library = Library {
    title: "PSM",
    files: &["libpsm2.", "libpsm_infinipath.", "libinfinipath."],
    version_in: None,
    settings: &[],
    cache_bound: |_, _| None,
    cache_holds_pools: |_| false,
    without_cache_bound: |_, _| Vec::new(),
    remedies: |cause, _, _| match cause {
        Cause::HwContexts => vec![export(
            "PSM2_SHAREDCONTEXTS=1 PSM2_RANKS_PER_CONTEXT=2",
            "ranks share contexts; lower message rate",
        )],
        _ => Vec::new(),
    },
    misfit: |_, _| None,
};
