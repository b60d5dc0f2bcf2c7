//! `check --pairs` on simulated fabrics: the real schedule, judge and view, with a function in place
//! of the wires.

use std::collections::HashMap;

use pintop::{fleet::Gathered, views};
use pintop_core::{
    evidence::{Gid, Gpus, Snapshot},
    judge,
    judge::Fleet,
    pairs::{self, AttemptEnd, MOST_TRIALS_A_PORT, Outcome},
};

use crate::node;

/// Nodes n0 and up. Each port has a link-local GID 0, and an IPv4 address as GID 1.
pub fn cluster(nodes: usize, rails: usize) -> Vec<Snapshot> {
    let mut first = node("");
    first.process.settings.clear();
    first.adapters = vec![first.adapters[0].clone(); rails];
    let numbered = |number: usize| {
        let mut snapshot = first.clone();
        snapshot.node.host = Some(format!("n{number}"));
        for (rail, adapter) in snapshot.adapters.iter_mut().enumerate() {
            let ipv4 = format!("::ffff:10.{rail}.{}.{}", number / 256, number % 256);
            let gid = |(index, address)| Gid {
                index,
                address,
                roce_version: Some(2),
                interface: None,
            };
            let port = &mut adapter.device.ports[0];
            port.gids = Some(
                (0..)
                    .zip([format!("fe80::{rail}:{number:x}"), ipv4])
                    .map(gid)
                    .collect(),
            );
            port.mtu = Some(4096);
            adapter.device.name = format!("rxe{rail}");
        }
        snapshot
    };
    (0..nodes).map(numbered).collect()
}

pub fn set(nodes: &mut [Snapshot], name: &str, value: &str) {
    nodes
        .iter_mut()
        .for_each(|it| _ = it.process.settings.insert(name.into(), value.into()));
}

struct Simulated {
    text: String,
    rounds: usize,
    has_error: bool,
}

impl Simulated {
    #[track_caller]
    fn says(&self, parts: &[&str]) {
        for part in parts {
            assert!(
                self.text.contains(part),
                "`{part}` is not in:\n{}",
                self.text
            );
        }
    }
}

fn simulate(snapshots: Vec<Snapshot>, wires: impl Fn([AttemptEnd; 2]) -> Outcome) -> Simulated {
    let nodes: Vec<usize> = (0..snapshots.len()).collect();
    let test = pairs::run(&snapshots, &nodes, |attempts| {
        let mut load = HashMap::<_, usize>::new();
        for end in attempts.iter().flat_map(|attempt| attempt.ends) {
            *load.entry(port(&end)).or_default() += 1;
        }
        assert!(load.values().all(|trials| *trials <= MOST_TRIALS_A_PORT));
        Some(attempts.iter().map(|attempt| wires(attempt.ends)).collect())
    });
    let diagnosis = judge(Fleet {
        snapshots: &snapshots,
        pairs: Some(&test),
        ..Fleet::default()
    });
    let text = views::check::answer(
        &Gathered {
            snapshots,
            ..Gathered::default()
        },
        &diagnosis,
        true,
    );
    Simulated {
        text: anstream::adapter::strip_str(&text).to_string(),
        rounds: test.rounds,
        has_error: diagnosis.has_error(),
    }
}

/// The node and the rail.
fn port(end: &AttemptEnd) -> (usize, usize) {
    (end.endpoint.node, end.endpoint.rail)
}

fn passes_if(works: bool) -> Outcome {
    match works {
        true => Outcome::Passed,
        false => Outcome::Lost("transport retry counter exceeded".into()),
    }
}

/// Ports reach each other if this gives them the same network.
fn networks(network: impl Fn(usize, usize) -> usize) -> impl Fn([AttemptEnd; 2]) -> Outcome {
    move |ends| {
        let [first, second] = ends.map(|end| network(end.endpoint.node, end.endpoint.rail));
        passes_if(first == second)
    }
}

