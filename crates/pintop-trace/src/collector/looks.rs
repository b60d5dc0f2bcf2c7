//! The main thread's part in the looks at where the ranks are.

use super::state::Collector;
use crate::{lookout::Seen, reporter::Reason};

impl Collector {
    pub fn tell_lookout(&self) {
        let processes = self.processes.values().map(|it| (it.pid, it.rank));
        self.lookout.follow(processes.collect());
    }

    pub fn take_picture(&mut self, mut seen: Seen) {
        for (number, part) in seen.parts {
            let Some(rank) = self
                .ranks
                .get_mut(&number)
                .filter(|it| !it.header.is_over())
            else {
                continue;
            };
            rank.look = Some(part);
            match seen.finding.take() {
                Some(finding) => self.send(number, Reason::Stuck(Box::new(finding)), None),
                None if seen.is_urgent => self.send(number, Reason::Save, None),
                None => {}
            }
        }
    }
}
