//! Turns a uverbs command that the kernel has just answered into an [`Action`], in all three
//! encodings: native ioctl, INVOKE_WRITE, and plain `write`.

use crate::{
    event::{Action, Call, What, pair},
    uverbs::{recent::*, *},
};

/// The address space that a command lies in.
pub trait Memory {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]>;
}

const ENOMEM: u16 = 12;
const EAGAIN: u16 = 11;
const EINVAL: u16 = 22;
const ENOTTY: u16 = 25;
const ENOSYS: u16 = 38;
const EPROTONOSUPPORT: u16 = 93;
const EOPNOTSUPP: u16 = 95;
const EREMOTEIO: u16 = 121;
/// A command has a handful of attributes; the kernel takes no more than fit in a page.
const MOST_ATTRS: u16 = 254;
/// Firmware statuses, from Linux's `include/linux/mlx5/device.h`.
pub const LIMITS_EXCEEDED: u64 = 0x8;
const NO_RESOURCES: u64 = 0xf;

/// Bytes whose length the command states. Nothing outside them is ever read.
struct Span<'a, M> {
    memory: &'a M,
    start: u64,
    length: u64,
}

impl<M: Memory> Span<'_, M> {
    fn bytes<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        (self.start != 0 && offset + N as u64 <= self.length)
            .then(|| self.memory.bytes(self.start.wrapping_add(offset)))?
    }

    fn u16(&self, offset: u64) -> Option<u16> {
        self.bytes(offset).map(u16::from_ne_bytes)
    }

    fn u32(&self, offset: u64) -> Option<u32> {
        self.bytes(offset).map(u32::from_ne_bytes)
    }

    fn u64(&self, offset: u64) -> Option<u64> {
        self.bytes(offset).map(u64::from_ne_bytes)
    }

    fn at(&self, start: u64, length: u64) -> Self {
        Self {
            memory: self.memory,
            start,
            length,
        }
    }

    fn after(&self, offset: u64) -> Self {
        self.at(
            self.start.wrapping_add(offset),
            self.length.saturating_sub(offset),
        )
    }

    /// An input or output that an attribute describes. An input of up to 8 bytes lies in the
    /// attribute.
    fn payload(&self, id: u16, is_input: bool) -> Option<Self> {
        let attr = self.attr(id)?;
        let length = u64::from(attr.u16(2)?);
        Some(if is_input && length <= 8 {
            self.at(attr.start.wrapping_add(8), length)
        } else {
            self.at(attr.u64(8)?, length)
        })
    }

    fn attr(&self, id: u16) -> Option<Self> {
        let mut attrs =
            (0..u64::from(self.u16(6)?.min(MOST_ATTRS))).map(|index| self.after(24 + 16 * index));
        attrs.find(|attr| attr.u16(0) == Some(id))
    }

    /// A handle or descriptor.
    fn data(&self, id: u16) -> Option<u64> {
        self.attr(id)?.u64(8)
    }

    /// An integer input of 4 or 8 bytes.
    fn input(&self, id: u16) -> Option<u64> {
        let payload = self.payload(id, true)?;
        payload.u64(0).or_else(|| payload.u32(0).map(u64::from))
    }
}

