//! What every finding about one node's link has.

use crate::{
    cause::Cause,
    evidence::Snapshot,
    finding::{Claim, Draft, Part, Severity},
    remedy::{Action, Remedy},
};

/// A warning that advises to run without the node.
pub fn warning(snapshot: &Snapshot, part: Part, claim: Claim) -> Draft {
    let avoid = Action::AvoidHosts {
        scheduler: snapshot.process.platform.scheduler,
        hosts: None,
    };
    Draft::confirmed(Cause::SlowLink, Severity::Warning, part, claim)
        .remedy(Remedy::user(avoid, "the slowest link sets a job's pace"))
}
