//! The rules of the faults that are not limits.

use pintop_core::{
    Cause::*,
    finding::{Confidence::*, Severity},
};
use serde_json::{Value, json};

use super::*;

fn device(name: &str, state: &str) -> Value {
    let gids = json!([
        {"index": 0, "address": "fe80::1", "roce_version": 1},
        {"index": 1, "address": "fe80::1", "roce_version": 2},
        {"index": 3, "address": "::ffff:192.0.2.1", "roce_version": 2},
    ]);
    let port = json!({"number": 1, "state": state, "link_layer": "Ethernet", "gids": gids});
    json!({"name": name, "ports": [port], "access": "usable"})
}

fn with_access(access: Value) -> Value {
    Seen(device("mlx5_0", "ACTIVE")).with("access", access).0
}

/// A UCX rank on two hosts that may use only RDMA, and that failed with no failed call.
fn rank(devices: Value) -> Seen {
    Seen(json!({
        "ending": {"exit": 1},
        "job": {"nodes": 2},
        "fabric": {"devices": devices, "interfaces": [{"name": "eth0", "is_up": true}]},
        "process": {
            "rank": 0,
            "stacks": [{"id": "ucx"}],
            "settings": {"UCX_TLS": "rc,self"},
            "traffic": {"looked_for_devices": true},
        },
    }))
}

fn healthy() -> Seen {
    rank(json!([device("mlx5_0", "ACTIVE")]))
}

fn one_rail_down() -> Seen {
    rank(json!([
        device("mlx5_0", "ACTIVE"),
        device("mlx5_1", "DOWN")
    ]))
}

fn each_fault() -> Vec<(Cause, Seen)> {
    let refused = json!({"file-refused": {"file": "/dev/infiniband/uverbs0", "errno": "EACCES"}});
    let missing = json!({"file-missing": {"file": "/dev/infiniband/uverbs0"}});
    vec![
        (
            NoDevice,
            healthy().with("process.settings.UCX_NET_DEVICES", "mlx5_3:1"),
        ),
        (DeviceAccess, rank(json!([with_access(refused)]))),
        (DeviceAccess, rank(json!([with_access(missing)]))),
        (Provider, rank(json!([with_access(json!("no-provider"))]))),
        (Provider, healthy().with("fabric.has_libibverbs", false)),
        (LinkDown, rank(json!([device("mlx5_0", "DOWN")]))),
        (
            LinkDown,
            one_rail_down().with("process.settings.UCX_NET_DEVICES", "mlx5_1:1"),
        ),
        (
            Addressing,
            healthy().with("process.settings.UCX_IB_GID_INDEX", "7"),
        ),
    ]
}

fn causes(seen: &Seen) -> Vec<(Cause, Severity, Confidence)> {
    let findings = seen.judged().findings.into_iter();
    findings
        .map(|it| (it.cause, it.severity, it.confidence))
        .collect()
}

#[test]
fn a_fault_of_the_node_is_the_one_cause_in_a_job_and_in_a_check() {
    for (cause, seen) in each_fault() {
        assert_eq!(causes(&seen), [(cause, Severity::Error, Likely)]);
        let checked = seen.clone().with("occasion", "check");
        assert_eq!(causes(&checked), [(cause, Severity::Error, Confirmed)]);
        assert_eq!(seen.advice(cause), checked.advice(cause));
        assert!(!seen.advice(cause).is_empty(), "{cause}");
    }
}

#[test]
fn a_program_that_fails_by_itself_is_not_blamed_on_the_node() {
    let connected = json!([{"device": "mlx5_9", "port": 1, "connections": 1}]);
    for (cause, seen) in each_fault() {
        let never_looked = (seen.clone().with("process.stacks", json!([])))
            .with("process.traffic.looked_for_devices", false);
        let on_one_host =
            (seen.clone().with("job.nodes", 1)).with("process.settings.UCX_TLS", "rc,sm,self");
        let reached_a_peer = seen.with("process.traffic.connected", connected.clone());
        for seen in [never_looked, on_one_host, reached_a_peer] {
            assert_eq!(causes(&seen), [], "{cause}");
        }
    }
}

#[test]
fn a_dead_port_or_a_variable_that_the_job_does_not_use_is_no_error() {
    assert_eq!(causes(&one_rail_down()), []);
    assert_eq!(
        causes(&healthy().with("process.settings.NCCL_IB_HCA", "=mlx5_7")),
        []
    );
    let checked = one_rail_down().with("occasion", "check");
    assert_eq!(causes(&checked), [(LinkDown, Severity::Warning, Confirmed)]);
    for (variable, list) in [("UCX_NET_DEVICES", "mlx5_0:1"), ("NCCL_IB_HCA", "^mlx5_1")] {
        let path = format!("process.settings.{variable}");
        assert_eq!(causes(&checked.clone().with(&path, list)), []);
    }
}

