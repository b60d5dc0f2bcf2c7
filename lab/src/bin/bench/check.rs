//! One node, folding many, and the bandwidth between two.

use std::{fs, process::Command};

use pintop_core::evidence::Snapshot;
use pintop_core::{figure::Cap, units::Bytes};
use pintop_lab::{
    Switch,
    measure::{Spread, row, seconds},
};

const LAB_NODE: &str = include_str!("../../../../crates/pintop/tests/released/snapshot-1.json");
const NODES: usize = 10_000;

pub fn host() {
    let run = |program: &str, arguments: &[&str]| {
        Command::new(program)
            .args(arguments)
            .output()
            .unwrap()
            .stdout
    };
    let time = |runs, program: &str, arguments: &[&str]| -> Spread {
        (0..runs)
            .map(|_| seconds(|| drop(run(program, arguments))))
            .collect()
    };
    let devices = pintop_node::Root::live().device_names().len();
    let (one, start) = (
        time(21, "pintop", &["check"]),
        time(21, "pintop", &["--version"]),
    );
    let figure = format!(
        "{one:.4} s; {:.1} x `pintop --version`",
        one.median / start.median
    );
    row(
        &format!("`check`, this node ({devices} RDMA devices)"),
        figure,
        "under 0.1 s",
        one.median < 0.1,
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        (0..NODES)
            .map(|number| pintop_record::snapshot::to_line(&node(number)) + "\n")
            .collect::<String>(),
    )
    .unwrap();
    let path = file.path().to_str().unwrap();
    let (fold, parse) = (
        time(5, "pintop", &["check", path]),
        time(5, "jq", &["empty", path]),
    );
    let lines = String::from_utf8_lossy(&run("pintop", &["check", path]))
        .lines()
        .count();
    let figure = format!(
        "{fold:.2} s, {lines} lines; {:.2} x `jq empty` on the file",
        fold.median / parse.median
    );
    row(
        "`check`, 10,000 snapshots with two adapters each",
        figure,
        "under 2 s, one screen",
        fold.median < 2.0 && lines <= 45,
    );
}

pub fn bandwidth(machine: &str) {
    let switch = Switch::set_up();
    let compare = |link: &str| {
        let ratio: Spread = (0..3).map(|_| switch.bandwidth_over_perftests()).collect();
        row(
            &format!("Lab: `--bandwidth` / `ib_write_bw`, {machine}, {link}"),
            format!("{ratio:.2}"),
            "0.9 to 1.1",
            (0.9..=1.1).contains(&ratio.median),
        );
    };
    compare("where the processor is the limit");
    (switch.0).ok("tc qdisc add dev cable2 root tbf rate 100mbit burst 32k limit 4m");
    compare("on a link of 100 Mb/s");
}

/// The lab's node, with a second adapter, a driver's usual number of parameters, and a fault on one
/// in fifty.
fn node(number: usize) -> Snapshot {
    let mut snapshot = pintop_record::snapshot::parse(LAB_NODE.as_bytes())
        .unwrap()
        .remove(0);
    snapshot.node.host = Some(format!("node{number:05}"));
    snapshot.adapters[0]
        .device
        .parameters
        .extend((0..20).map(|index| (format!("parameter_{index}"), "0".into())));
    snapshot.adapters.push(snapshot.adapters[0].clone());
    snapshot.adapters[1].device.name = "rxe1".into();
    match number % 200 {
        17 => snapshot.process.memlock.as_mut().unwrap().soft = Cap::measured(Some(Bytes::kib(64))),
        60 => snapshot.node.kernel = Some(format!("5.14.{}", number % 7)),
        93 => snapshot.adapters[1].device.ports[0].state = "DOWN".into(),
        148 => snapshot.adapters.clear(),
        _ => {}
    }
    snapshot
}
