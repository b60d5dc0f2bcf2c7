//! InfiniHost. From Linux's `drivers/infiniband/hw/mthca/mthca_main.c`.

use super::driver::{Card, Driver, Mtt, log2_up, power};
use crate::{
    evidence::{Object, PerObject},
    remedy::ModuleOptions,
};

pub static DRIVER: Driver = Driver {
    name: "mthca",
    cards: &[Card::named(&["infinihost"])],
    modules: &["ib_mthca"],
    sized_by: &[
        "num_mpt",
        "num_qp",
        "num_cq",
        "num_mtt",
        "log_mtts_per_seg",
        "fmr_reserved_mtts",
    ],
    uverbs_id: 5,
    usual: PerObject {
        mr: 1 << 17,
        qp: 1 << 16,
        cq: 1 << 16,
        srq: 0,
        context: 0,
    },
    configured: |object, device| device.parameter(parameter(object)?),
    enlarge: |object, wanted, _| {
        Some(ModuleOptions::new(
            "ib_mthca",
            parameter(object)?,
            1u64 << log2_up(wanted),
        ))
    },
    pins_queues: Some(true),
    // Its own formulas were not read; those of its successor stand in.
    ring: Some(super::rings::mlx4),
    queues_take_regions: true,
    mtu: 2048,
    mtt_segment: Some(8),
    mtt: Some(|device, _| {
        let segment = power(device, "log_mtts_per_seg").unwrap_or(8);
        let segments = device
            .parameter("num_mtt")?
            .saturating_sub(device.parameter("fmr_reserved_mtts").unwrap_or(0));
        Some(Mtt {
            entries: segments
                .checked_mul(segment)
                .filter(|entries| *entries > 0)?,
            segment,
        })
    }),
    enlarge_mtt: |entries, _| {
        Some(ModuleOptions::new(
            "ib_mthca",
            "num_mtt",
            1u64 << log2_up(entries / 8),
        ))
    },
    ..Driver::PLAIN
};

fn parameter(object: Object) -> Option<&'static str> {
    ["num_mpt", "num_qp", "num_cq"]
        .get(object as usize)
        .copied()
}
