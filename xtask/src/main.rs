//! `cargo xtask`. Each task installs what it lacks, on Debian 12.

mod adapters;
mod browser;
mod demo;
mod dist;
mod installed;
mod packages;
mod setup;
mod stage;
mod stress;
mod suite;
mod vm;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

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
    /// Runs the lab's slow tests whose names contain FILTER
    Stress { filter: Option<String> },
    /// Fuzzes the parsers of uverbs commands, netlink, records and logs
    Fuzz {
        /// For each parser
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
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

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the checkout")
}

fn target() -> PathBuf {
    checkout().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

fn main() -> Result<ExitCode> {
    let task = Task::parse();
    let sh = &Shell::new()?;
    sh.change_dir(checkout());
    match task {
        Task::Demo => demo::run(sh)?,
        Task::Test => suite::all(sh)?,
        Task::Stress { filter } => stress::in_the_lab(sh, &filter.unwrap_or_default())?,
        Task::Fuzz { seconds } => stress::fuzz(sh, seconds)?,
        Task::Dist => dist::build(sh)?,
        Task::DistTest => installed::packages(sh)?,
        Task::Lint => suite::lint(sh)?,
        Task::Browser => browser::by_itself(sh)?,
        Task::LabTest { filter: None, .. } => {
            setup::for_tests(sh)?;
            suite::in_the_lab(sh, &stage::build(sh, "lab")?)?;
        }
        Task::LabTest {
            filter: Some(filter),
            machine,
        } => suite::some(sh, &filter, &machine)?,
        Task::Lab {
            command,
            no_build,
            machine,
        } => {
            let stage = if no_build {
                stage::directory(sh, "lab")?
            } else {
                stage::build(sh, "lab")?
            };
            return Ok(machine.run(sh, &stage, &command)?.into());
        }
        Task::Bench { group, host_only } => suite::bench(sh, group.as_deref(), host_only)?,
    }
    Ok(ExitCode::SUCCESS)
}
