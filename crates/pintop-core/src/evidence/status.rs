//! What the adapter itself says of a failure: firmware of a command, a completion of a transfer.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a ConnectX's firmware answered to a command that it refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FirmwareRefusal {
    pub status: u8,
    /// The vendor's code for the exact reason.
    pub syndrome: Option<u32>,
}

/// A failed transfer's `ibv_wc`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Completion {
    /// `enum ibv_wc_status`.
    pub status: u32,
    pub vendor_error: Option<u32>,
}

/// From `MLX5_CMD_STAT_*` in Linux 6.12's `include/linux/mlx5/device.h`.
impl FirmwareRefusal {
    pub const INTERNAL_ERROR: u8 = 0x1;
    pub const BAD_PARAMETER: u8 = 0x3;
    pub const BAD_RESOURCE: u8 = 0x5;
    pub const LIMITS_EXCEEDED: u8 = 0x8;
    pub const NO_RESOURCES: u8 = 0xf;

    fn name(self) -> Option<&'static str> {
        Some(match self.status {
            Self::INTERNAL_ERROR => "internal error",
            0x2 => "bad operation",
            Self::BAD_PARAMETER => "bad parameter",
            0x4 => "bad system state",
            Self::BAD_RESOURCE => "bad resource",
            0x6 => "resource busy",
            Self::LIMITS_EXCEEDED => "limits exceeded",
            0x9 => "bad resource state",
            0xa => "bad index",
            Self::NO_RESOURCES => "no resources",
            0x10 => "bad QP state",
            0x40 => "bad size",
            _ => return None,
        })
    }
}

/// `status 0x8 (limits exceeded), syndrome 0x59c8a4`
impl fmt::Display for FirmwareRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {:#x}", self.status)?;
        if let Some(name) = self.name() {
            write!(f, " ({name})")?;
        }
        self.syndrome
            .map_or(Ok(()), |syndrome| write!(f, ", syndrome {syndrome:#x}"))
    }
}

/// From `enum ibv_wc_status` in rdma-core's `verbs.h`.
impl Completion {
    pub const LOCAL_LENGTH: u32 = 1;
    pub const LOCAL_PROTECTION: u32 = 4;
    pub const FLUSHED: u32 = 5;
    pub const REMOTE_INVALID_REQUEST: u32 = 9;
    pub const REMOTE_ACCESS: u32 = 10;
    pub const REMOTE_OPERATION: u32 = 11;
    pub const RETRY_EXCEEDED: u32 = 12;
    pub const RNR_RETRY_EXCEEDED: u32 = 13;

    fn meaning(self) -> Option<&'static str> {
        Some(match self.status {
            Self::LOCAL_LENGTH => "local length error: a message did not fit its buffer",
            Self::LOCAL_PROTECTION => {
                "local protection error: the adapter could not use a buffer on its own node"
            }
            Self::FLUSHED => "flushed: the queue pair had failed before",
            Self::REMOTE_INVALID_REQUEST => {
                "remote invalid request: the peer got the message and refused it"
            }
            Self::REMOTE_ACCESS => {
                "remote access error: the peer refused the key, the range or the rights"
            }
            Self::REMOTE_OPERATION => {
                "remote operation error: the peer could not finish the request"
            }
            Self::RETRY_EXCEEDED => "retries exceeded: the peer never answered",
            Self::RNR_RETRY_EXCEEDED => "receiver not ready: the peer had no receive posted",
            _ => return None,
        })
    }
}

/// `12, retries exceeded: the peer never answered (vendor code 0x81)`
impl fmt::Display for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.status)?;
        if let Some(meaning) = self.meaning() {
            write!(f, ", {meaning}")?;
        }
        self.vendor_error
            .map_or(Ok(()), |code| write!(f, " (vendor code {code:#x})"))
    }
}
