//! Who is blamed for a standstill, and when nobody is.

use pintop_core::{evidence::NodeLook, hang::Looks, judge};
use serde_json::{Value, json};

/// `what` is a state, or else a call and what it waits for.
fn stay(ranks: &[u32], what: &str) -> Value {
    let processes = Vec::from_iter(ranks.iter().map(|it| json!({"rank": it, "pid": 100 + it})));
    let (state, place) = match what.split_once(' ') {
        Some((call, wait)) => ("waiting", json!({"call": call, "wait": wait})),
        None => (what, json!({})),
    };
    json!({"state": state, "place": place, "since": 0, "until": 5, "processes": processes})
}

/// Rank 0 is on n0, and rank 1 on n1. Each node has a quiet network, and then the given fields.
fn looks(what: [&str; 2], fields: [Value; 2]) -> Looks {
    let node = |(rank, fields): (u32, Value)| {
        let stays = [stay(&[rank], what[rank as usize])];
        let mut node =
            json!({"host": format!("n{rank}"), "ranks": 2, "stays": stays, "network": {}});
        node.as_object_mut()
            .unwrap()
            .extend(fields.as_object().cloned().unwrap_or_default());
        serde_json::from_value::<NodeLook>(node).unwrap()
    };
    Looks {
        nodes: (0..).zip(fields).map(node).collect(),
        ..Looks::default()
    }
}

fn verdict_on(looks: &Looks) -> String {
    let words = |it: &pintop_core::finding::Finding| {
        format!("{} {} {}", it.severity, it.cause, it.confidence)
    };
    judge(looks).findings.first().map(words).unwrap_or_default()
}

fn verdict(what: [&str; 2], fields: [Value; 2]) -> String {
    verdict_on(&looks(what, fields))
}

const QUIET: [Value; 2] = [Value::Null, Value::Null];
const REDUCE: &str = "MPI_Allreduce collective";
const RECEIVE: &str = "MPI_Recv peer";
const GPU: &str = "cudaStreamSynchronize gpu";

#[test]
fn what_the_ranks_do_decides_the_cause() {
    for (what, expected) in [
        ([REDUCE, "asleep"], "error rank-behind likely"),
        ([REDUCE, "stopped"], "error rank-behind likely"),
        ([REDUCE, "working"], "warning rank-behind possible"),
        ([REDUCE, "unknown"], "warning rank-behind possible"),
        (
            [REDUCE, "MPI_Barrier collective"],
            "error collective-mismatch likely",
        ),
        ([REDUCE, REDUCE], "error collective-mismatch possible"),
        ([RECEIVE, RECEIVE], "error deadlock likely"),
        (["MPI_Init slow"; 2], "warning deadlock possible"),
        ([GPU, "asleep"], "warning rank-behind possible"),
        ([GPU, REDUCE], ""),
        ([REDUCE, "moving"], ""),
        (["working", "asleep"], ""),
    ] {
        assert_eq!(verdict(what, QUIET), expected, "{what:?}");
    }
}

#[test]
fn ranks_that_may_keep_returning_to_one_line_are_not_hung() {
    let with = |field: &str| [json!({"network": {field: true}}), Value::Null];
    assert_eq!(verdict([RECEIVE; 2], with("has_moved")), "");
    assert_eq!(
        verdict([RECEIVE; 2], with("may_have_moved")),
        "warning deadlock possible"
    );
    let mut brief = looks([RECEIVE; 2], QUIET);
    brief.nodes[1].stays[0].since = 4.5;
    assert_eq!(verdict_on(&brief), "");
}

#[test]
fn a_long_wait_for_a_working_rank_is_an_error_although_its_node_read_no_traffic() {
    let mut looks = looks([REDUCE, "working"], [Value::Null, json!({"network": null})]);
    looks.longest_wait = Some(4.0);
    assert_eq!(verdict_on(&looks), "error rank-behind likely");
}

