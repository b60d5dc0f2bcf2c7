//! A rank's share of each limit that a bound on its library's cache can keep it within.

use super::{max_map_count, max_mr, memlock, mtt, rdma_cgroup};
use crate::{cause::Cause, evidence::Evidence, stacks::Allowance};

pub fn allowance(cause: Cause, evidence: &Evidence) -> Option<Allowance> {
    match cause {
        Cause::Memlock => memlock::allowance(evidence),
        Cause::RdmaCgroup => rdma_cgroup::allowance(evidence),
        Cause::MaxMr => max_mr::allowance(evidence),
        Cause::MaxMapCount
            if max_map_count::applies(*evidence.process.stacks.first()?, evidence) =>
        {
            max_map_count::allowance(evidence)
        }
        Cause::Mtt => mtt::allowance(evidence),
        _ => None,
    }
}
