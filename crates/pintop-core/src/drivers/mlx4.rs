//! ConnectX to ConnectX-3. From Linux's and MLNX_OFED 4.6's `drivers/net/ethernet/mellanox/mlx4/`; the
//! usual sizes are from published `ibv_devinfo` output, and `max_qp` is derived for mainline with two ports.

use super::{Driver, Mtt, log2_up, power};
use crate::evidence::{Device, Node, Object, PerObject};

pub static DRIVER: Driver = Driver {
    name: "mlx4",
    modules: &["mlx4_core"],
    uverbs_id: 2,
    usual: PerObject { mr: 524_272, qp: 131_000, cq: 65_408, srq: 65_472, context: 0 },
    configured: |object, device| power(device, parameter(object)?),
    enlarge,
    pins_queues: Some(true),
    ring: Some(super::rings::mlx4),
    mtt_segment: Some(8),
    mtt: Some(mtt),
    enlarge_mtt,
    has_xrc: true,
    ..Driver::PLAIN
};

fn parameter(object: Object) -> Option<&'static str> {
    ["log_num_mpt", "log_num_qp", "log_num_cq", "log_num_srq"].get(object as usize).copied()
}

/// Mainline has none of the `log_num_*` table parameters.
fn is_mainline(device: &Device) -> bool {
    let mut sizes = Object::ALL.into_iter().filter_map(parameter).chain(["log_num_mtt"]);
    device.parameters.len() > 2 && !sizes.any(|name| device.parameters.contains_key(name))
}

fn enlarge(object: Object, wanted: u64, device: &Device) -> Option<String> {
    let line = format!("options mlx4_core {}={}", parameter(object)?, log2_up(wanted).min(23));
    (!is_mainline(device)).then_some(line)
}

fn mtt(device: &Device, node: &Node) -> Option<Mtt> {
    let log_segment = device.parameter("log_mtts_per_seg").filter(|log| *log <= 7)?;
    let segments = match power(device, "log_num_mtt") {
        Some(segments) => segments,
        None if is_mainline(device) => {
            let pages = node.ram()?.0 / node.page_size?.0.max(1);
            (pages.saturating_mul(2) >> log_segment).clamp(1 << 20, 1 << (31 - log_segment)).next_power_of_two()
        }
        // 0 stands for a default that differs between vendor trees.
        None => return None,
    };
    Some(Mtt { entries: segments << log_segment, segment: 1 << log_segment })
}

fn enlarge_mtt(entries: u64, device: &Device) -> Option<String> {
    let log = log2_up(entries);
    Some(match is_mainline(device) {
        true => format!("options mlx4_core log_mtts_per_seg={}", log.saturating_sub(20).min(7)),
        false => format!("options mlx4_core log_num_mtt={} log_mtts_per_seg=3", log.saturating_sub(3).clamp(20, 28)),
    })
}
