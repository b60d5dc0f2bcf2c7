//! NVSHMEM, from its source at 3.4.5. It registers one heap, and has no cache to bound.

pub mod messages;
pub mod model;

use super::library::{Library, VersionIn, export};
use crate::{cause::Cause, model::Settings};

pub static LIBRARY: Library = Library {
    title: "NVSHMEM",
    files: &["libnvshmem", "nvshmem_transport_"],
    version_in: Some(VersionIn::FileName("libnvshmem_host.")),
    settings: &[],
    usual_versions: &[],
    cache_bound: |_, _, _| None,
    without_cache_bound: |_, _, _| Vec::new(),
    remedies: |cause, _, evidence| match cause {
        Cause::MaxQp | Cause::MaxCq | Cause::HwContexts => {
            let changes = model::changes(Settings(&evidence.process.settings));
            changes
                .iter()
                .map(|change| export(&change.settings, change.cost))
                .collect()
        }
        _ => Vec::new(),
    },
    misfit: |_, _| None,
    expects: |_, _, _| false,
};