#[test]
fn the_advice_names_the_port_and_the_gid_that_work() {
    let named = one_rail_down().with("process.settings.UCX_NET_DEVICES", "mlx5_1:1");
    assert_eq!(named.advice(LinkDown)[0], "export UCX_NET_DEVICES=mlx5_0:1");
    let forced = healthy().with("process.settings.UCX_IB_GID_INDEX", "7");
    assert_eq!(forced.advice(Addressing), ["export UCX_IB_GID_INDEX=3"]);
}

#[test]
fn a_job_that_fell_back_to_tcp_is_told_why_and_only_if_it_had_a_choice() {
    for (cause, seen) in each_fault() {
        let advice = seen.advice(cause);
        let seen = (seen.with("ending", json!({"exit": 0})))
            .with("process.settings.UCX_TLS", "rc,tcp,self")
            .with("process.traffic.tcp_bytes", 64 * MIB);
        assert_eq!(causes(&seen), [(TcpFallback, Severity::Warning, Confirmed)]);
        assert_eq!(seen.advice(TcpFallback), advice);
        assert_eq!(causes(&seen.clone().with("job.nodes", 1)), []);
        assert_eq!(causes(&seen.with("fabric.devices", json!([]))), []);
    }
    let chosen = (healthy().with("process.settings.UCX_TLS", "tcp,self"))
        .with("process.traffic.tcp_bytes", MIB);
    assert_eq!(chosen.advice(TcpFallback), ["unset UCX_TLS"]);
}

#[test]
fn a_link_that_was_lost_is_the_cause_only_while_it_is_down() {
    let used = |state| {
        rank(json!([device("mlx5_0", state)]))
            .with(
                "process.traffic.connected",
                json!([{"device": "mlx5_0", "port": 1}]),
            )
            .with(
                "port_changes",
                json!([{"device": "mlx5_0", "port": 1, "state": "DOWN"}]),
            )
    };
    assert_eq!(causes(&used("DOWN")), [(LinkDown, Severity::Error, Likely)]);
    assert_eq!(
        causes(&used("ACTIVE")),
        [(LinkDown, Severity::Warning, Likely)]
    );
}

#[test]
fn a_link_that_came_back_long_before_a_transfer_failed_is_only_a_candidate() {
    let change =
        |state, after| json!({"device": "mlx5_0", "port": 1, "state": state, "after": after});
    let flapped = rank(json!([device("mlx5_0", "ACTIVE")]))
        .with(
            "process.traffic.connected",
            json!([{"device": "mlx5_0", "port": 1}]),
        )
        .with(
            "port_changes",
            json!([change("DOWN", 100), change("ACTIVE", 110)]),
        );
    for (after, confidence) in [(130, Likely), (7200, Possible)] {
        let failure = json!({"call": "a transfer", "makes": "transfer", "completion": {"status": 12}, "after": after});
        assert_eq!(
            flapped.clone().with("failure", failure).of(LinkDown),
            Some(confidence)
        );
    }
}

fn transfer(status: u32) -> Seen {
    Seen(
        json!({"occasion": "log", "failure": {"call": "a transfer", "makes": "transfer", "completion": {"status": status}}}),
    )
}

#[test]
fn each_completion_status_is_read_for_what_it_is() {
    let unanswered = transfer(12);
    for cause in [Addressing, LinkDown, PeerDied] {
        assert_eq!(unanswered.of(cause), Some(Possible));
        assert_eq!(transfer(4).of(cause), None);
    }
    assert!(transfer(10).rules_out(LinkDown) && transfer(10).rules_out(Addressing));
    let on_a_gpu = (transfer(4).with("failure.completion.vendor_error", 0x51))
        .with("process.stacks", json!([{"id": "nccl"}]));
    assert_eq!(on_a_gpu.best(), (PciIsolation, Likely));
}

#[test]
fn a_missing_socket_interface_and_an_unreachable_host_are_bootstrap() {
    let nccl = healthy().with("process.stacks", json!([{"id": "nccl"}]));
    let named = nccl
        .clone()
        .with("process.settings.NCCL_SOCKET_IFNAME", "ib0");
    assert_eq!(named.best(), (Bootstrap, Likely));
    assert_eq!(named.advice(Bootstrap), ["export NCCL_SOCKET_IFNAME=eth0"]);
    assert_eq!(
        causes(&nccl.with("process.settings.NCCL_SOCKET_IFNAME", "eth")),
        []
    );
    assert_eq!(
        failed("socket", "EHOSTUNREACH", "").best(),
        (Bootstrap, Likely)
    );
    assert_eq!(
        failed("socket", "ECONNRESET", "").best(),
        (PeerDied, Likely)
    );
}
