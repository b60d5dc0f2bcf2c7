//! `pintop site`

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use pintop_core::launch::Environment;

/// Sets up tracing for every job of a site
///
/// The Slurm task prolog and task epilog that come with pintop use it.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Writes the library that jobs preload; its file name must begin with libpintop
    Library {
        /// Where to write it, such as /usr/lib/pintop/libpintop.so
        file: PathBuf,
    },
    /// Waits until a collector has written its record, 5 s at most
    Flush {
        /// The collector's name, as the task prolog chose it
        name: String,
    },
}

pub fn run(args: Args) -> Result<super::Outcome> {
    match args.task {
        Task::Library { file } => {
            let is_named_well = pintop_abi::link::is_library(file.as_os_str().as_encoded_bytes());
            anyhow::ensure!(
                is_named_well,
                "the library's file name must begin with libpintop"
            );
            // Running jobs have the old file mapped, so it is replaced and never overwritten.
            let draft = file.with_extension("new");
            let written = fs::write(&draft, pintop_trace::library::BYTES)
                .and_then(|()| fs::rename(&draft, &file));
            written.with_context(|| format!("cannot write {}", file.display()))?;
        }
        Task::Flush { name } => pintop_trace::await_record(&name),
    }
    Ok(super::Outcome::Fine)
}

/// Whether the site traces the job that has this environment.
pub fn is_tracing(environment: &Environment) -> bool {
    let value = |name: &std::ffi::CStr| environment.get(&*name.to_string_lossy());
    value(pintop_abi::link::VARIABLE).is_some_and(|it| it.contains(" /"))
        && value(pintop_abi::link::SWITCH).is_none_or(|it| it != "off")
}
