//! `pintop plan`

mod runs;
mod site;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use pintop_core::{
    plan::{self, Buffers, Choice, Job, Pattern, Plan, Projection},
    stacks::{Stack, StackId},
};
use schemars::JsonSchema;
use serde::Serialize;
use site::{Limit, Sites};

use super::Outcome;
use crate::{output, views};

/// Will a job fit? Its QPs, regions and pinned memory against each limit, before it runs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintop plan --stack ucx@1.18 --device mlx5 --nodes 64 --ppn 64 --set UCX_TLS=rc,sm,self
  pintop plan --stack ucx@1.6 --device mlx4 --nodes 9 --ppn 2 --buffers 52GB/128KiB
  pintop plan --from run-16/ run-64/ --nodes 512")]
pub struct Args {
    /// ucx, openib, mvapich2, libfabric, intel-mpi, mpich, psm, psm2 or nccl, with @VERSION if you
    /// know it
    #[arg(long, value_name = "NAME[@VERSION]", required_unless_present = "from")]
    stack: Option<Choice>,
    /// A driver (mthca, mlx4, mlx5, qib, hfi1, efa, bnxt_re, irdma, rxe, siw), `local` or the name
    /// of a device of this node, or a file from `pintop check --save` [default: local, or that
    /// of the runs]
    #[arg(long)]
    device: Option<String>,
    /// Nodes in the job
    #[arg(long, value_name = "N")]
    nodes: u64,
    /// Ranks on each node [default with --from: as in the largest run]
    #[arg(long, value_name = "N", required_unless_present = "from")]
    ppn: Option<u64>,
    /// all-to-all, neighbours:K, or collectives (trees and rings only) [default: all-to-all, or
    /// that of the runs]
    #[arg(long)]
    pattern: Option<Pattern>,
    /// One of the stack's own variables; the environment is not read
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// The buffers that each rank sends from, such as 52GB/128KiB
    #[arg(long, value_name = "TOTAL/EACH")]
    buffers: Option<Buffers>,
    /// Adapters in each node, with the ranks spread evenly over them
    #[arg(long, value_name = "N", default_value_t = 1)]
    adapters: u64,
    /// Ports of its adapter that each rank uses
    #[arg(long, value_name = "N", default_value_t = 1)]
    ports: u64,
    /// A limit that you know: memlock, ram, max-mr, max-qp, max-cq, max-srq or hw-contexts
    #[arg(long, value_name = "NAME=VALUE")]
    limit: Vec<Limit>,
    /// A module parameter of the driver, such as log_num_mtt=24
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    param: Vec<(String, String)>,
    /// Project from smaller jobs: directories or files that `pintop run` wrote
    #[arg(long, value_name = "RECORD", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    #[serde(flatten)]
    pub plan: Plan,
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.trim().is_empty())
        .context("write NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

pub fn run(args: Args) -> Result<Outcome> {
    let mut notes = Vec::new();
    let projection = match &args.from[..] {
        [] => None,
        paths => Some(Projection::new(
            runs::load(paths, args.stack, &mut notes)?,
            args.pattern,
        )?),
    };
    let largest_run = projection.as_ref().map(Projection::largest_run);
    let mut sites = match (&args.device, largest_run) {
        (None, Some(run)) => Sites::of(run.site.clone()),
        (device, _) => Sites::find(device.as_deref().unwrap_or("local"))?,
    };
    sites.amend(&args.param, &args.limit)?;

    let mut job = match (largest_run, args.stack) {
        (Some(run), _) => run.job.clone(),
        (None, Some(Choice { stack, flavour })) => {
            let installed = sites.ucx.filter(|_| stack.id == StackId::Ucx);
            let job = Job::new(
                Stack {
                    version: stack.version.or(installed),
                    ..stack
                },
                1,
                1,
                Pattern::AllToAll,
            );
            flavour
                .into_iter()
                .fold(job, |job, flavour| flavour.apply(job))
        }
        (None, None) => bail!("name a stack with --stack"),
    };
    (job.nodes, job.adapters, job.ports, job.buffers) =
        (args.nodes, args.adapters, args.ports, args.buffers);
    (job.ppn, job.pattern) = (
        args.ppn.unwrap_or(job.ppn),
        args.pattern.unwrap_or(job.pattern),
    );
    for (name, value) in args.set {
        set(&mut job, name, value, &mut notes);
    }

    let site = sites.choose(&job, &mut notes);
    let mut plan = plan::plan(&job, site, projection.as_ref())?;
    plan.needs.assumptions.extend(notes);
    let outcome = Outcome::problem_if(plan.fits == Some(false));
    if args.json {
        output::print_json(&Answer { plan })
    } else {
        output::print(&views::plan::plan(&plan))
    }?;
    Ok(outcome)
}

/// Open MPI's parameters may be written as for `--mca`, without their prefix.
fn set(job: &mut Job, name: String, value: String, notes: &mut Vec<String>) {
    let reads = |name: &String| job.stack.is_some_and(|stack| stack.id.model().reads(name));
    match [format!("OMPI_MCA_{name}"), name.clone()]
        .into_iter()
        .find(reads)
    {
        Some(name) => drop(job.settings.insert(name, value)),
        None => {
            let note = format!("{name} is not in the formulas, and changes nothing here");
            output::warn(&note);
            notes.push(note);
        }
    }
}
