//! `pintop export`: a node's survey as Prometheus metrics.

mod server;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs},
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use hyper::body::Bytes;
use pintop_node::Root;

use super::Outcome;
use crate::survey::Surveyor;
use crate::{
    file::{self, Readers},
    output,
    views::metrics::metrics,
};

const PORT: &str = "9746";

/// Serves this node's use of each limit as Prometheus metrics, or writes them to a file
#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /metrics: a port on loopback, or an address such as 0.0.0.0:9746 or
    /// [::]:9746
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
    let mut read = move || metrics(surveyor.survey(), args.per_process);
    if let Some(file) = &args.textfile {
        // node_exporter runs as a user of its own, and cron's umask may be strict.
        return file::replace(file, &read(), Readers::Everybody).map(|()| Outcome::Fine);
    }
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    output::warn(&format!(
        "serving http://{}/metrics",
        listener.local_addr()?
    ));
    let mut latest: Option<(Instant, Bytes)> = None;
    let cached = move || {
        latest.take_if(|(taken, _)| taken.elapsed() >= args.cache);
        let (_, text) = latest.get_or_insert_with(|| {
            let text = read().into();
            (Instant::now(), text)
        });
        text.clone()
    };
    match server::serve(listener, cached).context("cannot start the server")? {}
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    if let Some(port) = text
        .strip_prefix(':')
        .filter(|port| port.parse::<u16>().is_ok())
    {
        return Err(format!(
            "write {port} for loopback, or 0.0.0.0:{port} for every interface"
        ));
    }
    let found = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}; write PORT or HOST:PORT"))?
        .next();
    found.ok_or_else(|| "that host has no address".into())
}
