//! `pintop run`

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use pintop_core::{
    evidence::{Evidence, Holder},
    finding::Finding,
    fit::{Fit, fit},
    launch::{Environment, Identity},
    stacks::{Stack, StackId},
    units::Pid,
};
use pintop_node::{Root, devices, netlink::Netlink, ucx::installed_ucx};
use pintop_trace::{Notice, parent};

use crate::{output, views};

/// Runs a command, and says which limit it hit if it fails
///
/// Put it between the launcher and your program: mpirun pintop run -- ./app
///
/// It ends as the command did, and leaves a record for `pintop report`.
#[derive(clap::Args)]
pub struct Args {
    /// The directory for the job's records [default: pintop-<job id>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// First raise the soft memlock limit, and bound the registration cache to this rank's share
    #[arg(long)]
    fit: bool,
    /// How long use must keep growing toward a limit before a warning
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::duration)]
    warn_after: std::time::Duration,
    /// A shell command to run at that warning, once on each node; it gets PINTOP_CAUSE and
    /// PINTOP_MESSAGE
    #[arg(long, value_name = "COMMAND")]
    on_warning: Option<OsString>,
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
    let identity = parent::identify(&environment);
    let directory = args.out.unwrap_or_else(|| default_directory(&identity));
    let fit = if args.fit {
        fitted(&identity, &args.command[0], &environment)
    } else {
        Fit::default()
    };
    if identity.rank.is_none_or(|rank| rank == 0) {
        fit.lines
            .iter()
            .for_each(|line| output::warn(&format!("--fit: {line}")));
    }

    let options = parent::Options {
        command: args.command,
        identity,
        directory: directory.clone(),
        warn_after: args.warn_after.as_secs_f64(),
        variables: fit.settings.into_iter().collect(),
        memlock: fit.memlock.map(|cap| cap.finite()),
        symbolizer: SYMBOLIZER,
    };
    let has_record = AtomicBool::new(true);
    let announce = move |notice: Notice| {
        let is_saved =
            has_record.fetch_and(!matches!(notice, Notice::Unsaved(_)), Ordering::Relaxed);
        let text = views::notice::notice(&notice, is_saved.then_some(&directory));
        // One write, so that other ranks' lines cannot come between ours.
        let plain = anstream::adapter::strip_str(&text).to_string();
        let is_coloured = anstream::stderr().current_choice() != anstream::ColorChoice::Never;
        let _ = io::stderr().write_all(if is_coloured {
            text.as_bytes()
        } else {
            plain.as_bytes()
        });
        if let (Notice::Forecast(finding), Some(command)) = (&notice, &args.on_warning) {
            on_warning(command, finding);
        }
    };
    parent::end_as(parent::run(options, announce))
}

fn default_directory(identity: &Identity) -> PathBuf {
    let id = identity
        .job
        .clone()
        .or(identity.launch.clone())
        .unwrap_or_else(|| std::process::id().to_string());
    format!(
        "pintop-{}",
        id.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-")
    )
    .into()
}

fn fitted(identity: &Identity, program: &OsString, environment: &Environment) -> Fit {
    let root = Root::live();
    let mut base = Evidence {
        node: root.node(),
        ..Evidence::default()
    };
    base.process = root
        .process(Pid(std::process::id()))
        .evidence()
        .unwrap_or_default();
    let version = installed_ucx(&root, Some(program), environment);
    base.process.stacks = vec![Stack {
        id: StackId::Ucx,
        version,
    }];
    // Where the launcher does not say, or is itself the command, every processor may get a rank.
    base.node.ranks = identity.local_ranks.or(Some(
        root.processors().min(identity.ranks.unwrap_or(u32::MAX)),
    ));
    base.job.ranks = identity.ranks.map(u64::from);
    let names = root.device_names();
    let netlink = (!names.is_empty()).then(|| Netlink::open().ok()).flatten();
    // The drivers' usual sizes will do: asking takes a context, which every rank would want at
    // once.
    let on_device = |name: &String| {
        let device = root.device(name);
        let taken = netlink.as_ref().map(|netlink| Holder {
            objects: devices::count(netlink, &device),
            ..Holder::default()
        });
        Evidence {
            device: Some(device),
            holders: taken.into_iter().collect(),
            ..base.clone()
        }
    };
    fit(if names.is_empty() {
        vec![base.clone()]
    } else {
        names.iter().map(on_device).collect()
    })
}

fn on_warning(script: &OsString, finding: &Finding) {
    let mut command = Command::new("/bin/sh");
    command
        .arg("-c")
        .arg(script)
        .env("PINTOP_CAUSE", finding.cause.id())
        .env("PINTOP_MESSAGE", finding.summary());
    parent::restore_inherited(command.stdin(Stdio::null()));
    let waited = std::thread::Builder::new().spawn(move || match command.status() {
        Ok(status) if status.success() => {}
        Ok(status) => output::warn(&format!("the --on-warning command ended with {status}")),
        Err(error) => output::warn(&format!("cannot run the --on-warning command: {error}")),
    });
    waited
        .err()
        .iter()
        .for_each(|error| output::warn(&format!("cannot run the --on-warning command: {error}")));
}
