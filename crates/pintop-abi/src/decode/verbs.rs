//! uverbs commands in all three encodings: native ioctl, INVOKE_WRITE, and plain `write`.

use super::{
    fields::{ah_peer, modified_qp, qp_caps, queried},
    legacy, mlx5,
    outcome::{connected, destroyed, failed, made, numbered},
    span::{Memory, Span},
};
use crate::{
    event::{Action, Call, What},
    uverbs::{recent::*, *},
};

/// `errno` is 0 if the call succeeded. `None` for commands that make, connect or destroy nothing, and for
/// probes.
#[inline]
pub fn ioctl(memory: &impl Memory, header: u64, errno: u16) -> Option<Action> {
    let length = Span::new(memory, header, 2).u16(0)?;
    let command = Span::new(memory, header, length.into());
    let (object, method) = (command.u16(2)?, command.u16(4)?);
    if object >= 0x1000 {
        return if command.u32(16)? == DRIVER_MLX5 {
            mlx5::ioctl(&command, object, method, errno)
        } else {
            None
        };
    }
    let input = |id| command.input(id).unwrap_or(0);
    // Every method's first attribute is its object's handle.
    let handle = || command.data(0).map(|handle| handle as u32);
    let (call, access, values) = match (object, method) {
        (OBJECT_DEVICE, METHOD_INVOKE_WRITE) => {
            let number = command.input(ATTR_WRITE_CMD)? as u32;
            let payload = |id, is_input| command.payload(id, is_input).unwrap_or(command.at(0, 0));
            return written(
                number,
                &payload(ATTR_CORE_IN, true),
                &payload(ATTR_CORE_OUT, false),
                errno,
            );
        }
        (OBJECT_DEVICE, METHOD_GET_CONTEXT) => {
            return made(Call::OpenDevice, 0, [0; 3], || Some(0), errno);
        }
        (OBJECT_ASYNC_EVENT, METHOD_ASYNC_EVENT_ALLOC) => return failed(Call::OpenDevice, errno),
        (OBJECT_MR, METHOD_MR_DESTROY)
        | (OBJECT_PD, METHOD_PD_DESTROY)
        | (OBJECT_QP, METHOD_QP_DESTROY)
        | (OBJECT_CQ, METHOD_CQ_DESTROY)
        | (OBJECT_SRQ, METHOD_SRQ_DESTROY) => return destroyed(handle()?, errno),
        (OBJECT_CQ, METHOD_CQ_CREATE) => (Call::CreateCq, 0, [input(ATTR_CREATE_CQ_CQE), 0, 0]),
        (OBJECT_QP, METHOD_QP_CREATE) => {
            let caps = qp_caps(&command.payload(ATTR_CREATE_QP_CAP, true)?)?;
            let number = || command.payload(ATTR_CREATE_QP_RESP_QP_NUM, false)?.u32(0);
            return Some(numbered(
                made(Call::CreateQp, 0, caps, handle, errno)?,
                number,
            ));
        }
        (OBJECT_SRQ, METHOD_SRQ_CREATE) => (
            Call::CreateSrq,
            0,
            [
                input(ATTR_CREATE_SRQ_MAX_WR),
                input(ATTR_CREATE_SRQ_MAX_SGE),
                0,
            ],
        ),
        (OBJECT_MR, METHOD_DM_MR_REG) => (Call::RegDmMr, 0, [0, input(ATTR_REG_DM_MR_LENGTH), 0]),
        // NCCL and UCX probe for dma-buf support with descriptor -1.
        (OBJECT_MR, METHOD_REG_DMABUF_MR) if input(ATTR_REG_DMABUF_MR_FD) as i32 == -1 => {
            return None;
        }
        (OBJECT_MR, METHOD_REG_DMABUF_MR) => {
            let range = [
                input(ATTR_REG_DMABUF_MR_IOVA),
                input(ATTR_REG_DMABUF_MR_LENGTH),
                0,
            ];
            (
                Call::RegDmabufMr,
                input(ATTR_REG_DMABUF_MR_ACCESS_FLAGS),
                range,
            )
        }
        (OBJECT_MR, METHOD_REG_MR) => {
            let call = if command.attr(ATTR_REG_MR_FD).is_some() {
                Call::RegDmabufMr
            } else {
                Call::RegMr
            };
            let address = command
                .input(ATTR_REG_MR_ADDR)
                .unwrap_or(input(ATTR_REG_MR_IOVA));
            (
                call,
                input(ATTR_REG_MR_ACCESS_FLAGS),
                [address, input(ATTR_REG_MR_LENGTH), 0],
            )
        }
        _ => return None,
    };
    made(call, access as u32, values, handle, errno)
}

