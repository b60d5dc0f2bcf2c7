//! `pintop plan`

mod assignment;
mod runs;
mod site;

use std::path::PathBuf;

use anyhow::{Result, bail};
use assignment::Assignment;
use pintop_core::{
    model::{Buffers, Job, Pattern},
    plan::{self, Plan, Projection},
    stacks::{Choice, Chosen, StackId},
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
  pintop plan --stack nccl@2.27 --device connectx-7 --adapters 8 --nodes 512 --ppn 8 --communicators 4
  pintop plan --stack ucx@1.6 --device mlx4 --nodes 9 --ppn 2 --buffers 52GB/128KiB
  pintop plan --from run-16/ run-64/ --nodes 512")]
pub struct Args {
    /// openmpi, hpcx, ucx, openib, mvapich2, intel-mpi, mpich, libfabric, psm, psm2, nccl, rccl or
    /// nvshmem, with @VERSION if you know it
    #[arg(long, value_name = "NAME[@VERSION]", required_unless_present = "from")]
    stack: Option<Choice>,
    /// A card (connectx-7, omni-path), a driver (mthca, mlx4, mlx5, qib, hfi1, efa, bnxt_re, irdma,
    /// rxe, siw), `local` or the name of a device of this node, or a file from `pintop check
    /// --save` [default: local, or that of the runs]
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
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Assignment>,
    /// The buffers that each rank sends from, such as 52GB/128KiB
    #[arg(long, value_name = "TOTAL/EACH")]
    buffers: Option<Buffers>,
    /// Adapters in each node [default: those of the node, snapshot or runs, or else 1]
    #[arg(long, value_name = "N")]
    adapters: Option<u64>,
    /// NCCL communicators that each rank belongs to
    #[arg(long, value_name = "N", default_value_t = 1)]
    communicators: u64,
    /// Ports of each adapter that a rank uses
    #[arg(long, value_name = "N", default_value_t = 1)]
    ports: u64,
    /// A limit that you know: memlock, ram, max-mr, max-qp, max-cq, max-srq, hw-contexts or
    /// doorbell-pages
    #[arg(long, value_name = "NAME=VALUE")]
    limit: Vec<Limit>,
    /// A module parameter of the driver, such as log_num_mtt=24
    #[arg(long, value_name = "NAME=VALUE")]
    param: Vec<Assignment>,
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

pub fn run(args: Args) -> Result<Outcome> {
    let mut notes = Vec::new();
    let projection = match &args.from[..] {
        [] => None,
        paths => Some(Projection::new(
            runs::load(paths, args.stack.as_ref(), &mut notes)?,
            args.pattern,
        )?),
    };
    let largest_run = projection.as_ref().map(Projection::largest_run);
    let mut sites = match (&args.device, largest_run) {
        (None, Some(run)) => Sites::of(run.site.clone()),
        (device, _) => Sites::find(device.as_deref().unwrap_or("local"))?,
    };
    sites.amend(&args.param, &args.limit)?;

    let job = match (largest_run, &args.stack) {
        (Some(run), _) => run.job.clone(),
        (None, Some(choice)) => job_of(choice, &sites, &mut notes)?,
        (None, None) => bail!("name a stack with --stack"),
    };
    let mut job = Job {
        nodes: args.nodes,
        ppn: args.ppn.unwrap_or(job.ppn),
        pattern: args.pattern.unwrap_or(job.pattern),
        adapters: args.adapters.unwrap_or(job.adapters),
        ports: args.ports,
        communicators: args.communicators,
        buffers: args.buffers,
        ..job
    };
    if job.communicators > 1 && job.stack.is_none_or(|stack| stack.id != StackId::Nccl) {
        ignore("--communicators", &mut notes);
    }
    for assignment in args.set {
        set(&mut job, assignment, &mut notes);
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

/// One rank of the chosen stack, with the adapters and the UCX that the site has.
fn job_of(choice: &Choice, sites: &Sites, notes: &mut Vec<String>) -> Result<Job> {
    let Chosen { mut stack, product } = choice.on(sites.driver())?;
    if product.is_some_and(|product| !product.shares_version) {
        notes.push(format!("{choice} runs on {}", stack.id.library().title));
    }
    if stack.id == StackId::Ucx {
        stack.version = stack.version.or(sites.ucx);
    }
    let job = Job {
        adapters: sites.adapters(),
        ..Job::new(stack, 1, 1, Pattern::AllToAll)
    };
    Ok(product
        .into_iter()
        .fold(job, |job, product| product.apply(job)))
}

/// Open MPI's parameters may be written as for `--mca`, without their prefix.
fn set(job: &mut Job, Assignment { name, value }: Assignment, notes: &mut Vec<String>) {
    let reads = |name: &String| job.stack.is_some_and(|stack| stack.id.model().reads(name));
    match [format!("OMPI_MCA_{name}"), name.clone()]
        .into_iter()
        .find(reads)
    {
        Some(name) => drop(job.settings.insert(name, value)),
        None => ignore(&name, notes),
    }
}

fn ignore(what: &str, notes: &mut Vec<String>) {
    let note = format!("{what} is not in the formulas, and changes nothing here");
    output::warn(&note);
    notes.push(note);
}
