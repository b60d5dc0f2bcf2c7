//! A property in which some nodes differ from others.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Difference {
    pub what: String,
    /// The devices that it concerns, if any.
    pub devices: Vec<String>,
    pub value: String,
    /// What most nodes of this type have, or else the known-good one.
    pub usual: String,
    /// How many nodes have that; `None` for the known-good one.
    pub usual_nodes: Option<usize>,
}
