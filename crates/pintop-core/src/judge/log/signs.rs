//! How much each message speaks for a cause, beside the log's other messages.

use std::collections::BTreeSet;

use crate::{
    cause::Cause,
    evidence::{Evidence, Sign, Strength},
    log::{Log, Position, Printed},
    remedy::{Action, Remedy},
    rules::Class,
    stacks::message::{Fact, FixAction, Holds, Meaning},
};

/// The log's evidence, with one sign for each cause and meaning, however often it was printed.
pub fn weighed(log: &Log) -> Evidence {
    let mut evidence = log.evidence.clone();
    for printed in &log.messages {
        if let Some(meaning) = counted(printed, log) {
            add(meaning, printed, log, &mut evidence);
        }
    }
    for cause in Cause::ALL {
        (cause.rule().log.gather)(log, &mut evidence);
    }
    drop_needless(&mut evidence.signs);
    // If a fault also ended the job, its warnings count as errors.
    let fatal: Vec<Cause> = (evidence.signs.iter())
        .filter(|sign| !sign.advisory && !sign.cause.rule().is_limit())
        .map(|sign| sign.cause)
        .collect();
    for sign in &mut evidence.signs {
        sign.advisory &= !fatal.contains(&sign.cause);
    }
    evidence
}

fn add(meaning: Meaning, printed: &Printed, log: &Log, evidence: &mut Evidence) {
    let line = |printed: &Printed| (printed.first.place.file, printed.first.place.line);
    let is_the_failure = log
        .first_failure()
        .is_some_and(|first| line(first) == line(printed));
    let rivals = meaning
        .rivals
        .iter()
        .map(|cause| (*cause, Strength::Allows));
    for (cause, strength) in [(meaning.cause, meaning.strength)]
        .into_iter()
        .chain(rivals)
    {
        let sign = Sign {
            cause,
            strength,
            meaning: meaning.clause.into(),
            quote: (!is_the_failure).then(|| log.quote(printed).to_string()),
            advisory: meaning.advisory,
        };
        let is_same = |other: &&mut Sign| other.cause == cause && other.meaning == sign.meaning;
        match evidence.signs.iter_mut().find(is_same) {
            Some(known) if known.strength < strength => *known = sign,
            Some(_) => {}
            None => evidence.signs.push(sign),
        }
    }
    // Once the variable is set, the rule knows what to try next.
    if let Some(fix) = meaning.fix {
        let action = match fix.action {
            FixAction::Set(assignments) => Action::set(assignments),
            FixAction::Run(command) => Action::run(command),
            FixAction::Task(id, wording) => Action::task(id, wording),
        };
        let is_set = |(name, _): &(String, String)| evidence.process.settings.contains_key(name);
        if !action.variables().iter().any(is_set) {
            let remedy = Remedy {
                who: fix.who,
                ..Remedy::user(action, fix.cost)
            };
            evidence.modelled.remedies.push((meaning.cause, remedy));
        }
    }
}

/// What its cause's rule makes of the message; `None` if the log shows it to be harmless.
pub fn meaning_here(printed: &Printed, log: &Log) -> Option<Meaning> {
    let meaning = printed.meaning()?;
    (meaning.cause.rule().log.meaning)(meaning, printed, log)
}

/// What the message means in this log; `None` if it does not count here.
pub fn counted(printed: &Printed, log: &Log) -> Option<Meaning> {
    let meaning = meaning_here(printed, log)?;
    Some(Meaning {
        strength: strength(meaning, log)?,
        ..meaning
    })
}

fn strength(meaning: Meaning, log: &Log) -> Option<Strength> {
    let failure = log.evidence.failure.as_ref();
    let stated = log.stated_failure();
    let weaker = match meaning.strength > Strength::Hints {
        true => Strength::Hints,
        false => Strength::Allows,
    };
    let holds = match meaning.holds {
        // The cause's own rule has tested the second.
        Holds::Always | Holds::WithoutLimit => true,
        Holds::Alone => failure.is_none() && !has_another_explanation(meaning, log),
        Holds::For(kinds) if stated.is_some_and(|failure| !kinds.contains(&failure.makes)) => {
            return Some(weaker);
        }
        Holds::For(_) => true,
        Holds::Beside(kinds) => failure.is_some_and(|failure| kinds.contains(&failure.makes)),
        Holds::WithErrno(errnos) => {
            stated.is_none_or(|failure| failure.gave(errnos)) && !log.has_fault()
        }

        Holds::WhereRdmaIsNeeded => match needs_rdma(log) {
            None if meaning.strength > Strength::Allows => return Some(weaker),
            need => need == Some(true),
        },
    };
    holds.then_some(meaning.strength)
}

/// Whether the log has a fault, or a good sign of another cause.
fn has_another_explanation(meaning: Meaning, log: &Log) -> bool {
    let is_better = |other: Meaning| {
        let is_related = other.cause == meaning.cause || meaning.rivals.contains(&other.cause);
        !is_related && !other.advisory && other.strength > meaning.strength.max(Strength::Hints)
    };
    log.has_fault()
        || log
            .messages
            .iter()
            .filter_map(Printed::meaning)
            .any(is_better)
}

/// `None` if the log does not show it either way.
fn needs_rdma(log: &Log) -> Option<bool> {
    let settings = &log.evidence.process.settings;
    let is_set = |name, value: &str| {
        settings
            .get(name)
            .is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    let has_failed = log
        .evidence
        .failure
        .as_ref()
        .is_some_and(|it| it.makes.is_rdma());
    if is_set("NCCL_IB_DISABLE", "1") || is_set("NCCL_NET", "Socket") || has_failed {
        return Some(false);
    }
    let speakers = log.messages.iter().flat_map(|printed| &printed.speakers);
    let hosts: BTreeSet<&String> = speakers.filter_map(|it| it.host.as_ref()).collect();
    let counts = log
        .stating(Fact::Nodes)
        .filter_map(|it| it.first.value.parse::<u64>().ok());
    let nodes = counts.max().max(log.evidence.job.nodes);
    let shows_an_adapter = log.states(Fact::NeedsRdma) || log.evidence.device.is_some();
    match nodes {
        _ if hosts.len() > 1 => Some(true),
        Some(nodes) => Some(nodes > 1),
        None => shows_an_adapter.then_some(true),
    }
}

/// Once a message names a fault, other warnings' weak guesses are dropped.
fn drop_needless(signs: &mut Vec<Sign>) {
    let names_a_fault = |sign: &Sign| {
        sign.cause.rule().class == Class::Fault && sign.strength >= Strength::Suggests
    };
    if signs.iter().any(names_a_fault) {
        signs.retain(|sign| !sign.advisory || sign.strength > Strength::Allows);
    }
}

fn last_fault(log: &Log) -> Option<Position> {
    let faults = log.messages.iter().filter(|it| it.fault().is_some());
    faults.map(|printed| printed.last).max()
}

/// Whether the job went on after its signs, and then met a fault of another kind.
pub fn outlived(log: &Log) -> bool {
    let strength = |printed: &&Printed| printed.meaning().map(|it| it.strength);
    let signs = log
        .messages
        .iter()
        .filter(|it| strength(it) > Some(Strength::Excludes));
    let strongest = signs.rev().max_by_key(strength);
    last_fault(log).is_some_and(|fault| strongest.is_none_or(|sign| sign.last < fault))
}
