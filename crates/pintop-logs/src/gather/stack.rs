//! The communication library, its version and its settings.

use pintop_core::{
    evidence::Evidence,
    finding::Note,
    launch,
    log::Printed,
    stacks::{
        Stack, StackId, Version,
        message::{Fact, Role},
    },
    text::abridged,
};

use super::facts::Facts;

impl<'a> Facts<'a> {
    /// The library that printed the first error comes first.
    pub fn stacks(
        &mut self,
        first: Option<&'a Printed>,
        given: Option<Stack>,
        evidence: &mut Evidence,
    ) {
        let mut variables = launch::Environment::new();
        variables.extend(self.all(Fact::Mca).iter().map(|printed| {
            (
                format!("OMPI_MCA_{}", printed.first.name),
                printed.first.value.clone(),
            )
        }));
        variables.extend(
            self.all(Fact::Variable)
                .iter()
                .map(|printed| (printed.first.name.clone(), printed.first.value.clone())),
        );
        let settings = launch::settings(&variables);
        let errors = self
            .messages
            .iter()
            .filter(|printed| !matches!(printed.role(), Role::Fact(_) | Role::Noise(_)));
        let by_errors = first
            .into_iter()
            .chain(errors)
            .filter_map(|printed| printed.first.stack);
        let is_set = |id: &StackId| settings.keys().any(|name| launch::is_setting_of(*id, name));
        // Open MPI's version says nothing of whether openib is in use.
        let by_version = self
            .all(Fact::Version)
            .into_iter()
            .filter_map(|printed| printed.first.stack)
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
                .filter(|(_, printed)| printed.first.stack == Some(id))
                .filter_map(|(fact, printed)| match fact {
                    Fact::Version => {
                        Some((false, printed.first.value.parse::<Version>().ok()?, printed))
                    }
                    Fact::VersionUpTo(major, minor) => {
                        Some((true, Version::new(major, minor), printed))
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
                Some((true, _, printed)) => self.note(
                    "stack",
                    format!("{stack} or older, by its wording"),
                    printed,
                ),
                Some((false, _, printed)) => self.note("stack", stack.to_string(), printed),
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
