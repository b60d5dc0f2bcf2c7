//! `many-nodes COUNT` prints the page of `check --pairs --bandwidth` for a simulated cluster, whose
//! node 617 has a quarter of the others' bandwidth. With `dead` as a second argument, node 203 also
//! reaches no other.

use std::env;

use pintop::{
    fleet::{Gathered, pairs::Tested},
    views,
};
use pintop_core::{
    evidence::{Gid, Snapshot},
    judge,
    judge::Fleet,
    pairs::{self, Attempt, Outcome, Speed},
};

const LAB_NODE: &str = include_str!("../../../crates/pintop/tests/released/snapshot-1.json");
const SLOW: usize = 617;
const DEAD: usize = 203;

fn cluster(count: usize) -> Vec<Snapshot> {
    let mut first = pintop_record::snapshot::parse(LAB_NODE.as_bytes()).unwrap()[0].clone();
    first.process.settings.clear();
    let gid = Gid {
        address: "fe80::1".into(),
        ..Gid::default()
    };
    let port = &mut first.adapters[0].device.ports[0];
    (port.rate, port.gids) = ("400 Gb/sec (4X NDR)".into(), Some(vec![gid]));
    let numbered = |number| {
        let mut snapshot = first.clone();
        snapshot.node.host = Some(format!("node{number:04}"));
        snapshot
    };
    (0..count).map(numbered).collect()
}

fn speed(attempt: &Attempt) -> Speed {
    let nodes = attempt.ends.map(|end| end.endpoint.node);
    let scatter = ((nodes[0] * 7919 + nodes[1] * 104_729) % 101) as f64 / 100.0;
    let share = if nodes.contains(&SLOW) { 0.25 } else { 1.0 };
    let is_in_one_rack = nodes[0] / 32 == nodes[1] / 32;
    Speed {
        sent: [(47.5e9 + 1.5e9 * scatter) * share; 2],
        latency: Some(if is_in_one_rack { 1.2e-6 } else { 1.7e-6 } + 1e-7 * scatter),
    }
}

fn main() {
    let count = env::args().nth(1).unwrap().parse().unwrap();
    let dead = env::args().nth(2).map(|_| DEAD);
    let mut gathered = Gathered::of(cluster(count));
    let snapshots = &gathered.snapshots;
    let outcome = |it: &Attempt| match it.ends.iter().any(|end| Some(end.endpoint.node) == dead) {
        true => Outcome::Lost("transport retry counter exceeded".into()),
        false => Outcome::Passed,
    };
    let mut tested = Tested::default();
    tested.test = pairs::run(snapshots, &Vec::from_iter(0..count), |attempts| {
        Some(attempts.iter().map(outcome).collect())
    });
    tested.test.speeds = Some(pairs::measure(snapshots, &tested.test, |attempts| {
        Some(attempts.iter().map(|it| Ok(speed(it))).collect())
    }));
    let diagnosis = judge(Fleet {
        snapshots,
        pairs: Some(&tested.test),
        ..Fleet::default()
    });
    gathered.pairs = Some(tested);
    print!(
        "{}",
        views::html::check::page(&gathered, &diagnosis).unwrap()
    );
}
