//! Errors that only echo another rank's end.

use super::{
    fabric,
    rule::{Case, Fit, Held, Rule, Scope, Verdict},
};
use crate::{
    evidence::{CallKind, Completion, Errno, Evidence},
    finding::{Claim, Part, Remedy},
};

pub static RULE: Rule = Rule {
    resource: "",
    claim: Some(Claim::hedged(
        "{subject} lost a peer that had ended before it",
        "{subject} may have lost a peer that had ended before it",
    )),
    scope: Scope::Process,
    held: Held::Nothing,
    manual: "\
When one rank dies, the others report closed connections, flushed requests or \"retries exceeded\". These \
errors are only its echo, and the cause is in the output of the rank that ended first. Where that cause is \
known, pintop shows it in place of this one.

Find the first rank to end: `pintop report` does so from a traced job's records.",
    subject: Part::process,
    usage: |_| None,
    test,
    remedies: |evidence| {
        let cost = match evidence.process.traced {
            Some(_) => "`pintop report` names it",
            None => "give `pintop explain` the output of every rank and node",
        };
        vec![Remedy::user("find the rank that ended first, and read its last lines", cost)]
    },
    decide: |evidence| match evidence.process.traced {
        Some(_) => "pintop report DIR    # with every node's records: which rank ended first, and how".into(),
        None => format!("{}    # records which rank ends first, and how", evidence.process.platform.tracing_command()),
    },
};

fn test(evidence: &Evidence) -> Verdict {
    let kinds = [CallKind::Socket, CallKind::Connection, CallKind::Transfer];
    let Some(failure) = fabric::fatal(evidence, &kinds) else {
        return Verdict::Unknown;
    };
    let case = match (fabric::completion_status(evidence), failure.errno) {
        (Some(Completion::RNR_RETRY_EXCEEDED), _) => {
            return Verdict::ruled_out("the peer answered");
        }
        (Some(Completion::RETRY_EXCEEDED | Completion::FLUSHED), _) => Case::possible(Fit::Common),
        // A peer frees its memory as it exits.
        (Some(Completion::REMOTE_ACCESS), _) => Case::possible(Fit::Plausible),
        (None, Some(Errno::ECONNRESET | Errno::EPIPE)) => Case::likely(Fit::Leading),
        (None, Some(Errno::ECONNREFUSED)) => Case::possible(Fit::Common),
        _ => return Verdict::Unknown,
    };
    case.fails()
}
