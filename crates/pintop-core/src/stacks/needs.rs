//! The way from a job to its needs.

use crate::{
    drivers::{self, Driver},
    evidence::Evidence,
    model::{Error, Job, Needs, Per, Row, Sheet},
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
    let mut sheet = Sheet::new(job, site, driver, stack);
    if let Some(stack) = stack {
        if job.stack != Some(stack) {
            sheet.assume(format!(
                "the defaults are those of {stack}; name a version as in {}@{}",
                stack.id.name(),
                sheet.version
            ));
        }
        (stack.id.model().estimate)(&mut sheet)?;
    }
    // PSM drives the card without verbs.
    if stack.is_none_or(|stack| stack.id != StackId::Psm) {
        sheet.per = Per::Rank;
        sheet.add_for_each_adapter(Row::new("device context", sheet.context()));
    }
    let mut needs = sheet.finish();
    if needs.per_rank.qp_count > 0 && driver.pins_queues != Some(false) && driver.ring.is_none() {
        needs
            .assumptions
            .push("the queues' own rings are left out: no formula is known for this driver".into());
    }
    Ok(needs)
}
