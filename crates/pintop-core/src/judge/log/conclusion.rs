//! What a log comes to when no cause stands out.

use std::fmt;

use serde::{Serialize, Serializer};

use super::errors::{ErrorKind, Relation, Seen};
use crate::{
    cause::Cause,
    evidence::{Errno, Evidence, Failure},
    finding::{Confidence, Diagnosis, Finding, Severity},
    log::{Log, Printed},
    mark::{Layer, Mark},
    stacks::message::{Fact, Symptom},
};

/// In JSON it is its wording.
#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    /// `also` is a fault that the log has beside its candidates.
    FitsBest {
        cause: Cause,
        also: Option<&'static str>,
    },
    /// These faults all print what the log has.
    SeveralCauses(Vec<Cause>),
    /// The candidates are only what such a call usually runs into.
    OddErrno(Box<Failure>),
    /// The errno speaks for itself.
    NotALimit(Box<Failure>, &'static str),
    Unexplained {
        failure: Box<Failure>,
        also: Option<&'static str>,
    },
    Fault(&'static str),
    /// The first real error is a marked line that no table explains.
    UnknownFailure(Mark),
    Crash,
    OnlyFollowOn,
    /// Whatever the log complains of, the job got over it.
    Succeeded,
    NoError,
    /// There is no error in what could be read.
    PartlyUnread,
}

impl fmt::Display for Conclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let beside = |also: &Option<&str>| {
            also.map_or(String::new(), |it| format!(". The log also says: {it}"))
        };
        f.write_str(&match self {
            Self::FitsBest { cause, also } => {
                format!("cannot tell from the log alone; {cause} fits it best{}", beside(also))
            }
            Self::SeveralCauses(causes) => {
                let ids: Vec<&str> = causes.iter().map(|cause| cause.id()).collect();
                format!("cannot tell from the log alone; each of these prints the same: {}", ids.join(", "))
            }
            Self::OddErrno(failure) => format!(
                "cannot tell: {failure}. No limit is known to give that errno; below is what this call usually runs into"
            ),
            Self::NotALimit(failure, meaning) => format!("{failure}; {meaning}"),
            Self::Unexplained { failure, also } => match failure.completion {
                Some(status) => format!("a transfer failed with status {status}{}", beside(also)),
                None => format!("{failure}; no cause that pintop knows fits that{}", beside(also)),
            },
            Self::Fault(what) => format!("{what}; the log shows no RDMA limit running out"),
            Self::UnknownFailure(mark) => unknown(*mark),
            Self::Succeeded => "the job went on to succeed".into(),
            Self::Crash => "cannot tell: a process crashed, with no failed call before it".into(),
            Self::OnlyFollowOn => {
                "cannot tell: the log has only what follows from a failure, and not the failure itself".into()
            }
            Self::NoError => "cannot tell: the log has no error that pintop knows".into(),
            Self::PartlyUnread => {
                "cannot tell: some input could not be read, and the rest has no error that pintop knows".into()
            }
        })
    }
}

fn unknown(mark: Mark) -> String {
    let start = format!(
        "cannot tell: {} reports an error that pintop does not know",
        mark.reporter
    );
    match mark.layer {
        Some(Layer::Program) => format!("{start}, and no library reports one before it"),
        Some(layer @ Layer::Gpu) => format!("{start}; it is about {layer}, not the network"),
        Some(layer) => format!("{start}; it is about {layer}"),
        None => start,
    }
}

impl Serialize for Conclusion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What an errno that no limit gives points to.
fn meaning(failure: &Failure) -> Option<&'static str> {
    Some(match failure.errno? {
        // libfabric's providers choose their own errnos.
        Errno::ENOSYS if failure.call.starts_with("fi_") => {
            "the provider refused, and that errno does not say why; on Slingshot, a job without a VNI gets it"
        }
        Errno::ENETDOWN => "the link is down or, under PSM, no hardware context may be free",
        Errno::ENETUNREACH
        | Errno::EHOSTUNREACH
        | Errno::ETIMEDOUT
        | Errno::EADDRNOTAVAIL
        | Errno::ECONNREFUSED => {
            "the peer cannot be reached: check the link, the route and the addresses"
        }
        Errno::EADDRINUSE => {
            "another process has that address or port; on Slingshot, perhaps another step on the node"
        }
        Errno::ENODATA => "no device or address fits what was asked for",
        Errno::EOPNOTSUPP | Errno::ENOSYS | Errno::EPROTONOSUPPORT | Errno::ENOTTY => {
            "the driver or firmware may lack this feature, or not match the libraries"
        }
        Errno::ENODEV | Errno::ENOENT => "the device or file is not there",
        Errno::EACCES | Errno::EPERM => "the process is not allowed to do this",
        _ => return None,
    })
}