/// `errno` is 0 if the call succeeded. `None` for commands that make or destroy nothing, and for
/// probes.
pub fn ioctl(memory: &impl Memory, header: u64, errno: u16) -> Option<Action> {
    let length = Span {
        memory,
        start: header,
        length: 2,
    }
    .u16(0)?;
    let command = Span {
        memory,
        start: header,
        length: length.into(),
    };
    let (object, method) = (command.u16(2)?, command.u16(4)?);
    if object >= 0x1000 {
        return if command.u32(16)? == DRIVER_MLX5 {
            mlx5(&command, object, method, errno)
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
        | (OBJECT_QP, METHOD_QP_DESTROY)
        | (OBJECT_CQ, METHOD_CQ_DESTROY)
        | (OBJECT_SRQ, METHOD_SRQ_DESTROY) => return destroyed(handle()?, errno),
        (OBJECT_CQ, METHOD_CQ_CREATE) => (Call::CreateCq, 0, [input(ATTR_CREATE_CQ_CQE), 0, 0]),
        (OBJECT_QP, METHOD_QP_CREATE) => (
            Call::CreateQp,
            0,
            qp_caps(&command.payload(ATTR_CREATE_QP_CAP, true)?)?,
        ),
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

fn mlx5<M: Memory>(command: &Span<M>, object: u16, method: u16, errno: u16) -> Option<Action> {
    let handle = || {
        command
            .data(ATTR_DEVX_OBJ_CREATE_HANDLE)
            .map(|handle| handle as u32)
    };
    match (object, method) {
        (OBJECT_DEVX_OBJ, METHOD_DEVX_OBJ_DESTROY) | (OBJECT_DEVX_UMEM, METHOD_DEVX_UMEM_DEREG) => {
            destroyed(handle()?, errno)
        }
        (OBJECT_UAR, METHOD_UAR_OBJ_ALLOC) if matches!(errno, ENOMEM | EAGAIN) => {
            failed(Call::AllocUar, errno)
        }
        (OBJECT_DEVX_UMEM, METHOD_DEVX_UMEM_REG) => {
            let dmabuf = command.attr(ATTR_DEVX_UMEM_REG_DMABUF_FD).is_some();
            let range = [
                command.input(ATTR_DEVX_UMEM_REG_ADDR)?,
                command.input(ATTR_DEVX_UMEM_REG_LEN)?,
                0,
            ];
            let access = command.input(ATTR_DEVX_UMEM_REG_ACCESS).unwrap_or(0) as u32;
            made(
                if dmabuf {
                    Call::DevxDmabufUmem
                } else {
                    Call::DevxUmem
                },
                access,
                range,
                handle,
                errno,
            )
        }
        (OBJECT_DEVX_OBJ, METHOD_DEVX_OBJ_CREATE) => {
            // The firmware's opcodes, from Linux's `include/linux/mlx5/mlx5_ifc.h`.
            let call = match u16::from_be_bytes(
                command
                    .payload(ATTR_DEVX_OBJ_CREATE_CMD_IN, true)?
                    .bytes(0)?,
            ) {
                0x200 => Call::DevxMkey,
                0x400 => Call::DevxCq,
                0x500 | 0x710 => Call::DevxQp,
                0x700 | 0x705 | 0x717 | 0x90c => Call::DevxSrq,
                _ => return None,
            };
            if errno != EREMOTEIO {
                return made(call, 0, [0; 3], handle, errno);
            }
            // libmlx5 shows its caller the firmware's status as an errno.
            let [status] = command
                .payload(ATTR_DEVX_OBJ_CREATE_CMD_OUT, false)?
                .bytes(0)?
                .map(u64::from);
            let errno = match status {
                LIMITS_EXCEEDED => ENOMEM,
                NO_RESOURCES => EAGAIN,
                _ => EINVAL,
            };
            Some(Action {
                values: [0, 0, 0, 0, status],
                ..failed(call, errno)?
            })
        }
        _ => None,
    }
}

/// Whether a `write` could be a command that [`write`] decodes. It reads only the buffer itself.
pub fn is_tracked_write(memory: &impl Memory, buffer: u64, count: u64) -> bool {
    let number = Span {
        memory,
        start: buffer,
        length: count,
    }
    .u32(0);
    // rxe and siw ring their doorbells with these, for every message.
    number.is_some_and(|number| {
        number & !EXTENDED <= u32::from(CMD_CREATE_XSRQ)
            && !matches!(number, 21..=23 | 28 | 29 | 36)
    })
}

pub fn write(memory: &impl Memory, buffer: u64, count: u64, errno: u16) -> Option<Action> {
    let command = Span {
        memory,
        start: buffer,
        length: count,
    };
    let (number, out_words) = (command.u32(0)?, u64::from(command.u16(6)?));
    let (header, word) = if number & EXTENDED != 0 {
        (24, 8)
    } else {
        (8, 4)
    };
    // The response's address comes first in the body, and in the extended header alike.
    let response = command.at(command.u64(8).unwrap_or(0), out_words * word);
    written(number, &command.after(header), &response, errno)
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
        CMD_CREATE_QP => made(
            Call::CreateQp,
            0,
            qp_caps(&fields.after(24))?,
            handle,
            errno,
        ),
        CMD_CREATE_SRQ => made(Call::CreateSrq, 0, [wide(12)?, wide(16)?, 0], handle, errno),
        CMD_CREATE_XSRQ => made(Call::CreateSrq, 0, [wide(16)?, wide(20)?, 0], handle, errno),
        CMD_DEREG_MR => destroyed(body.u32(0)?, errno),
        CMD_DESTROY_CQ | CMD_DESTROY_QP | CMD_DESTROY_SRQ => destroyed(fields.u32(0)?, errno),
        CMD_CREATE_COMP_CHANNEL => failed(Call::CreateCompChannel, errno),
        CMD_ALLOC_PD => failed(Call::AllocPd, errno),
        // Other errnos mean that the peer cannot be reached.
        CMD_CREATE_AH if matches!(errno, ENOMEM | EAGAIN) => failed(Call::CreateAh, errno),
        _ => None,
    }
}

/// `struct ib_uverbs_qp_cap`, as depth, scatter entries and inline bytes.
fn qp_caps<M: Memory>(caps: &Span<M>) -> Option<[u64; 3]> {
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
fn queried<M: Memory>(response: &Span<M>) -> Option<Action> {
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

fn made(
    call: Call,
    access: u32,
    [a, b, c]: [u64; 3],
    handle: impl FnOnce() -> Option<u32>,
    errno: u16,
) -> Option<Action> {
    let action = if errno == 0 {
        Action {
            handle: handle()?,
            ..Action::new(What::Made, call)
        }
    } else {
        failed(call, errno)?
    };
    Some(Action {
        access,
        values: [a, b, c, 0, 0],
        ..action
    })
}

fn destroyed(handle: u32, errno: u16) -> Option<Action> {
    (errno == 0).then_some(Action {
        handle,
        ..Action::new(What::Destroyed, Call::Other)
    })
}

/// Libraries learn what a kernel or device lacks by asking for it, which is no failure. A dma-buf
/// that a program really wants registered is the exception.
fn failed(call: Call, errno: u16) -> Option<Action> {
    let lacks = matches!(errno, ENOTTY | ENOSYS | EPROTONOSUPPORT | EOPNOTSUPP)
        && call != Call::RegDmabufMr;
    (errno != 0 && !lacks).then_some(Action {
        errno,
        ..Action::new(What::Failed, call)
    })
}
