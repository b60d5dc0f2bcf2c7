//! QLogic TrueScale. From `drivers/infiniband/hw/qib/qib_verbs.c` in Linux.

use super::driver::{Card, Driver, Native, RDMAVT_SIZES, rdmavt_configured, rdmavt_enlarge};
use crate::evidence::PerObject;

pub static DRIVER: Driver = Driver {
    name: "qib",
    cards: &[Card::named(&["truescale", "infinipath"])],
    modules: &["ib_qib"],
    sized_by: RDMAVT_SIZES,
    uverbs_id: 16,
    usual: PerObject {
        mr: 1 << 16,
        qp: 16_384,
        cq: 131_071,
        srq: 1024,
        context: 0,
    },
    configured: rdmavt_configured,
    enlarge: |object, wanted, _| rdmavt_enlarge("ib_qib", object, wanted),
    pins_queues: Some(false),
    native: Some(Native {
        name: "PSM",
        select: "OMPI_MCA_pml=cm OMPI_MCA_mtl=psm",
        why: "PSM suits this card and needs no queue pairs; its verbs are done in software",
        avoids_verbs: true,
    }),
    ..Driver::PLAIN
};