#[test]
fn a_rank_whose_script_has_ended_is_blamed_only_if_the_others_wait() {
    for (other, late) in [(REDUCE, "for rank 0"), ("asleep", "for rank 1")] {
        let mut looks = looks(["MPI_Finalize collective", other], QUIET);
        looks.nodes[0].stays[0].place.exit = Some(pintop_core::evidence::Exit::Script);
        assert!(judge(&looks).error().unwrap().summary().ends_with(late));
    }
}

#[test]
fn a_rank_is_missing_only_if_every_node_has_answered() {
    let mut looks = looks([REDUCE; 2], QUIET);
    looks.nodes.pop();
    assert_eq!(verdict_on(&looks), "warning rank-behind possible");
    looks.silent_hosts = vec!["n1".into()];
    assert_eq!(verdict_on(&looks), "error rank-behind possible");
    assert_eq!(judge(&looks).groups[0].hosts, "n1");
    (looks.silent_hosts, looks.has_all_nodes) = (Vec::new(), true);
    assert_eq!(verdict_on(&looks), "error rank-behind likely");
    assert!(judge(&looks).notes[0].text.starts_with("rank 1: ended"));
}

#[test]
fn the_network_is_blamed_only_for_the_jobs_own_packets() {
    let nodes = |sends: u32, port: Value| {
        let mut port = port.as_object().cloned().unwrap();
        port.entry("state").or_insert("ACTIVE".into());
        let queue = |number, peer, sends| json!([{"number": number, "peer": peer, "sends": sends, "expects": 7}]);
        [
            json!({"network": {"queues": queue(20, 21, sends), "ports": [port]}}),
            json!({"network": {"queues": queue(21, 20, 7)}}),
        ]
    };
    for (sends, port, expected) in [
        (9, json!({"retries": 3}), "error addressing likely"),
        (9, json!({"retries": 0}), "error addressing possible"),
        (7, json!({"retries": 3}), "error deadlock likely"),
        (9, json!({"not_ready": 40}), "error deadlock likely"),
        (
            9,
            json!({"state": "DOWN", "is_used": true}),
            "error link-down likely",
        ),
        (7, json!({"state": "DOWN"}), "error deadlock likely"),
    ] {
        assert_eq!(
            verdict([RECEIVE; 2], nodes(sends, port.clone())),
            expected,
            "{port}"
        );
    }
}

#[test]
fn two_ends_with_one_number_are_told_from_qps_that_are_connected_to_themselves() {
    let node = |sends: u32, expects: u32| {
        let queue = json!({"number": 19, "peer": 19, "sends": sends, "expects": expects});
        json!({"network": {"queues": [queue]}})
    };
    assert_eq!(
        verdict([RECEIVE; 2], [node(8, 8), node(8, 7)]),
        "error addressing possible"
    );
    assert_eq!(
        verdict([RECEIVE; 2], [node(8, 8), node(3, 3)]),
        "error deadlock likely"
    );
}

#[test]
fn nccls_counts_name_the_late_rank_where_stacks_do_not() {
    let counts = |second: Value, has_moved| {
        let ranks = [
            json!({"ranks": [0], "counts": {"AllReduce": 5}}),
            json!({"ranks": [1], "counts": second}),
        ];
        [
            json!({"nccl": {"has_moved": has_moved, "unequal": [ranks]}}),
            Value::Null,
        ]
    };
    let fewer = || json!({"AllReduce": 4});
    let late = looks(["asleep"; 2], counts(fewer(), false));
    assert_eq!(verdict_on(&late), "error rank-behind likely");
    assert_eq!(judge(&late).groups[0].ranks, [1]);
    assert_eq!(
        verdict([GPU; 2], counts(fewer(), false)),
        "warning rank-behind possible"
    );
    assert_eq!(verdict([GPU, "asleep"], counts(fewer(), true)), "");
    let other = json!({"AllReduce": 4, "Broadcast": 1});
    assert_eq!(
        verdict([GPU; 2], counts(other, false)),
        "error collective-mismatch likely"
    );
}
