//! What to say when no limit is found, or none stands out.

use pintop_core::{
    Cause,
    evidence::{Errno, Evidence, ReadFrom},
    finding::{Confidence, Diagnosis, Severity},
    stacks::{StackId, message::Role},
};

use super::{Bearing, Seen, launch};
use crate::tally::Group;

const USUALLY_THE_ROUTE: &str =
    "that is seldom a limit: check the link, the route and, on RoCE, the GID index";

/// What an errno that no limit gives points to.
pub fn meaning(errno: Errno) -> Option<&'static str> {
    Some(match errno {
        Errno::ENETDOWN => "the link is down or, under PSM, no hardware context may be free",
        Errno::ENETUNREACH
        | Errno::EHOSTUNREACH
        | Errno::ETIMEDOUT
        | Errno::EADDRNOTAVAIL
        | Errno::ECONNREFUSED
        | Errno::ENODATA => {
            "the peer cannot be reached: check the link, the route and, on RoCE, the GID index"
        }
        Errno::EOPNOTSUPP | Errno::ENOSYS | Errno::EPROTONOSUPPORT | Errno::ENOTTY => {
            "the driver or firmware lacks this feature, or does not match the libraries"
        }
        Errno::ENODEV | Errno::ENOENT => "the device or file is not there",
        Errno::EACCES | Errno::EPERM => "the process is not allowed to do this",
        _ => return None,
    })
}

/// The verdict in words, and the commands to run next.
pub fn say(
    evidence: &Evidence,
    diagnosis: &Diagnosis,
    errors: &[Seen],
    groups: &[&Group],
) -> (Option<String>, Vec<String>) {
    let launcher = launch::launcher(groups);
    let best = diagnosis
        .findings
        .first()
        .filter(|finding| finding.severity == Severity::Error);
    let fault = errors
        .iter()
        .find(|seen| seen.bearing == Bearing::Cause && evidence.failure.is_none());
    let symptom = groups.iter().find_map(|group| match group.role() {
        Role::Follows { alone, .. } if !group.key.quiet => alone,
        _ => None,
    });
    let told =
        evidence
            .failure
            .as_ref()
            .and_then(|failure| match (failure.errno, &*failure.call) {
                (None, "ibv_create_ah" | "ibv_modify_qp") => Some((failure, USUALLY_THE_ROUTE)),
                (errno, _) => Some((failure, meaning(errno?)?)),
            });
    let also = groups
        .iter()
        .find_map(|group| group.fault())
        .map(|what| format!(". The log also says: {what}"))
        .unwrap_or_default();
    let (verdict, settled) = match (best, told, &evidence.failure, fault) {
        (Some(best), ..) if best.confidence > Confidence::Possible => return (None, Vec::new()),
        (Some(best), None, ..) => {
            return (
                Some(format!(
                    "cannot tell from the log alone; {} fits it best{also}",
                    best.cause
                )),
                of_scale(best.cause, evidence, launcher),
            );
        }
        (_, Some((failure, meaning)), ..) => (format!("{failure}; {meaning}"), true),
        (_, _, Some(failure), _) => (
            format!("{failure}; no limit that pintop knows fits that{also}"),
            false,
        ),
        (.., Some(fault)) => (
            format!("{}; the log shows no RDMA limit running out", fault.what),
            false,
        ),
        _ if let Some(symptom) = symptom => (format!("cannot tell: {symptom}"), false),
        _ if errors.iter().any(|seen| seen.bearing == Bearing::FollowOn) => (
            "cannot tell: the log has only what follows from a failure, and not the failure itself"
                .into(),
            false,
        ),
        _ if diagnosis
            .findings
            .iter()
            .any(|finding| finding.confidence > Confidence::Possible) =>
        {
            return (None, Vec::new());
        }
        _ => (
            "cannot tell: the log has no error that pintop knows".into(),
            false,
        ),
    };
    (
        Some(verdict),
        if settled {
            Vec::new()
        } else {
            next(evidence, launcher)
        },
    )
}

/// Where the job's size is the suspect: what it needs, and whether one node is to blame.
fn of_scale(cause: Cause, evidence: &Evidence, launcher: &str) -> Vec<String> {
    let Some(stack) = evidence
        .process
        .stacks
        .first()
        .filter(|_| cause == Cause::MaxQp)
    else {
        return Vec::new();
    };
    let (stack, driver) = (
        stack.id.name(),
        evidence.driver().map_or("DRIVER", |driver| driver.name),
    );
    vec![
        format!(
            "pintop plan --stack {stack}@VERSION --device {driver} --nodes N --ppn P    # what it pins, and what fits"
        ),
        format!(
            "pintop check --via {launcher}    # with the job's options: each card's limits, and any odd node"
        ),
    ]
}

fn next(evidence: &Evidence, launcher: &str) -> Vec<String> {
    let check = match evidence.process.memlock.map(|limit| limit.read_from) {
        Some(ReadFrom::Shell | ReadFrom::Configuration) => {
            "whether that memlock limit reaches the ranks; tests the fabric"
        }
        _ => "the limits that ranks really get; tests the fabric",
    };
    let mut next = vec![
        format!("{launcher} pintop check    # with the job's own options: {check}"),
        format!(
            "{launcher} pintop run -- ./app    # records the failed call, or how a silent rank died"
        ),
        "dmesg | pintop explain    # on the node, as an admin: OOM kills and firmware refusals"
            .into(),
    ];
    next.extend(evidence.process.stacks.first().and_then(|stack| {
        match stack.id {
            StackId::Nccl => Some(
                "export NCCL_DEBUG=WARN    # without it NCCL does not print the call that failed"
                    .into(),
            ),
            StackId::Libfabric => Some(
                "export FI_LOG_LEVEL=warn    # makes libfabric print the call that failed".into(),
            ),
            StackId::Ucx => {
                Some("pintop explain STDOUT STDERR    # UCX prints its errors to stdout".into())
            }
            _ => None,
        }
    }));
    next
}
