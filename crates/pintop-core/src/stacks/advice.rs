//! The remedies of the library that a process uses.

use super::library::{Budget, Setting, TIGHT_CACHE, export};
use crate::{cause::Cause, evidence::Evidence, remedy::Remedy, stack_id::Stack};

/// Remedies of the library that the process uses most.
pub fn remedies(cause: Cause, evidence: &Evidence) -> Vec<Remedy> {
    let Some(stack) = evidence.process.stacks.first() else {
        return Vec::new();
    };
    labelled(
        *stack,
        (stack.id.library().remedies)(cause, stack.version, evidence),
    )
}

/// How to keep that library's registration cache within a budget.
pub fn bound_cache(evidence: &Evidence, budget: Option<Budget>) -> Vec<Remedy> {
    let Some(stack) = evidence.process.stacks.first() else {
        return Vec::new();
    };
    let library = stack.id.library();
    let setting = stack
        .version
        .zip(budget)
        .and_then(|(version, budget)| (library.cache_bound)(version, budget));
    let remedies = match setting {
        Some(Setting { name, value }) => vec![export(&format!("{name}={value}"), TIGHT_CACHE)],
        None => (library.without_cache_bound)(stack.version, budget),
    };
    labelled(*stack, remedies)
}

fn labelled(stack: Stack, remedies: Vec<Remedy>) -> Vec<Remedy> {
    remedies
        .into_iter()
        .map(|remedy| Remedy {
            cost: format!("{stack}; {}", remedy.cost),
            ..remedy
        })
        .collect()
}
