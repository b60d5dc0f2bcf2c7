//! Looks at the ranks of a launch again and again, and says what each has been doing. `stuck` does so
//! for a few seconds, and the collector now and then for as long as the job runs.

mod helpers;
mod history;
mod node;
mod rank;
mod timed;

pub use node::{Options, Watch};
pub use timed::{find_launches, watch_for};
