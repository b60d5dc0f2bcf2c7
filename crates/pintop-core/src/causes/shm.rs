//! Shared memory between the ranks of a node.

use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, Snapshot, Source},
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{Case, Compared, FleetRule, Prior, Rule, Scope, Support, Verdict, places},
    stacks,
    units::Bytes,
};

const MANUAL: &str = "\
Ranks of one node talk through files in `/dev/shm` or through System V segments. Docker gives `/dev/shm` only \
64 MiB, `kernel.shmmni` allows 4,096 segments, and killed jobs leave both behind. The symptom is `No space left \
on device`, or SIGBUS.

Enlarge `/dev/shm`, and remove what dead jobs left.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "shared memory",
    scope: Scope::Node,
    manual: MANUAL,
    subject: |_| Part::Node,
    usage: |evidence| match evidence.node.shm_segments.share() > evidence.node.shm.share() {
        true => evidence.node.shm_segments.reading(),
        false => evidence.node.shm.reading(),
    },
    test,
    remedies,
    decide: |_| {
        Step::run(
            "df -h /dev/shm; ipcs -mu; ipcs -ml",
            "on the node, inside the job",
        )
    },
    fleet: FleetRule {
        compared,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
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
            Case::likely(Support::For)
        } else {
            Case::possible(Support::Neutral)
        };
        return case
            .note_if("/dev/shm", shm.reading().map(|reading| reading.to_string()))
            .fails();
    }
    // One that is full is an error whatever its size.
    match shm.limit().filter(|_| shm.free() != Some(0)) {
        Some(size) if evidence.source == Source::Check && size.value <= TOO_SMALL => {
            Verdict::Warns(
                Case::confirmed()
                    .claim(Claim::new("/dev/shm on {host} holds only {}").with(size))
                    .in_use(shm, ""),
            )
        }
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
                Action::run("ipcs -m"),
                "then `ipcrm -m ID` for your segments that nothing has attached",
            ),
            Remedy::admin(
                Action::Sysctl {
                    name: "kernel.shmmni".into(),
                    value: 32_768,
                },
                "at once; also see kernel.shmall",
            ),
        ],
        false => enlarge(evidence),
    };
    remedies.extend(stacks::remedies(Cause::Shm, evidence));
    // A setting is sure to help, and a look for old files only may.
    remedies.sort_by_key(|it| matches!(it.action, Action::Run { .. }));
    remedies
}

fn enlarge(evidence: &Evidence) -> Vec<Remedy> {
    let platform = evidence.process.platform;
    let now = evidence
        .node
        .shm
        .limit()
        .map_or(0, |size| size.value.0.div_ceil(1 << 30));
    let size = Bytes::gib((now * 2).max(8));
    let mut remedies =
        places::in_containers(platform, "taken from RAM only as it is used", |container| {
            Action::EnlargeShm {
                container,
                bytes: size,
            }
        });
    if platform.isolating_container().is_none() {
        // Dead jobs' files would have shown in every sample.
        if evidence.node.shm.share().is_none_or(|share| share > 0.25) {
            remedies.push(Remedy::user(
                Action::run("ls -l /dev/shm"),
                "on the node; then delete what your dead jobs left",
            ));
        }
        remedies.push(Remedy::admin(
            Action::run("mount -o remount,size=50% /dev/shm"),
            "at once; keep it in /etc/fstab",
        ));
    }
    remedies
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    let size = snapshot.node.shm.limit().map(|it| it.value);
    Vec::from_iter(Compared::size("/dev/shm", size))
}
