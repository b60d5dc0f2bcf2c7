//! What it means when a log does not state the limit.

use crate::{
    evidence::{CallKind, Errno, ReadFrom},
    log::{Log, Printed},
    stacks::message::{self, Holds, Meaning},
};

/// UCX 1.5, the first to append the memlock limit to its error, came out in February 2019.
const UCX_1_5: f64 = 1_549_000_000.0;

pub fn meaning(meaning: Meaning, printed: &Printed, log: &Log) -> Option<Meaning> {
    (meaning.holds != Holds::WithoutLimit || would_state_the_limit(printed, log)).then_some(meaning)
}

/// Whether this UCX would have added a finite memlock limit to its error, and the log has none.
fn would_state_the_limit(printed: &Printed, log: &Log) -> bool {
    let process = &log.evidence.process;
    let has_limit = process
        .memlock
        .is_some_and(|limit| limit.read_from == ReadFrom::Rank)
        || log.states(message::Fact::MemlockIsFinite);
    let version = process.stacks.first().and_then(|stack| stack.version);
    let is_too_old = version.is_some_and(|version| !version.since(1, 5))
        || printed
            .first
            .speaker
            .time
            .is_some_and(|time| time < UCX_1_5);
    let is_that_error = log.stated_failure().is_some_and(|failure| {
        failure.makes == CallKind::Region && failure.errno == Some(Errno::ENOMEM)
    });
    is_that_error && !has_limit && !is_too_old
}
