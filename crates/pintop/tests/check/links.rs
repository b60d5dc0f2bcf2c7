//! `slow-link` from what stands still: the rates of ports, and PCIe links in a sysfs made of files.

use std::{fs, os::unix::fs::symlink};

use pintop_core::{evidence::Snapshot, judge, judge::Fleet};
use pintop_node::Root;

use crate::{node, pairs::cluster};

const HDR: &str = "200 Gb/sec (4X HDR)";
const HALF: &str = "100 Gb/sec (2X HDR)";

/// Each `slow-link` finding, with its confidence and the admin's remedy.
fn warnings(snapshots: &[Snapshot]) -> Vec<String> {
    let diagnosis = judge(Fleet {
        snapshots,
        ..Fleet::default()
    });
    let all = diagnosis.findings.iter().map(|it| &it.finding);
    let ours = all.filter(|it| it.cause.id() == "slow-link");
    ours.map(|it| {
        let remedy = &it.remedies.last().unwrap().action;
        format!(
            "{}: {} ({}); {remedy}",
            it.severity,
            it.summary(),
            it.confidence
        )
    })
    .collect()
}

#[track_caller]
fn assert_one(snapshots: &[Snapshot], part: &str) {
    let all = warnings(snapshots);
    assert!(all.len() == 1 && all[0].contains(part), "{all:#?}");
}

/// The rates of each node's ports.
fn with_rates(rates: &[&[&str]]) -> Vec<Snapshot> {
    let mut nodes = cluster(rates.len(), rates[0].len());
    for (snapshot, rates) in nodes.iter_mut().zip(rates) {
        for (adapter, rate) in snapshot.adapters.iter_mut().zip(*rates) {
            adapter.device.board = Some("MT_0000000223".into());
            adapter.device.ports[0].rate = (*rate).into();
        }
    }
    nodes
}

#[test]
fn a_port_is_slow_only_beside_more_of_its_kind_that_are_faster() {
    let mut nodes = with_rates(&[&[HDR], &[HALF], &[HDR]]);
    assert_one(
        &nodes,
        "warning: port 1 of rxe0 on n1 runs at 100 Gb/sec (2X HDR), against 200 Gb/sec (4X HDR) on 2 other nodes (confirmed)",
    );
    assert_one(&nodes[..2], "on n1");
    nodes[1].adapters[0].device.ports[0].state = "DOWN".into();
    assert_eq!(warnings(&nodes), [""; 0]);
    let mut other_card = with_rates(&[&[HDR], &[HALF], &[HDR]]);
    other_card[1].adapters[0].device.board = Some("MT_0000000222".into());
    assert_eq!(warnings(&other_card), [""; 0]);
    assert_eq!(warnings(&with_rates(&[&[HALF], &[HALF], &[HDR]])), [""; 0]);
}

#[test]
fn a_nodes_odd_port_is_only_possibly_slow_and_other_nodes_clear_it() {
    let rates: &[&str] = &[HDR, HDR, HALF, HDR];
    assert_one(
        &with_rates(&[rates]),
        "its 3 other ports of that model (possible)",
    );
    assert_eq!(warnings(&with_rates(&[rates, rates])), [""; 0]);
    assert_eq!(warnings(&with_rates(&[&[HDR, HALF]])), [""; 0]);
}

/// A function's speed and width now, and then at most.
type Function = [(&'static str, u32); 2];
const GEN3: (&str, u32) = ("8.0 GT/s PCIe", 16);
const GEN4: (&str, u32) = ("16.0 GT/s PCIe", 16);
const GEN4_X8: (&str, u32) = ("16.0 GT/s PCIe", 8);

/// An InfiniBand card in so many slots, each below these functions. The root port is first.
fn with_card(rate: &str, slots: usize, functions: &[Function]) -> [Snapshot; 1] {
    let directory = tempfile::tempdir().unwrap();
    let root = Root::at(directory.path());
    let place = |path: &str| {
        fs::create_dir_all(root.path(path).parent().unwrap()).unwrap();
        root.path(path)
    };
    for slot in 0..slots {
        let mut path = "devices/pci0000:00".to_owned();
        for (depth, modes) in functions.iter().enumerate() {
            let address = format!("0000:{slot}{depth}:00.0");
            path += &format!("/{address}");
            for (which, (speed, width)) in ["current", "max"].iter().zip(modes) {
                let file = |name| place(&format!("sys/{path}/{which}_link_{name}"));
                fs::write(file("speed"), format!("{speed}\n")).unwrap();
                fs::write(file("width"), format!("{width}\n")).unwrap();
            }
            let link = place(&format!("sys/bus/pci/devices/{address}"));
            symlink(format!("../../../{path}"), link).unwrap();
        }
        let file = |name| place(&format!("sys/class/infiniband/mlx5_{slot}/{name}"));
        symlink(format!("../../../{path}"), file("device")).unwrap();
        fs::write(file("sys_image_guid"), "b859:9f03:00d4:1234\n").unwrap();
    }
    let mut snapshot = node("n1");
    let adapter = &mut snapshot.adapters[0];
    adapter.pci = root.pci_path("mlx5_0");
    let port = &mut adapter.device.ports[0];
    (port.rate, port.link_layer) = (rate.into(), "InfiniBand".into());
    [snapshot]
}

#[test]
fn a_pcie_link_that_could_be_faster_and_carries_less_than_the_port_is_named() {
    assert_one(
        &with_card(HDR, 1, &[[GEN4_X8, GEN4]; 2]),
        "rxe0 on n1 has a PCIe link that carries 126 Gb/s, less than its port's 200 Gb/s (confirmed); reseat",
    );
    assert_one(
        &with_card(HDR, 1, &[[GEN3, GEN3], [GEN3, GEN4]]),
        "move the card",
    );
    let above_a_switch = [[GEN3, GEN4], [GEN3, GEN4], [GEN4; 2], [GEN4; 2]];
    assert_one(&with_card(HDR, 1, &above_a_switch), "reseat");
}

#[test]
fn a_pcie_link_that_is_enough_by_design_or_made_up_is_not() {
    let gen2_x8 = ("5 GT/s", 8);
    let in_an_older_slot = [[GEN3, GEN3], [GEN3, GEN4]];
    let below_an_older_root = [[GEN3, GEN3], [GEN3, GEN4], [GEN4; 2], [GEN4; 2]];
    let cases: [(&str, &str, usize, &[Function]); 8] = [
        ("sound", HDR, 1, &[[GEN4; 2]; 2]),
        ("enough", HALF, 1, &[[GEN4_X8, GEN4]; 2]),
        ("QDR", "40 Gb/sec (4X QDR)", 1, &[[gen2_x8, GEN3]; 2]),
        ("the card's best", HDR, 1, &[[GEN3, GEN4], [GEN3, GEN3]]),
        ("Socket Direct", HDR, 2, &in_an_older_slot),
        ("a switch's uplink", HDR, 1, &below_an_older_root),
        ("a virtual bridge", HDR, 1, &[[GEN4; 2], [GEN3, GEN4]]),
        (
            "a virtual function",
            HDR,
            1,
            &[[GEN4; 2], [("Unknown", 0), GEN4]],
        ),
    ];
    for (name, rate, slots, functions) in cases {
        assert_eq!(
            warnings(&with_card(rate, slots, functions)),
            [""; 0],
            "{name}"
        );
    }
}
