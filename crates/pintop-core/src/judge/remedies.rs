//! Which of a rule's remedies to offer.

use crate::{
    cause::Cause,
    evidence::Evidence,
    finding::Fact,
    platform::Forwarding,
    remedy::{Action, RaisedIn, Remedy, Who},
    rules::{Leak, holdings},
    stacks,
};

/// Who holds the resource, and whether that is a leak.
pub fn holders(cause: Cause, evidence: &Evidence) -> Vec<Fact> {
    let held = cause.rule().held_in(evidence);
    let mut facts = holdings::facts(held, evidence);
    facts.extend(Leak::find(held, evidence).iter().flat_map(Leak::facts));
    facts
}

/// The user's first, without those that are in force already or cannot help.
pub fn offered(cause: Cause, evidence: &Evidence) -> Vec<Remedy> {
    let rule = cause.rule();
    let tried = evidence.modelled.remedies.iter();
    let mut candidates: Vec<Remedy> = tried
        .filter(|(eased, _)| *eased == cause)
        .map(|(_, remedy)| remedy.clone())
        .collect();
    if candidates.is_empty() {
        candidates = (rule.remedies)(evidence);
        candidates.sort_by_key(|remedy| remedy.who);
    }
    if let Some(leak) = Leak::find(rule.held_in(evidence), evidence) {
        if leak.is_certain {
            let bounds = stacks::stay_within(evidence, (rule.allowance)(evidence));
            candidates.retain(|it| bounds.iter().all(|bound| bound.action != it.action));
        }
        candidates.splice(..0, leak.remedy());
    }
    let mut offered: Vec<Remedy> = Vec::new();
    for remedy in candidates.into_iter().map(|it| in_each_rank(it, evidence)) {
        if let Some(action) = for_the_job(remedy.action, evidence)
            && offered.iter().all(|other| other.action != action)
        {
            offered.push(Remedy { action, ..remedy });
        }
    }
    offered
}

/// mpirun's ranks on other hosts do not inherit a limit from the user's shell. Each can raise its own,
/// up to its hard limit.
fn in_each_rank(remedy: Remedy, evidence: &Evidence) -> Remedy {
    let process = &evidence.process;
    let remote = process
        .platform
        .forwarding
        .filter(|it| *it != Forwarding::Srun);
    let (
        Who::User,
        Some(forwarding),
        &Action::Raise {
            limit,
            place: RaisedIn::Shell { to },
        },
    ) = (remedy.who, remote, &remedy.action)
    else {
        return remedy;
    };
    let hard = process.hard_limit(limit);
    let cost = "on every host, which a `ulimit` in the job's script would not reach";
    if hard != Some(to) {
        return remedy;
    }
    let place = RaisedIn::EachRank { to, forwarding };
    Remedy::user(Action::Raise { limit, place }, cost)
}

/// The action without the variables that are set already, in a form that reaches the job's ranks.
/// `None` if that leaves nothing to do.
pub fn for_the_job(action: Action, evidence: &Evidence) -> Option<Action> {
    let (settings, platform) = (&evidence.process.settings, evidence.process.platform);
    let is_in_a_file = |name: &String| evidence.process.file_settings.contains_key(name);
    let mut variables = match action {
        Action::Set { variables, .. } => variables,
        Action::Unset { names, .. } if names.iter().any(is_in_a_file) => {
            let undone = |name: String| (name.clone(), stacks::nccl::undoing(&name).into());
            names.into_iter().map(undone).collect()
        }
        Action::Unset { names, .. } => {
            let forwarding = platform.forwarding;
            return Some(Action::Unset { names, forwarding });
        }
        _ => return Some(action),
    };
    variables.retain(|(name, value)| settings.get(name) != Some(value));
    let is_needed = |way: &Forwarding| {
        let mut names = variables.iter().map(|(name, _)| name);
        names.any(|name| way.is_needed_for(name, settings.contains_key(name)))
    };
    let forwarding = platform.forwarding.filter(is_needed);
    (!variables.is_empty()).then_some(Action::Set {
        variables,
        forwarding,
    })
}
