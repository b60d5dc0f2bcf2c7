//! Checks the node that pintop runs on.

use anyhow::{Result, anyhow};
use pintop_core::{causes::memlock, evidence::Snapshot, units::Pid};
use pintop_node::{
    Root,
    snapshot::{self, Options},
};

use super::args::Args;

/// Calls `advanced` whenever the work moves on.
pub fn snapshot(args: &Args, advanced: impl FnMut()) -> Result<Snapshot> {
    let options = Options {
        pid: args.pid.map(Pid),
        loopback: !args.skips_loopback(),
        probe: args.probe,
        step_timeout: args.timeout,
    };
    let mut snapshot =
        snapshot::read(&Root::live(), options, advanced).map_err(|error| match args.pid {
            Some(pid) if error.is_gone() => {
                anyhow!("there is no process {pid}, or this user cannot see it")
            }
            _ => error.into(),
        })?;
    if let Some(origin) = &mut snapshot.process.memlock_origin {
        origin.remedies = memlock::stored_remedies(origin);
    }
    Ok(snapshot)
}
