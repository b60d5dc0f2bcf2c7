//! `check --pairs --bandwidth` on simulated fabrics.

use std::collections::HashSet;

use pintop::{fleet::Gathered, views};
use pintop_core::{
    evidence::Snapshot,
    judge,
    judge::Fleet,
    pairs::{self, Outcome, Speed, Timed, Untimed},
};

use crate::pairs::{cluster, set};

/// Two ports that are being timed.
struct Pair {
    nodes: [usize; 2],
    rail: usize,
    /// The pairs in this round.
    at_once: usize,
}

struct Simulated {
    text: String,
    rounds: usize,
    warned: Vec<usize>,
}

impl Simulated {
    #[track_caller]
    fn says(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.text.contains(part), "no `{part}` in:\n{}", self.text);
        }
    }
}

/// That share of 100 Gb/s.
fn at(share: f64) -> Timed {
    Ok(Speed {
        sent: [12.5e9 * share; 2],
        latency: Some(1.5e-6),
    })
}

fn simulate(snapshots: Vec<Snapshot>, mut wires: impl FnMut(Pair) -> Timed) -> Simulated {
    let nodes = Vec::from_iter(0..snapshots.len());
    let mut test = pairs::run(&snapshots, &nodes, |all| {
        Some(vec![Outcome::Passed; all.len()])
    });
    let speeds = pairs::measure(&snapshots, &test, |attempts| {
        let mut busy = HashSet::new();
        let each = attempts.iter().map(|it| {
            let nodes = it.ends.map(|end| end.endpoint.node);
            assert!(nodes.iter().all(|node| busy.insert(*node)));
            wires(Pair {
                nodes,
                rail: it.ends[0].endpoint.rail,
                at_once: attempts.len(),
            })
        });
        Some(each.collect())
    });
    let rounds = speeds.rounds;
    test.speeds = Some(speeds);
    let diagnosis = judge(Fleet {
        snapshots: &snapshots,
        pairs: Some(&test),
        ..Fleet::default()
    });
    assert!(!diagnosis.has_error());
    let gathered = Gathered {
        snapshots,
        ..Gathered::default()
    };
    let text = views::check::answer(&gathered, &diagnosis, true);
    let is_warned = |node: &usize| diagnosis.nodes[*node].severity.is_some();
    Simulated {
        text: anstream::adapter::strip_str(&text).to_string(),
        rounds,
        warned: nodes.into_iter().filter(is_warned).collect(),
    }
}

#[test]
fn one_slow_port_is_named_in_rounds_that_grow_with_the_logarithm() {
    for nodes in [3, 4, 5, 9, 100, 1025] {
        for slow in [0, nodes - 1] {
            let result = simulate(cluster(nodes, 1), |it| {
                at(if it.nodes.contains(&slow) { 0.9 } else { 1.0 })
            });
            assert_eq!(result.warned, [slow], "{}", result.text);
            result.says(&[
                "has less bandwidth than its peers (likely)",
                "at best 90.0 Gb/s",
                "90% of what",
            ]);
            println!("{nodes} nodes: {} rounds", result.rounds);
            assert!(result.rounds <= nodes.ilog2() as usize + 13);
        }
    }
}

#[test]
fn the_thresholds_are_93_percent_and_2_1_times() {
    let with = |share: f64, times: f64| {
        simulate(cluster(8, 2), |it| {
            match it.nodes.contains(&5) && it.rail == 1 {
                true => Ok(Speed {
                    sent: it
                        .nodes
                        .map(|node| 12.5e9 * if node == 5 { share } else { 1.0 }),
                    latency: Some(1.5e-6 * times),
                }),
                false => at(1.0),
            }
        })
    };
    with(0.94, 2.0).says(&[
        "8 nodes fit and alike",
        "rxe1:1: usually 100 Gb/s and 1.50 µs among 8 nodes",
    ]);
    with(0.92, 1.0).says(&["rxe1 on n5 has less", "92.0 Gb/s from n5", "100 Gb/s back"]);
    with(1.0, 2.2).says(&["rxe1 on n5 has a higher latency", "2.2 times what"]);
    assert_eq!(with(0.5, 3.0).text.matches("warning[").count(), 1);
}

