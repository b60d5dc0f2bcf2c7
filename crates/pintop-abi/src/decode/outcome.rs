//! Builds the action for a command's outcome. An `errno` of 0 means that it succeeded.

use crate::event::{Action, Call, Peer, What};

const ENOTTY: u16 = 25;
const ENOSYS: u16 = 38;
const EPROTONOSUPPORT: u16 = 93;
const EOPNOTSUPP: u16 = 95;

pub fn made(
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

pub fn destroyed(handle: u32, errno: u16) -> Option<Action> {
    (errno == 0).then_some(Action {
        handle,
        ..Action::new(What::Destroyed, Call::Other)
    })
}

/// Libraries learn what a kernel or device lacks by asking for it, which is no failure. A dma-buf
/// that a program really wants registered is the exception.
pub fn failed(call: Call, errno: u16) -> Option<Action> {
    let lacks = matches!(errno, ENOTTY | ENOSYS | EPROTONOSUPPORT | EOPNOTSUPP)
        && call != Call::RegDmabufMr;
    (errno != 0 && !lacks).then_some(Action {
        errno,
        ..Action::new(What::Failed, call)
    })
}

/// Adds a new queue pair's number.
pub fn numbered(mut action: Action, number: impl FnOnce() -> Option<u32>) -> Action {
    if action.what == What::Made {
        action.values[3] = number().unwrap_or(0).into();
    }
    action
}

pub fn connected(call: Call, handle: u32, peer: Peer, errno: u16) -> Option<Action> {
    let action = match errno {
        0 => Action::new(What::Connected, call),
        _ => failed(call, errno)?,
    };
    Some(Action { handle, ..action }.with_peer(peer))
}
