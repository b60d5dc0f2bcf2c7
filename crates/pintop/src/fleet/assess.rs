//! Asks the judge about one snapshot.

use pintop_core::{
    Cause,
    evidence::{CallKind, Evidence, Failure, Port, Source},
    figure::Figure,
    finding::{Confidence, Fact, Finding, Severity},
    judge,
};

use pintop_core::evidence::{Adapter, LoopbackResult, OpenError, ProbeEnd, Snapshot};

/// What its limits mean for a job, with `host` for the node's name. Without a device they mean
/// nothing.
pub fn findings(snapshot: &Snapshot, host: &str) -> Vec<Finding> {
    let (mut findings, mut is_any_suited): (Vec<Finding>, _) = (Vec::new(), false);
    for (adapter, mut evidence) in snapshot.adapters.iter().zip(snapshot.evidence()) {
        evidence.node.host = Some(host.to_owned());
        if !snapshot.by_pid {
            // We only stand in for a rank.
            (evidence.process.pid, evidence.process.rank) = (None, None);
        }
        let judged = judge(&evidence).findings;
        is_any_suited |= judged
            .iter()
            .all(|finding| finding.cause != Cause::WrongTransport)
            && adapter.device.ports.iter().any(Port::is_active);
        for finding in judged {
            if !findings
                .iter()
                .any(|known| known.says_the_same_as(&finding))
            {
                findings.push(finding);
            }
        }
        // The tests ran under our limits, which say nothing of another process's.
        for finding in refusals(adapter, &evidence)
            .iter()
            .filter(|_| !snapshot.by_pid)
            .filter_map(cause)
        {
            match findings
                .iter_mut()
                .find(|known| known.cause == finding.cause)
            {
                Some(known) if known.severity == Severity::Error => {}
                Some(known) => *known = finding,
                None => findings.push(finding),
            }
        }
    }
    // A job needs only one adapter that has its transport.
    findings.retain(|finding| finding.cause != Cause::WrongTransport || !is_any_suited);
    if !snapshot.by_pid && !snapshot.process.is_of_a_launcher() {
        let caveat = "for ranks that are started as this check was; another launcher may give them another limit";
        let of_memlock = findings
            .iter_mut()
            .filter(|finding| finding.cause == Cause::Memlock);
        of_memlock.for_each(|finding| finding.facts.push(Fact::remark("holds", caveat)));
    }
    findings
}

/// The evidence at each call of the tests that failed.
fn refusals(adapter: &Adapter, node: &Evidence) -> Vec<Evidence> {
    let opening = adapter.closed.iter().filter_map(|closed| match closed {
        OpenError::Failed(failure) => Some(failure),
        _ => None,
    });
    let sending = adapter
        .loopbacks
        .iter()
        .filter_map(|test| match &test.result {
            LoopbackResult::Refused(failure) => Some(failure),
            _ => None,
        });
    let node = || Evidence {
        source: Source::Job,
        ..node.clone()
    };
    let mut all: Vec<_> = opening
        .chain(sending)
        .map(|failure| at_the_call(failure, node()))
        .collect();
    if let Some(ProbeEnd::Refused(moment)) = adapter.probe.as_ref().map(|probe| &probe.stop) {
        let (
            mut then,
            Evidence {
                process,
                node,
                holders,
                ..
            },
        ) = (*moment.clone(), node());
        (
            then.process.pid,
            then.process.rank,
            then.process.memlock_origin,
        ) = (None, None, process.memlock_origin);
        (then.node.host, then.holders) = (node.host, holders);
        all.push(then);
    }
    all
}

/// The cgroup was read before the loopback test, which holds some objects of its own when a call
/// fails.
fn at_the_call(failure: &Failure, mut evidence: Evidence) -> Evidence {
    const IN_ORDER: [CallKind; 4] = [
        CallKind::Handle,
        CallKind::Region,
        CallKind::CompletionQueue,
        CallKind::QueuePair,
    ];
    if let Some(held @ 1..) = IN_ORDER.iter().position(|makes| *makes == failure.makes) {
        for cgroup in evidence.process.rdma_cgroups.iter_mut().flatten() {
            cgroup.objects.used = cgroup
                .objects
                .used
                .map(|used| Figure::modelled(used.value + held as u64));
        }
    }
    Evidence {
        failure: Some(failure.clone()),
        ..evidence
    }
}

/// The limit behind a failed call, unless it is a guess: the failure is reported in any case.
fn cause(evidence: &Evidence) -> Option<Finding> {
    let best = judge(evidence).findings.into_iter().next()?;
    (best.severity == Severity::Error && best.confidence > Confidence::Possible).then_some(best)
}
