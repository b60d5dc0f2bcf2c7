//! Puts the parts together.

use pintop_core::{
    evidence::{Evidence, Source},
    log::{Log, Printed},
    units::Pid,
};

use super::{course, facts::Facts, failure, given::Given, size::Size};
use crate::tally::Tally;

pub fn log(tally: Tally, files: Vec<String>, given: &Given) -> Log {
    let by_prefixes = tally.platform;
    let mut messages = tally.into_messages();
    course::mark_survived(&mut messages);
    course::drop_later_kills(&mut messages);
    let first = failure::first(&messages);
    let unknown_first = course::unknown_first(&messages, first);
    let mut evidence = Evidence {
        source: Source::Log,
        failure: first.map(|first| failure::describe(first, &messages)),
        ..Evidence::default()
    };
    let subject = failure::subject(first, &messages);
    evidence.node.host = subject.host.clone();
    evidence.process.rank = subject.rank;
    evidence.process.pid = subject.pid.filter(|_| first.is_some()).map(Pid);

    let mut facts = Facts {
        messages: &messages,
        files: &files,
        notes: Vec::new(),
    };
    facts.device(first, given.device.clone(), &mut evidence);
    facts.snapshot(&given.snapshots, &mut evidence);
    facts.limits(&mut evidence);
    facts.sizes(&mut evidence);
    facts.stacks(first.or(unknown_first), given.stack, &mut evidence);
    facts.installed_version(&given.snapshots, &mut evidence);
    facts.platform(given.platform, by_prefixes, &mut evidence);
    let size = Size::of(&messages, given);
    evidence.job = size.job;
    evidence.node.ranks = size.job.ppn.and_then(|ppn| ppn.try_into().ok());
    facts.notes.extend(size.note());
    let index_of = |printed: &Printed| messages.iter().position(|it| std::ptr::eq(it, printed));
    Log {
        evidence,
        first: first.and_then(index_of),
        unknown_first: unknown_first.and_then(index_of),
        notes: facts.notes,
        messages,
        files,
        unread: Vec::new(),
    }
}
