//! Broadcom RoCE. From `drivers/infiniband/hw/bnxt_re/bnxt_re.h` in Linux; firmware may lower every size.

use super::driver::{Card, Driver};
use crate::evidence::PerObject;

pub static DRIVER: Driver = Driver {
    name: "bnxt_re",
    cards: &[Card::named(&["netxtreme", "thor"])],
    modules: &["bnxt_re", "bnxt_en"],
    uverbs_id: 6,
    usual: PerObject {
        mr: 1 << 18,
        qp: 1 << 16,
        cq: 1 << 16,
        srq: 1 << 16,
        context: 0,
    },
    ..Driver::PLAIN
};
