//! The early warning for a rank whose library needs RDMA and will find none. Such a rank soon
//! aborts, and its launcher may kill the job before anything more can be printed.

use super::{process::Weighed, question::Question};
use crate::{
    evidence::{Ending, Evidence},
    finding::{Fact, Finding},
};

/// A process that has just begun to look for devices.
pub struct Starting(pub Evidence);

impl Question for Starting {
    type Answer = Option<Finding>;

    fn answer(self) -> Option<Finding> {
        let Self(mut evidence) = self;
        // A program without such a library may only be listing the devices. On a node without
        // any, the settings may be the site's, and meant for other nodes.
        if evidence.process.stacks.is_empty() || evidence.fabric.as_ref()?.devices.is_empty() {
            return None;
        }
        // What would be said if it failed now.
        evidence.ending = Some(Ending::Exit(1));
        let mut candidates = Weighed::new(&evidence).candidates.into_iter();
        let mut fault = candidates
            .find(|it| it.is_known() && it.is_fatal(&evidence) && !it.cause.rule().is_limit())?;
        fault.fails = false;
        let outlook = "the job's settings leave it no other way, so it will probably fail";
        fault.case.facts.push(Fact::remark("outlook", outlook));
        Some(fault.draft(&evidence, &[]).finish())
    }
}
