//! A transport that does not suit the card.

use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, Port, Source},
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{Case, CheckedNode, FleetRule, NodeCase, Prior, Rule, Scope, Support, Verdict, fleet},
    stacks::{self, StackId},
};

const MANUAL: &str = "\
QLogic (qib) and Omni-Path (hfi1) cards are built for PSM and PSM2, which need no queue pairs; their verbs are \
done in software, with small tables. EFA has no RC transport, and DC exists only on mlx5. PSM3 started on a \
machine with no suitable adapter fails with errors that look like a lack of memory.

Select the transport that the card is built for.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,

    claim: Some(Claim::hedged(
        "{subject} used a transport that the node does not have",
        "{subject} may have used a transport that the node does not have",
    )),
    scope: Scope::Process,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies,
    decide: |_| {
        Step::run(
            "ibv_devinfo -l; fi_info -l",
            "the cards, and the providers for them",
        )
    },
    fleet: FleetRule {
        node: on_a_node,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

fn test(evidence: &Evidence) -> Verdict {
    match against_the_card(evidence) {
        Verdict::Unknown if evidence.source == Source::Log => unsupported(evidence),
        verdict => verdict,
    }
}

/// A queue or endpoint of a kind that the device does not have.
fn unsupported(evidence: &Evidence) -> Verdict {
    let made = [
        CallKind::QueuePair,
        CallKind::SharedQueue,
        CallKind::CompletionQueue,
        CallKind::Endpoint,
    ];
    match evidence.failed(
        &made,
        &[Errno::EOPNOTSUPP, Errno::ENOSYS, Errno::EPROTONOSUPPORT],
    ) {
        Some(failure) if failure.errno.is_some() => Case::possible(Support::Neutral).fails(),
        _ => Verdict::Unknown,
    }
}

fn against_the_card(evidence: &Evidence) -> Verdict {
    let Some(driver) = evidence.driver() else {
        return Verdict::Unknown;
    };
    let settings = &evidence.process.settings;
    if let Some(problem) =
        stacks::libraries().find_map(|library| (library.misfit)(settings, driver))
    {
        let case = Case::likely(Support::For)
            .about(Part::device(evidence))
            .claim(Claim::new("the transport selected does not suit {subject}"));
        return Verdict::Warns(case.note("setting", problem));
    }
    let Some(native) = driver.native else {
        return Verdict::Unknown;
    };
    let uses = |id| {
        evidence
            .process
            .stacks
            .first()
            .is_some_and(|stack| stack.id == id)
    };
    let failed = evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.makes.is_rdma());
    let through_verbs = uses(StackId::Openib)
        || uses(StackId::Ucx)
        || (failed && native.avoids_verbs && !uses(StackId::Psm));
    if !through_verbs || evidence.source == Source::Job && !failed {
        return Verdict::Unknown;
    }
    let claim =
        Claim::new("{subject} is built for {}, and the job uses plain verbs").with(native.name);
    Verdict::Warns(
        Case::likely(Support::For)
            .about(Part::device(evidence))
            .claim(claim)
            .note("why", native.why),
    )
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let own = stacks::remedies(Cause::WrongTransport, evidence);
    match evidence.driver().and_then(|driver| driver.native) {
        _ if !own.is_empty() => own,
        Some(native) => vec![Remedy::user(
            Action::set(native.select),
            format!("selects {}; the MPI must be built with it", native.name),
        )],
        None => vec![Remedy::user(
            Action::task("select-transport", "select a transport that this node has"),
            "unset UCX_TLS, or set FI_PROVIDER to one that `fi_info -l` lists; with tcp alone the job runs without RDMA",
        )],
    }
}

/// A job needs only one adapter that has its transport.
fn on_a_node<'a>(node: &CheckedNode<'a>) -> Vec<NodeCase<'a>> {
    let cases = fleet::each_adapter(node);
    let suits = |case: &NodeCase| {
        let mut ports = case.evidence.device.iter().flat_map(|it| &it.ports);
        !case.verdict.is_a_case() && ports.any(Port::is_active)
    };
    match cases.iter().any(suits) {
        true => Vec::new(),
        false => cases,
    }
}
