//! When a fault of the node is why a job failed.

use super::case::{Case, Verdict};
use crate::{
    evidence::{CallKind, Evidence, Source, Strength},
    fabric,
    finding::Confidence,
    log::{Log, Printed},
    selection::{self, Reliance},
    stacks::message::{self, Meaning},
};

/// The verdict on a fault that leaves the process without RDMA. It is the cause only of a job that
/// looked for a device, reached no peer, and had nothing to fall back to.
pub fn blame(fault: Option<Case>, evidence: &Evidence) -> Verdict {
    let Some(case) = fault else {
        return Verdict::Unknown;
    };
    let reliance = selection::reliance(evidence);
    if evidence.source == Source::Check {
        return match reliance {
            Reliance::Off(_) => case.warns(),
            _ => case.fails(),
        };
    }
    if fabric::has_connected(evidence) {
        return Verdict::Unknown;
    }
    let case = Case {
        confidence: Confidence::Likely,
        ..case
    };
    let starting = [
        CallKind::DeviceList,
        CallKind::Context,
        CallKind::Connection,
        CallKind::Endpoint,
    ];
    let traffic = evidence.process.traffic.as_ref();
    let has_failed_call = fabric::fatal(evidence, &starting).is_some();
    // Without libibverbs a library cannot even look.
    let could_not_look = !evidence.process.stacks.is_empty()
        && (evidence.fabric.as_ref()).is_some_and(|fabric| fabric.has_libibverbs == Some(false));
    let has_looked = could_not_look || traffic.is_some_and(|traffic| traffic.looked_for_devices);
    let fell_back = fabric::all_devices(evidence).is_empty()
        || evidence.job.spans_hosts() == Some(false)
        || traffic.is_some_and(|traffic| traffic.tcp_bytes.is_some_and(|bytes| bytes.0 > 0));
    match reliance {
        Reliance::Off(_) => Verdict::Unknown,
        _ if has_failed_call => case.fails(),
        _ if !has_looked || !evidence.died_in_silence() => Verdict::Unknown,
        Reliance::Required => case.of_the_ending().fails(),
        Reliance::Preferred if fell_back => Verdict::Unknown,
        Reliance::Preferred => case.warns(),
    }
}

/// For the messages of such a fault: they are harmless if another device of the host did open.
pub fn unless_a_device_worked(meaning: Meaning, printed: &Printed, log: &Log) -> Option<Meaning> {
    let mut working = log.stating(message::Fact::UsesRdma);
    let is_harmless =
        meaning.strength < Strength::Proves && working.any(|it| it.covers_hosts_of(printed));
    (!is_harmless).then_some(meaning)
}
