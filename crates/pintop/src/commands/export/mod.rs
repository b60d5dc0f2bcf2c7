//! `pintop export`: a node's survey as Prometheus metrics.

mod server;

use std::{
    fs::Permissions,
    io::Write,
    net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use pintop_node::{Root, survey::Surveyor};

use super::Outcome;
use crate::{output, views::metrics::metrics};

const PORT: &str = "9746";

/// Serves this node's use of each limit as Prometheus metrics, or writes them to a file
#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /metrics: a port on loopback, or an address such as 0.0.0.0:9746 or [::]:9746
    #[arg(long, value_name = "[HOST:]PORT", value_parser = address)]
    #[arg(default_value = PORT, num_args = 0..=1, default_missing_value = PORT)]
    listen: SocketAddr,
    /// Write the metrics once, atomically, for node_exporter's textfile collector; `-` prints them
    #[arg(long, value_name = "FILE", conflicts_with_all = ["listen", "cache"])]
    textfile: Option<PathBuf>,
    /// Add series for each process, labelled by pid
    #[arg(long)]
    per_process: bool,
    /// Scrapes within this time share one reading of the node
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = super::duration)]
    cache: Duration,
}

pub fn run(args: Args) -> Result<Outcome> {
    let mut surveyor = Surveyor::new(Root::live());
    let mut read = || metrics(surveyor.survey(), args.per_process);
    match &args.textfile {
        Some(file) if file.as_os_str() == "-" => output::print(&read())?,
        Some(file) => replace(file, &read()).with_context(|| format!("cannot write {}", file.display()))?,
        None => {
            let listener = TcpListener::bind(args.listen)
                .with_context(|| format!("cannot listen on {}", args.listen))?;
            output::warn(&format!("serving http://{}/metrics", listener.local_addr()?));
            let mut latest: Option<(Instant, Rc<str>)> = None;
            let cached = || {
                latest.take_if(|(taken, _)| taken.elapsed() >= args.cache);
                let (_, text) = latest.get_or_insert_with(|| {
                    let text = read().into();
                    (Instant::now(), text)
                });
                text.clone()
            };
            server::serve(&listener, cached).context("cannot go on serving")?;
        }
    }
    Ok(Outcome::Fine)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    if let Some(port) = text.strip_prefix(':').filter(|port| port.parse::<u16>().is_ok()) {
        return Err(format!("write {port} for loopback, or 0.0.0.0:{port} for every interface"));
    }
    let found = text.to_socket_addrs().map_err(|error| format!("{error}; write PORT or HOST:PORT"))?.next();
    found.ok_or_else(|| "that host has no address".into())
}

/// A reader finds the old text or the new. The draft does not end in `.prom`, so node_exporter skips it.
fn replace(file: &Path, text: &str) -> Result<()> {
    // A rename would put a file in the place of a link or a device.
    let file = &file.canonicalize().or_else(|_| std::path::absolute(file))?;
    ensure!(file.is_file() || !file.exists(), "it is not a regular file; `--textfile -` prints the metrics");
    let mut draft = tempfile::Builder::new().prefix(".pintop").tempfile_in(file.parent().unwrap_or(file))?;
    // node_exporter runs as a user of its own, and cron's umask may be strict.
    let permissions = file.metadata().map_or(Permissions::from_mode(0o644), |old| old.permissions());
    draft.as_file().set_permissions(permissions)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(file).map_err(|failed| failed.error)?;
    Ok(())
}
