//! `cargo xtask`. Each task installs what it lacks, on Debian 12.

mod adapters;
mod arm;
mod bench;
mod browser;
mod demo;
mod dist;
mod fuzz;
mod gpu_jobs;
mod guests;
mod harvest;
mod installed;
mod lab_tests;
mod lint;
mod packages;
mod paths;
mod recordings;
mod setup;
mod stage;
mod suite;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
enum Task {
    /// Shows a real MPI job dying of a limit, the diagnosis, and the same job finishing
    Demo,
    /// Runs every check and test, those in the lab included
    Test,
    /// Runs the formatter's check and the linters
    Lint,
    /// Runs jobs in the lab, and tests their pages in Chromium; screenshots land in target/lab-out
    Browser,
    /// Runs the lab's tests whose names contain FILTER, and shows all their output; or all of them
    LabTest {
        filter: Option<String>,
        #[command(flatten)]
        machine: vm::Machine,
    },
    /// Runs a shell command as root in the lab; files written to /run/out land in target/lab-out
    Lab {
        command: String,
        /// Uses pintop and the test programs as they were last built
        #[arg(long)]
        no_build: bool,
        #[command(flatten)]
        machine: vm::Machine,
    },
    /// Runs the lab's slow tests whose names contain FILTER, and renews their recordings; `arm`
    /// stands for those in the Arm guests
    Stress {
        filter: Option<String>,
        /// How many guests run at once
        #[arg(long, default_value_t = 2)]
        guests: usize,
    },
    /// Fuzzes the parsers of uverbs commands, netlink, records and logs
    Fuzz {
        /// For each parser
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
    /// Tries `explain` on every error that a library can print; the lists land in target/harvest
    Harvest(harvest::Args),
    /// Builds the wheel, the tarball, the .deb and the RPM in target/dist
    Dist,
    /// Installs pintop from each of those and from a git URL, and tries each in the lab
    DistTest,
    /// Measures every figure in docs/benchmarks.md, or one group of them
    Bench {
        group: Option<String>,
        /// Leaves out the parts that need the lab
        #[arg(long)]
        host_only: bool,
    },
}

fn main() -> Result<ExitCode> {
    let task = Task::parse();
    let sh = &Shell::new()?;
    sh.change_dir(paths::checkout());
    match task {
        Task::Demo => demo::run(sh)?,
        Task::Test => suite::all()?,
        Task::Stress { filter, guests } => {
            let filter = filter.unwrap_or_default();
            if filter != "arm" {
                lab_tests::stress(sh, &filter, guests)?;
            }
            if matches!(&*filter, "" | "arm") {
                arm::test(sh)?;
            }
        }
        Task::Fuzz { seconds } => fuzz::run(sh, seconds)?,
        Task::Harvest(args) => harvest::run(sh, &args)?,
        Task::Dist => dist::build(sh)?,
        Task::DistTest => installed::packages(sh)?,
        Task::Lint => lint::all(sh)?,
        Task::Browser => browser::by_itself(sh)?,
        Task::LabTest { filter: None, .. } => lab_tests::all(sh)?,
        Task::LabTest {
            filter: Some(filter),
            machine,
        } => lab_tests::some(sh, &filter, machine)?,
        Task::Lab {
            command,
            no_build,
            machine,
        } => {
            let stage = match (machine.is_arm(), no_build) {
                (true, true) => stage::directory(sh, "arm")?,
                (true, false) => arm::stage(sh)?,
                (false, true) => stage::directory(sh, "lab")?,
                (false, false) => stage::build(sh, "lab")?,
            };
            return Ok(machine.run(sh, &stage, &command)?.into());
        }
        Task::Bench { group, host_only } => bench::run(sh, group.as_deref(), host_only)?,
    }
    Ok(ExitCode::SUCCESS)
}