/// Wrappers and drivers pass on errnos that fit no limit and do not speak for themselves.
pub fn has_odd_errno(failure: &Failure, log: &Log) -> bool {
    failure.makes.is_rdma()
        && !failure.survived
        && failure.errno.is_some()
        && meaning(failure).is_none()
        && !log.has_fault()
}

/// `None` where the findings give the answer.
pub fn find(
    evidence: &Evidence,
    diagnosis: &Diagnosis,
    errors: &[Seen],
    is_a_guess: bool,
    log: &Log,
) -> Option<Conclusion> {
    let also = log.messages.iter().find_map(Printed::fault);
    let failure = evidence
        .failure
        .clone()
        .filter(|it| !it.survived)
        .map(Box::new);
    let is_error = |finding: &&Finding| finding.severity == Severity::Error;
    let candidates: Vec<&Finding> = diagnosis.findings.iter().filter(is_error).collect();
    if let Some(mark) = log.unknown_first().and_then(Printed::unknown)
        && candidates
            .iter()
            .all(|it| it.confidence == Confidence::Possible)
    {
        return Some(Conclusion::UnknownFailure(mark));
    }
    let Some(best) = candidates.first() else {
        return match failure {
            Some(failure) => Some(match meaning(&failure) {
                Some(meaning) => Conclusion::NotALimit(failure, meaning),
                None => Conclusion::Unexplained { failure, also },
            }),
            None => without_a_failure(diagnosis, errors, log),
        };
    };
    if best.confidence > Confidence::Possible {
        return None;
    }
    let told = failure.as_deref().and_then(meaning);
    Some(match (failure, told) {
        (Some(failure), _) if is_a_guess => Conclusion::OddErrno(failure),
        (Some(failure), Some(meaning)) if best.cause.rule().is_limit() => {
            Conclusion::NotALimit(failure, meaning)
        }
        _ => several(&candidates)
            .filter(|_| also.is_none())
            .unwrap_or(Conclusion::FitsBest {
                cause: best.cause,
                also,
            }),
    })
}

/// If there are several, and in none of them does anything run out.
fn several(candidates: &[&Finding]) -> Option<Conclusion> {
    let is_a_fault = |cause: &Cause| cause.rule().resource.is_empty();
    let causes: Vec<Cause> = candidates.iter().map(|finding| finding.cause).collect();
    (causes.len() > 1 && causes.iter().all(is_a_fault)).then_some(Conclusion::SeveralCauses(causes))
}

fn without_a_failure(diagnosis: &Diagnosis, errors: &[Seen], log: &Log) -> Option<Conclusion> {
    let has_crashed = log
        .messages
        .iter()
        .any(|it| it.symptom() == Some(Symptom::Crash));
    let warnings: Vec<&Finding> = diagnosis.findings.iter().collect();
    let (fault, of_warnings) = (
        log.messages.iter().find_map(Printed::fault),
        several(&warnings),
    );
    Some(
        match errors.first().map(|seen| (seen.bearing, &seen.what)) {
            Some((Relation::Cause, ErrorKind::Unknown(mark))) => Conclusion::UnknownFailure(*mark),
            _ if fault.is_some() => Conclusion::Fault(fault?),
            _ if has_crashed => Conclusion::Crash,
            Some((Relation::Other | Relation::FollowOn, _)) => Conclusion::OnlyFollowOn,
            _ if warnings
                .iter()
                .any(|it| it.confidence > Confidence::Possible) =>
            {
                return None;
            }
            _ if of_warnings.is_some() => of_warnings?,
            _ if !log.unread.is_empty() => Conclusion::PartlyUnread,
            _ if log.states(Fact::Succeeded) => Conclusion::Succeeded,
            _ => Conclusion::NoError,
        },
    )
}
