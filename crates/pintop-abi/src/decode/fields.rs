//! The structs that several commands share.

use super::{
    outcome::connected,
    span::{Memory, Span},
};
use crate::event::{Action, Call, Peer, What, pair};

/// `struct ib_uverbs_qp_cap`, as depth, scatter entries and inline bytes.
pub fn qp_caps<M: Memory>(caps: &Span<M>) -> Option<[u64; 3]> {
    Some(
        [
            caps.u32(0)?.max(caps.u32(4)?),
            caps.u32(8)?.max(caps.u32(12)?),
            caps.u32(16)?,
        ]
        .map(u64::from),
    )
}

/// `struct ib_uverbs_query_device_resp`.
pub fn queried<M: Memory>(response: &Span<M>) -> Option<Action> {
    let two = |a, b| Some(pair(response.u32(a)?, response.u32(b)?));
    let values = [
        response.u64(24)?,
        two(80, 52)?,
        two(72, 156)?,
        two(56, 64)?,
        two(76, 160)?,
    ];
    Some(Action {
        access: response.u32(164)?,
        values,
        ..Action::new(What::Queried, Call::Other)
    })
}

/// `struct ib_uverbs_modify_qp`. Only the steps that choose a port or a peer matter.
pub fn modified_qp<M: Memory>(body: &Span<M>, errno: u16) -> Option<Action> {
    // `enum ibv_qp_attr_mask`
    const PORT: u32 = 1 << 5;
    const PATH: u32 = 1 << 7;
    const MTU: u32 = 1 << 8;
    let mask = body.u32(68)?;
    let peer = if mask & PATH != 0 {
        let is_global = body.u8(30)? != 0;
        Peer {
            address: if is_global { body.bytes(0)? } else { [0; 16] },
            lid_or_port: body.u16(20)?,
            local_port: body.u8(31)?,
            gid_index: body.u8(24)?,
            mtu: if mask & MTU != 0 { body.u8(98)? } else { 0 },
            qp_number: body.u32(84)?,
        }
    } else if mask & PORT != 0 && errno != 0 {
        Peer {
            local_port: body.u8(104)?,
            ..Peer::default()
        }
    } else {
        return None;
    };
    connected(Call::ModifyQp, body.u32(64)?, peer, errno)
}

/// `struct ib_uverbs_ah_attr`
pub fn ah_peer<M: Memory>(attr: &Span<M>) -> Option<Peer> {
    let is_global = attr.u8(29)? != 0;
    Some(Peer {
        address: if is_global { attr.bytes(0)? } else { [0; 16] },
        lid_or_port: attr.u16(24)?,
        local_port: attr.u8(30)?,
        gid_index: attr.u8(20)?,
        ..Peer::default()
    })
}
