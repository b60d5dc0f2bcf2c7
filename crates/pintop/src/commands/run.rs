//! `pintop run`

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use pintop_core::{
    fit::Fit,
    launch::{Environment, Identity},
    torchrun::Torchrun,
    units::Pid,
};
use pintop_trace::{Settings, launch};

use super::fit;
use crate::{output, views};

/// Runs a command, and says which limit it hit if it fails
///
/// Put it between the launcher and your program: mpirun pintop run -- ./app
///
/// It becomes the command, so signals and the exit status are the command's own. It leaves a record for `pintop report`.
#[derive(clap::Args)]
pub struct Args {
    /// The directory for the job's records; %j is the job's id and %u the user's name
    #[arg(long, value_name = "DIR", default_value = "pintop-%j")]
    out: PathBuf,
    /// First raise the soft memlock limit, and bound UCX's cache, or NCCL's buffers, to each rank's share
    #[arg(long)]
    fit: bool,
    /// How long use must keep growing toward a limit before a warning
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::duration)]
    warn_after: std::time::Duration,
    /// A shell command to run at that warning, once on each node; it gets PINTOP_CAUSE and
    /// PINTOP_MESSAGE
    #[arg(long, value_name = "COMMAND")]
    on_warning: Option<OsString>,
    /// A shell command to run when an error is diagnosed, once for each cause on each node; it gets
    /// the same variables
    #[arg(long, value_name = "COMMAND")]
    on_error: Option<OsString>,
    /// End a rank whose calls have failed for 5 s on a confirmed limit, instead of letting it retry
    #[arg(long)]
    abort_on_error: bool,
    /// Say who is holding the job up once its ranks have stood still for this long, and run --on-error
    #[arg(long, value_name = "TIME", value_parser = super::flags::time)]
    stuck_after: Option<std::time::Duration>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub const SYMBOLIZER: &str = "name-frames";

pub fn run(args: Args) -> Result<super::Outcome> {
    let lossy = |text: OsString| text.to_string_lossy().into_owned();
    let environment: Environment = std::env::vars_os()
        .map(|(name, value)| (lossy(name), lossy(value)))
        .collect();
    let identity = pintop_trace::identify(Pid(std::process::id()), &environment);
    let words: Vec<String> = args.command.iter().cloned().map(lossy).collect();
    let torchrun = Torchrun::of(&words, &environment);
    let directory = expanded(&args.out, &job_name(&identity, torchrun.as_ref()));
    let fit = if args.fit {
        fit::for_command(&args.command[0], &environment, &identity, torchrun.as_ref())
    } else {
        Fit::default()
    };
    if identity.rank.is_none_or(|rank| rank == 0) {
        fit.lines
            .iter()
            .for_each(|line| output::warn(&format!("--fit: {line}")));
    }

    if Path::new(&args.command[0])
        .file_name()
        .is_some_and(|name| name == "srun")
    {
        output::warn(
            "the ranks that srun starts are not traced; write `srun pintop run -- PROGRAM`",
        );
    }

    let options = launch::Options {
        command: args.command,
        identity,
        settings: Settings {
            directory: Some(directory.into()),
            is_spooled: super::site::is_tracing(&environment),
            warn_after: args.warn_after,
            on_warning: args.on_warning,
            on_error: args.on_error,
            aborts_on_error: args.abort_on_error,
            stuck_after: args.stuck_after,
        },
        variables: fit.settings.into_iter().collect(),
        memlock: fit.memlock.map(|cap| cap.finite()),
        is_coloured: anstream::stderr().current_choice() != anstream::ColorChoice::Never,
    };
    std::process::exit(launch::exec(&options, output::warn).into())
}

/// The collector, which `run` or a site's library starts.
pub fn collect() -> Result<super::Outcome> {
    pintop_trace::collector::serve(SYMBOLIZER, |notice, place, is_coloured| {
        let text = views::notice::notice(notice, place);
        match is_coloured {
            true => text,
            false => anstream::adapter::strip_str(&text).to_string(),
        }
    })?;
    Ok(super::Outcome::Fine)
}

/// The job's id as part of a file name.
fn job_name(identity: &Identity, torchrun: Option<&Torchrun>) -> String {
    let id = identity.job.clone().or(identity.launch.clone());
    let id = id.or_else(|| torchrun?.shared_name());
    let id = id.unwrap_or_else(|| std::process::id().to_string());
    id.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-")
}

/// Fills in `%j`, `%u` and `%%`. Any other `%` stays as it is.
fn expanded(pattern: &Path, job: &str) -> PathBuf {
    let user = || pintop_node::process::user_name(rustix::process::getuid().as_raw());
    let (mut path, mut rest) = (Vec::new(), pattern.as_os_str().as_bytes());
    while let [first, after @ ..] = rest {
        let (piece, length) = match (first, after.first()) {
            (b'%', Some(b'j')) => (job.as_bytes().to_vec(), 2),
            (b'%', Some(b'u')) => (user().into_bytes(), 2),
            (b'%', Some(b'%')) => (vec![b'%'], 2),
            _ => (vec![*first], 1),
        };
        path.extend(piece);
        rest = &rest[length..];
    }
    OsString::from_vec(path).into()
}
