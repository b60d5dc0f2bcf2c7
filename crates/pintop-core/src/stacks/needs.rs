//! The way from a job to its needs.

use crate::{
    drivers::{self, Driver},
    evidence::Evidence,
    model::{Calculation, Error, Job, Needs, Per, Row},
    stack_id::{Stack, StackId},
};

/// What a job needs on the device and node of `site`, by its stack's formulas. A device of which
/// nothing is known is taken to have RC, XRC and UD.
pub fn needs(job: &Job, site: &Evidence) -> Result<Needs, Error> {
    job.validate()?;
    let driver: &'static Driver = site.driver().unwrap_or(&drivers::UNKNOWN);
    let stack = job.stack.map(|stack| Stack {
        version: stack.version.or(stack.id.model().newest),
        ..stack
    });
    let mut calculation = Calculation::new(job, site, driver, stack);
    if let Some(stack) = stack {
        if job.stack != Some(stack) {
            calculation.assume(format!(
                "the defaults are those of {stack}; name a version as in {}@{}",
                stack.id.name(),
                calculation.version
            ));
        }
        (stack.id.model().estimate)(&mut calculation)?;
    }
    // PSM drives the card without verbs.
    if stack.is_none_or(|stack| stack.id != StackId::Psm) {
        calculation.per = Per::Rank;
        calculation.add_for_each_adapter(Row::new("device context", calculation.context()));
    }
    let mut needs = calculation.finish();
    if needs.per_rank.qp_count > 0 && driver.pins_queues != Some(false) && driver.ring.is_none() {
        needs
            .assumptions
            .push("the queues' own rings are left out: no formula is known for this driver".into());
    }
    Ok(needs)
}
