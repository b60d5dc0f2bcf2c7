//! What a rule's test answers.

use crate::{
    figure::Gauge,
    finding::{Claim, Confidence, Fact, Part, Reason},
    units::Quantity,
};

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

    /// The same case as a mere warning.
    pub fn only_warns(self) -> Self {
        match self {
            Self::Fails(case) => Self::Warns(case),
            other => other,
        }
    }

    /// Changes its case, if it has one.
    pub fn map(self, change: impl FnOnce(Case) -> Case) -> Self {
        match self {
            Self::Fails(case) => Self::Fails(change(case)),
            Self::Warns(case) => Self::Warns(change(case)),
            other => other,
        }
    }

    pub fn is_a_case(&self) -> bool {
        matches!(self, Self::Fails(_) | Self::Warns(_))
    }

    /// This verdict, unless it is `Unknown`.
    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Unknown => other(),
            known => known,
        }
    }
}

/// What the evidence says of a cause, beyond its confidence. For or against, it counts as one clue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// Some figure speaks against the cause, without ruling it out.
    Against = -1,
    /// The cause fits, and nothing sets it apart from others that do.
    Neutral = 0,
    /// Some figure or errno points to it.
    For = 1,
}

/// The case for a cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub confidence: Confidence,
    pub support: Support,
    /// How full the limit is, where that alone makes the case.
    pub share: Option<f64>,
    /// Replaces the rule's usual subject and headline.
    pub subject: Option<Part>,
    pub claim: Option<Claim>,
    pub facts: Vec<Fact>,
    /// It explains how the process ended, whatever call failed earlier.
    pub of_the_ending: bool,
}

impl Case {
    pub fn new(confidence: Confidence, support: Support) -> Self {
        Self {
            confidence,
            support,
            share: None,
            subject: None,
            claim: None,
            facts: Vec::new(),
            of_the_ending: false,
        }
    }

    pub fn confirmed() -> Self {
        Self::new(Confidence::Confirmed, Support::For)
    }

    /// Confirmed if the figures behind it are proof, else likely.
    pub fn reached(proven: bool) -> Self {
        if proven {
            Self::confirmed()
        } else {
            Self::likely(Support::For)
        }
    }

    pub fn likely(support: Support) -> Self {
        Self::new(Confidence::Likely, support)
    }

    pub fn possible(support: Support) -> Self {
        Self::new(Confidence::Possible, support)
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
