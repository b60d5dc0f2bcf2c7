//! The options of `stuck`.

use std::time::Duration;

use crate::commands::flags::{duration, launcher, time};

/// Says where each rank of a running job is, and who is holding it up
///
/// It looks at your jobs on this node for a few seconds, and needs no `pintop run`. For a job on
/// several nodes:
///
/// pintop stuck --job 4242
#[derive(clap::Args)]
pub struct Args {
    /// Ranks, or their launcher [default: all your jobs on this node]
    #[arg(value_name = "PID", conflicts_with_all = ["job", "via"])]
    pub pids: Vec<u32>,
    /// Look at all nodes of this Slurm job, through `srun --overlap`; with --via, only choose the job
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Look at every node that this command reaches: pdsh, mpirun or srun, with its options
    #[arg(long, value_name = "LAUNCHER", value_parser = launcher)]
    pub via: Option<String>,
    /// How long to look; 0 looks once, and only shows where the ranks are
    #[arg(long = "for", value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub time: Duration,
    /// Give up on a node after this long without a word from any
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = time)]
    pub timeout: Duration,
    /// Where pintop is on the nodes [default: where it is here]
    #[arg(long, value_name = "PATH")]
    pub remote_path: Option<String>,
    /// Print the answer as JSON
    #[arg(long)]
    pub json: bool,
    /// Answer a `pintop stuck --via`
    #[arg(long, hide = true)]
    pub answer: bool,
}
