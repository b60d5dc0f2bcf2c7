//! How one process used the network.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    net::{Ipv6Addr, SocketAddr},
};

use pintop_abi::event::{Action, Call, Peer};
use pintop_core::{
    evidence::{Device, Errno, Path, PortUse, TcpFailure, Traffic},
    units::Bytes,
};
use pintop_node::Root;

/// The devices that the job has opened, by their `st_rdev`.
pub type DeviceNames = BTreeMap<u32, Device>;

const MOST_IDS: usize = 256;

#[derive(Default)]
struct Connections {
    count: u64,
    /// Not all are address handles of the port itself.
    has_a_peer: bool,
}

#[derive(Default)]
pub struct Network {
    pub has_looked: bool,
    pub is_disconnecting: bool,
    /// Connections by `st_rdev` and port.
    connected: BTreeMap<(u32, u8), Connections>,
    pub mtus: BTreeSet<u32>,
    pub tcp_bytes: Bytes,
    tcp_failure: Option<TcpFailure>,
    /// The latest rdma_cm ids, and the peer that each was given.
    ids: VecDeque<(u32, Peer)>,
}

impl Network {
    pub fn connect(&mut self, device: u32, peer: Peer, is_own_address: impl Fn() -> bool) {
        self.mtus.extend(mtu(peer));
        let port = self.connected.entry((device, peer.local_port.max(1)));
        let port = port.or_default();
        port.count += 1;
        port.has_a_peer = port.has_a_peer || !is_own_address();
    }

    /// Each `st_rdev` and port through which it has reached a peer.
    pub fn ports(&self) -> impl Iterator<Item = (u32, u32)> {
        let used = self.connected.iter().filter(|(_, made)| made.has_a_peer);
        used.map(|((rdev, port), _)| (*rdev, u32::from(*port)))
    }

    pub fn reached_a_peer(&self) -> bool {
        self.connected.values().any(|port| port.has_a_peer)
    }

    pub fn address(&mut self, action: &Action) {
        self.ids.truncate(MOST_IDS);
        self.ids.push_front((action.handle, action.peer()));
    }

    pub fn fail_tcp(&mut self, action: &Action) {
        let peer = action.peer();
        let address = Ipv6Addr::from(peer.address).to_canonical();
        self.tcp_failure = Some(TcpFailure {
            peer: SocketAddr::new(address, peer.lid_or_port).to_string(),
            errno: Some(Errno(action.errno.into())),
        });
    }

    pub fn carry(&mut self, bytes: u64) {
        self.tcp_bytes += Bytes(bytes);
    }

    /// The way that a failed connection asked for.
    pub fn path(&self, action: &Action, device: Option<&str>) -> Path {
        let mut peer = action.peer();
        if matches!(
            action.call,
            Call::ResolveAddress | Call::ResolveRoute | Call::RdmaConnect
        ) {
            if peer.address == [0; 16] {
                let given = self.ids.iter().find(|(id, _)| *id == action.handle);
                peer = given.map_or(peer, |(_, peer)| *peer);
            }
            let address = Some(Ipv6Addr::from(peer.address)).filter(|it| !it.is_unspecified());
            return Path {
                remote_gid: address.map(|it| it.to_canonical().to_string()),
                ..Path::default()
            };
        }
        let has_gid = peer.address != [0; 16];
        let local = device
            .filter(|_| has_gid)
            .and_then(|device| own_gid(device, peer));
        Path {
            port: (peer.local_port > 0).then_some(peer.local_port.into()),
            gid_index: has_gid.then_some(peer.gid_index.into()),
            local_gid: local.map(|gid| gid.to_string()),
            remote_gid: has_gid.then(|| Ipv6Addr::from(peer.address).to_string()),
            remote_lid: (!has_gid && peer.lid_or_port > 0).then_some(peer.lid_or_port.into()),
            mtu: mtu(peer),
        }
    }

    pub fn traffic(&self, opened: impl Iterator<Item = u32>, devices: &DeviceNames) -> Traffic {
        let name = |rdev: u32| Some(devices.get(&rdev)?.name.clone()).filter(|it| !it.is_empty());
        let connected = self.connected.iter().filter_map(|((rdev, port), made)| {
            Some(PortUse {
                device: name(*rdev)?,
                port: (*port).into(),
                connections: made.count,
                only_to_itself: !made.has_a_peer,
            })
        });
        let opened: Vec<String> = opened.filter_map(name).collect();
        Traffic {
            looked_for_devices: self.has_looked || !opened.is_empty(),
            opened,
            connected: connected.collect(),
            mtus: self.mtus.clone(),
            mtus_on_the_node: BTreeSet::new(),
            tcp_bytes: Some(self.tcp_bytes),
            tcp_failure: self.tcp_failure.clone(),
            has_rdma_neighbour: false,
        }
    }
}

/// In bytes, from `enum ibv_mtu`.
fn mtu(peer: Peer) -> Option<u32> {
    (1..=5).contains(&peer.mtu).then(|| 128 << peer.mtu)
}

fn port_file(device: &str, peer: Peer, file: &str) -> Option<String> {
    let port = peer.local_port.max(1);
    Root::live().line(&format!(
        "/sys/class/infiniband/{device}/ports/{port}/{file}"
    ))
}

/// The GID from which a connection to that peer starts, if the table has that entry.
fn own_gid(device: &str, peer: Peer) -> Option<Ipv6Addr> {
    let gid = port_file(device, peer, &format!("gids/{}", peer.gid_index))?;
    gid.parse()
        .ok()
        .filter(|gid: &Ipv6Addr| !gid.is_unspecified())
}

/// Whether the peer's address is that of the port itself.
pub fn is_own_port(device: &str, peer: Peer) -> bool {
    if peer.address != [0; 16]
        && own_gid(device, peer).is_some_and(|gid| gid.octets() == peer.address)
    {
        return true;
    }
    let lid = port_file(device, peer, "lid");
    let lid = lid.and_then(|lid| u16::from_str_radix(lid.trim_start_matches("0x"), 16).ok());
    lid.is_some_and(|lid| lid == peer.lid_or_port)
        && (peer.lid_or_port != 0 || peer.address == [0; 16])
}
