//! Messages that speak for or against a cause.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cause::Cause;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Strength {
    /// It would read differently if this were the cause.
    Excludes,
    /// This cause can print it, though others do so more often.
    Allows,
    /// This cause is one of several that print it.
    Hints,
    /// Other causes seldom print it.
    Suggests,
    /// Nothing else prints it. A library's stock advice never qualifies.
    Proves,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sign {
    pub cause: Cause,
    pub strength: Strength,
    /// What the message means, in a clause.
    pub meaning: String,
    /// The deciding line, with its file and line number.
    pub quote: Option<String>,
    /// It is a warning, after which the job goes on.
    pub advisory: bool,
}
