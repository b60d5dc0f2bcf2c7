//! The ids of what `check` can find, and its findings as several nodes share them.

use std::fmt;

use crate::{
    cause::Cause,
    finding::{Claim, Confidence, Difference, Fact, Finding, Part, Remedy, Severity, Subject},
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

    /// A finding of something that was measured.
    pub(super) fn finds(self, severity: Severity, part: Part, claim: Claim) -> Finding<Self> {
        Finding {
            cause: self,
            severity,
            confidence: Confidence::Confirmed,
            subject: Subject { part, host: None },
            claim,
            facts: Vec::new(),
            remedies: Vec::new(),
            decide: None,
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl Finding<Check> {
    pub(super) fn fact(mut self, fact: Fact) -> Self {
        self.facts.push(fact);
        self
    }

    pub(super) fn remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    /// `Some` if it says only that nodes differ.
    pub fn difference(&self) -> Option<&Difference> {
        self.facts.iter().find_map(|fact| match fact {
            Fact::Differs(difference) => Some(&**difference),
            _ => None,
        })
    }

    /// Its id in `problems[]` of `check --json`, which `--ignore` takes too. Some causes have a
    /// broader one there. `None` for limits and differences.
    pub fn problem_id(&self) -> Option<&'static str> {
        let is_of_a_setting = self
            .facts
            .iter()
            .any(|fact| matches!(fact, Fact::Setting(..)));
        match self.cause {
            _ if self.difference().is_some() => None,
            Check::Cause(Cause::DeviceAccess | Cause::Provider) => Some("access"),
            Check::Cause(Cause::LinkDown) => Some("port"),
            Check::Cause(Cause::NoDevice) if is_of_a_setting => Some("settings"),
            Check::Cause(Cause::NoDevice) => Some(Cause::NoDevice.id()),
            Check::Cause(_) => None,
            other => Some(other.id()),
        }
    }
}

/// A finding that is true of one node or of several. Its figures are the first one's.
#[derive(Clone, Debug, PartialEq)]
pub struct NodesFinding {
    pub finding: Finding<Check>,
    /// Indexes into the snapshots, in order.
    pub nodes: Vec<usize>,
}
