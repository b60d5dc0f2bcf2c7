//! Soft-iWARP. From `drivers/infiniband/sw/siw/siw.h` in Linux.

use super::driver::{Card, Driver};
use crate::evidence::PerObject;

pub static DRIVER: Driver = Driver {
    name: "siw",
    cards: &[Card::named(&["softiwarp"])],
    modules: &["siw"],
    uverbs_id: 18,
    usual: PerObject {
        mr: 1_024_000,
        qp: 102_400,
        cq: 102_400,
        srq: 102_400,
        context: 0,
    },
    pins_queues: Some(false),
    is_software: true,
    ..Driver::PLAIN
};
