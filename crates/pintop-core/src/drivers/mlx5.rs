//! ConnectX-4 and later. From NVIDIA OFED 25.10, `mlx5/core/{main,cmd}.c`; the usual sizes are from published
//! `ibv_devinfo` output. Firmware sets them, and no module parameter raises them.

use super::driver::{Card, Driver};
use crate::evidence::{Errno, PerObject};

pub static DRIVER: Driver = Driver {
    name: "mlx5",
    cards: &[
        Card::named(&[
            "connectib",
            "connectx4",
            "connectx5",
            "connectx6",
            "cx4",
            "cx5",
            "cx6",
            "bluefield2",
        ]),
        Card {
            names: &["connectx7", "cx7", "bluefield3"],
            rate: Some("400 Gb/sec (4X NDR)"),
        },
        Card {
            names: &["connectx8", "cx8"],
            rate: Some("800 Gb/sec (4X XDR)"),
        },
    ],
    modules: &["mlx5_core"],
    uverbs_id: 1,
    // Firmware's "limits exceeded" and "no resources"; DEVX passes any refusal on as EREMOTEIO.
    table_full: &[Errno::ENOMEM, Errno::EAGAIN, Errno::EREMOTEIO],
    usual: PerObject {
        mr: 1 << 24,
        qp: 1 << 17,
        cq: 1 << 24,
        srq: 1 << 23,
        context: 0,
    },
    pins_queues: Some(true),
    ring: Some(super::rings::mlx5),
    hides_objects: true,
    firmware_has_quotas: true,
    doorbell_pages_per_context: 1,
    has_xrc: true,
    has_dc: true,
    ..Driver::PLAIN
};