/// Whether a `write` could be a command that [`write`] decodes. It reads only the buffer itself.
#[inline(always)]
pub fn is_tracked_write(memory: &impl Memory, buffer: u64, count: u64) -> bool {
    let number = Span::new(memory, buffer, count).u32(0);
    // rxe and siw ring their doorbells with these, for every message.
    number.is_some_and(|number| {
        number & !EXTENDED <= u32::from(CMD_CREATE_XSRQ)
            && !matches!(number, 21..=23 | 28 | 29 | 36)
            || legacy::is_command(number)
    })
}

pub fn write(memory: &impl Memory, buffer: u64, count: u64, errno: u16) -> Option<Action> {
    let command = Span::new(memory, buffer, count);
    let (number, out_words) = (command.u32(0)?, u64::from(command.u16(6)?));
    let (header, word) = if number & EXTENDED != 0 || legacy::is_command(number) {
        (24, 8)
    } else {
        (8, 4)
    };
    // The response's address comes first in the body, and in the extended header alike.
    let response = command.at(command.u64(8).unwrap_or(0), out_words * word);
    match legacy::is_command(number) {
        true => legacy::written(number, &command.after(header), &response, errno),
        false => written(number, &command.after(header), &response, errno),
    }
}

/// A `write` command, however it was sent. The offsets are those of `<rdma/ib_user_verbs.h>`; an
/// extended body lacks the response's address.
fn written<M: Memory>(
    number: u32,
    body: &Span<M>,
    response: &Span<M>,
    errno: u16,
) -> Option<Action> {
    let body_after_response = body.after(if number & EXTENDED != 0 { 0 } else { 8 });
    let (fields, handle) = (&body_after_response, || response.u32(0));
    let wide = |offset| fields.u32(offset).map(u64::from);
    match u16::try_from(number & !EXTENDED).ok()? {
        CMD_GET_CONTEXT => made(Call::OpenDevice, 0, [0; 3], || Some(0), errno),
        CMD_QUERY_DEVICE if errno == 0 => queried(response),
        CMD_REG_MR => made(
            Call::RegMr,
            fields.u32(28)?,
            [fields.u64(0)?, fields.u64(8)?, 0],
            handle,
            errno,
        ),
        CMD_REREG_MR => {
            let values = [fields.u64(8)?, fields.u64(16)?, wide(4)?];
            let action = made(
                Call::ReregMr,
                fields.u32(36)?,
                values,
                || fields.u32(0),
                errno,
            )?;
            Some(Action {
                what: if errno == 0 {
                    What::Changed
                } else {
                    What::Failed
                },
                ..action
            })
        }
        CMD_CREATE_CQ => made(Call::CreateCq, 0, [wide(8)?, 0, 0], handle, errno),
        CMD_CREATE_QP => {
            let caps = qp_caps(&fields.after(24))?;
            Some(numbered(
                made(Call::CreateQp, 0, caps, handle, errno)?,
                || response.u32(4),
            ))
        }
        CMD_MODIFY_QP => modified_qp(body, errno),
        CMD_CREATE_SRQ => made(Call::CreateSrq, 0, [wide(12)?, wide(16)?, 0], handle, errno),
        CMD_CREATE_XSRQ => made(Call::CreateSrq, 0, [wide(16)?, wide(20)?, 0], handle, errno),
        CMD_DEREG_MR | CMD_DEALLOC_PD => destroyed(body.u32(0)?, errno),
        CMD_DESTROY_CQ | CMD_DESTROY_QP | CMD_DESTROY_SRQ => destroyed(fields.u32(0)?, errno),
        CMD_CREATE_COMP_CHANNEL => failed(Call::CreateCompChannel, errno),
        CMD_ALLOC_PD => made(Call::AllocPd, 0, [0; 3], handle, errno),
        CMD_CREATE_AH => connected(Call::CreateAh, 0, ah_peer(&fields.after(16))?, errno),
        _ => None,
    }
}
