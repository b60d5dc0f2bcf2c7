//! What the tests of one adapter found: opening it, the loopback test and the probe.

use super::id::Check;
use crate::{
    cause::Cause,
    evidence::{
        Adapter, CallKind, Evidence, Failure, Loopback, LoopbackResult, OpenError, Probe, ProbeEnd,
        Source,
    },
    figure::Figure,
    finding::{Claim, Draft, Fact, Part, Severity},
    remedy::{Action, Remedy},
    text::{abridged, shell_word},
};

const MOST_HOLDERS: usize = 4;

pub fn findings(adapter: &Adapter) -> Vec<Draft<Check>> {
    let name = &adapter.device.name;
    let device = || Part::Device(Some(name.clone()));
    let mut findings = Vec::new();
    if let Some(OpenError::Failed(failure)) = &adapter.closed {
        let finding = Check::Cause(Cause::DeviceAccess).finds(
            Severity::Error,
            device(),
            Claim::new("{subject} cannot be opened"),
        );
        findings.push(finding.fact(Fact::FailedCall(failure.clone())));
    }
    findings.extend(
        adapter
            .loopbacks
            .iter()
            .filter_map(|test| loopback(name, test)),
    );
    findings.extend(adapter.probe.as_ref().and_then(|it| probe(device(), it)));
    if !adapter.left_behind.is_empty() {
        let claim = Claim::new("processes whose parents have gone hold objects of {subject}");
        let finding = Check::LeftBehind
            .finds(Severity::Warning, device(), claim)
            .fact(Fact::remark(
                "held by",
                abridged(adapter.left_behind.clone(), MOST_HOLDERS, ", "),
            ))
            .remedy(Remedy::admin(
                Action::task("end-processes", "end them, if their jobs are over"),
                "`pintop ps` shows what each one holds",
            ));
        findings.push(finding);
    }
    findings
}

fn loopback(device: &str, test: &Loopback) -> Option<Draft<Check>> {
    let claim = Claim::new("{subject} failed the loopback test, which uses no MPI");
    let failed =
        Check::Loopback.finds(Severity::Error, Part::Port(device.into(), test.port), claim);
    match &test.result {
        LoopbackResult::Passed | LoopbackResult::RegisteredOnly => None,
        LoopbackResult::Refused(failure) => Some(failed.fact(Fact::FailedCall(failure.clone()))),
        LoopbackResult::Undelivered(how) => {
            let look = Remedy::admin(
                Action::run(format!(
                    "dmesg | tail -50; ibv_devinfo -v -d {}",
                    shell_word(device)
                )),
                "no limit does this",
            );
            Some(failed.fact(Fact::remark("send", how)).remedy(look))
        }
    }
}

fn probe(device: Part, probe: &Probe) -> Option<Draft<Check>> {
    let (severity, wording, why) = match &probe.stop {
        ProbeEnd::Reached => return None,
        ProbeEnd::Spared(pool) => (
            Severity::Warning,
            "the probe of {subject} stopped short of {}",
            Fact::remark("then", format!("more would leave too little of {pool}")),
        ),
        ProbeEnd::Refused(moment) => (
            Severity::Error,
            "the probe of {subject} was refused short of {}",
            Fact::FailedCall(Box::new(moment.failure.clone()?)),
        ),
    };
    let finding = Check::Probe.finds(severity, device, Claim::new(wording).with(probe.wanted));
    Some(
        finding
            .fact(Fact::remark("registered", probe.registered.to_string()))
            .fact(why),
    )
}

/// The evidence at each call of these tests that failed. `before` was read before them.
pub fn failed_calls(adapter: &Adapter, before: &Evidence) -> Vec<Evidence> {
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
    let failures = opening.chain(sending);
    let mut calls: Vec<Evidence> = failures.map(|it| at_the_call(it, before)).collect();
    if let Some(ProbeEnd::Refused(moment)) = adapter.probe.as_ref().map(|probe| &probe.stop) {
        let mut then = *moment.clone();
        (then.process.pid, then.process.rank, then.node.host) = (None, None, None);
        then.process.memlock_origin = before.process.memlock_origin.clone();
        then.holders = before.holders.clone();
        calls.push(then);
    }
    calls
}

/// The cgroup was read before the loopback test, which holds objects of its own when a call fails.
fn at_the_call(failure: &Failure, before: &Evidence) -> Evidence {
    let mut evidence = Evidence {
        source: Source::Job,
        failure: Some(failure.clone()),
        ..before.clone()
    };
    // It makes a domain, a region, a completion queue and a queue pair, in that order.
    let held = match failure.makes {
        CallKind::Region => 1,
        CallKind::CompletionQueue => 2,
        CallKind::QueuePair => 3,
        _ => return evidence,
    };
    for cgroup in evidence.process.rdma_cgroups.iter_mut().flatten() {
        cgroup.objects.used = cgroup
            .objects
            .used
            .map(|used| Figure::modelled(used.value + held));
    }
    evidence
}
