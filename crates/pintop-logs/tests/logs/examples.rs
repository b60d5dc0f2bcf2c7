//! Every row of the message tables, run on its own example.

use pintop_core::{
    evidence::Strength,
    finding::Confidence,
    judge,
    log::{Log, Printed},
    mark::Level,
    stacks::message::{Holds, Meaning, Message, Role},
};

use crate::read;

/// The lines of the log that this very row matched, and that count.
fn matched_by<'a>(row: &Message, log: &'a Log) -> Option<&'a Printed> {
    let counts = |it: &Printed| it.fact().is_some() || !it.is_debugging && !it.first.survived;
    (log.messages.iter()).find(|it| std::ptr::eq(it.message, row) && counts(it))
}

/// A sign that needs no other line gives its cause, as surely as the row says.
fn gives_its_cause(meaning: Meaning, log: &Log) -> bool {
    let expected = match (meaning.holds, meaning.strength) {
        (Holds::Beside(_) | Holds::WhereRdmaIsNeeded, _) => return true,
        (_, Strength::Proves) => Some(Confidence::Confirmed),
        (_, Strength::Suggests) => Some(Confidence::Likely),
        (_, Strength::Hints) => None,
        _ => return true,
    };
    let findings = judge(log).diagnosis.findings;
    let mut of_the_cause = findings.iter().filter(|it| it.cause == meaning.cause);
    of_the_cause.any(|it| expected.is_none_or(|expected| it.confidence == expected))
}

fn check(row: &Message) -> Result<(), String> {
    let log = read(row.example);
    let printed = matched_by(row, &log).ok_or("the row does not match it")?;
    let first = &printed.first;
    let is_as_said = match row.role {
        Role::Fails(call) | Role::Implies(call) => {
            let failure = log.evidence.failure.as_ref();
            first.name == call
                && row.errno.is_none_or(|_| printed.errno == row.errno)
                && failure.is_some_and(|it| it.call == call)
        }
        Role::Names => row.example.contains(&first.name) && printed.errno.is_some(),
        Role::Transfer => first.completion.is_some(),
        Role::Sign(_) | Role::Verdict { .. } => {
            (printed.meaning()).is_some_and(|meaning| gives_its_cause(meaning, &log))
        }
        Role::Fault(_) | Role::Unknown => judge(&log).has_error(),
        Role::Wait(_) => judge(&log).diagnosis.has_error(),
        Role::Mark(mark) => {
            let answer = judge(&log);
            answer.has_error() == (mark.level > Level::Warning)
                && answer.errors[0].reporter == Some(mark.reporter)
        }
        Role::Follows { what, .. } => {
            (judge(&log).errors.iter()).any(|it| it.what.to_string() == what)
        }
        Role::Noise(_) => !judge(&log).has_error(),
        Role::Fact(_) => {
            let mut patterns = row.then.into_iter().chain(row.after);
            patterns.any(|it| it.contains("<value>")) != first.value.is_empty()
        }
    };
    let wrong = || format!("it gives {}", crate::gist(&judge(&log)));
    is_as_said.then_some(()).ok_or_else(wrong)
}

#[test]
fn every_row_matches_its_example_and_yields_what_it_says() {
    let wrong: Vec<String> = pintop_logs::messages()
        .filter_map(|row| Some(format!("{}: {}", row.example, check(row).err()?)))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
