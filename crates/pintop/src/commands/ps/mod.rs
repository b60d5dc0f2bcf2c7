//! `pintop ps`: how much is pinned right now.

pub mod answer;
mod select;

pub use answer::Answer;
use pintop_node::Root;
pub use select::{Selection, Sort};

use super::Outcome;
use crate::survey::Surveyor;
use crate::{output, views};

/// Lists the processes that pin memory or hold RDMA objects, by job
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let survey = Surveyor::new(Root::live()).survey();
    let jobs = args.selection.arrange(&survey.processes);
    if args.json {
        output::print_json(&Answer::new(&survey, &jobs))?;
    } else {
        output::print(&views::ps::survey(
            &survey,
            &jobs,
            args.selection.is_filtered(),
        ))?;
    }
    Ok(Outcome::Fine)
}
