//! What each stack supplies, and the way from a job to its needs.

use std::str::FromStr;

use super::{Error, Job, Needs, Sheet};
use crate::{
    drivers::{self, Driver},
    evidence::Evidence,
    stacks::{Stack, StackId, Version},
};

pub struct Model {
    /// The version whose formulas are used if none is given.
    pub newest: Option<Version>,
    pub estimate: fn(&mut Sheet) -> Result<(), Error>,
    /// Other settings worth computing, the least costly first. Those that `estimate` refuses are
    /// dropped.
    pub changes: fn(Version) -> Vec<Change>,
    /// The variables that `estimate` reads, with `*` for any text.
    pub reads: &'static [&'static str],
    /// Other names for the stack.
    pub flavours: &'static [Flavour],
}

pub struct Change {
    pub title: &'static str,
    /// `NAME=VALUE NAME=VALUE`
    pub settings: String,
    pub cost: &'static str,
    /// The stack that these settings select, if it is another.
    pub stack: Option<StackId>,
}

impl Change {
    pub fn new(title: &'static str, settings: impl Into<String>, cost: &'static str) -> Self {
        Self {
            title,
            settings: settings.into(),
            cost,
            stack: None,
        }
    }
}

/// A product that is built on a stack, and the settings that it makes by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flavour {
    pub names: &'static [&'static str],
    pub settings: &'static str,
}

impl Flavour {
    /// The job's own settings win.
    pub fn apply(self, job: Job) -> Job {
        let own = job.settings.clone();
        let mut job = job.with(self.settings);
        job.settings.extend(own);
        job
    }
}

/// A stack as a user names it: `ucx@1.18`, `intel-mpi`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    pub stack: Stack,
    pub flavour: Option<Flavour>,
}

impl FromStr for Choice {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text
            .split('@')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let flavours = || {
            StackId::ALL
                .iter()
                .flat_map(|id| id.model().flavours.iter().map(move |f| (*id, *f)))
        };
        // A product's version is not its stack's.
        if let Some((id, flavour)) =
            flavours().find(|(_, flavour)| flavour.names.contains(&name.as_str()))
        {
            return Ok(Self {
                stack: Stack { id, version: None },
                flavour: Some(flavour),
            });
        }
        let others: Vec<&str> = flavours().map(|(_, flavour)| flavour.names[0]).collect();
        let stack = text.parse().map_err(|error| {
            Error(format!(
                "{error}, {}; Open MPI is ucx from 4.0 on InfiniBand, and openib before",
                others.join(", ")
            ))
        })?;
        Ok(Self {
            stack,
            flavour: None,
        })
    }
}

impl Model {
    pub fn reads(&self, variable: &str) -> bool {
        self.reads.iter().any(|name| match name.split_once('*') {
            Some((start, end)) => variable
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
            None => *name == variable,
        })
    }
}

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
    sheet.add_buffers();
    let mut needs = sheet.finish();
    if needs.per_rank.qp_count > 0 && driver.pins_queues != Some(false) && driver.ring.is_none() {
        needs
            .assumptions
            .push("the queues' own rings are left out: no formula is known for this driver".into());
    }
    Ok(needs)
}
