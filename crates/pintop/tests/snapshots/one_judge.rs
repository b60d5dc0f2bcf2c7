//! The same evidence gets the same cause, confidence and remedies, whatever its source.

use pintop_core::{
    evidence::{Evidence, Source},
    finding::Finding,
    judge,
};
use pintop_record::NodeRecord;
use serde_json::{Value, json};

use crate::harness::{path, pintop};

fn gist(finding: &Value) -> Value {
    json!([finding["cause"], finding["confidence"], finding["remedies"]])
}

fn best_of(arguments: &str) -> Value {
    let answer: Value = serde_json::from_slice(&pintop(arguments).stdout).unwrap();
    assert!(answer["findings"][0]["remedies"][0].is_object(), "{answer}");
    gist(&answer["findings"][0])
}

#[test]
fn what_a_record_holds_is_judged_alike_as_a_logs_and_as_a_snapshots() {
    for job in ["memlock", "rdma-cgroup"] {
        let files = std::fs::read_dir(path("inputs/records").join(job)).unwrap();
        let ranks = files.flat_map(|file| NodeRecord::load(&file.unwrap().path()).unwrap().ranks);
        let incident = ranks.flat_map(|rank| rank.incidents).next().unwrap();
        let reported = best_of(&format!("report records/{job} --json"));
        for source in [Source::Job, Source::Log, Source::Check] {
            let evidence = Evidence {
                source,
                ..incident.evidence.clone()
            };
            let best: &Finding = &judge(&evidence).findings[0];
            assert_eq!(gist(&json!(best)), reported, "{job}, {source:?}");
        }
    }
}
