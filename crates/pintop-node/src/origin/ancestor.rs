//! A process in the tree above the one in question, and its memlock limit.

use std::{fmt, fs, time::UNIX_EPOCH};

use pintop_core::{
    figure::Cap,
    units::{Bytes, Pid},
};

use crate::{process::Proc, root::number};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub soft: Cap<Bytes>,
    pub hard: Cap<Bytes>,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.soft == self.hard {
            true => write!(f, "{}", self.soft),
            false => write!(f, "{} (hard limit {})", self.soft, self.hard),
        }
    }
}

/// The process in question, or one of its ancestors.
#[derive(Clone)]
pub struct Ancestor<'a> {
    pub process: Proc<'a>,
    pub name: String,
    pub parent: Pid,
    pub uid: u32,
    /// The primary group first.
    pub groups: Vec<u32>,
    pub limit: Limit,
}

impl<'a> Ancestor<'a> {
    pub fn read(process: Proc<'a>) -> Option<Self> {
        let (status, limit) = (process.status().ok()?, process.limits().ok()?.0?);
        Some(Self {
            process,
            name: status.name,
            parent: status.parent,
            uid: status.uid,
            groups: [vec![status.gids[0]], status.supplementary_groups].concat(),
            limit: Limit {
                soft: limit.soft,
                hard: limit.hard?,
            },
        })
    }

    pub fn words(&self) -> Vec<String> {
        let arguments = self.process.arguments().unwrap_or_default();
        arguments
            .iter()
            .flat_map(|argument| argument.split_whitespace())
            .map(str::to_owned)
            .collect()
    }

    /// Whether a file has changed since this process started.
    pub fn predates(&self, file: &str) -> bool {
        let root = self.process.root;
        let compare = || {
            let since_boot = self.process.life()?.started / rustix::param::clock_ticks_per_second();
            let started = number(&root.text("/proc/stat").ok()?, "btime")? + since_boot;
            let changed = fs::metadata(root.path(file)).ok()?.modified().ok()?;
            Some(changed.duration_since(UNIX_EPOCH).ok()?.as_secs() >= started)
        };
        compare().unwrap_or(false)
    }
}

/// `bash (pid 4242)`
impl fmt::Display for Ancestor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.process.pid)
    }
}
