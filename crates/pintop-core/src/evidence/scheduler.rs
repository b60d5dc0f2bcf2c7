//! What the scheduler knows of how a job ended. Slurm often kills the collector along with the
//! ranks, so this fills in what their records lack. Times are seconds since 1970.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ending::Ending;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SchedulerState {
    Running,
    Completed,
    Failed,
    OutOfMemory,
    TimeLimit,
    NodeFailure,
    Cancelled,
    Preempted,
    Requeued,
}

impl SchedulerState {
    /// The scheduler ended the job, whatever its ranks were doing.
    pub fn is_stop(self) -> bool {
        use SchedulerState::{Cancelled, NodeFailure, Preempted, Requeued, TimeLimit};
        matches!(
            self,
            TimeLimit | NodeFailure | Cancelled | Preempted | Requeued
        )
    }

    pub fn is_failure(self) -> bool {
        use SchedulerState::{Failed, NodeFailure, OutOfMemory, TimeLimit};
        matches!(self, Failed | OutOfMemory | TimeLimit | NodeFailure)
    }
}

/// Follows "the job".
impl fmt::Display for SchedulerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "is running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::OutOfMemory => "ran out of memory",
            Self::TimeLimit => "reached its time limit",
            Self::NodeFailure => "lost a node",
            Self::Cancelled => "was cancelled",
            Self::Preempted => "was preempted",
            Self::Requeued => "was requeued",
        })
    }
}

/// About one attempt of one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SchedulerAccount {
    /// How often the job had been requeued.
    pub attempt: u32,
    pub state: Option<SchedulerState>,
    pub ended: Option<f64>,
    /// The steps that still run, if that is known.
    pub running_steps: Option<Vec<u32>>,
    /// The steps whose tasks all exited with status 0.
    pub completed_steps: Vec<u32>,
    /// In the order in which they were reported.
    pub tasks: Vec<TaskEnd>,
    /// The rank that the job's output names as the first to call `MPI_Abort`.
    pub aborted_by: Option<u32>,
}

/// How one task of `srun` ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskEnd {
    /// The job's output names neither the step nor the time.
    pub step: Option<u32>,
    pub time: Option<f64>,
    pub task: u32,
    pub ending: Ending,
    /// The kernel killed a process of the step on this task's node for want of memory. Slurm does
    /// not know which.
    pub is_out_of_memory: bool,
}

impl SchedulerAccount {
    /// Adds what another source knows and this one does not. A final state replaces `Running`, and
    /// the reason for which the scheduler stopped the job replaces any other.
    pub fn join(&mut self, other: Self) {
        let weight = |state: SchedulerState| (state.is_stop(), state != SchedulerState::Running);
        let worth = |it: &Self| (it.state.map(weight), it.ended.is_some());
        if worth(&other) > worth(self) {
            (self.state, self.ended) = (other.state, other.ended);
        }
        self.running_steps = self.running_steps.take().or(other.running_steps);
        self.completed_steps.extend(other.completed_steps);
        self.tasks.extend(other.tasks);
        self.aborted_by = self.aborted_by.or(other.aborted_by);
    }
}
