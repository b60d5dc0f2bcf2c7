//! A queue pair that is connected to itself.

use pintop_core::evidence::LoopbackResult;

use super::{
    objects::Domain,
    queue_pair::{Route, Sent},
};

impl Domain<'_> {
    pub fn send_to_self(&self, route: Route) -> LoopbackResult {
        let connected = self
            .queue_pair(route)
            .and_then(|qp| qp.connect(qp.address()).map(|()| qp));
        let delivered = match connected {
            Err(failure) => return LoopbackResult::Refused(failure),
            Ok(mut qp) => match qp.send() {
                Sent::Both => qp.check_received(qp.address()),
                Sent::OnlySmall(reason) | Sent::Neither(reason) => Err(reason),
            },
        };
        delivered.map_or_else(LoopbackResult::Undelivered, |()| LoopbackResult::Passed)
    }
}
