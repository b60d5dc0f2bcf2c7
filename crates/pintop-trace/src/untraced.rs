//! The part of VmPin that no traced region explains: queue buffers, and other users of pinned memory.

use pintop_core::units::Bytes;

/// The kernel charges a region as its registration begins, and the event comes when that ends, which can be
/// seconds later. A sample in between must not count the region a second time.
#[derive(Default)]
pub struct Untraced {
    pub bytes: Bytes,
    /// How much of it has appeared since the last event.
    unsettled: Bytes,
}

impl Untraced {
    pub fn sample(&mut self, pinned: Bytes, traced: Bytes) {
        let settled = self.bytes - self.unsettled;
        self.bytes = pinned - traced;
        self.unsettled = self.bytes - settled;
    }

    /// An event has added `charge`, which may be nothing, to the traced regions.
    pub fn event(&mut self, charge: Bytes) {
        let was_under_way = charge > Bytes(0) && charge <= self.unsettled;
        if was_under_way {
            self.bytes = self.bytes - charge;
        }
        self.unsettled = if was_under_way { self.unsettled - charge } else { Bytes(0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_that_was_sampled_while_it_was_registered_counts_once_and_queues_stay() {
        let mut untraced = Untraced::default();
        untraced.sample(Bytes::mib(3), Bytes::mib(2));
        untraced.event(Bytes(0));
        untraced.sample(Bytes::mib(41), Bytes::mib(2));
        untraced.sample(Bytes::mib(41), Bytes::mib(2));
        untraced.event(Bytes::mib(38));
        untraced.event(Bytes::mib(1));
        assert_eq!(untraced.bytes, Bytes::mib(1));
    }
}
