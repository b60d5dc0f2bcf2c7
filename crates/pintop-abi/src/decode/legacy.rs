//! The `ibv_exp_*` commands of MLNX_OFED 4, which UCX and Open MPI use where they find them. The
//! offsets are those of `include/uapi/rdma/ib_user_verbs_exp.h` in its release 4.2.

use super::{
    fields::{modified_qp, qp_caps, queried},
    outcome::{destroyed, made, numbered},
    span::{Memory, Span},
};
use crate::event::{Action, Call};

const CREATE_QP: u32 = 64;
const MODIFY_QP: u32 = 66;
const CREATE_CQ: u32 = 67;
const QUERY_DEVICE: u32 = 68;
const CREATE_DCT: u32 = 69;
const DESTROY_DCT: u32 = 70;
const REG_MR: u32 = 75;
const CREATE_SRQ: u32 = 85;

/// These have the extended header, though not its flag.
pub fn is_command(number: u32) -> bool {
    (CREATE_QP..=CREATE_SRQ).contains(&number)
}

#[cold]
pub fn written<M: Memory>(
    number: u32,
    body: &Span<M>,
    response: &Span<M>,
    errno: u16,
) -> Option<Action> {
    let (wide, handle) = (|offset| body.u32(offset).map(u64::from), || response.u32(0));
    match number {
        REG_MR => {
            // `IBV_EXP_ACCESS_ON_DEMAND`, and where plain verbs have it.
            let (flags, on_demand) = (body.u64(32)?, (1 << 46, 1 << 6));
            let access = flags as u32 & 0x1f
                | if flags & on_demand.0 != 0 {
                    on_demand.1
                } else {
                    0
                };
            made(
                Call::RegMr,
                access,
                [body.u64(0)?, body.u64(8)?, 0],
                handle,
                errno,
            )
        }
        CREATE_QP => {
            let caps = qp_caps(&body.after(32))?;
            let action = made(Call::CreateQp, 0, caps, || response.u32(8), errno)?;
            Some(numbered(action, || response.u32(12)))
        }
        CREATE_DCT => Some(numbered(
            made(Call::CreateQp, 0, [0; 3], handle, errno)?,
            || response.u32(4),
        )),
        DESTROY_DCT => destroyed(body.u32(8)?, errno),
        MODIFY_QP => modified_qp(&body.after(4), errno),
        CREATE_CQ => made(Call::CreateCq, 0, [wide(16)?, 0, 0], handle, errno),
        CREATE_SRQ => made(Call::CreateSrq, 0, [wide(24)?, wide(28)?, 0], handle, errno),
        QUERY_DEVICE if errno == 0 => queried(&response.after(8)),
        _ => None,
    }
}
