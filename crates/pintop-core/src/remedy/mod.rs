//! What somebody can do about a finding, and what would decide an open question.

mod action;
mod step;
mod wording;

pub use action::{Action, FileLine, Inherited, ModuleOptions, RaisedIn, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use step::Step;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Who {
    User,
    Admin,
}

/// What must happen before a remedy has effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Takes {
    /// Only running the job again.
    Rerun,
    Rebuild,
    DaemonRestart,
    DriverReload,
    Reboot,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(into = "WordedRemedy")]
#[schemars(with = "WordedRemedy")]
pub struct Remedy {
    pub who: Who,
    pub action: Action,
    /// Where it applies and what it costs.
    pub cost: String,
    pub takes: Takes,
}

impl Remedy {
    pub fn user(action: Action, cost: impl Into<String>) -> Self {
        Self {
            who: Who::User,
            action,
            cost: cost.into(),
            takes: Takes::Rerun,
        }
    }

    pub fn admin(action: Action, cost: impl Into<String>) -> Self {
        Self {
            who: Who::Admin,
            ..Self::user(action, cost)
        }
    }

    pub fn takes(self, takes: Takes) -> Self {
        Self { takes, ..self }
    }
}

// A remedy as scripts get it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Remedy")]
struct WordedRemedy {
    who: Who,
    /// A command or configuration line where there is one, else an instruction.
    action: String,
    /// The same as data.
    action_data: Action,
    /// Where it applies and what it costs.
    cost: String,
    takes: Takes,
}

impl From<Remedy> for WordedRemedy {
    fn from(remedy: Remedy) -> Self {
        Self {
            who: remedy.who,
            action: remedy.action.to_string(),
            action_data: remedy.action,
            cost: remedy.cost,
            takes: remedy.takes,
        }
    }
}
