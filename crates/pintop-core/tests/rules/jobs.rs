//! What becomes of each rank's findings when the whole job is judged.

use pintop_core::{
    Cause,
    evidence::Ending,
    judge,
    judge::job::{Fate, ProcessHistory, RankHistory, RankId, Ranks},
};
use serde_json::{Value, json};

use crate::{MIB, Seen};

/// Each rank has its host and the ports through which it reached a peer. All sent much over TCP.
fn tcp_fallback_in(ranks: &[(&str, Value)]) -> Option<(String, String)> {
    let mut job = Ranks::default();
    for (rank, (host, connected)) in (0..).zip(ranks) {
        let traffic =
            json!({"looked_for_devices": true, "tcp_bytes": 64 * MIB, "connected": connected});
        let evidence = Seen(json!({"job": {"nodes": 2}, "node": {"host": host}}))
            .with("fabric.devices", json!([{"name": "mlx5_0"}]))
            .with("process", json!({"rank": rank, "traffic": traffic}))
            .evidence();
        job.add(&judge(RankHistory {
            id: RankId {
                host: host.to_string(),
                rank: Some(rank),
            },
            fate: Fate::Ended(Ending::Exit(0)),
            updated: f64::from(100 + rank),
            has_all_calls: true,
            has_untraced_parts: false,
            incidents: &[],
            processes: vec![ProcessHistory {
                is_command: true,
                is_culprit: false,
                ended: None,
                last: &evidence,
                limits: Vec::new(),
            }],
        }));
    }
    let mut findings = judge(job).findings.into_iter();
    let found = findings.find(|it| it.finding.cause == Cause::TcpFallback)?;
    assert!(found.hosts.contains(found.finding.subject.host.as_deref()?));
    Some((found.hosts, found.ranks))
}

#[test]
fn a_whole_node_on_tcp_is_reported_whichever_rank_ended_first() {
    let (rdma, none) = (
        json!([{"device": "mlx5_0", "port": 1, "connections": 1}]),
        json!([]),
    );
    // One rank of `a` has no peer on another host, and is excused.
    let mut ranks = [
        ("a", none.clone()),
        ("a", rdma),
        ("b", none.clone()),
        ("b", none),
    ];
    assert_eq!(tcp_fallback_in(&ranks), Some(("b".into(), "2-3".into())));
    assert_eq!(tcp_fallback_in(&ranks[..2]), None);
    ranks.reverse();
    assert_eq!(tcp_fallback_in(&ranks), Some(("b".into(), "0-1".into())));
}
