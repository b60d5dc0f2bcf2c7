//! The remedies of the library that a process uses.

use crate::{cause::Cause, evidence::Evidence, remedy::Remedy, stack_id::Stack};

/// Remedies of the library that the process uses most.
pub fn remedies(cause: Cause, evidence: &Evidence) -> Vec<Remedy> {
    let Some(&stack) = evidence.process.stacks.first() else {
        return Vec::new();
    };
    let remedies = (stack.id.library().remedies)(cause, stack.version, evidence);
    remedies
        .into_iter()
        .map(|remedy| labelled(stack, remedy))
        .collect()
}

/// Says which library and version a remedy is for.
pub(super) fn labelled(stack: Stack, remedy: Remedy) -> Remedy {
    Remedy {
        cost: format!("{stack}; {}", remedy.cost),
        ..remedy
    }
}
