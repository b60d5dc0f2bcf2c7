//! The part of VmPin that no traced region explains: queue buffers, and other users of pinned
//! memory.

use pintop_core::units::Bytes;

/// The kernel charges a region as its registration begins, and the event comes when that ends,
/// which can be seconds later, and after other threads' events. So what a sample finds outlasts the
/// next event only if queues can explain it, or the process was at rest.
#[derive(Default)]
pub struct Untraced {
    pub bytes: Bytes,
    settled: Bytes,
    is_credible: bool,
    /// Since the last sample.
    has_events: bool,
    has_queue_events: bool,
}

impl Untraced {
    pub fn sample(&mut self, pinned: Bytes, traced: Bytes) {
        self.bytes = pinned - traced;
        self.is_credible = self.has_queue_events || !self.has_events;
        (self.has_events, self.has_queue_events) = (false, false);
    }

    /// An event has added `charge`, which may be nothing, to the traced regions.
    pub fn event(&mut self, charge: Bytes, may_pin_queues: bool) {
        if std::mem::take(&mut self.is_credible) {
            let rise = self.bytes - self.settled;
            let was_under_way = charge <= rise && rise < charge.times(2);
            self.settled = if was_under_way {
                self.bytes - charge
            } else {
                self.bytes
            };
        }
        self.bytes = self.settled;
        self.has_events = true;
        self.has_queue_events |= may_pin_queues;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_a_mib_of_queues() -> Untraced {
        let mut untraced = Untraced::default();
        untraced.event(Bytes(0), true);
        untraced.sample(Bytes::mib(3), Bytes::mib(2));
        untraced.event(Bytes::kib(4), false);
        untraced
    }

    #[test]
    fn a_region_that_was_sampled_while_it_was_registered_counts_once_and_queues_stay() {
        let mut untraced = with_a_mib_of_queues();
        untraced.sample(Bytes::mib(41), Bytes::mib(2));
        untraced.sample(Bytes::mib(41), Bytes::mib(2));
        untraced.event(Bytes::mib(38), false);
        untraced.event(Bytes::mib(1), false);
        assert_eq!(untraced.bytes, Bytes::mib(1));
    }

    #[test]
    fn another_threads_call_under_way_changes_nothing_whichever_event_comes_first() {
        for pinned in [Bytes::kib(3072 + 8), Bytes::kib(3072 - 8)] {
            let mut untraced = with_a_mib_of_queues();
            untraced.sample(pinned, Bytes::mib(2));
            untraced.event(Bytes::kib(20), false);
            untraced.event(Bytes::kib(8), false);
            assert_eq!(untraced.bytes, Bytes::mib(1));
        }
    }

    #[test]
    fn what_else_a_resting_process_has_pinned_stays() {
        let mut untraced = with_a_mib_of_queues();
        untraced.sample(Bytes::mib(9), Bytes::mib(2));
        untraced.sample(Bytes::mib(9), Bytes::mib(2));
        untraced.event(Bytes::kib(4), false);
        assert_eq!(untraced.bytes, Bytes::mib(7));
    }
}
