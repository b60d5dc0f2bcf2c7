//! What every part of the search for a limit's origin has at hand, and how it builds its answer.

use pintop_core::{
    evidence::{Environment, MemlockObstacle, Origin, OriginKind},
    finding::Note,
};

use super::{
    ancestor::{Ancestor, Limit},
    limits_conf::Configured,
};
use crate::root::Root;

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub root: &'a Root,
    /// The process in question, then its ancestors as far as they can be seen.
    pub ancestors: &'a [Ancestor<'a>],
    pub environment: &'a Environment,
    /// What limits.conf gives its user.
    pub configured: &'a Configured,
}

impl<'a> Search<'a> {
    pub fn limit(&self) -> Limit {
        self.ancestors[0].limit
    }

    /// Running processes of that name, for a daemon that is not among the ancestors.
    pub fn running(&self, name: &str) -> Vec<Ancestor<'a>> {
        let processes = self
            .root
            .pids()
            .into_iter()
            .map(|pid| self.root.process(pid));
        let named = processes.filter(|process| {
            process
                .text("comm")
                .is_ok_and(|comm| comm.trim_end() == name)
        });
        named.filter_map(Ancestor::read).collect()
    }

    /// Adds that limits.conf allows more, if it does, and why that has no effect.
    pub fn despite_limits_conf(&self, origin: Origin, why: &str) -> Origin {
        match self
            .configured
            .soft
            .as_ref()
            .filter(|line| line.value.exceeds(self.limit().soft))
        {
            Some(line) => origin.note(format!(
                "{} says {}, but never reaches the rank: {why}",
                line.place, line.value
            )),
            None => origin,
        }
    }
}

/// Descriptions hold no pid, so that nodes with the same fault fold into one finding.
pub fn origin(kind: OriginKind, description: impl Into<String>) -> Origin {
    Origin {
        kind,
        description: description.into(),
        inferred: true,
        ..Origin::default()
    }
}

pub trait OriginBuilder {
    fn note(self, text: impl Into<String>) -> Self;
    fn obstacle(self, obstacle: MemlockObstacle) -> Self;
    fn obstacles(self, obstacles: impl IntoIterator<Item = MemlockObstacle>) -> Self
    where
        Self: Sized,
    {
        obstacles.into_iter().fold(self, Self::obstacle)
    }
    /// A line was found that sets this very value.
    fn read(self) -> Self;
}

impl OriginBuilder for Origin {
    fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(Note::new("note", text));
        self
    }

    fn obstacle(mut self, obstacle: MemlockObstacle) -> Self {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
        self
    }

    fn read(self) -> Self {
        Self {
            inferred: false,
            ..self
        }
    }
}
