//! What each stack's model supplies.

use super::{error::Error, job::Job, sheet::Sheet};
use crate::{stack_id::StackId, version::Version};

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
