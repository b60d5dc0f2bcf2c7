//! A line of an answer, once it is put into words.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One line of evidence under a short label, such as `in use` or `held by`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub label: String,
    pub text: String,
}

impl Note {
    pub fn new(label: &str, text: impl Into<String>) -> Self {
        Self {
            label: label.to_owned(),
            text: text.into(),
        }
    }
}
