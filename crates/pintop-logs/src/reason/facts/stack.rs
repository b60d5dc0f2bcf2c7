//! The communication library, its version and its settings.

use pintop_core::{
    evidence::Evidence,
    finding::Note,
    launch,
    stacks::{
        Stack, StackId, Version,
        message::{Fact, Role},
    },
    text::abridged,
};

use super::Gatherer;
use crate::tally::Group;

impl<'a> Gatherer<'a> {
    /// The library that printed the first error comes first.
    pub(super) fn stacks(
        &mut self,
        first: Option<&'a Group>,
        given: Option<Stack>,
        evidence: &mut Evidence,
    ) {
        let mut variables = launch::Environment::new();
        variables.extend(self.all(Fact::Mca).iter().map(|group| {
            (
                format!("OMPI_MCA_{}", group.first.name),
                group.first.value.clone(),
            )
        }));
        variables.extend(
            self.all(Fact::Variable)
                .iter()
                .map(|group| (group.first.name.clone(), group.first.value.clone())),
        );
        let settings = launch::settings(&variables);
        let errors = self
            .groups
            .iter()
            .copied()
            .filter(|group| !matches!(group.role(), Role::Fact(_) | Role::Noise(_)));
        let by_errors = first
            .into_iter()
            .chain(errors)
            .filter_map(|group| group.first.stack);
        let is_set = |id: &StackId| settings.keys().any(|name| launch::is_setting_of(*id, name));
        // Open MPI's version says nothing of whether openib is in use.
        let by_version = self
            .all(Fact::Version)
            .into_iter()
            .filter_map(|group| group.first.stack)
            .filter(|id| *id != StackId::Openib);
        let mut ids = given
            .map(|stack| stack.id)
            .into_iter()
            .chain(by_errors)
            .chain(StackId::ALL.iter().copied().filter(is_set))
            .chain(by_version);
        if let Some(id) = ids.next() {
            let stated = self
                .each()
                .filter(|(_, group)| group.first.stack == Some(id))
                .filter_map(|(fact, group)| match fact {
                    Fact::Version => {
                        Some((false, group.first.value.parse::<Version>().ok()?, group))
                    }
                    Fact::VersionUpTo(major, minor) => {
                        Some((true, Version::new(major, minor), group))
                    }
                    _ => None,
                });
            let chosen = given.and_then(|stack| stack.version);
            let stated = stated
                .min_by_key(|(inferred, version, _)| inferred.then_some(*version))
                .filter(|_| chosen.is_none());
            let stack = Stack {
                id,
                version: chosen.or(stated.map(|(_, version, _)| version)),
            };
            match stated {
                Some((true, _, group)) => {
                    self.note("stack", format!("{stack} or older, by its wording"), group)
                }
                Some((false, _, group)) => self.note("stack", stack.to_string(), group),
                None => self.notes.push(Note::new("stack", stack.to_string())),
            }
            evidence.process.stacks.push(stack);
        }
        if !settings.is_empty() {
            self.notes.push(Note::new(
                "settings",
                abridged(
                    settings
                        .iter()
                        .map(|(name, value)| format!("{name}={value}")),
                    6,
                    " ",
                ),
            ));
        }
        evidence.process.settings = settings;
    }
}
