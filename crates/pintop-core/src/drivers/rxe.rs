//! Soft-RoCE. Sizes and errno as measured on Linux 6.12; they are compile-time constants.

use super::driver::{Card, Driver};
use crate::evidence::{Errno, PerObject};

pub static DRIVER: Driver = Driver {
    name: "rxe",
    cards: &[Card::named(&["softroce"])],
    modules: &["rdma_rxe"],
    uverbs_id: 14,
    table_full: &[Errno::EINVAL, Errno::ENOMEM],
    usual: PerObject {
        mr: 524_287,
        qp: 1_048_560,
        cq: 1 << 20,
        srq: 917_503,
        context: 0,
    },
    pins_queues: Some(false),
    // What fits in a 1,500-byte Ethernet frame.
    mtu: 1024,
    is_software: true,
    ..Driver::PLAIN
};
