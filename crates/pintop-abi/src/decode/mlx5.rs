//! mlx5's own ioctls. Through DEVX a program sends commands straight to the firmware; their opcodes
//! and layouts are from Linux 6.12's `include/linux/mlx5/mlx5_ifc.h`.

use super::{
    outcome::{connected, destroyed, made, numbered},
    span::{Memory, Span},
};
use crate::{
    event::{Action, Call, Peer, Refusal},
    uverbs::{recent::*, *},
};

const EAGAIN: u16 = 11;
const ENOMEM: u16 = 12;
/// The firmware refused the command, and its answer says why.
const EREMOTEIO: u16 = 121;

const CREATE_MKEY: u16 = 0x200;
const CREATE_CQ: u16 = 0x400;
const CREATE_QP: u16 = 0x500;
const INIT2RTR_QP: u16 = 0x503;
const CREATE_SRQ: u16 = 0x700;
const CREATE_XRC_SRQ: u16 = 0x705;
const CREATE_DCT: u16 = 0x710;
const CREATE_XRQ: u16 = 0x717;
const ALLOC_PD: u16 = 0x800;
const CREATE_RMP: u16 = 0x90c;

pub fn ioctl<M: Memory>(command: &Span<M>, object: u16, method: u16, errno: u16) -> Option<Action> {
    // All these methods give their object's handle the same attribute number.
    let handle = || Some(command.data(ATTR_DEVX_OBJ_CREATE_HANDLE)? as u32);
    match (object, method) {
        (OBJECT_DEVX_OBJ, METHOD_DEVX_OBJ_DESTROY)
        | (OBJECT_DEVX_UMEM, METHOD_DEVX_UMEM_DEREG)
        | (OBJECT_UAR, METHOD_UAR_OBJ_DESTROY) => destroyed(handle()?, errno),
        // Any other errno means that this type of page is not supported, and libmlx5 tries another.
        (OBJECT_UAR, METHOD_UAR_OBJ_ALLOC) if matches!(errno, 0 | ENOMEM | EAGAIN) => {
            made(Call::AllocUar, 0, [0; 3], handle, errno)
        }
        (OBJECT_DEVX_UMEM, METHOD_DEVX_UMEM_REG) => {
            let call = match command.attr(ATTR_DEVX_UMEM_REG_DMABUF_FD) {
                Some(_) => Call::DevxDmabufUmem,
                None => Call::DevxUmem,
            };
            let address = command.input(ATTR_DEVX_UMEM_REG_ADDR)?;
            let length = command.input(ATTR_DEVX_UMEM_REG_LEN)?;
            let access = command.input(ATTR_DEVX_UMEM_REG_ACCESS).unwrap_or(0) as u32;
            made(call, access, [address, length, 0], handle, errno)
        }
        (OBJECT_DEVX_OBJ, METHOD_DEVX_OBJ_CREATE) => {
            let call = match opcode(&command.payload(ATTR_DEVX_OBJ_CREATE_CMD_IN, true)?)? {
                CREATE_MKEY => Call::DevxMkey,
                CREATE_CQ => Call::DevxCq,
                CREATE_QP | CREATE_DCT => Call::DevxQp,
                CREATE_SRQ | CREATE_XRC_SRQ | CREATE_XRQ | CREATE_RMP => Call::DevxSrq,
                ALLOC_PD => Call::DevxPd,
                _ => return None,
            };
            let answer = command.payload(ATTR_DEVX_OBJ_CREATE_CMD_OUT, false)?;
            let action = made(call, 0, [0; 3], handle, errno)?;
            Some(with_refusal(
                numbered(action, || low_24_bits(&answer, 8)),
                &answer,
            ))
        }
        (OBJECT_DEVX_OBJ, METHOD_DEVX_OBJ_MODIFY) => {
            let request = command.payload(ATTR_DEVX_OBJ_MODIFY_CMD_IN, true)?;
            if opcode(&request)? != INIT2RTR_QP {
                return None;
            }
            let answer = command.payload(ATTR_DEVX_OBJ_MODIFY_CMD_OUT, false)?;
            let action = connected(Call::DevxModifyQp, handle()?, peer(&request)?, errno)?;
            Some(with_refusal(action, &answer))
        }
        _ => None,
    }
}

fn opcode<M: Memory>(request: &Span<M>) -> Option<u16> {
    request.bytes(0).map(u16::from_be_bytes)
}

fn low_24_bits<M: Memory>(span: &Span<M>, offset: u64) -> Option<u32> {
    Some(u32::from_be_bytes(span.bytes(offset)?) & 0xff_ffff)
}

/// Every answer begins with a status and a syndrome.
fn with_refusal<M: Memory>(action: Action, answer: &Span<M>) -> Action {
    if action.errno != EREMOTEIO {
        return action;
    }
    action.with_refusal(Refusal {
        status: answer.u8(0).unwrap_or(0),
        syndrome: answer.bytes(4).map_or(0, u32::from_be_bytes),
    })
}

/// From `init2rtr_qp_in`: its `qpc`, and that one's `primary_address_path`.
fn peer<M: Memory>(request: &Span<M>) -> Option<Peer> {
    let context = request.after(0x18);
    let path = context.after(0x18);
    Some(Peer {
        address: path.bytes(16)?,
        lid_or_port: u16::from_be_bytes(path.bytes(6)?),
        local_port: path.u8(37)?,
        gid_index: path.u8(9)?,
        mtu: context.u8(8)? >> 5,
        qp_number: low_24_bits(&context, 0x14)?,
    })
}
