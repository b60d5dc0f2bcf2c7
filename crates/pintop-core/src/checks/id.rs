//! The ids of what `check` can find.

use std::fmt;

use crate::{
    cause::Cause,
    finding::{Claim, Draft, Finding, Part, Severity},
};

/// A cause, or something that only a test or a comparison of nodes shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    Cause(Cause),
    Driver,
    Firmware,
    Hardware,
    Kernel,
    LeftBehind,
    Loopback,
    Pairs,
    Parameters,
    Port,
    Probe,
    Ram,
    Settings,
    Stalled,
    Ucx,
}

impl Check {
    const BESIDE_CAUSES: [Self; 14] = [
        Self::Driver,
        Self::Firmware,
        Self::Hardware,
        Self::Kernel,
        Self::LeftBehind,
        Self::Loopback,
        Self::Pairs,
        Self::Parameters,
        Self::Port,
        Self::Probe,
        Self::Ram,
        Self::Settings,
        Self::Stalled,
        Self::Ucx,
    ];

    pub fn id(self) -> &'static str {
        match self {
            Self::Cause(cause) => cause.id(),
            Self::Driver => "driver",
            Self::Firmware => "firmware",
            Self::Hardware => "hardware",
            Self::Kernel => "kernel",
            Self::LeftBehind => "left-behind",
            Self::Loopback => "loopback",
            Self::Pairs => "pairs",
            Self::Parameters => "parameters",
            Self::Port => "port",
            Self::Probe => "probe",
            Self::Ram => "ram",
            Self::Settings => "settings",
            Self::Stalled => "stalled",
            Self::Ucx => "ucx",
        }
    }

    /// Everything that `--ignore` takes.
    pub fn ids() -> impl Iterator<Item = &'static str> {
        let causes = Cause::ALL.iter().map(|cause| cause.id());
        causes
            .chain(Self::BESIDE_CAUSES.map(Self::id))
            .chain(["access"])
    }

    pub fn cause(self) -> Option<Cause> {
        match self {
            Self::Cause(cause) => Some(cause),
            _ => None,
        }
    }

    /// A finding of something that was measured.
    pub(super) fn finds(self, severity: Severity, part: Part, claim: Claim) -> Draft<Self> {
        Draft::confirmed(self, severity, part, claim)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl Finding<Check> {
    /// Its id in `problems[]` of `check --json`, which `--ignore` takes too. Some causes have a
    /// broader one there. `None` for limits and differences.
    pub fn problem_id(&self) -> Option<&'static str> {
        match self.cause {
            _ if self.difference().is_some() => None,
            Check::Cause(cause) => (cause.rule().fleet.problem_id)(&self.facts),
            other => Some(other.id()),
        }
    }
}
