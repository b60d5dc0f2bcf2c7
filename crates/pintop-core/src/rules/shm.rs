//! Shared memory between the ranks of a node.

use super::{Case, Held, Limit, Scope, Verdict};
use crate::{
    Cause,
    evidence::{CallKind, Errno, Evidence, Source},
    finding::Remedy,
    stacks,
    units::Bytes,
};

pub static LIMIT: Limit = Limit {
    resource: "shared memory",
    outcome: None,
    scope: Scope::Node,
    held: Held::Nothing,
    manual: "\
Ranks of one node talk through files in `/dev/shm` or through System V segments. Docker gives `/dev/shm` only \
64 MiB, `kernel.shmmni` allows 4,096 segments, and killed jobs leave both behind. The symptom is `No space left \
on device`, or SIGBUS.

Enlarge `/dev/shm`, and remove what dead jobs left.",
    subject: |evidence| evidence.host().to_owned(),
    usage: |evidence| match evidence.node.shm_segments.share() > evidence.node.shm.share() {
        true => evidence.node.shm_segments.reading(),
        false => evidence.node.shm.reading(),
    },
    test,
    remedies,
    decide: |_| "df -h /dev/shm; ipcs -mu; ipcs -ml    # on the node, inside the job".into(),
};

/// Docker's default, which a few NCCL connections of 9 MiB each fill.
const TOO_SMALL: Bytes = Bytes::mib(64);

fn test(evidence: &Evidence) -> Verdict {
    let shm = evidence.node.shm;
    if let Some(failure) = evidence.failed(
        &[CallKind::SharedMemory],
        &[Errno::ENOSPC, Errno::ENOMEM, Errno::EINVAL],
    ) {
        let case = if failure.errno == Some(Errno::ENOSPC) {
            Case::likely(80)
        } else {
            Case::possible(55)
        };
        return case
            .note_if("/dev/shm", shm.reading().map(|reading| reading.to_string()))
            .exhausted();
    }
    // One that is full is an error whatever its size.
    match shm.limit().filter(|_| shm.free() != Some(0)) {
        Some(size) if evidence.source == Source::Check && size.value <= TOO_SMALL => Verdict::Near(
            Case::confirmed()
                .summary(format!("/dev/shm on {} holds only {size}", evidence.host()))
                .note("in use", shm.to_string()),
        ),
        _ => Verdict::Unknown,
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let by_segments = evidence.failure.as_ref().map_or_else(
        || {
            evidence.node.shm_segments.share()
                > Some(evidence.node.shm.share().unwrap_or(0.0).max(0.5))
        },
        |failure| failure.call == "shmget",
    );
    let mut remedies = match by_segments {
        true => vec![
            Remedy::user(
                "ipcs -m",
                "then `ipcrm -m ID` for your segments that nothing has attached",
            ),
            Remedy::admin(
                "sysctl -w kernel.shmmni=32768",
                "at once; also see kernel.shmall",
            ),
        ],
        false => vec![
            Remedy::user(
                "docker run --shm-size=8g ...",
                "in a container; else delete your old files in /dev/shm",
            ),
            Remedy::admin(
                "mount -o remount,size=50% /dev/shm",
                "at once; keep it in /etc/fstab",
            ),
        ],
    };
    remedies.extend(stacks::remedies(Cause::Shm, evidence));
    remedies
}
