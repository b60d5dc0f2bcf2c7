//! PSM and PSM2, from their source. They drive the card without verbs, and need only contexts.

pub mod messages;
pub mod model;

use super::library::{Library, export};
use crate::cause::Cause;

pub static LIBRARY: Library = Library {
    title: "PSM",
    files: &["libpsm2.", "libpsm_infinipath.", "libinfinipath."],
    version_in: None,
    settings: &[],
    cache_bound: |_, _, _| None,
    usual_versions: &[],
    without_cache_bound: |_, _, _| Vec::new(),
    remedies: |cause, _, evidence| match cause {
        Cause::HwContexts => {
            let psm = if evidence.driver().is_some_and(|driver| driver.name == "qib") {
                "PSM"
            } else {
                "PSM2"
            };
            let sharing = format!("{psm}_SHAREDCONTEXTS=1 {psm}_RANKS_PER_CONTEXT=2");
            vec![export(&sharing, "ranks share contexts; lower message rate")]
        }
        _ => Vec::new(),
    },
    misfit: |_, _| None,
    expects: |_, _, _| false,
};
