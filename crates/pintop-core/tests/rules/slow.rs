//! Slow jobs, on counters and NUMA nodes that the lab lacks.

use pintop_core::{Cause, finding::Confidence};
use serde_json::{Value, json};

use crate::Seen;

fn counted(mut counts: Value) -> Seen {
    let usual = json!({"device": "mlx5_0", "port": 1, "seconds": 60.0, "sent_packets": 1_000_000, "received_packets": 1_000_000});
    counts
        .as_object_mut()
        .unwrap()
        .extend(usual.as_object().unwrap().clone());
    Seen(json!({"node": {"host": "n1"}, "port_activity": [counts]}))
}

#[test]
fn loss_is_told_from_a_slow_receiver_and_from_congestion_control() {
    for (counts, expected) in [
        (json!({"gaps_in_sent": 500}), Some(Confidence::Likely)),
        (json!({"gaps_in_sent": 50}), None),
        (json!({"gaps_in_received": 500, "not_ready": 400}), None),
        (
            json!({"gaps_in_sent": 0, "congestion_notices": 90_000}),
            None,
        ),
        (
            json!({"link_errors": 40, "not_ready": 400}),
            Some(Confidence::Confirmed),
        ),
        (json!({"timeouts": 9000}), Some(Confidence::Possible)),
    ] {
        assert_eq!(
            counted(counts.clone()).of(Cause::PacketLoss),
            expected,
            "{counts}"
        );
    }
    let congested = counted(json!({"gaps_in_sent": 500, "congestion_notices": 9}));
    assert!(congested.advice(Cause::PacketLoss)[0].contains("PFC"));
}

#[test]
fn a_far_adapter_is_a_fault_only_if_a_like_one_is_near() {
    let advice = |allowed: &str, second_rate: &str| {
        let device = |name: &str, cpus: &str, rate: &str| json!({"name": name, "local_cpus": cpus, "ports": [{"number": 1, "state": "ACTIVE", "rate": rate}]});
        let process = json!({
            "scheduling": {"allowed": allowed, "seconds": 60.0},
            "traffic": {"connected": [{"device": "mlx5_0", "port": 1, "connections": 9}]},
            "stacks": [{"id": "ucx"}],
            "settings": {"UCX_NET_DEVICES": "mlx5_0:1"},
        });
        let devices = [
            device("mlx5_0", "0-15", "200"),
            device("mlx5_1", "16-31", second_rate),
        ];
        Seen(json!({"process": process, "fabric": {"devices": devices}})).advice(Cause::CpuBinding)
    };
    assert_eq!(advice("20", "200")[0], "unset UCX_NET_DEVICES");
    assert!(
        [
            advice("3", "200"),
            advice("0-31", "200"),
            advice("20", "25")
        ]
        .concat()
        .is_empty()
    );
}
