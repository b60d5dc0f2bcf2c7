//! What becomes of each rank's findings when the whole job is judged.

use pintop_core::{
    Cause,
    evidence::Ending,
    judge,
    judge::job::{Fate, JobFinding, ProcessHistory, RankHistory, RankId, Ranks},
};
use serde_json::{Value, json};

use crate::{MIB, Seen};

/// Of ranks that finished, each on its host and with its evidence.
fn found_in<'a>(cause: Cause, ranks: impl Iterator<Item = (&'a str, Seen)>) -> Option<JobFinding> {
    let mut job = Ranks::default();
    for (rank, (host, seen)) in (0..).zip(ranks) {
        let evidence = (seen.with("node.host", json!(host)))
            .with("process.rank", json!(rank))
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
    let found = findings.find(|it| it.finding.cause == cause)?;
    assert!(found.hosts.contains(found.finding.subject.host.as_deref()?));
    Some(found)
}

/// Each rank has its host and the ports through which it reached a peer. All sent much over TCP.
fn tcp_fallback_in(ranks: &[(&str, Value)]) -> Option<(String, String)> {
    let ranks = ranks.iter().map(|(host, connected)| {
        let traffic =
            json!({"looked_for_devices": true, "tcp_bytes": 64 * MIB, "connected": connected});
        let seen = Seen(json!({"job": {"nodes": 2}, "process": {"traffic": traffic}}));
        (
            *host,
            seen.with("fabric.devices", json!([{"name": "mlx5_0"}])),
        )
    });
    found_in(Cause::TcpFallback, ranks).map(|it| (it.hosts, it.ranks))
}

#[test]
fn of_the_nodes_that_see_loss_only_the_worst_are_left_out() {
    let advice = |gaps: [u64; 4]| {
        let ranks = ["a", "b", "c", "d"].into_iter().zip(gaps).map(|(host, gaps)| {
            let port = json!({"device": "mlx5_0", "port": 1, "seconds": 60.0, "sent_packets": 100_000, "gaps_in_sent": gaps});
            (host, Seen(json!({"port_activity": [port]})))
        });
        let found = found_in(Cause::PacketLoss, ranks).unwrap();
        found.finding.remedies[0].action.to_string()
    };
    assert_eq!(advice([330, 330, 1000, 340]), "run without c");
    assert_eq!(advice([0, 990, 1000, 0]), "run without b,c");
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
