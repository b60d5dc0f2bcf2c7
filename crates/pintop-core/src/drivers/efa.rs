//! AWS Elastic Fabric Adapter. From `efa_verbs.c` in amzn-drivers; the device sets every size.

use super::driver::{Driver, Native};

pub static DRIVER: Driver = Driver {
    name: "efa",
    modules: &["efa"],
    uverbs_id: 17,
    pins_queues: Some(false),
    caps_pages: true,
    has_rc: false,
    native: Some(Native {
        name: "libfabric's efa provider",
        select: "OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi FI_PROVIDER=efa",
        why: "EFA has no RC transport",
        avoids_verbs: false,
    }),
    ..Driver::PLAIN
};
