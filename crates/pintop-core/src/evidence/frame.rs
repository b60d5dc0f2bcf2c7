//! One frame of a call stack.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Address;

// One frame is in many stacks, which share its names.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct Frame {
    /// The executable's or library's file name.
    pub module: Arc<str>,
    /// The address in that file, as `addr2line` takes it.
    pub offset: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self
            .file
            .as_deref()
            .and_then(|path| path.rsplit('/').next());
        match (&self.function, file.zip(self.line)) {
            (Some(function), Some((file, line))) => write!(f, "{function} ({file}:{line})"),
            (Some(function), None) => write!(f, "{function} ({})", self.module),
            (None, _) => write!(f, "{}+{}", self.module, self.offset),
        }
    }
}
