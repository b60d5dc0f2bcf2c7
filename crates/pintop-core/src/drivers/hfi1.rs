//! Omni-Path. From `drivers/infiniband/hw/hfi1/verbs.c` in Linux.

use super::driver::{Card, Driver, Native, RDMAVT_SIZES, rdmavt_configured, rdmavt_enlarge};
use crate::evidence::PerObject;

pub static DRIVER: Driver = Driver {
    name: "hfi1",
    cards: &[Card::named(&["omnipath", "opa"])],
    modules: &["hfi1"],
    sized_by: RDMAVT_SIZES,
    uverbs_id: 15,
    usual: PerObject {
        mr: 1 << 16,
        qp: 32_768,
        cq: 131_071,
        srq: 1024,
        context: 0,
    },
    configured: rdmavt_configured,
    enlarge: |object, wanted, _| rdmavt_enlarge("hfi1", object, wanted),
    pins_queues: Some(false),
    native: Some(Native {
        name: "PSM2",
        select: "OMPI_MCA_pml=cm OMPI_MCA_mtl=psm2 FI_PROVIDER=psm2",
        why: "PSM2 suits this card and needs no queue pairs; its verbs are done in software",
        avoids_verbs: true,
    }),
    ..Driver::PLAIN
};
