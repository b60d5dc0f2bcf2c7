//! What a cause's rule is made of, and the parts that many rules share. The rules themselves are in
//! [`causes`](crate::causes).

mod blame;
mod case;
pub(crate) mod fleet;
mod gauge;
mod handle;
pub(crate) mod holdings;
mod job;
mod kinds;
mod leak;
pub(crate) mod places;
mod rule;

pub(crate) use blame::{blame, unless_a_device_worked};
pub use case::{Case, Support, Verdict};
pub use fleet::{CheckedNode, Compared, NodeCase, NodesDraft};
pub use gauge::CLOSE_CALL;
pub use job::{FailedRank, JobOutcome, RanksDraft, WholeJob};
pub use kinds::{Class, Held, Prior, Scope};
pub(crate) use leak::Leak;
pub use rule::{FleetRule, HangRule, JobRule, LogRule, Rule};
pub(crate) use rule::{check_it, trace_it};
