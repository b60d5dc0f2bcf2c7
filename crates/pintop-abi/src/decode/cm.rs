//! The commands that librdmacm writes to `/dev/infiniband/rdma_cm`, as in `<rdma/rdma_user_cm.h>`.

use super::span::{Memory, Span};
use crate::{
    event::{Action, Call, Peer, What},
    uverbs::{CM_CMD_GET_EVENT, CM_CMD_RESOLVE_ADDR, CM_CMD_RESOLVE_IP},
};

const ECONNREFUSED: u16 = 111;
const EHOSTUNREACH: u16 = 113;

/// `errno` is 0 if the write succeeded. Most failures arrive later, as events that a successful
/// write fetches.
pub fn cm_write(memory: &impl Memory, buffer: u64, count: u64, errno: u16) -> Option<Action> {
    let command = Span::new(memory, buffer, count);
    let body = command.after(8);
    let (id, address) = match u16::try_from(command.u32(0)?).ok()? {
        CM_CMD_RESOLVE_IP => (body.u32(56)?, body.after(28)),
        CM_CMD_RESOLVE_ADDR => (body.u32(0)?, body.after(144)),
        CM_CMD_GET_EVENT if errno == 0 => {
            return event(&command.at(body.u64(0)?, command.u16(6)?.into()));
        }
        _ => return None,
    };
    let action = match errno {
        0 => Action::new(What::Addressed, Call::ResolveAddress),
        _ => Action::failure(Call::ResolveAddress, errno),
    };
    let peer = peer(&address).unwrap_or_default();
    Some(
        Action {
            handle: id,
            ..action
        }
        .with_peer(peer),
    )
}

/// `struct rdma_ucm_event_resp`, with the numbers of `enum rdma_cm_event_type`.
fn event<M: Memory>(response: &Span<M>) -> Option<Action> {
    const ADDR_RESOLVED: u32 = 0;
    const ADDR_ERROR: u32 = 1;
    const ROUTE_RESOLVED: u32 = 2;
    const ROUTE_ERROR: u32 = 3;
    const CONNECT_RESPONSE: u32 = 5;
    const CONNECT_ERROR: u32 = 6;
    const UNREACHABLE: u32 = 7;
    const REJECTED: u32 = 8;
    const ESTABLISHED: u32 = 9;
    /// The statuses of a peer that answered and declined, on InfiniBand or RoCE and on iWARP.
    const DECLINED: [i32; 2] = [28, -(ECONNREFUSED as i32)];
    // A negative status is an errno, and a positive one is the transport's own code.
    let status = response.u32(16)? as i32;
    let errno = match status {
        -4095..0 => -status as u16,
        _ => EHOSTUNREACH,
    };
    let action = match response.u32(12)? {
        ADDR_RESOLVED => Action::new(What::Connected, Call::ResolveAddress),
        ROUTE_RESOLVED => Action::new(What::Connected, Call::ResolveRoute),
        CONNECT_RESPONSE | ESTABLISHED => Action::new(What::Connected, Call::RdmaConnect),
        ADDR_ERROR => Action::failure(Call::ResolveAddress, errno),
        ROUTE_ERROR => Action::failure(Call::ResolveRoute, errno),
        CONNECT_ERROR | UNREACHABLE => Action::failure(Call::RdmaConnect, errno),
        // When two ranks connect to each other at once, their libraries decline one of the two.
        REJECTED if DECLINED.contains(&status) => return None,
        REJECTED => Action::failure(Call::RdmaConnect, ECONNREFUSED),
        _ => return None,
    };
    Some(Action {
        handle: response.u32(8)?,
        ..action
    })
}

/// The address and port in a `struct sockaddr_in` or `sockaddr_in6`.
pub fn socket_address(memory: &impl Memory, address: u64, length: u64) -> Option<Peer> {
    peer(&Span::new(memory, address, length))
}

fn peer<M: Memory>(socket_address: &Span<M>) -> Option<Peer> {
    const AF_INET: u16 = 2;
    const AF_INET6: u16 = 10;
    let address = match socket_address.u16(0)? {
        AF_INET => {
            let four = u32::from_be_bytes(socket_address.bytes(4)?);
            (0xffff << 32 | u128::from(four)).to_be_bytes()
        }
        AF_INET6 => socket_address.bytes(8)?,
        _ => return None,
    };
    Some(Peer {
        address,
        lid_or_port: u16::from_be_bytes(socket_address.bytes(2)?),
        ..Peer::default()
    })
}
