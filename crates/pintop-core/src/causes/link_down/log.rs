//! What a log says of ports. Most nodes have a dead port that no job uses.

use crate::{
    cause::Cause,
    evidence::{Sign, Strength},
    log::{Log, Printed},
    stacks::message::{Fact, Meaning},
};

fn is_active(state: &Printed) -> bool {
    ["active", "up"]
        .iter()
        .any(|it| state.first.value.eq_ignore_ascii_case(it))
}

pub fn sign(log: &Log) -> Option<Sign> {
    let states: Vec<&Printed> = log.stating(Fact::PortState).collect();
    let active = || states.iter().filter(|state| is_active(state));
    let failure = log.first_failure();
    let meaning = |dead: &Printed| {
        let port = |state: &Printed| (state.first.device.clone(), state.first.name.clone());
        let on_its_device = || active().filter(|it| it.first.device == dead.first.device);
        // The same names come up on every host, so only one host's lines can be compared.
        let is_of_one_host = states.iter().all(|state| {
            state.speakers.len() <= 1 && state.first.speaker.host == dead.first.speaker.host
        });
        let has_flapped = is_of_one_host
            && dead.first.device.is_some()
            && active().any(|it| port(it) == port(dead));
        let is_the_failed_one = failure
            .is_some_and(|it| it.first.device.is_some() && it.first.device == dead.first.device);
        match () {
            _ if active().next().is_none() => Some("no port that the log shows is active"),
            _ if has_flapped => Some("the log shows this port both down and active"),
            _ if is_the_failed_one && on_its_device().next().is_none() => {
                Some("the device that failed has no active port")
            }
            _ => None,
        }
    };
    let mut dead = states.iter().filter(|state| !is_active(state));
    let (state, meaning) = dead.find_map(|state| Some((state, meaning(state)?)))?;
    // A dead link does not make a call fail for lack of a resource.
    let is_of_another_kind =
        failure.is_some_and(|it| it.first.makes.is_rdma() && it.errno.is_some());
    Some(Sign {
        cause: Cause::LinkDown,
        strength: match is_of_another_kind {
            true => Strength::Allows,
            false => Strength::Suggests,
        },
        meaning: meaning.into(),
        quote: Some(log.quote(state).to_string()),
        advisory: failure.is_none() || is_of_another_kind,
    })
}

/// A port that came back is only worth a warning.
pub fn meaning(meaning: Meaning, printed: &Printed, log: &Log) -> Option<Meaning> {
    Some(Meaning {
        advisory: meaning.advisory || came_back(printed, log),
        ..meaning
    })
}

/// Whether the message tells of ports that went down, and came up again with no harm done.
fn came_back(down: &Printed, log: &Log) -> bool {
    let is_harmed = log.first_failure().is_some_and(|it| !it.first.survived)
        || log.messages.iter().any(|it| it.symptom().is_some());
    let undoes_it = |up: &Printed| {
        let has_host = |host| up.speakers.iter().any(|it| it.host == host);
        up.count >= down.count
            && up.last > down.last
            && down.speakers.iter().all(|it| has_host(it.host.clone()))
    };
    !is_harmed && log.stating(Fact::PortCameUp).any(undoes_it)
}
