//! What to do where the evidence does not decide.

use std::fmt;

use serde::{Serialize, Serializer};

use super::action::Action;

/// In JSON it is one line, with its purpose as a comment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub action: Action,
    /// Where to do it and what it shows; empty if that is plain.
    pub purpose: String,
}

impl Step {
    pub fn new(action: Action, purpose: impl Into<String>) -> Self {
        let purpose = purpose.into();
        Self { action, purpose }
    }

    pub fn run(command: impl Into<String>, purpose: impl Into<String>) -> Self {
        Self::new(Action::run(command), purpose)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.purpose.as_str() {
            "" => self.action.fmt(f),
            purpose => write!(f, "{}    # {purpose}", self.action),
        }
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
