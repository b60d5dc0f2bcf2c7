//! The memory cgroup, and the node's RAM.

use crate::{
    evidence::{CallKind, Ending, Errno, Evidence, Failure, Source},
    figure::Gauge,
    finding::Part,
    platform::{Container, Scheduler},
    remedy::{Action, Remedy, Step},
    rules::{Case, Held, Prior, Rule, Scope, Support, Verdict},
    stacks::{self, Allowance},
    units::{Bytes, counted},
};

const MANUAL: &str = "\
Pinning makes pages resident and keeps them so: they cannot be swapped or reclaimed. When the job's memory \
cgroup (Slurm's `--mem`) or the node is full, the kernel kills a process with SIGKILL, and the program sees no \
error. pintop reads the cgroup's `oom_kill` counter, which needs no root. A record that merely stops is never \
taken for an OOM kill, since launchers kill in the same way.

Ask for more memory, or run fewer ranks on a node.";

pub static RULE: Rule = Rule {
    prior: Prior::Rare,
    resource: "memory",
    use_label: Some("memory"),
    scope: Scope::Node,
    held: Held::PinnedBytes,
    holding_matters: pinning_matters,
    manual: MANUAL,
    subject: |evidence| match in_cgroup(evidence) {
        true => Part::Cgroup,
        // A log seldom says whether it was the cgroup or the node.
        false if evidence.source == Source::Log => Part::Job,
        false => Part::Node,
    },
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    decide,
    allowance,
    ..Rule::LIMIT
};

/// Ranks that pin less than this share of the memory did not fill it by pinning.
const NOTABLE_SHARE: f64 = 0.25;

/// The other ranks of the node are taken to pin as much as this one.
fn pinning_matters(evidence: &Evidence) -> bool {
    let gauge = gauge(evidence);
    // A kill shows that it was full, whatever the last sample says.
    let (Some(pinned), Some(full)) = (evidence.process.pinned, gauge.limit().or(gauge.used)) else {
        return true;
    };
    pinned.value.times(evidence.local_ranks()).0 as f64 >= full.value.0 as f64 * NOTABLE_SHARE
}

/// Half of a rank's share, if it pins more than that. A cache only pins what the program has
/// allocated anyway, so bounding it helps only where swap can.
fn allowance(evidence: &Evidence) -> Option<Allowance> {
    let half = Bytes(gauge(evidence).limit()?.value.0 / evidence.local_ranks() / 2);
    (evidence.process.pinned?.value > half).then_some(Allowance::BufferBytes(half))
}

fn in_cgroup(evidence: &Evidence) -> bool {
    let cgroup = evidence
        .process
        .memory_cgroup
        .as_ref()
        .filter(|cgroup| cgroup.memory.limit().is_some());
    cgroup.is_some_and(|cgroup| {
        cgroup.oom_kills > Some(0) || cgroup.memory.share() >= evidence.node.memory.share()
    })
}

fn gauge(evidence: &Evidence) -> Gauge<Bytes> {
    let cgroup = evidence
        .process
        .memory_cgroup
        .as_ref()
        .filter(|_| in_cgroup(evidence));
    cgroup.map_or(evidence.node.memory, |cgroup| cgroup.memory)
}

fn test(evidence: &Evidence) -> Verdict {
    let gauge = gauge(evidence);
    if let Some(verdict) = evidence.ending.and_then(|ending| killed(ending, evidence)) {
        return verdict;
    }
    let needs_memory = |failure: &Failure| match failure.makes {
        CallKind::SharedMemory | CallKind::Mapping => failure.gave(&[Errno::ENOMEM]),
        makes if makes.is_rdma() => failure.gave(&[Errno::ENOMEM]),
        _ => failure.errno == Some(Errno::ENOMEM),
    };
    if !evidence.failure.as_ref().is_some_and(needs_memory) {
        return Verdict::Unknown;
    }
    let request = evidence
        .failure
        .as_ref()
        .and_then(|failure| failure.request.length)
        .unwrap_or_default();
    let case = match (gauge.used, gauge.free(), gauge.share()) {
        (Some(used), Some(free), Some(..0.9)) if used.proves_at_most() && free > request.0 => {
            return Verdict::has_room(gauge);
        }
        (Some(_), Some(_), _) => Case::possible(Support::For).in_use(gauge, ""),
        // The tracer reads the node's memory when a call fails, so here that reading failed too.
        _ if evidence.process.traced.is_some() => Case::possible(Support::Neutral),
        // A full node kills a process far more often than it refuses a call.
        _ => Case::possible(Support::Against),
    };
    case.fails()
}

