//! What `report` has to say, as scripts get it.

use pintop_record::job::{Run, Summary};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    #[serde(flatten)]
    pub summary: Summary,
    /// Which of `runs` this is, counted from 1.
    pub run: usize,
    /// Every run in the directory, the earliest first.
    pub runs: Vec<RunRow>,
    #[serde(skip)]
    pub has_log: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct RunRow {
    pub command: String,
    /// Seconds since 1970.
    pub started: f64,
    pub records: usize,
    /// Every record has an exit with status 0.
    pub finished: bool,
    #[serde(skip)]
    pub(super) may_have_failed: bool,
}

impl RunRow {
    pub fn of(run: &Run) -> Self {
        Self {
            command: run.first.command.clone(),
            started: run.first.started,
            records: run.record_count(),
            finished: !run.went_wrong,
            may_have_failed: run.may_have_failed,
        }
    }
}
