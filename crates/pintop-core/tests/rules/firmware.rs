//! What a ConnectX's firmware says of a refusal, and what follows when it says nothing.

use pintop_core::{Cause::*, finding::Confidence::*};
use serde_json::json;

use super::*;

fn refused(makes: &str, status: u8) -> Seen {
    failed(makes, "EREMOTEIO", "mlx5_0").with(
        "failure.firmware",
        json!({"status": status, "syndrome": 0x59c8a4}),
    )
}

#[test]
fn limits_exceeded_confirms_the_table_whatever_size_it_advertises() {
    for (makes, cause) in [
        ("queue-pair", MaxQp),
        ("completion-queue", MaxCq),
        ("region", MaxMr),
        ("doorbell-page", HwContexts),
    ] {
        let findings = refused(makes, 0x8).judged().findings;
        assert_eq!(
            (findings.len(), findings[0].cause, findings[0].confidence),
            (1, cause, Confirmed)
        );
        let notes = findings[0].notes();
        assert!(
            notes
                .iter()
                .any(|note| note.text == "status 0x8 (limits exceeded), syndrome 0x59c8a4")
        );
        assert!(!findings[0].remedies.is_empty());
    }
}

#[test]
fn other_statuses_are_not_taken_for_a_size_or_a_cgroup() {
    for status in [0x1, 0x5] {
        assert_eq!(
            refused("queue-pair", status)
                .with("failure.errno", "EINVAL")
                .judged()
                .findings,
            []
        );
    }
    let busy = refused("queue-pair", 0xf).with("failure.errno", "EAGAIN");
    assert_eq!((busy.best(), busy.of(RdmaCgroup)), ((MaxQp, Likely), None));
}

#[test]
fn under_plain_verbs_the_table_is_likely_once_the_hosts_limits_are_measured() {
    let traced = |device| {
        failed("queue-pair", "ENOMEM", device)
            .with("device.used.qp", measured(32))
            .with("device.max.qp", measured(131_072))
            .with("process.traced", measured(0))
            .with("node.memory", gauge(GIB, 64 * GIB))
    };
    let unlimited = json!({"soft": "unlimited", "vantage": "rank"});
    assert_eq!(
        traced("mlx5_0")
            .with("process.memlock", unlimited.clone())
            .best(),
        (MaxQp, Likely)
    );
    assert_eq!(traced("mlx5_0").of(MaxQp), Some(Possible));
    assert_eq!(
        traced("rxe0").with("process.memlock", unlimited).of(MaxQp),
        Some(Possible)
    );
}
