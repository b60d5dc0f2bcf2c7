//! What NVSHMEM prints. Its failed verbs calls are read by the patterns that all libraries share.

use crate::stacks::message::Message;

pub static MESSAGES: &[Message] = &[];
