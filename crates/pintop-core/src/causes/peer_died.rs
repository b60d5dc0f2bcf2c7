//! Errors that only echo another rank's end.

use crate::{
    cause::Cause,
    evidence::{CallKind, Completion, Errno, Evidence, Sign, Strength},
    fabric,
    finding::{Claim, Confidence, Draft, Fact, Finding, Part, Severity, Subject},
    log::Log,
    remedy::{Action, Remedy, Step},
    rules::{
        Case, Class, FailedRank, JobOutcome, JobRule, LogRule, Prior, RanksDraft, Rule, Scope,
        Support, Verdict, WholeJob,
    },
    stacks::message::Symptom,
};

const MANUAL: &str = "\
When one rank dies, the others report closed connections, flushed requests or \"retries exceeded\". These \
errors are only its echo, and the cause is in the output of the rank that ended first. Where that cause is \
known, pintop shows it in place of this one.

Find the first rank to end: `pintop report` does so from a traced job's records.";

pub static RULE: Rule = Rule {
    class: Class::Echo,
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "{subject} lost a peer that had ended before it",
        "{subject} may have lost a peer that had ended before it",
    )),
    scope: Scope::Process,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies: |evidence| {
        let cost = match evidence.process.traced {
            Some(_) => "`pintop report` names it",
            None => "give `pintop explain` the output of every rank and node",
        };
        vec![Remedy::user(
            Action::task(
                "find-first-rank",
                "find the rank that ended first, and read its last lines",
            ),
            cost,
        )]
    },
    decide: |evidence| match evidence.process.traced {
        Some(_) => Step::run(
            "pintop report DIR",
            "with every node's records: which rank ended first, and how",
        ),
        None => Step::new(
            Action::trace(evidence.process.platform),
            "records which rank ends first, and how",
        ),
    },
    log: LogRule {
        gather: |log, evidence| evidence.signs.extend(of_lost_peers(&evidence.signs, log)),
        ..LogRule::PLAIN
    },
    job: JobRule {
        may_be_an_echo: true,
        stands,
        across_ranks,
        ..JobRule::PLAIN
    },
    ..Rule::FAULT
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
        (Some(Completion::RETRY_EXCEEDED | Completion::FLUSHED), _) => {
            Case::possible(Support::Neutral)
        }
        // A peer frees its memory as it exits.
        (Some(Completion::REMOTE_ACCESS), _) => Case::possible(Support::Neutral),
        (None, Some(Errno::ECONNRESET | Errno::EPIPE)) => Case::likely(Support::Neutral),
        (None, Some(Errno::ECONNREFUSED)) => Case::possible(Support::Neutral),
        _ => return Verdict::Unknown,
    };
    case.fails()
}

/// With nothing else to go on, a lost peer points to that peer's end, or to the way there.
fn of_lost_peers(others: &[Sign], log: &Log) -> Vec<Sign> {
    let is_explained = log.first.is_some()
        || log.has_fault()
        || others
            .iter()
            .any(|sign| !sign.advisory && sign.strength >= Strength::Suggests);
    let with = |symptom| log.messages.iter().find(|it| it.symptom() == Some(symptom));
    // The ranks that time out first end, and the rest lose them.
    let timed_out = with(Symptom::TimedOut).map(|it| it.first.place);
    let with =
        |symptom| with(symptom).filter(|it| timed_out.is_none_or(|place| it.first.place < place));
    let (printed, rivals, meaning): (_, &[Cause], _) =
        match (with(Symptom::PeerLeft), with(Symptom::PeerSilent)) {
            _ if is_explained || with(Symptom::Crash).is_some() => return Vec::new(),
            (Some(printed), _) => (printed, &[], "the peer closed the connection"),
            (None, Some(printed)) => (
                printed,
                &[Cause::Addressing, Cause::LinkDown],
                "the peer died, hangs, or cannot be reached",
            ),
            (None, None) => return Vec::new(),
        };
    // Whatever may have killed the peer comes before its death.
    let strength = match others
        .iter()
        .any(|sign| !sign.advisory && sign.strength == Strength::Hints)
    {
        true => Strength::Allows,
        false => Strength::Hints,
    };
    let sign = |cause, strength| Sign {
        cause,
        strength,
        meaning: meaning.into(),
        quote: Some(log.quote(printed).to_string()),
        advisory: false,
    };
    let rivals = rivals.iter().map(|cause| sign(*cause, Strength::Allows));
    rivals.chain([sign(Cause::PeerDied, strength)]).collect()
}

/// If the very first rank to fail could not reach a peer, no peer had died.
fn stands(_: &Finding, _: &str, job: &WholeJob) -> bool {
    let first_lost_a_peer = job.first_to_fail.is_some_and(|it| it.lost_a_peer);
    !(job.has_all_ranks && job.is_first_certain && first_lost_a_peer)
}

/// Says that the followers' errors need no looking into.
fn across_ranks(job: &WholeJob, _: JobOutcome) -> Option<RanksDraft> {
    let first = job.first_to_fail?;
    let earliest = job
        .followers
        .iter()
        .min_by(|a, b| a.began.total_cmp(&b.began))?;
    let part = |it: &FailedRank| it.id.rank.map_or(Part::SomeRank, Part::Rank);
    let subject = |it: &FailedRank| Subject {
        part: part(it),
        host: Some(it.id.host.clone()),
    };
    let ended = |it: &FailedRank| Some(Fact::Ended(part(it), it.ending?));
    let claim = Claim::hedged(
        "{subject} failed only after {} had, so look there",
        "{subject} may have failed only because {} had",
    );
    let draft = Draft {
        cause: Cause::PeerDied,
        severity: Severity::Error,
        confidence: match job.is_first_certain {
            true => Confidence::Likely,
            false => Confidence::Possible,
        },
        subject: subject(earliest),
        claim: claim.with(subject(&first).to_string()),
        facts: [&first, earliest].into_iter().filter_map(ended).collect(),
        remedies: Vec::new(),
        decide: (!job.is_first_certain)
            .then(|| Step::run("pintop explain OUTPUT", "the job's own")),
    };
    let ranks = job.followers.iter().map(|it| it.id.clone()).collect();
    Some(RanksDraft { draft, ranks })
}
