//! Which of a rule's remedies to offer.

use crate::{
    cause::Cause,
    evidence::{Environment, Evidence},
    remedy::{Action, Remedy},
};

/// The user's first, without those that are in force already.
pub fn offered(cause: Cause, evidence: &Evidence) -> Vec<Remedy> {
    let tried = evidence.modelled.remedies.iter();
    let mut candidates: Vec<Remedy> = tried
        .filter(|(eased, _)| *eased == cause)
        .map(|(_, remedy)| remedy.clone())
        .collect();
    if candidates.is_empty() {
        candidates = (cause.rule().remedies)(evidence);
        candidates.sort_by_key(|remedy| remedy.who);
    }
    let mut offered: Vec<Remedy> = Vec::new();
    for remedy in candidates {
        let is_repeat = offered.iter().any(|other| other.action == remedy.action);
        if !is_repeat && !is_in_force(&remedy.action, &evidence.process.settings) {
            offered.push(remedy);
        }
    }
    offered
}

fn is_in_force(action: &Action, settings: &Environment) -> bool {
    let is_set = |(name, value): &(String, String)| settings.get(name) == Some(value);
    matches!(action, Action::Set { variables } if variables.iter().all(is_set))
}
