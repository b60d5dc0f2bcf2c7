//! What each rule supplies, and what its test answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    evidence::{Evidence, Object},
    figure::{Gauge, Reading},
    finding::{Claim, Confidence, Fact, Part, Reason, Remedy},
    units::Quantity,
};

pub struct Rule {
    /// What runs out, to follow "ran out of". Empty for a cause that is no limit.
    pub resource: &'static str,
    /// The headline, where "ran out of" would mislead and the test gives none of its own.
    pub claim: Option<Claim>,
    pub scope: Scope,
    pub held: Held,
    /// The entry in the manual, as Markdown.
    pub manual: &'static str,
    /// Who runs out of it, or has the fault.
    pub subject: fn(&Evidence) -> Part,
    pub usage: fn(&Evidence) -> Option<Reading>,
    pub test: fn(&Evidence) -> Verdict,
    /// The narrowest fix first. The judge drops those that are in force already.
    pub remedies: fn(&Evidence) -> Vec<Remedy>,
    /// The one command that would turn `possible` into yes or no.
    pub decide: fn(&Evidence) -> String,
}

impl Rule {
    pub fn is_limit(&self) -> bool {
        !self.resource.is_empty()
    }

    /// Whether steady growth deserves an early warning. A node's memory does not: programs fill it
    /// for minutes and then stop.
    pub fn is_forecast(&self) -> bool {
        self.scope != Scope::Node
    }
}

/// Who shares a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Call,
    Process,
    Cgroup,
    Device,
    Node,
}

/// What uses a limit up, and so which holders and call sites to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    Nothing,
    PinnedBytes,
    /// Objects of one kind, by all processes on the device.
    Shared(Object),
    /// Objects of any kind.
    Objects,
    /// The same, of all the job's ranks on the node.
    JobsObjects,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It is, or may be, why the job failed or will fail.
    Fails(Case),
    /// It deserves a warning, but is not why anything failed.
    Warns(Case),
    RuledOut(Reason),
    /// Nothing speaks for or against it. The judge still looks at the limit's gauge.
    Unknown,
}

impl Verdict {
    pub fn ruled_out(because: impl Into<String>) -> Self {
        Self::RuledOut(Reason::Because(because.into()))
    }

    /// Ruled out by what the gauge shows.
    pub fn has_room<T: Quantity>(gauge: Gauge<T>) -> Self {
        gauge.reading().map_or(Self::Unknown, |reading| {
            Self::RuledOut(Reason::Room(reading))
        })
    }

    /// This verdict, unless it is `Unknown`.
    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Unknown => other(),
            known => known,
        }
    }
}

/// How well a cause fits the evidence, the worst first. It orders causes of equal confidence. The
/// lower levels say how often public reports of such a failure turned out to have this cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Some figure speaks against it, without ruling it out.
    Remote,
    Rare,
    Unusual,
    /// Nothing is known of it, either way.
    Plausible,
    /// One of the usual causes of such a failure.
    Usual,
    Common,
    /// The commonest cause of such a failure, or one that some figure points to.
    Leading,
    /// The figures come close to proving it.
    Strong,
    /// The figures show it.
    Shown,
}

/// The case for a cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub confidence: Confidence,
    pub fit: Fit,
    /// Levels of `Fit` that further evidence adds or takes away.
    pub shift: i32,
    /// Replaces the rule's usual subject and headline.
    pub subject: Option<Part>,
    pub claim: Option<Claim>,
    pub facts: Vec<Fact>,
    /// It explains how the process ended, whatever call failed earlier.
    pub of_the_ending: bool,
}

impl Case {
    pub fn new(confidence: Confidence, fit: Fit) -> Self {
        Self {
            confidence,
            fit,
            shift: 0,
            subject: None,
            claim: None,
            facts: Vec::new(),
            of_the_ending: false,
        }
    }

    pub fn confirmed() -> Self {
        Self::new(Confidence::Confirmed, Fit::Shown)
    }

    /// Confirmed if the figures behind it are proof, else likely.
    pub fn reached(proven: bool) -> Self {
        if proven {
            Self::confirmed()
        } else {
            Self::likely(Fit::Shown)
        }
    }

    pub fn likely(fit: Fit) -> Self {
        Self::new(Confidence::Likely, fit)
    }

    pub fn possible(fit: Fit) -> Self {
        Self::new(Confidence::Possible, fit)
    }

    /// Larger for the better case.
    pub fn strength(&self) -> (Confidence, i32) {
        (self.confidence, self.fit as i32 + self.shift)
    }

    pub fn shifted(self, levels: i32) -> Self {
        Self {
            shift: self.shift + levels,
            ..self
        }
    }

    pub fn about(self, subject: Part) -> Self {
        Self {
            subject: Some(subject),
            ..self
        }
    }

    pub fn claim(self, claim: Claim) -> Self {
        Self {
            claim: Some(claim),
            ..self
        }
    }

    pub fn fact(self, fact: Fact) -> Self {
        self.facts([fact])
    }

    pub fn facts(mut self, facts: impl IntoIterator<Item = Fact>) -> Self {
        self.facts.extend(facts);
        self
    }

    /// Adds the gauge, if anything is known of it, with words to follow it.
    pub fn in_use<T: Quantity>(self, gauge: Gauge<T>, which: impl Into<String>) -> Self {
        self.facts(gauge.reading().map(|it| Fact::InUse(it, which.into())))
    }

    pub fn means(self, clause: impl Into<String>) -> Self {
        self.fact(Fact::Means(clause.into()))
    }

    pub fn note(self, label: &str, text: impl Into<String>) -> Self {
        self.fact(Fact::remark(label, text))
    }

    pub fn note_if(self, label: &str, text: Option<String>) -> Self {
        self.facts(text.map(|text| Fact::remark(label, text)))
    }

    pub fn of_the_ending(self) -> Self {
        Self {
            of_the_ending: true,
            ..self
        }
    }

    pub fn fails(self) -> Verdict {
        Verdict::Fails(self)
    }

    pub fn warns(self) -> Verdict {
        Verdict::Warns(self)
    }
}

/// What decides nearly every open question.
pub fn trace_it(evidence: &Evidence) -> String {
    match evidence.process.traced {
        Some(_) => "run it again with this limit raised".into(),
        None => evidence.process.platform.tracing_command(),
    }
}

/// `pintop check` as the ranks would run it, with a comment on what it shows.
pub fn check_it(evidence: &Evidence, shows: &str) -> String {
    let command = evidence.process.platform.command("check");
    format!("{command}    # started as the job is; shows {shows}")
}
