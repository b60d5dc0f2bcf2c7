//! Reaches RAS, on loopback only.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use pintop_core::evidence::RankProcess;

use super::{super::sockets, answer::RasAnswer};
use crate::root::{Root, field};

const USUAL_PORT: u16 = 28028;
/// RAS waits this many seconds for a process that does not answer it.
const ITS_TIMEOUT: u64 = 2;
const MAX_WAIT: Duration = Duration::from_secs(ITS_TIMEOUT + 3);
const LARGEST_ANSWER: u64 = 256 << 20;
/// The user's jobs on a node share the port, and the kernel picks which one answers.
const MOST_TRIES: usize = 6;

/// `None` unless one of these ranks listens on loopback, and the answer is about them.
pub fn ask_ras(root: &Root, ranks: &[RankProcess]) -> Option<RasAnswer> {
    let first = root.process(ranks.first()?.pid);
    if root.link(&first.file("ns/net")) != root.link("/proc/self/ns/net") {
        return None;
    }
    let port = match first.environment().ok()?.get("NCCL_RAS_ADDR") {
        Some(address) => address.rsplit(':').next()?.parse().ok()?,
        None => USUAL_PORT,
    };
    let files = ranks
        .iter()
        .flat_map(|it| root.process(it.pid).open_files());
    let inodes = Vec::from_iter(files.filter_map(|it| sockets::inode_of(&it)));
    let listeners = sockets::all(first)
        .into_iter()
        .filter(|it| it.is_listening && it.local.port() == port);
    let (own, others): (Vec<_>, Vec<_>) = listeners.partition(|it| inodes.contains(&it.inode));
    let address = match own.first()?.local {
        any if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, port).into(),
        local => local.ip().is_loopback().then_some(local)?,
    };
    // In a container, NCCL knows a process by another number.
    let own_pid = |it: &RankProcess| {
        let status = root.process(it.pid).text("status").unwrap_or_default();
        let inner =
            field(&status, "NSpid").and_then(|it| it.split_whitespace().last()?.parse().ok());
        (it.rank, inner.unwrap_or(it.pid.0))
    };
    let ours: Vec<_> = ranks.iter().map(own_pid).collect();
    let mut answers = (0..MOST_TRIES).map_while(|_| exchange(address));
    answers.find(|it| it.is_about(&ours) || it.is_text() && others.is_empty())
}

fn exchange(address: SocketAddr) -> Option<RasAnswer> {
    let deadline = Instant::now() + MAX_WAIT;
    let socket = TcpStream::connect_timeout(&address, MAX_WAIT).ok()?;
    let mut reader = BufReader::new((&socket).take(LARGEST_ANSWER));
    let mut read_line = |text: &mut String| {
        socket
            .set_read_timeout(Some(deadline.checked_duration_since(Instant::now())?))
            .ok()?;
        reader.read_line(text).ok()
    };
    let mut ask = |request: &str| {
        let mut line = String::new();
        (&socket)
            .write_all(format!("{request}\n").as_bytes())
            .ok()?;
        read_line(&mut line).map(|_| line)
    };
    ask("CLIENT PROTOCOL 2").filter(|it| it.starts_with("SERVER PROTOCOL"))?;
    ask(&format!("TIMEOUT {ITS_TIMEOUT}"))?;
    let has_json = ask("SET FORMAT json")?.starts_with("OK");
    let mut text = ask("VERBOSE STATUS")?;
    while read_line(&mut text)? > 0 {}
    match has_json {
        true => RasAnswer::from_json(&text),
        false => Some(RasAnswer::from_text(&text)),
    }
}
