//! Which code belongs to which library.

use crate::stack_id::StackId;

/// The stack that a shared object belongs to, by its file name.
pub fn owner_of(file: &str) -> Option<StackId> {
    StackId::ALL.iter().copied().find(|id| {
        id.library()
            .files
            .iter()
            .any(|start| file.starts_with(start))
    })
}

/// Whether code is a system, verbs or communication library's. Function names tell where one is
/// linked statically.
pub fn is_plumbing(file: &str, function: Option<&str>) -> bool {
    #[rustfmt::skip]
    const FILES: &[&str] = &[
        "libc.so", "libc-", "ld-linux", "libpthread", "libstdc++", "libdl", "libasan", "libgomp",
        "libevent", "libibverbs", "librdmacm", "libmlx", "libefa", "librxe", "libsiw", "libirdma",
        "libbnxt_re", "libmthca", "libhfi1verbs", "libipathverbs", "libmpi.", "libmpi_", "libmpifort", "libmpicxx",
        "libmpich", "libopen-pal", "libopen-rte", "libpmix", "libmca_", "mca_", "libhcoll", "libucc",
        "libsharp", "liboshmem", "memfd:pintop",
    ];
    const FUNCTIONS: &str =
        "MPI_ PMPI_ MPID MPIR_ pmpi_ ompi_ opal_ mca_ ucp_ uct_ ucs_ ofi_ ibv_ nccl";
    owner_of(file).is_some()
        || FILES.iter().any(|start| file.starts_with(start))
        || function.is_some_and(|name| FUNCTIONS.split(' ').any(|start| name.starts_with(start)))
}
