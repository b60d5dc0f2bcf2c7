//! The parent's table of regions, and its call sites, for `pintop maps` and `top` on a process that
//! runs under it.

use std::{
    io::{self, BufReader, BufWriter, Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    sync::Mutex,
    time::Duration,
};

use pintop_core::{
    evidence::{Frame, Site},
    units::{Address, Bytes, Pid},
};
use pintop_node::Root;
use rustix::net::sockopt::socket_peercred;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{lock, symbols::Symbols, watcher::Watcher};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

const SITES_SENT: usize = 16;

/// What is asked about a process: the byte after its pid.
const REGIONS: u8 = 0;
const SITES: u8 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub address: Address,
    pub length: Bytes,
    /// 0 for on-demand and dma-buf regions.
    pub charged: Bytes,
    pub device: Option<String>,
    /// An index into [`Table::sites`].
    pub site: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub regions: Vec<Region>,
    pub sites: Vec<Vec<Frame>>,
    /// False if events were lost.
    pub complete: bool,
}

#[derive(Serialize, Deserialize)]
struct Wire {
    regions: Vec<(u32, u64, u64, u64, u16)>,
    devices: Vec<(u32, String)>,
    sites: Vec<Vec<Frame>>,
    complete: bool,
}

fn address(parent: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("pintop-1/{parent}"))
}

/// `None` if the process is not under `pintop run`, or its parent does not answer.
fn ask<T: DeserializeOwned>(pid: Pid, question: u8) -> Option<T> {
    let environment = Root::live().process(pid).environment().ok()?;
    let parent = environment
        .get(pintop_abi::RING_VARIABLE.to_str().ok()?)?
        .split('/')
        .nth(2)?;
    let mut socket = UnixStream::connect_addr(&address(parent).ok()?).ok()?;
    // Anybody can take an abstract name.
    socket_peercred(&socket)
        .ok()
        .filter(|peer| peer.pid.as_raw_nonzero().to_string() == parent)?;
    let [a, b, c, d] = pid.0.to_ne_bytes();
    socket
        .set_read_timeout(PATIENCE)
        .and_then(|()| socket.write_all(&[a, b, c, d, question]))
        .ok()?;
    serde_json::from_reader(BufReader::new(socket)).ok()
}

/// The call sites that hold most now.
pub fn sites(pid: Pid) -> Option<Vec<Site>> {
    ask(pid, SITES)
}

pub fn regions(pid: Pid) -> Option<Table> {
    let Wire {
        regions,
        devices,
        sites,
        complete,
    } = ask(pid, REGIONS)?;
    let region = |(rdev, address, length, charged, site): (u32, u64, u64, u64, u16)| Region {
        address: Address(address),
        length: Bytes(length),
        charged: Bytes(charged),
        device: devices
            .iter()
            .find(|(known, name)| *known == rdev && !name.is_empty())
            .map(|(_, name)| name.clone()),
        site: site.into(),
    };
    Some(Table {
        regions: regions.into_iter().map(region).collect(),
        sites,
        complete,
    })
}

pub(crate) fn serve(watcher: &Mutex<Watcher>, symbols: &Symbols) {
    let Ok(listener) = address(&std::process::id().to_string())
        .and_then(|address| UnixListener::bind_addr(&address))
    else {
        return;
    };
    for socket in listener.incoming() {
        match socket {
            Ok(socket) => _ = answer(socket, watcher, symbols),
            Err(_) => std::thread::sleep(Duration::from_secs(1)),
        }
    }
}

fn answer(mut socket: UnixStream, watcher: &Mutex<Watcher>, symbols: &Symbols) -> Option<()> {
    socket_peercred(&socket)
        .ok()
        .filter(|peer| peer.uid.is_root() || peer.uid == rustix::process::geteuid())?;
    let mut request = [0; 5];
    socket
        .set_read_timeout(PATIENCE)
        .and(socket.set_write_timeout(PATIENCE))
        .and_then(|()| socket.read_exact(&mut request))
        .ok()?;
    let [pid @ .., question] = request;
    let mut watcher = lock(watcher);
    watcher.drain();
    let process = watcher.processes.get(&Pid(u32::from_ne_bytes(pid)));
    let ledger = &process
        .filter(|process| !process.ledger.holdings.is_empty())?
        .ledger;
    // Naming is slow, so the watcher is let go before it.
    let name = |stacks: Vec<&mut Vec<Frame>>| {
        symbols.learn(symbols.unknown(stacks.iter().map(|stack| &**stack)));
        stacks.into_iter().for_each(|stack| symbols.name(stack));
    };
    if question == SITES {
        let mut sites = ledger.sites.live(SITES_SENT);
        drop(watcher);
        name(sites.iter_mut().map(|site| &mut site.stack).collect());
        return send(socket, &sites);
    }
    let regions = ledger
        .regions()
        .map(|(device, address, length, charged, site)| {
            (device, address.0, length.0, charged.0, site)
        });
    let mut wire = Wire {
        regions: regions.collect(),
        devices: watcher
            .devices
            .iter()
            .map(|(rdev, device)| (*rdev, device.name.clone()))
            .collect(),
        sites: ledger
            .sites
            .all
            .iter()
            .map(|site| site.stack.clone())
            .collect(),
        complete: watcher.is_whole(),
    };
    drop(watcher);
    name(wire.sites.iter_mut().collect());
    send(socket, &wire)
}

fn send(socket: UnixStream, answer: &impl Serialize) -> Option<()> {
    let mut out = BufWriter::new(socket);
    serde_json::to_writer(&mut out, answer)
        .ok()
        .and_then(|()| out.flush().ok())
}
