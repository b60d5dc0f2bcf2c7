//! ConnectX to ConnectX-3. From Linux's and MLNX_OFED 4.6's `drivers/net/ethernet/mellanox/mlx4/`; the
//! usual sizes are from published `ibv_devinfo` output, and `max_qp` is derived for mainline with two ports.

use super::driver::{Card, Driver, Mtt, log2_up, power};
use crate::{
    evidence::{Device, Node, Object, PerObject},
    remedy::ModuleOptions,
};

pub static DRIVER: Driver = Driver {
    name: "mlx4",
    cards: &[Card::named(&["connectx2", "connectx3", "cx2", "cx3"])],
    modules: &["mlx4_core"],
    sized_by: &[
        "log_num_mpt",
        "log_num_qp",
        "log_num_cq",
        "log_num_srq",
        "log_num_mtt",
        "log_mtts_per_seg",
    ],
    uverbs_id: 2,
    usual: PerObject {
        mr: 524_272,
        qp: 131_000,
        cq: 65_408,
        srq: 65_472,
        context: 0,
    },
    configured,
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
    ["log_num_mpt", "log_num_qp", "log_num_cq", "log_num_srq"]
        .get(object as usize)
        .copied()
}

/// What the driver keeps of a table of 2^18 entries or more, with two ports: 2^19 is published as 393,144 QPs.
fn reserved(object: Object) -> u64 {
    if object == Object::Qp { 131_144 } else { 0 }
}

fn configured(object: Object, device: &Device) -> Option<u64> {
    let entries = power(device, parameter(object)?)?;
    Some(entries.checked_sub(reserved(object)).unwrap_or(entries))
}

/// Mainline has none of the `log_num_*` table parameters.
fn is_mainline(device: &Device) -> bool {
    let mut sizes = Object::ALL
        .into_iter()
        .filter_map(parameter)
        .chain(["log_num_mtt"]);
    device.parameters.len() > 2 && !sizes.any(|name| device.parameters.contains_key(name))
}

fn enlarge(object: Object, wanted: u64, device: &Device) -> Option<ModuleOptions> {
    let line = ModuleOptions::new(
        "mlx4_core",
        parameter(object)?,
        log2_up(wanted.saturating_add(reserved(object))).min(23),
    );
    (!is_mainline(device)).then_some(line)
}

fn mtt(device: &Device, node: &Node) -> Option<Mtt> {
    let log_segment = device
        .parameter("log_mtts_per_seg")
        .filter(|log| *log <= 7)?;
    let segments = match power(device, "log_num_mtt") {
        Some(segments) => segments,
        None if is_mainline(device) => {
            let pages = node.ram()?.0 / node.page_size?.0.max(1);
            (pages.saturating_mul(2) >> log_segment)
                .clamp(1 << 20, 1 << (31 - log_segment))
                .next_power_of_two()
        }
        // 0 stands for a default that differs between vendor trees.
        None => return None,
    };
    Some(Mtt {
        entries: segments << log_segment,
        segment: 1 << log_segment,
    })
}

fn enlarge_mtt(entries: u64, device: &Device) -> Option<ModuleOptions> {
    let log = log2_up(entries);
    match is_mainline(device) {
        // Only its least size of 2^20 segments depends on the parameter, which ends at 7.
        true => (log <= 27)
            .then(|| ModuleOptions::new("mlx4_core", "log_mtts_per_seg", log.saturating_sub(20))),
        false => Some(
            ModuleOptions::new(
                "mlx4_core",
                "log_num_mtt",
                log.saturating_sub(3).clamp(20, 28),
            )
            .and("log_mtts_per_seg", 3u32),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(parameters: &[(&str, &str)]) -> Device {
        let parameters = parameters
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        Device {
            parameters,
            ..Device::default()
        }
    }

    #[test]
    fn the_drivers_own_qps_are_not_the_jobs() {
        let device = with(&[("log_num_qp", "19")]);
        assert_eq!(configured(Object::Qp, &device), Some(393_144));
        assert_eq!(
            enlarge(Object::Qp, 450_000, &device).unwrap().to_string(),
            "options mlx4_core log_num_qp=20"
        );
    }

    #[test]
    fn mainline_is_not_told_to_set_what_cannot_give_the_entries() {
        let device = with(&[
            ("log_mtts_per_seg", "0"),
            ("log_num_mac", "7"),
            ("log_num_vlan", "0"),
        ]);
        assert_eq!(
            enlarge_mtt(1 << 27, &device).unwrap().to_string(),
            "options mlx4_core log_mtts_per_seg=7"
        );
        assert_eq!(enlarge_mtt(1 << 28, &device), None);
    }
}
