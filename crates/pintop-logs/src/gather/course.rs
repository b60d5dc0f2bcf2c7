//! The course of the job: which errors it got over, and which only followed another.

use pintop_core::{
    evidence::{CallKind, Strength},
    log::Printed,
    mark::{Level, Reporter},
    stacks::message::{Fact, Holds, Role, Stall, Symptom},
};

use crate::earliest::{Earliest, When};

pub fn is_an_unknown_error(printed: &Printed) -> bool {
    printed.unknown().is_some_and(|it| it.level == Level::Error)
}

/// Marks as survived a failure to open a device if the host later found a working adapter,
/// what libfabric said while it tried its providers, and every error of a job that then succeeded.
pub fn mark_survived(messages: &mut Vec<Printed>) {
    let stating = |fact| {
        Vec::from_iter(
            messages
                .iter()
                .filter(|it| it.fact() == Some(fact))
                .cloned(),
        )
    };
    let (working, successes) = (stating(Fact::UsesRdma), stating(Fact::Succeeded));
    let choices = stating(Fact::ChoseProvider);
    for printed in messages
        .iter_mut()
        .filter(|it| it.first.makes == CallKind::Context)
    {
        printed.first.survived |=
            (working.iter()).any(|it| printed.last < it.last && it.covers_hosts_of(printed));
    }
    for printed in messages.iter_mut().filter(|it| {
        it.unknown()
            .is_some_and(|it| it.reporter == Reporter::Libfabric)
    }) {
        printed.first.survived |= choices.iter().any(|it| printed.last < it.last);
    }
    // A script goes on to its next step after one has died.
    let is_an_end = |it: &Printed| match it.role() {
        Role::Follows { .. } | Role::Verdict { is_warning: false } => !it.is_debugging,
        Role::Wait(stall) => stall == Stall::In,
        Role::Sign(meaning) => it.message.is_a_kill || meaning.strength == Strength::Proves,
        _ => it.fault().is_some(),
    };
    if messages.iter().any(is_an_end) {
        return messages.retain(|it| it.fact() != Some(Fact::Succeeded));
    }
    for printed in messages.iter_mut().filter(|it| it.fact().is_none()) {
        let is_later = |it: &Printed| it.last.file == printed.last.file && it.last > printed.last;
        printed.first.survived |= successes.iter().any(is_later);
    }
}

/// A launcher kills the other ranks after any failure, so a SIGKILL after one says nothing.
pub fn drop_later_kills(messages: &mut Vec<Printed>) {
    // A rank that has lost a killed peer may abort before the launcher reports the kill.
    let has_lost_a_peer =
        (messages.iter()).any(|it| it.symptom().is_some_and(|it| it != Symptom::Crash));
    let is_an_error = |it: &&Printed| match it.meaning() {
        Some(meaning) => {
            let stands_alone = matches!(meaning.holds, Holds::Always | Holds::WithErrno(_));
            stands_alone && !meaning.advisory && meaning.strength >= Strength::Hints
        }
        None => {
            it.fault().is_some()
                || matches!(it.symptom(), Some(Symptom::Crash | Symptom::TimedOut))
                || matches!(it.role(), Role::Unknown)
                || is_an_unknown_error(it)
                || it.message.is_an_abort && !has_lost_a_peer
        }
    };
    let errors = messages.iter().filter(is_an_error);
    if let Some(first) = errors.map(|it| it.first.place).min() {
        messages.retain(|it| !it.message.is_a_kill || it.first.place <= first);
    }
}

/// The earliest error that no table knows, if none that they do know came before it.
pub fn unknown_first<'a>(
    messages: &'a [Printed],
    failure: Option<&Printed>,
) -> Option<&'a Printed> {
    let mut earliest = Earliest::default();
    for printed in messages.iter().filter(|it| is_an_unknown_error(it)) {
        earliest.offer(When::of(&printed.first), || printed);
    }
    let unknown = earliest.take()?;
    let is_before = |known: &Printed, is_telling: bool| {
        let (known, unknown) = (&known.first, &unknown.first);
        match known.speaker.time.zip(unknown.speaker.time) {
            Some((known, unknown)) if known != unknown => known < unknown,
            _ if known.place.file == unknown.place.file => known.place < unknown.place,
            // Nothing orders two files, so the line that tells more goes first.
            _ => is_telling,
        }
    };
    let outranks_it = |known: &Printed| match known.meaning() {
        Some(meaning) if meaning.advisory || meaning.strength < Strength::Hints => false,
        // A summary such as "unhandled system error" may stand above the error that it sums up.
        Some(meaning) if meaning.holds == Holds::Alone && !known.message.is_a_kill => {
            known.first.mark.is_some_and(|it| it.level == Level::Error) && is_before(known, false)
        }
        Some(meaning) => is_before(known, meaning.strength >= Strength::Suggests),
        None if known.fault().is_some() => is_before(known, true),
        None => known.symptom().is_some() && is_before(known, false),
    };
    let follows_the_failure = failure.is_some_and(|it| !it.first.survived && is_before(it, true));
    (!follows_the_failure && !messages.iter().any(outranks_it)).then_some(unknown)
}
