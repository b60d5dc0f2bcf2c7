//! Judges a traced job in two steps: each rank by its own history, and then the job by what was
//! said of its ranks. So ranks can be judged side by side, and their evidence need not be kept.

mod answer;
mod digest;
mod history;

mod merged;
mod network;
mod rank;
mod standstill;
mod survival;
mod trouble;
mod warnings;
mod whole;

pub use answer::{Death, JobDiagnosis, JobFinding};
pub use digest::Digest;
pub use history::{Fate, LimitHistory, ProcessHistory, RankHistory};
pub use network::{HostPort, Network};
pub use rank::{Event, RankDiagnosis};
pub use trouble::{Echo, FirstToFail};

pub use whole::Ranks;

pub use crate::{
    evidence::{RankId, State},
    rules::CLOSE_CALL,
};
