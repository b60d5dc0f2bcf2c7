//! How much each message speaks for a cause, beside the log's other messages.

use std::collections::BTreeSet;

use super::ports;
use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, Failure, ReadFrom, Sign, Strength},
    log::{Log, Place, Printed},
    remedy::{Action, Remedy},
    stacks::message::{Fact, Holds, Meaning, Symptom},
};

/// UCX 1.5, the first to append the memlock limit to its error, came out in February 2019.
const UCX_1_5: f64 = 1_549_000_000.0;

/// The log's evidence, with one sign for each cause and meaning, however often it was printed.
pub fn weighed(log: &Log) -> Evidence {
    let mut evidence = log.evidence.clone();
    for printed in &log.messages {
        let Some(meaning) = printed.meaning() else {
            continue;
        };
        let Some(strength) = strength(meaning, printed, log) else {
            continue;
        };
        add(
            Meaning {
                strength,
                advisory: meaning.advisory || ports::came_back(meaning, printed, log),
                ..meaning
            },
            printed,
            log,
            &mut evidence,
        );
    }
    evidence.signs.extend(ports::sign(log));
    let offered = ports::offered_by_ucx(log).map(|remedy| (Cause::NoDevice, remedy));
    evidence.modelled.remedies.extend(offered);
    let of_peers = of_lost_peers(&evidence.signs, log);
    evidence.signs.extend(of_peers);
    drop_needless(&mut evidence.signs);
    // A job that then failed for want of a device was not merely warned of it.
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
        let action = match fix.is_a_setting {
            true => Action::set(fix.action),
            false => fix.action.into(),
        };
        let is_set = |(name, _): &(String, String)| evidence.process.settings.contains_key(name);
        if !action.variables().iter().any(is_set) {
            let remedy = Remedy::user(action, fix.cost);
            evidence.modelled.remedies.push((meaning.cause, remedy));
        }
    }
}

/// `None` if the message does not count in this log.
pub fn strength(meaning: Meaning, printed: &Printed, log: &Log) -> Option<Strength> {
    let failure = log.evidence.failure.as_ref();
    let stated = failure.filter(|_| log.first_failure().is_some_and(Printed::states_a_failure));
    let weaker = match meaning.strength > Strength::Hints {
        true => Strength::Hints,
        false => Strength::Allows,
    };
    let is_of_a_device = meaning.cause == Cause::DeviceAccess || meaning.cause == Cause::Provider;
    let holds = match meaning.holds {
        // Another device did open, or another provider did load.
        _ if is_of_a_device
            && meaning.strength < Strength::Proves
            && log.states(Fact::UsesRdma) =>
        {
            false
        }
        // What a later error excludes says nothing about a first one of the user's own buffer.
        _ if meaning.strength == Strength::Excludes && meaning.cause == Cause::BadAddress => {
            stated.is_none_or(|failure| failure.errno != Some(Errno::EFAULT))
        }
        Holds::Always => true,
        Holds::Alone => failure.is_none() && !has_another_explanation(meaning, log),
        Holds::For(kinds) if stated.is_some_and(|failure| !kinds.contains(&failure.makes)) => {
            return Some(weaker);
        }
        Holds::For(_) => true,
        Holds::Beside(kinds) => failure.is_some_and(|failure| kinds.contains(&failure.makes)),
        Holds::WithErrno(errnos) => {
            stated.is_none_or(|failure| failure.gave(errnos)) && last_fault(log).is_none()
        }
        Holds::WithoutLimit => would_state_the_limit(printed, stated, log),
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
    last_fault(log).is_some()
        || log
            .messages
            .iter()
            .filter_map(Printed::meaning)
            .any(is_better)
}

/// Whether this UCX would have added a finite memlock limit to its error, and the log has none.
fn would_state_the_limit(printed: &Printed, stated: Option<&Failure>, log: &Log) -> bool {
    let process = &log.evidence.process;
    let has_limit = process
        .memlock
        .is_some_and(|limit| limit.read_from == ReadFrom::Rank)
        || log.states(Fact::MemlockIsFinite);
    let version = process.stacks.first().and_then(|stack| stack.version);
    let is_too_old = version.is_some_and(|version| !version.since(1, 5))
        || printed
            .first
            .speaker
            .time
            .is_some_and(|time| time < UCX_1_5);
    let is_that_error = stated.is_some_and(|failure| {
        failure.makes == CallKind::Region && failure.errno == Some(Errno::ENOMEM)
    });
    is_that_error && !has_limit && !is_too_old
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

/// A warning that names its cause leaves no need for the guesses of the warnings beside it.
fn drop_needless(signs: &mut Vec<Sign>) {
    let names_a_fault = |sign: &Sign| {
        let is_a_fault = !sign.cause.rule().is_limit() && sign.cause != Cause::TcpFallback;
        is_a_fault && sign.strength >= Strength::Suggests
    };
    if signs.iter().any(names_a_fault) {
        signs.retain(|sign| !sign.advisory || sign.strength > Strength::Allows);
    }
}

/// With nothing else to go on, a lost peer points to that peer's end, or to the way there.
fn of_lost_peers(others: &[Sign], log: &Log) -> Vec<Sign> {
    let is_explained = log.first.is_some()
        || last_fault(log).is_some()
        || others
            .iter()
            .any(|sign| !sign.advisory && sign.strength >= Strength::Suggests);
    let with = |symptom| log.messages.iter().find(|it| it.symptom() == Some(symptom));
    let (printed, rivals, meaning): (_, &[Cause], _) =
        match (with(Symptom::PeerLeft), with(Symptom::PeerSilent)) {
            _ if is_explained || with(Symptom::Crash).is_some() => return Vec::new(),
            (Some(printed), _) => (printed, &[], "the peer closed the connection"),
            (None, Some(printed)) => (
                printed,
                &[Cause::Addressing, Cause::LinkDown],
                "the peer died, hangs, or cannot be reached",
            ),
            (None, None) => return Vec::new(),
        };
    // Whatever may have killed the peer comes before its death.
    let strength = match others
        .iter()
        .any(|sign| !sign.advisory && sign.strength == Strength::Hints)
    {
        true => Strength::Allows,
        false => Strength::Hints,
    };
    let sign = |cause, strength| Sign {
        cause,
        strength,
        meaning: meaning.into(),
        quote: Some(log.quote(printed).to_string()),
        advisory: false,
    };
    let rivals = rivals.iter().map(|cause| sign(*cause, Strength::Allows));
    rivals.chain([sign(Cause::PeerDied, strength)]).collect()
}

fn last_fault(log: &Log) -> Option<Place> {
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
