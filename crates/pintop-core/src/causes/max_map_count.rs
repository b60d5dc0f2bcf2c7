//! vm.max_map_count.

use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, Snapshot},
    figure::{Basis, Cap, Gauge},
    finding::Part,
    remedy::{Action, Remedy},
    rules::{Case, Compared, FleetRule, Held, Prior, Rule, Scope, Support, Verdict},
    stacks::{self, Allowance, Stack, StackId},
};

const MANUAL: &str = "\
`vm.max_map_count`, usually 65,530, caps the lines of `/proc/PID/maps`. Under fork protection, which UCX and \
NCCL switch on, each registered range splits a mapping in up to three, so about 32,000 separate regions reach \
it. Some drivers also map every queue. The call fails inside libibverbs, with `Cannot allocate memory` or \
`Resource temporarily unavailable`, and the kernel's RDMA layer never sees it. pintop therefore extrapolates \
from its last samples, and says `likely`.

Have the sysctl raised, bound the registration cache, or switch fork protection off if the job never forks or \
the kernel is 5.12 or later.";

pub static RULE: Rule = Rule {
    prior: Prior::VeryRare,
    resource: "memory mappings",
    scope: Scope::Process,
    held: Held::Objects,
    manual: MANUAL,
    subject: Part::process,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    allowance: |evidence| match applies(*evidence.process.stacks.first()?, evidence) {
        true => allowance(evidence),
        false => None,
    },
    fleet: FleetRule {
        compared,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

/// The kernel's default, DEFAULT_MAX_MAP_COUNT.
const USUAL: u64 = 65_530;

fn gauge(evidence: &Evidence) -> Gauge {
    Gauge {
        used: evidence.process.mappings,
        cap: evidence.node.max_map_count.map(Cap::Limit),
    }
}

fn test(evidence: &Evidence) -> Verdict {
    let gauge = gauge(evidence);
    let extrapolated = gauge.used.is_some_and(|used| used.basis == Basis::Modelled);
    let how = if extrapolated {
        ", extrapolated from the last samples to the objects held at the end"
    } else {
        ""
    };
    let which = format!(" (vm.max_map_count){how}");
    if evidence.died_in_silence() && !evidence.ending.is_some_and(|ending| ending.was_told_to()) {
        let case = match gauge.share() {
            Some(0.97..) => Case::likely(Support::For),
            Some(0.9..) => Case::possible(Support::For),
            _ => return Verdict::Unknown,
        };
        let unseen = "this limit fails a call inside libibverbs, where no tracer of the kernel's interface sees it";
        return case
            .in_use(gauge, which)
            .note("note", unseen)
            .of_the_ending()
            .fails();
    }
    let made = [
        CallKind::Region,
        CallKind::QueuePair,
        CallKind::CompletionQueue,
        CallKind::SharedQueue,
        CallKind::Mapping,
    ];
    let Some(failure) = evidence.failed(&made, &[Errno::ENOMEM, Errno::EAGAIN]) else {
        return Verdict::Unknown;
    };
    let case = match (gauge.used, gauge.free(), gauge.share()) {
        (Some(used), Some(0..=2), _) => Case::reached(used.proves_at_least()),
        (Some(used), _, Some(..0.9)) if used.proves_at_most() => {
            return Verdict::has_room(gauge);
        }
        (.., Some(0.9..)) => Case::possible(Support::For),
        _ if evidence.process.traced.is_some() => {
            return Verdict::ruled_out("the kernel refused the command itself");
        }
        _ if failure.with_neighbours || failure.makes.is_queue() => {
            Case::possible(Support::Against)
        }
        _ => Case::possible(match (failure.makes, failure.errno) {
            (CallKind::Mapping, _) | (CallKind::Region, Some(Errno::EAGAIN)) => Support::For,
            (_, None) => Support::Against,
            _ => Support::Neutral,
        }),
    };
    case.in_use(gauge, which).fails()
}

/// Only fork protection makes regions cost mappings. UCX asks for it until 1.22.
fn applies(stack: Stack, evidence: &Evidence) -> bool {
    let settings = &evidence.process.settings;
    let by_ucx = stack.id == StackId::Ucx
        && stack.version.is_some_and(|version| !version.since(1, 22))
        && settings
            .get("UCX_IB_FORK_INIT")
            .is_none_or(|value| !value.starts_with('n'));
    by_ucx || settings.contains_key("RDMAV_FORK_SAFE") || settings.contains_key("IBV_FORK_SAFE")
}

/// The regions that one rank may keep if each adds two mappings, beside a process's usual thousand
/// or two.
fn allowance(evidence: &Evidence) -> Option<Allowance> {
    let limit = evidence.node.max_map_count?.value;
    Some(Allowance::Buffers((limit - (limit / 2).min(4000)) / 2))
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let process = &evidence.process;
    let mut remedies = Vec::new();
    if process.objects.qp.map(|f| f.value) > process.objects.mr.map(|f| f.value) {
        remedies.extend(stacks::remedies(Cause::MaxQp, evidence));
    } else {
        let set = ["RDMAV_FORK_SAFE", "IBV_FORK_SAFE"]
            .into_iter()
            .filter(|name| process.settings.contains_key(*name));
        remedies.extend(
            set.map(|name| Remedy::user(Action::unset(&[name]), stacks::WITHOUT_FORK_PROTECTION)),
        );
        remedies.extend(stacks::remedies(Cause::MaxMapCount, evidence));
        remedies.extend(stacks::stay_within(evidence, allowance(evidence)));
    }
    let limit = evidence
        .node
        .max_map_count
        .map_or(USUAL, |limit| limit.value);
    let action = Action::Sysctl {
        name: "vm.max_map_count".into(),
        value: limit.saturating_mul(4).max(1 << 20),
    };
    remedies.push(Remedy::admin(action, "at once; keep it in /etc/sysctl.d/"));
    remedies
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    Vec::from_iter(Compared::text(
        "vm.max_map_count",
        snapshot.node.max_map_count,
    ))
}