fn killed(ending: Ending, evidence: &Evidence) -> Option<Verdict> {
    let cgroup = evidence.process.memory_cgroup.as_ref();
    let (in_job, on_node) = (
        cgroup.and_then(|cgroup| cgroup.oom_kills),
        evidence.node.oom_kills,
    );
    // A shell reports its child's SIGKILL as 137.
    let by_kill = matches!(ending, Ending::KILL | Ending::Exit(137));
    let kills = |n, place| {
        format!(
            "the kernel counted {} {place} at that moment",
            counted(n, "OOM kill")
        )
    };
    let case = match (in_job, on_node) {
        (Some(n @ 1..), _) if ending.is_bad() => {
            Case::reached(by_kill).note("killed", kills(n, "in the job's cgroup"))
        }
        (None, Some(n @ 1..)) if by_kill => {
            Case::likely(Support::For).note("killed", kills(n, "on the node"))
        }
        (Some(0), _) | (_, Some(0)) if by_kill => {
            return Some(Verdict::ruled_out("the kernel counted no OOM kill"));
        }
        _ if by_kill && gauge(evidence).share() >= Some(0.9) => Case::possible(Support::For),
        _ => return None,
    };
    let peak = cgroup
        .filter(|_| in_cgroup(evidence))
        .and_then(|cgroup| cgroup.peak);
    let peak = peak
        .map(|peak| format!("; peak {peak}"))
        .unwrap_or_default();
    let pinned = evidence
        .process
        .pinned
        .filter(|_| pinning_matters(evidence))
        .map(|pinned| format!("{pinned} in {}", evidence.process.name()));
    let case = case
        .in_use(gauge(evidence), format!(" at the last sample{peak}"))
        .note_if("pinned", pinned);
    Some(case.of_the_ending().fails())
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let (mut remedies, platform) = (Vec::new(), evidence.process.platform);
    if in_cgroup(evidence) || evidence.process.memory_cgroup.is_none() {
        remedies.push(Remedy::user(
            Action::MoreMemory {
                container: platform.isolating_container(),
                scheduler: platform.scheduler,
            },
            "the node must have that much",
        ));
    }
    remedies.push(Remedy::user(
        Action::task(
            "use-less-memory",
            "run fewer ranks on each node, or a smaller problem",
        ),
        "needs more nodes",
    ));
    if let allowance @ Some(_) = allowance(evidence) {
        let bound = stacks::stay_within(evidence, allowance);
        remedies.extend(bound.into_iter().map(|r| Remedy {
            cost: format!("helps only with swap; {}", r.cost),
            ..r
        }));
    }
    remedies
}

fn decide(evidence: &Evidence) -> Step {
    let platform = evidence.process.platform;
    let command = match (platform.isolating_container(), platform.scheduler) {
        (Some(Container::Kubernetes), _) => "kubectl describe pod POD | grep OOMKilled",
        (Some(Container::Podman), _) => "podman inspect CONTAINER | grep OOMKilled",
        (Some(_), _) => "docker inspect CONTAINER | grep OOMKilled",
        (_, Some(Scheduler::Pbs)) => "qstat -xf JOB | grep mem",
        (_, Some(Scheduler::Lsf)) => "bjobs -l JOB",
        (_, Some(Scheduler::None)) => return Step::run("dmesg | grep -i oom", "as an admin"),
        _ => "sacct -j JOB -o state,maxrss,reqmem",
    };
    Step::run(command, "or, as an admin: dmesg | grep -i oom")
}
