//! What depends on NCCL's version, or on hardware that the lab lacks.

use pintop_core::{Cause, evidence::Incident};
use serde_json::json;

use crate::{KIB, MIB, Seen, failed, region};

fn under(stack: &str, version: &str, seen: Seen) -> Seen {
    seen.with("process.stacks", json!([{"id": stack, "version": version}]))
}

/// Whether `run` keeps quiet about the failure, until it sees what becomes of the process.
fn is_expected(seen: Seen) -> bool {
    let incident = Incident {
        evidence: seen.evidence(),
        ..Incident::default()
    };
    incident.may_be_a_probe(&seen.judged())
}

#[test]
fn a_connection_that_times_out_is_an_error_only_once_nccl_gives_up() {
    let after = |version, repeats: u64| {
        let timed_out =
            failed("connection", "ETIMEDOUT", "mlx5_0").with("failure.repeats", repeats);
        is_expected(under("nccl", version, timed_out))
    };
    assert_eq!(
        [after("2.24.3", 33), after("2.24.3", 34), after("2.23.4", 0)],
        [true, false, false]
    );
}

#[test]
fn the_efa_providers_trial_of_gpu_memory_is_no_error() {
    let of = |length| {
        let refused = region(length, "EFAULT", "rdmap16s27").with("device.driver", "efa");
        is_expected(under("libfabric", "2.6.0", refused))
    };
    assert_eq!([of(8 * KIB), of(MIB)], [true, false]);
}

#[test]
fn a_job_inside_one_nvlink_domain_has_not_fallen_back_to_tcp() {
    let reading_its_data = |stack, device: &str, driver: &str| {
        let traffic = json!({"looked_for_devices": true, "tcp_bytes": 64 * MIB});
        let seen = Seen(json!({"job": {"nodes": 2}, "process": {"traffic": traffic}})).with(
            "fabric.devices",
            json!([{"name": device, "driver": driver}]),
        );
        under(stack, "2.27.7", seen).advice(Cause::TcpFallback)
    };
    assert!(reading_its_data("nccl", "mlx5_0", "mlx5").is_empty());
    assert!(reading_its_data("nccl", "rdmap16s27", "efa")[0].contains("aws-ofi-nccl"));
    assert!(!reading_its_data("ucx", "mlx5_0", "mlx5").is_empty());
}
