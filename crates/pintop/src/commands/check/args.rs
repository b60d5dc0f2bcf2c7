//! The options of `check`.

use std::{path::PathBuf, time::Duration};

use clap::builder::PossibleValuesParser;
use pintop_core::{checks::Check, units::Bytes};

use crate::{
    commands::flags::{launcher, time},
    fleet::hosts,
};

/// Whether nodes are fit for an RDMA job, and alike
///
/// Shows the limits that ranks really get and who set them, and tests each adapter below MPI. A
/// rank has its limits from its launcher and not from your shell, so go through the one that the
/// job will use:
///
/// pintop check --via 'srun -N 200'
#[derive(clap::Args)]
pub struct Args {
    /// Judge and compare saved snapshots instead of this node
    #[arg(value_name = "FILE", conflicts_with_all = ["via", "pid", "probe"])]
    pub files: Vec<PathBuf>,
    /// Check every node that this command reaches: srun, mpirun, pdsh or ssh, with its options
    #[arg(long, value_name = "LAUNCHER", value_parser = launcher)]
    pub via: Option<String>,
    /// Also move data between the nodes on every rail, and name the ports that fail
    #[arg(long, requires = "via")]
    pub pairs: bool,
    /// Also time the pairs, and name slow ports and paths; loads the fabric, so use idle nodes
    #[arg(long, requires = "pairs")]
    pub bandwidth: bool,
    /// The nodes that must answer, such as node[001-200], where the launcher does not tell
    #[arg(long, value_name = "LIST", requires = "via", value_parser = hosts::expand)]
    pub nodes: Option<std::vec::Vec<String>>,
    /// Where pintop is on the nodes [default: where it is here]
    #[arg(long, value_name = "PATH", requires = "via")]
    pub remote_path: Option<String>,
    /// The limits of this running rank or daemon, instead of pintop's own
    #[arg(long, conflicts_with_all = ["via", "probe"])]
    pub pid: Option<u32>,
    /// Try to register this much on each adapter, such as 64G; stops before memory runs short
    #[arg(long, value_name = "SIZE")]
    pub probe: Option<Bytes>,
    /// Write the snapshots to a file, for `plan`, `explain` or an admin
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Fail on any difference from this known-good snapshot
    #[arg(long, value_name = "FILE")]
    pub expect: Option<PathBuf>,
    /// Silence a check, by the id in its brackets; may be repeated
    #[arg(
        long,
        value_name = "CAUSE",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(Check::ids()))]
    pub ignore: Vec<String>,
    /// Give up after this long without progress
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time)]
    pub timeout: Duration,
    /// Give up after this long in the scheduler's queue
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = time)]
    pub queue_timeout: Duration,
    /// Show every finding and every host, past one screen
    #[arg(long)]
    pub all: bool,
    /// Also draw the nodes and pairs on a page: one file, which works offline; `-` prints it
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Print the answer as JSON
    #[arg(long)]
    pub json: bool,
    /// Answer a `pintop check --via`
    #[arg(long, hide = true)]
    pub answer: bool,
    /// After answering, wait to take part in `--pairs`
    #[arg(long, hide = true, requires = "answer")]
    pub listen: bool,
}

impl Args {
    pub fn skips_loopback(&self) -> bool {
        self.ignore.iter().any(|id| id == Check::Loopback.id())
    }
}