#[test]
fn rounds_grow_with_the_logarithm_of_the_nodes() {
    for nodes in [10, 100, 1000, 10_000] {
        // One dead port, and a switch whose three nodes are cut off.
        let wires = networks(|node, _| match node {
            2 => 1,
            5..=7 => 2,
            _ => 0,
        });
        let result = simulate(cluster(nodes, 1), wires);
        result.says(&[
            "port 1 of rxe0 on n2 is active, but reaches no other node (confirmed)",
            "port 1 of rxe0 on n[5-7] is on a network apart",
        ]);
        assert_eq!(result.text.matches("error[").count(), 2, "{}", result.text);
        println!("{nodes} nodes: {} rounds", result.rounds);
        assert!(
            result.rounds <= nodes.ilog2() as usize + 8,
            "{} rounds for {nodes}",
            result.rounds
        );
    }
}

#[test]
fn any_few_bad_ports_are_named_and_no_others() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let nodes = random.usize(6..40);
        let bad: Vec<(usize, usize)> = (0..3)
            .map(|_| (random.usize(..nodes), random.usize(..2)))
            .collect();
        let snapshots = cluster(nodes, 2);
        let test = pairs::run(&snapshots, &Vec::from_iter(0..nodes), |attempts| {
            let each = attempts
                .iter()
                .map(|it| passes_if(it.ends.iter().all(|end| !bad.contains(&port(end)))));
            Some(each.collect())
        });
        let diagnosis = judge(Fleet {
            snapshots: &snapshots,
            pairs: Some(&test),
            ..Fleet::default()
        });
        for (node, verdict) in diagnosis.nodes.iter().enumerate() {
            assert_eq!(
                verdict.severity.is_some(),
                bad.iter().any(|it| it.0 == node),
                "{node} of {nodes}, {bad:?}"
            );
        }
    }
}

#[test]
fn subnets_are_found_however_their_nodes_alternate() {
    // No two nodes that are a power of two apart share a subnet.
    let result = simulate(cluster(300, 1), networks(|node, _| node % 3));
    assert_eq!(
        result
            .text
            .matches("reach each other, but not the other 100 nodes")
            .count(),
        2,
        "{}",
        result.text
    );
    assert_eq!(result.text.matches("error[").count(), 2, "{}", result.text);
    assert!(result.rounds <= 2 * 9 + 4, "{}", result.rounds);
}

#[test]
fn rail_only_wiring_is_no_fault_but_swapped_cables_are() {
    let sound = simulate(cluster(8, 4), networks(|_, rail| rail));
    sound.says(&[
        "8 nodes fit and alike",
        "rxe0:1, rxe1:1, rxe2:1, rxe3:1: data moved between all 8 nodes",
        "rail-only wiring",
    ]);
    simulate(cluster(8, 2), networks(|_, _| 0))
        .says(&["8 nodes fit and alike", "the rails reach each other"]);

    let mut with_gpus = cluster(8, 2);
    let gpus = Gpus {
        vendor: Some("nvidia".into()),
        peer_memory: Some(true),
    };
    with_gpus
        .iter_mut()
        .for_each(|it| it.node.gpus = Some(gpus.clone()));
    let warned = simulate(with_gpus.clone(), networks(|_, rail| rail));
    warned.says(&["export NCCL_CROSS_NIC=0"]);
    assert!(!warned.has_error);
    set(&mut with_gpus, "NCCL_CROSS_NIC", "0");
    simulate(with_gpus, networks(|_, rail| rail)).says(&["8 nodes fit and alike"]);

    let swapped = simulate(
        cluster(8, 3),
        networks(|node, rail| if node == 5 { [1, 0, 2][rail] } else { rail }),
    );
    swapped.says(&[
        "port 1 of rxe0 on n5 is on the network of other nodes' rxe1:1",
        "port 1 of rxe1 on n5 is on the network of other nodes' rxe0:1",
    ]);
}

#[test]
fn the_gid_index_that_works_is_printed_and_then_passes() {
    // Link-local addresses do not cross the router between two racks.
    let wires = |[a, b]: [AttemptEnd; 2]| {
        passes_if(a.gid_index == 1 || a.endpoint.node / 10 == b.endpoint.node / 10)
    };
    for forced in ["0", "7"] {
        let mut nodes = cluster(16, 1);
        set(&mut nodes, "NCCL_IB_GID_INDEX", forced);
        let result = simulate(nodes, wires);
        result.says(&["export NCCL_IB_GID_INDEX=1  # with this, data moved"]);
        assert!(result.has_error);
    }
    let mut nodes = cluster(16, 1);
    set(&mut nodes, "NCCL_IB_GID_INDEX", "1");
    simulate(nodes, wires).says(&["16 nodes fit and alike"]);
}

