//! The test of `check --pairs`: which ports send to which, in what order, and what the results
//! show. Moving the data is left to the caller.
//!
//! A rail is the same port of every node. Ports that passed a trial are put in one group, so a
//! sound rail ends as one group, a bad port as a group of its own, and a cut-off subnet as a
//! second group. That takes a number of rounds that grows with the logarithm of the nodes.

mod endpoint;
mod groups;
mod schedule;
mod speed;
mod summary;
mod trial;

pub use endpoint::{Endpoint, GidChoice, Lane, MTU_VARIABLES};
pub use groups::{PortGroup, Rail};
pub use schedule::{MOST_TRIALS_A_PORT, run};
pub use speed::{
    figures::{Metric, Speed, Timing, Untimed},
    inquiry::{Inquiry, SpeedTest, Suspect},
    schedule::{Timed, measure},
    summary::{PairSpeed, PeersSummary, SpeedSummary},
};
pub use summary::{PairSummary, RailSummary};
pub use trial::{
    Attempt, AttemptEnd, MtuChoice, Outcome, PairTest, Trial, TrialResult, TrialSettings,
};
