//! What each stack's model supplies.

use super::{calculation::Calculation, error::Error, job::Job, settings::Settings};
use crate::{drivers::Driver, stack_id::StackId, version::Version};

pub struct Model {
    /// The version whose formulas are used if none is given.
    pub newest: Option<Version>,
    pub estimate: fn(&mut Calculation) -> Result<(), Error>,
    /// Other settings worth computing for a job that has these, the least costly first. Those that
    /// `estimate` refuses are dropped.
    pub changes: fn(Version, Settings) -> Vec<Change>,
    /// Settings that stand for the least that the library may choose by itself, where `estimate` has
    /// to guess that choice.
    pub at_its_least: &'static str,
    /// The variables that `estimate` reads, with `*` for any text.
    pub reads: &'static [&'static str],
    pub products: &'static [Product],
}

pub struct Change {
    /// Changes with one title are degrees of the same thing, the mildest first.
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

/// Something that users know by name and that runs on a stack, such as Intel MPI on libfabric.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub names: &'static [&'static str],
    /// What it sets by itself, written `NAME=VALUE NAME=VALUE`.
    pub settings: &'static str,
    /// Whether its version numbers are the stack's.
    pub shares_version: bool,
    /// Whether that version of it takes this stack on that driver. Several stacks may list it.
    pub runs_on_it: fn(Option<Version>, &Driver) -> bool,
}

impl Product {
    /// One that always runs on the stack, sets nothing, and has version numbers of its own.
    pub const fn named(names: &'static [&'static str]) -> Self {
        Self {
            names,
            settings: "",
            shares_version: false,
            runs_on_it: |_, _| true,
        }
    }

    pub const fn open_mpi(runs_on_it: fn(Option<Version>, &Driver) -> bool) -> Self {
        Self {
            runs_on_it,
            ..Self::named(&["openmpi", "open-mpi", "ompi"])
        }
    }

    /// Adds its settings. The job's own win.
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