#[test]
fn a_small_mtu_is_an_error_on_a_switch_and_a_warning_on_a_port() {
    let wires = |ends: [AttemptEnd; 2]| match ends.iter().any(|end| end.endpoint.node == 3) {
        true if ends.iter().any(|end| end.mtu > Some(1024)) => {
            Outcome::LargeLost("timed out".into())
        }
        _ => Outcome::Passed,
    };
    let mut nodes = cluster(6, 1);
    simulate(nodes.clone(), wires).says(&[
        "error[addressing]: port 1 of rxe0 on n3 loses packets of its full MTU",
        "UCX_IB_PATH_MTU=1024",
    ]);
    nodes[3].adapters[0].device.ports[0].mtu = Some(1024);
    simulate(nodes.clone(), wires).says(&[
        "warning[addressing]: port 1 of rxe0 on n3 has an MTU of 1024, where other nodes have 4096",
    ]);
    set(&mut nodes, "UCX_IB_PATH_MTU", "4096");
    assert!(simulate(nodes, wires).has_error);
}

#[test]
fn a_node_that_hangs_is_left_out_and_no_peer_is_blamed() {
    let asked = std::cell::Cell::new(0);
    let result = simulate(cluster(20, 1), |ends| {
        match ends.iter().any(|end| end.endpoint.node == 4) {
            true => {
                asked.set(asked.get() + 1);
                Outcome::Silent { node: 4 }
            }
            false => Outcome::Passed,
        }
    });
    result.says(&[
        "19 of 20 nodes fit and alike; n4 stalled",
        "data moved between all 19 nodes",
    ]);
    assert_eq!(asked.get(), 2, "only in the first round");
}

#[test]
fn a_failure_between_two_sound_ports_counts_only_if_it_repeats() {
    let is_the_pair = |ends: [AttemptEnd; 2]| ends.map(|end| end.endpoint.node) == [1, 2];
    let has_failed = std::cell::Cell::new(false);
    let once = simulate(cluster(8, 1), |ends| {
        passes_if(!is_the_pair(ends) || has_failed.replace(true))
    });
    once.says(&["8 nodes fit and alike"]);
    let always = simulate(cluster(8, 1), |ends| passes_if(!is_the_pair(ends)));
    always.says(&["1 pair of nodes cannot reach each other through port 1 of rxe0 on n[1-2]"]);
}

#[test]
fn a_rail_that_the_job_leaves_out_fails_no_node() {
    let wires = |ends: [AttemptEnd; 2]| passes_if(ends.iter().all(|end| end.endpoint.rail == 0));
    let mut nodes = cluster(4, 2);
    set(&mut nodes, "UCX_NET_DEVICES", "rxe0:1,rxe1:1");
    let result = simulate(nodes.clone(), wires);
    result.says(&[
        "error[addressing]: port 1 of rxe1 on n[0-3] is active, but no two",
        "UCX_NET_DEVICES=rxe0:1",
    ]);
    set(&mut nodes, "UCX_NET_DEVICES", "rxe0:1");
    assert!(!simulate(nodes, wires).has_error);
}

#[test]
fn ports_that_lead_to_no_other_node_only_warn_unless_the_job_needs_them() {
    // As on an HGX B200, where four ports lead only to the node's own NVSwitches.
    let wires = || networks(|node, rail| if rail < 4 { node + 1 } else { 0 });
    let with = |list: &str| {
        let mut nodes = cluster(4, 6);
        set(&mut nodes, "NCCL_IB_HCA", list);
        simulate(nodes, wires())
    };
    for list in ["", "rxe", "^rxe5", "rxe4,rxe5"] {
        let result = with(list);
        assert!(!result.has_error, "{list}: {}", result.text);
        result.says(&["no two of these nodes reach each other", "NVSwitches"]);
    }
    assert!(with("rxe0,rxe4").has_error && with("^rxe4,rxe5").has_error);
    assert!(simulate(cluster(4, 4), wires()).has_error);
}

#[test]
fn one_node_is_told_that_nothing_was_tested() {
    simulate(cluster(1, 1), networks(|_, _| 0)).says(&["pairs      nothing was tested"]);
}
