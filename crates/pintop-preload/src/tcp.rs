//! Measures what a TCP socket to another host has carried.

use core::net::Ipv6Addr;

use pintop_abi::{
    decode::socket_address,
    event::{Action, Call, Peer, What},
};

use crate::{
    arch,
    memory::Trusted,
    system::{address, address_mut, call},
};

const IPPROTO_TCP: usize = 6;
const TCP_INFO: usize = 11;

pub fn is_loopback(peer: Peer) -> bool {
    Ipv6Addr::from(peer.address).to_canonical().is_loopback()
}

/// `number` is that of `getsockname` or `getpeername`.
fn end_of(fd: i32, number: usize) -> Option<Peer> {
    let (mut name, mut length) = ([0u32; 7], 28u32);
    // SAFETY: `name` is as large as `length` says.
    let result = unsafe {
        call(
            number,
            [
                fd as usize,
                address_mut(&mut name),
                address_mut(&mut length),
            ],
        )
    };
    (result == 0).then(|| socket_address(&Trusted, address(&name) as u64, 28))?
}

/// `struct tcp_info` in words; `None` for any other kind of socket.
fn information(fd: i32) -> Option<[u64; 17]> {
    let (mut words, mut length) = ([0u64; 17], 17 * 8u32);
    let (to, size) = (address_mut(&mut words), address_mut(&mut length));
    // SAFETY: `words` is as large as `length` says.
    let result = unsafe {
        call(
            arch::GETSOCKOPT,
            [fd as usize, IPPROTO_TCP, TCP_INFO, to, size],
        )
    };
    (result == 0).then_some(words)
}

pub fn is_tcp(fd: i32) -> bool {
    information(fd).is_some()
}

pub fn is_own_address(fd: i32, peer: Peer) -> bool {
    end_of(fd, arch::GETSOCKNAME).is_some_and(|ours| ours.address == peer.address)
}

/// Whether the socket is connected to another host.
pub fn leaves_host(fd: i32) -> bool {
    end_of(fd, arch::GETPEERNAME)
        .is_some_and(|peer| !is_loopback(peer) && !is_own_address(fd, peer))
}

pub fn carried(fd: i32) -> Option<Action> {
    // `tcpi_bytes_acked` and `tcpi_bytes_received`, from Linux 4.1.
    let [.., acked, received] = information(fd)?;
    Some(Action {
        values: [acked.saturating_add(received), 0, 0, 0, 0],
        ..Action::new(What::Carried, Call::TcpConnect)
    })
}
