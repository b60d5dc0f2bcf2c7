//! Judges a traced job in two steps: each rank by its own history, and then the job by what was
//! said of its ranks. So ranks can be judged side by side, and their evidence need not be kept.

mod answer;
mod digest;
mod history;
mod mtu;
mod network;
mod order;
mod rank;
mod survival;
mod tally;
mod warnings;
mod whole;

pub use answer::{Death, JobDiagnosis, JobFinding, State};
pub use digest::Digest;
pub use history::{Fate, LimitHistory, ProcessHistory, RankHistory, RankId};
pub use network::Network;
pub use order::{Echo, FirstToFail};
pub use rank::{Event, RankDiagnosis};
pub use warnings::CLOSE_CALL;
pub use whole::Ranks;