#[test]
fn a_slow_path_is_told_from_its_ports() {
    let result = simulate(cluster(8, 1), |it| {
        at(if it.nodes == [1, 5] { 0.5 } else { 1.0 })
    });
    let headline = "the path between 1 pair of nodes is slow, though port 1 of rxe0 on n[1,5] is fast with others";
    result.says(&[&format!("{headline} (likely)")]);
    assert_eq!(result.text.matches("warning[").count(), 1);
    let far = simulate(cluster(8, 1), |it| {
        let latency = Some(if it.nodes == [1, 5] { 5e-6 } else { 2e-6 });
        at(1.0).map(|speed| Speed { latency, ..speed })
    });
    far.says(&[&format!("{headline} (possible)"), "count the switches"]);
}

#[test]
fn many_slow_ports_are_all_named_and_none_of_their_partners() {
    let is_slow = |node: &usize| node % 11 == 3 || (64..72).contains(node);
    let result = simulate(cluster(200, 1), |it| {
        at(if it.nodes.iter().any(is_slow) {
            0.5
        } else {
            1.0
        })
    });
    assert_eq!(result.warned, Vec::from_iter((0..200).filter(is_slow)));
}

#[test]
fn the_tests_own_congestion_is_no_fault_and_takes_bounded_time() {
    let result = simulate(cluster(256, 1), |it| {
        let shares_an_uplink = it.nodes[0] / 16 != it.nodes[1] / 16 && it.at_once > 1;
        at(if shares_an_uplink { 0.5 } else { 1.0 })
    });
    result.says(&["256 nodes fit and alike", "undecided"]);
    assert!(result.rounds <= 9 + 12, "{}", result.rounds);
}

#[test]
fn noise_raises_no_warning_and_hides_no_large_fault() {
    let mut random = fastrand::Rng::with_seed(1);
    for noise in [0.1, 0.3, 0.6] {
        let mut noisy = |share: f64| at(share * (1.0 - noise * random.f64()));
        for _ in 0..100 {
            assert_eq!(simulate(cluster(6, 1), |_| noisy(1.0)).warned, [0; 0]);
        }
        let result = simulate(cluster(6, 1), |it| {
            noisy(if it.nodes.contains(&2) { 0.1 } else { 1.0 })
        });
        assert_eq!(result.warned, [2]);
    }
}

#[test]
fn other_hardware_is_not_compared_and_ports_that_the_job_leaves_out_get_no_load() {
    let mut nodes = cluster(8, 2);
    set(&mut nodes, "UCX_NET_DEVICES", "rxe0:1");
    (nodes[5..].iter_mut()).for_each(|it| it.cpu = Some("an older one".into()));
    let result = simulate(nodes, |it| {
        assert_eq!(it.rail, 0);
        at(if it.nodes[0] >= 5 { 0.5 } else { 1.0 })
    });
    assert_eq!(result.warned, [0; 0]);
    result.says(&[
        "100 Gb/s and 1.50 µs among 5",
        "50.0 Gb/s and 1.50 µs among 3",
    ]);
    simulate(cluster(2, 1), |_| at(0.1)).says(&["it takes three nodes to compare"]);
}

#[test]
fn a_node_that_cannot_be_timed_is_not_slow_but_one_that_breaks_is() {
    let result = simulate(cluster(8, 1), |it| match it.nodes {
        [3, _] | [_, 3] => Err(Untimed {
            node: 3,
            reason: "ibv_reg_mr failed".into(),
        }),
        [6, _] | [_, 6] => Ok(Speed::BROKE),
        _ => at(1.0),
    });
    assert_eq!(result.warned, [6]);
    result.says(&["n3 not timed: ibv_reg_mr failed", "breaks under load"]);
    simulate(cluster(4, 1), |_| Ok(Speed::BROKE)).says(&["connections break under load"]);
}
