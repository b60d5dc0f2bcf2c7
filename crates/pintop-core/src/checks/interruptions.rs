//! Tests that a node could not finish.

use std::collections::BTreeSet;

use super::id::Check;
use crate::{
    evidence::Snapshot,
    finding::{Claim, Draft, Fact, Part, Severity},
    pairs::{Outcome, PairTest},
    remedy::{Action, Remedy},
    rules::NodesDraft,
};

pub fn of_a_node(snapshot: &Snapshot) -> Option<Draft<Check>> {
    let claim = Claim::new("{host} hung in {}").with(snapshot.stalled.as_deref()?);
    let hung = stalled(claim, "a hung adapter or file system is logged there");
    Some(hung.fact(Fact::remark("note", "nothing after that step was checked")))
}

/// One for each node, at most.
pub fn between_nodes(test: &PairTest) -> Vec<NodesDraft<Check>> {
    let mut seen = BTreeSet::new();
    let each = test.results.iter().filter_map(|result| {
        let (node, draft) = match &result.outcome {
            Outcome::Silent { node } => {
                let claim = Claim::new("{host} stopped answering in the test between nodes");
                (node, stalled(claim, "a hung adapter is logged there"))
            }
            Outcome::Refused { node, failure } => {
                let claim =
                    Claim::new("{host} could not make the queue pairs for the test between nodes");
                let draft = Check::Pairs.finds(Severity::Error, Part::Node, claim);
                (node, draft.fact(Fact::FailedCall(failure.clone())))
            }
            _ => return None,
        };
        seen.insert(*node)
            .then(|| NodesDraft::each(draft, vec![*node]))
    });
    each.collect()
}

fn stalled(claim: Claim, why_look: &str) -> Draft<Check> {
    let look = Remedy::admin(Action::run("dmesg | tail -50"), why_look);
    Check::Stalled
        .finds(Severity::Error, Part::Node, claim)
        .remedy(look)
}
