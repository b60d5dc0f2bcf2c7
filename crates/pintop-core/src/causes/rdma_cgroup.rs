//! The rdma cgroup controller.

use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, RdmaCgroup, Snapshot},
    figure::{Cap, Gauge},
    finding::Part,
    remedy::{Action, Remedy},
    rules::{Case, Compared, FleetRule, Held, Prior, Rule, Scope, Support, Verdict, check_it},
    stacks::{self, Allowance},
};

const MANUAL: &str = "\
A cgroup's `rdma.max` caps, for each device, the contexts (`hca_handle`) and the objects (`hca_object`) of all \
its processes together. Every region, queue, protection domain and address handle counts as one, whatever its \
size. The call fails with `Resource temporarily unavailable`. Container platforms and some schedulers set it.

Bound the registration cache to each rank's share, or have the limit raised.";

pub static RULE: Rule = Rule {
    prior: Prior::Rare,
    resource: "RDMA objects",
    scope: Scope::Cgroup,
    held: Held::JobsObjects,
    manual: MANUAL,
    subject: |_| Part::Cgroup,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    decide: |evidence| check_it(evidence, "the rdma cgroup that ranks get"),
    allowance,
    fleet: FleetRule {
        compared,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

fn cgroup(evidence: &Evidence) -> Option<&RdmaCgroup> {
    let mut cgroups = evidence.process.rdma_cgroups.as_ref()?.iter();
    cgroups.find(|cgroup| {
        evidence
            .device_name()
            .is_none_or(|name| name == cgroup.device)
    })
}

fn is_about_contexts(evidence: &Evidence) -> bool {
    match &evidence.failure {
        Some(failure) => failure.makes == CallKind::Context,
        None => {
            cgroup(evidence).is_some_and(|cgroup| cgroup.handles.share() > cgroup.objects.share())
        }
    }
}

fn gauge(evidence: &Evidence) -> Gauge {
    let pick = |cgroup: &RdmaCgroup| {
        if is_about_contexts(evidence) {
            cgroup.handles
        } else {
            cgroup.objects
        }
    };
    cgroup(evidence).map(pick).unwrap_or_default()
}

fn key(evidence: &Evidence) -> &'static str {
    if is_about_contexts(evidence) {
        "hca_handle"
    } else {
        "hca_object"
    }
}

fn test(evidence: &Evidence) -> Verdict {
    if !evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.makes.is_rdma() && failure.gave(&[Errno::EAGAIN]))
    {
        return Verdict::Unknown;
    }
    let gauge = gauge(evidence);
    let (Some(cgroup), Some(Cap::Limit(_))) = (cgroup(evidence), gauge.cap) else {
        return match (
            &evidence.process.rdma_cgroups,
            evidence.failure.as_ref().and_then(|f| f.errno),
        ) {
            // A container's cgroup namespace hides the limits above it.
            (Some(_), Some(_)) => Case::possible(Support::Against)
                .note("limit", "none in the cgroups that can be seen")
                .fails(),
            (None, Some(_)) => Case::possible(Support::Neutral).fails(),
            (_, None) => Verdict::Unknown,
        };
    };
    let case = match gauge.share() {
        Some(1.0..) => Case::reached(gauge.used.is_some_and(|used| used.proves_at_least())),
        Some(0.9..) => Case::likely(Support::For),
        None if evidence
            .failure
            .as_ref()
            .is_some_and(|failure| failure.errno.is_some()) =>
        {
            Case::likely(Support::Neutral)
        }
        // Processes that failed first may have exited and given their objects back.
        _ => Case::possible(Support::For),
    };
    case.in_use(
        gauge,
        format!(
            " ({} for {} in {})",
            key(evidence),
            cgroup.device,
            cgroup.path
        ),
    )
    .note_if("note", only_an_admin(evidence))
    .fails()
}

fn only_an_admin(evidence: &Evidence) -> Option<String> {
    let allowance = allowance(evidence).filter(|_| !is_about_contexts(evidence))?;
    stacks::no_setting_helps(evidence, allowance)
}

/// One rank's share of the objects.
fn allowance(evidence: &Evidence) -> Option<Allowance> {
    let most = cgroup(evidence)?.objects.limit()?.value;
    Some(Allowance::Objects(most / evidence.local_ranks()))
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let objects = &evidence.process.objects;
    let mut remedies = if is_about_contexts(evidence) {
        stacks::remedies(Cause::HwContexts, evidence)
    } else if allowance(evidence).is_none()
        && objects.qp.map(|f| f.value) > objects.mr.map(|f| f.value)
    {
        stacks::remedies(Cause::MaxQp, evidence)
    } else {
        stacks::stay_within(evidence, allowance(evidence))
    };
    let action = match cgroup(evidence) {
        Some(cgroup) => Action::WriteFile {
            file: format!("{}/rdma.max", cgroup.path),
            text: format!("{} {}=max", cgroup.device, key(evidence)),
        },
        None => Action::task(
            "raise-rdma-max",
            "raise hca_object in the rdma.max of the job's cgroup",
        ),
    };
    remedies.push(Remedy::admin(
        action,
        "at once; for later jobs, in whatever creates that cgroup",
    ));
    remedies
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    Compared::of_adapters("hca_object", snapshot, |adapter| {
        let mut cgroups = snapshot.process.rdma_cgroups.as_ref()?.iter();
        let most = cgroups
            .find(|it| it.device == adapter.device.name)
            .and_then(|it| it.objects.limit());
        Some(most.map_or(Cap::Unlimited, Cap::Limit))
    })
}
