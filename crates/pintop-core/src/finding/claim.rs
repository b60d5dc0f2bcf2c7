//! What a finding's headline says of its subject.

use std::fmt;

use super::{grade::Confidence, subject::Subject};
use crate::{
    figure::Figure,
    units::{Bytes, count, counted},
};

/// A rule's fixed wording and the values that go into it. In the wording, `{subject}` and `{host}`
/// stand for those of the finding, and each `{}` for the next value. So the claims of two nodes are
/// equal if the same is true of both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    sure: &'static str,
    unsure: &'static str,
    values: Vec<Value>,
}

impl Claim {
    pub const fn new(wording: &'static str) -> Self {
        Self::hedged(wording, wording)
    }

    /// With another wording for a finding that is only `possible`.
    pub const fn hedged(sure: &'static str, unsure: &'static str) -> Self {
        Self {
            sure,
            unsure,
            values: Vec::new(),
        }
    }

    pub fn with(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub fn words(&self, subject: &Subject, confidence: Confidence) -> String {
        let wording = match confidence {
            Confidence::Possible => self.unsure,
            _ => self.sure,
        };
        let mut values = self.values.iter();
        let mut pieces = wording.split(['{', '}']);
        let mut words = String::new();
        while let Some(text) = pieces.next() {
            words += text;
            match pieces.next() {
                Some("subject") => words += &subject.to_string(),
                Some("host") => words += subject.host.as_deref().unwrap_or("the node"),
                Some(_) => words.extend(values.next().map(Value::to_string)),
                None => {}
            }
        }
        words
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Bytes(Figure<Bytes>),
    Count(u64),
    /// A time that is rounded when it is shown.
    Seconds(u64),
    /// The name of a device, a variable or a resource.
    Name(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => bytes.fmt(f),
            Self::Count(number) => f.write_str(&count(*number)),
            Self::Seconds(seconds) => f.write_str(&roughly(*seconds)),
            Self::Name(name) => f.write_str(name),
        }
    }
}

/// `38 minutes`: a time with no more digits than a forecast deserves.
fn roughly(seconds: u64) -> String {
    let (length, unit) = match seconds {
        ..120 => (1, "second"),
        120..10_800 => (60, "minute"),
        10_800..259_200 => (3600, "hour"),
        _ => (86_400, "day"),
    };
    counted((seconds.saturating_add(length / 2) / length).max(1), unit)
}

impl From<Bytes> for Value {
    fn from(bytes: Bytes) -> Self {
        Self::Bytes(Figure::measured(bytes))
    }
}

impl From<Figure<Bytes>> for Value {
    fn from(bytes: Figure<Bytes>) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Count(number)
    }
}

impl From<&str> for Value {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<String> for Value {
    fn from(name: String) -> Self {
        Self::Name(name)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::subject::Part, *};

    #[test]
    fn a_name_that_looks_like_a_placeholder_stays_text() {
        let subject = Subject {
            part: Part::Device(Some("{}".into())),
            host: Some("{subject}".into()),
        };
        let claim = Claim::hedged("{subject} lacks {} and {}", "{host} may lack {}")
            .with("{host}")
            .with(Bytes::mib(8));
        assert_eq!(
            [Confidence::Likely, Confidence::Possible].map(|it| claim.words(&subject, it)),
            [
                "{} on {subject} lacks {host} and 8 MiB",
                "{subject} may lack {host}"
            ]
        );
    }
}
