//! Each rule's verdicts on evidence that is built by hand, above all for hardware that the lab
//! lacks.

mod advice;
mod faults;
mod firmware;
mod hangs;
mod jobs;
mod leaks;
mod limits;
mod nccl;
mod platforms;
mod slow;
mod structure;

use pintop_core::{
    Cause,
    evidence::Evidence,
    finding::{Confidence, Diagnosis},
    judge,
};
use serde_json::{Value, json};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn measured(value: u64) -> Value {
    json!({"value": value, "basis": "measured"})
}

fn at_least(value: u64) -> Value {
    json!({"value": value, "basis": "measured", "bound": "at-least"})
}

fn modelled(value: u64) -> Value {
    json!({"value": value, "basis": "modelled"})
}

fn gauge(used: u64, limit: u64) -> Value {
    json!({"used": measured(used), "cap": {"limit": measured(limit)}})
}

fn rlimit(soft: u64) -> Value {
    json!({"soft": {"limit": measured(soft)}, "vantage": "rank"})
}

/// Evidence in the form that records keep, one field at a time.
#[derive(Clone, Debug)]
struct Seen(Value);

fn failed(makes: &str, errno: &str, device: &str) -> Seen {
    Seen(
        json!({"failure": {"call": "call", "makes": makes, "errno": errno}, "device": {"name": device}}),
    )
}

fn region(length: u64, errno: &str, device: &str) -> Seen {
    failed("region", errno, device).with(
        "failure.request",
        json!({"address": "0x7f0000000000", "length": length}),
    )
}

impl Seen {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.0, |at, name| &mut at[name]) = value.into();
        self
    }

    fn pinned(self, pinned: Value, limit: u64) -> Self {
        self.with("process.pinned", pinned)
            .with("process.memlock", rlimit(limit))
    }

    fn evidence(&self) -> Evidence {
        serde_json::from_value(self.0.clone()).unwrap()
    }

    fn judged(&self) -> Diagnosis {
        judge(&self.evidence())
    }

    fn best(&self) -> (Cause, Confidence) {
        self.judged()
            .findings
            .first()
            .map(|best| (best.cause, best.confidence))
            .unwrap()
    }

    fn of(&self, cause: Cause) -> Option<Confidence> {
        self.judged()
            .findings
            .iter()
            .find(|finding| finding.cause == cause)
            .map(|finding| finding.confidence)
    }

    /// The actions of that cause's finding, as they are printed.
    fn advice(&self, cause: Cause) -> Vec<String> {
        let findings = self.judged().findings.into_iter();
        let remedies = findings
            .filter(|it| it.cause == cause)
            .flat_map(|it| it.remedies.clone());
        remedies.map(|remedy| remedy.action.to_string()).collect()
    }

    fn rules_out(&self, cause: Cause) -> bool {
        self.judged().ruled_out.iter().any(|out| out.cause == cause)
    }
}
