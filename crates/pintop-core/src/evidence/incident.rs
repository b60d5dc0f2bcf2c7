//! The calls of one process that failed in one way.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::all::Evidence;

/// The calls of one process that failed in one way. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Incident {
    pub first: f64,
    pub last: f64,
    /// Such a call has succeeded since.
    pub carried_on: bool,
    /// Read while the latest one that waited did so.
    pub evidence: Evidence,
}

impl Incident {
    /// Its evidence, with the failure dated by the first try.
    pub fn dated_evidence(&self) -> Evidence {
        let mut evidence = self.evidence.clone();
        if let Some(failure) = &mut evidence.failure
            && let Some(time) = failure.time.filter(|time| *time > self.first)
        {
            let earlier_by = time - self.first;
            failure.after = failure.after.map(|after| (after - earlier_by).max(0.0));
            failure.time = Some(self.first);
        }
        evidence
    }
}
