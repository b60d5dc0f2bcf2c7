//! How much each sign counts beside the log's other messages, and how sure that leaves the
//! findings.

use pintop_core::{
    Cause,
    evidence::{Errno, Evidence, Failure, ReadFrom, Sign, Strength},
    finding::{self, Confidence, Diagnosis, Finding, Severity},
    judge,
    stacks::message::{Fact, Holds, Meaning, Role},
};

use super::{Quote, failure, open_question};
use crate::tally::{Group, Place};

pub fn judged(evidence: &Evidence, groups: &[&Group]) -> Diagnosis {
    let mut diagnosis = judge(evidence);
    match &evidence.failure {
        None if ends_in_a_fault(groups) => {
            let rivals = |finding: &&mut Finding| {
                finding.severity == Severity::Error && finding.confidence == Confidence::Likely
            };
            diagnosis
                .findings
                .iter_mut()
                .filter(rivals)
                .for_each(|finding| finding.doubt(evidence));
            diagnosis
        }
        Some(failure)
            if !diagnosis.has_error() && has_odd_errno(failure) && last_fault(groups).is_none() =>
        {
            Diagnosis {
                ruled_out: diagnosis.ruled_out,
                ..by_the_call_alone(failure, evidence)
            }
        }
        _ => diagnosis,
    }
}

/// Wrappers and drivers pass on errnos that fit no limit and do not speak for themselves.
fn has_odd_errno(failure: &Failure) -> bool {
    failure.makes.is_rdma()
        && failure
            .errno
            .is_some_and(|errno| open_question::meaning(errno).is_none())
}

fn by_the_call_alone(failure: &Failure, evidence: &Evidence) -> Diagnosis {
    let mut guess = judge(&Evidence {
        failure: Some(Failure {
            errno: None,
            ..failure.clone()
        }),
        ..evidence.clone()
    });
    for finding in &mut guess.findings {
        finding.doubt(evidence);
        if let Some(finding::Fact::FailedCall(call)) = finding.facts.first_mut() {
            call.errno = failure.errno;
            finding.facts.push(finding::Fact::Against(
                "no limit is known to give that errno".into(),
            ));
        }
    }
    guess
}

fn last_fault(groups: &[&Group]) -> Option<Place> {
    groups
        .iter()
        .filter(|group| group.fault().is_some())
        .map(|group| group.last)
        .max()
}

/// Whether the job outlived the signs of a limit, and met a fault of another kind.
fn ends_in_a_fault(groups: &[&Group]) -> bool {
    last_fault(groups)
        .is_some_and(|fault| strongest_sign(groups).is_none_or(|sign| sign.last < fault))
}

fn meaning(group: &Group) -> Option<Meaning> {
    if let Role::Sign(meaning) = group.role() {
        Some(meaning)
    } else {
        None
    }
}

pub fn strongest_sign<'a>(groups: &[&'a Group]) -> Option<&'a Group> {
    let weight = |group: &&Group| {
        (
            meaning(group).map(|meaning| meaning.strength),
            group.first.process.host.is_some(),
        )
    };
    groups
        .iter()
        .copied()
        .filter(|group| weight(group).0 > Some(Strength::Excludes))
        .rev()
        .max_by_key(weight)
}

/// UCX 1.5, the first to append the limit, came out in February 2019.
const UCX_1_5: f64 = 1_549_000_000.0;

/// One sign for each cause and meaning, however often it was printed.
pub fn signs(
    groups: &[&Group],
    first: Option<&Group>,
    files: &[String],
    evidence: &Evidence,
) -> Vec<Sign> {
    let fault = last_fault(groups).is_some();
    let stated = evidence
        .failure
        .as_ref()
        .filter(|_| first.is_some_and(failure::is_stated));
    let has_limit = evidence
        .process
        .memlock
        .is_some_and(|limit| limit.read_from == ReadFrom::Rank)
        || groups
            .iter()
            .any(|group| matches!(group.role(), Role::Fact(Fact::MemlockIsFinite)));
    let too_old = evidence
        .process
        .stacks
        .first()
        .and_then(|stack| stack.version)
        .is_some_and(|version| !version.since(1, 5));
    let mut signs: Vec<Sign> = Vec::new();
    for (group, meaning) in groups
        .iter()
        .filter_map(|group| Some((group, meaning(group)?)))
    {
        let strength = match meaning.holds {
            _ if group.key.quiet => continue,
            Holds::Alone if first.is_some() || fault => continue,
            Holds::WithoutLimit
                if has_limit
                    || too_old
                    || group.first.process.time.is_some_and(|time| time < UCX_1_5) =>
            {
                continue;
            }
            Holds::WithoutLimit
                if stated.is_none_or(|failure| {
                    failure.call != "ibv_reg_mr" || failure.errno != Some(Errno::ENOMEM)
                }) =>
            {
                continue;
            }
            Holds::For(makes) if stated.is_some_and(|failure| !makes.contains(&failure.makes)) => {
                if meaning.strength > Strength::Hints {
                    Strength::Hints
                } else {
                    Strength::Allows
                }
            }
            _ => meaning.strength,
        };
        // What a later error excludes says nothing about a first one of the user's own buffer.
        let faulted = stated.is_some_and(|failure| failure.errno == Some(Errno::EFAULT));
        let repeats = |sign: &Sign| sign.cause == meaning.cause && sign.meaning == meaning.clause;
        if signs.iter().any(repeats)
            || strength == Strength::Excludes && meaning.cause == Cause::BadAddress && faulted
        {
            continue;
        }
        let is_first = first.is_some_and(|first| {
            (first.first.place.file, first.first.place.line)
                == (group.first.place.file, group.first.place.line)
        });
        let quote = (!is_first).then(|| Quote::of(group, files).to_string());
        signs.push(Sign {
            cause: meaning.cause,
            strength,
            meaning: meaning.clause.into(),
            quote,
            advisory: meaning.advisory,
        });
    }
    signs
}
