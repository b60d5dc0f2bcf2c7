//! One frame of a call stack.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{figure::is_default, units::Address};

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
    /// The file's build id in hexadecimal, where the frame is the program's own and has no line. With
    /// it the frame can be named later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_id: Option<Arc<str>>,
    /// Samples of its call site found other lines too, though less often.
    #[serde(skip_serializing_if = "is_default")]
    pub is_one_of_several: bool,
}

impl Frame {
    pub(crate) const AMONG_OTHER_LINES: &str = ", among other lines";
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self
            .file
            .as_deref()
            .and_then(|path| path.rsplit('/').next());
        match (&self.function, file.zip(self.line)) {
            (Some(function), Some((file, line))) if self.is_one_of_several => {
                write!(f, "{function} ({file}:{line}{})", Self::AMONG_OTHER_LINES)
            }
            (Some(function), Some((file, line))) => write!(f, "{function} ({file}:{line})"),
            (Some(function), None) => write!(f, "{function} ({})", self.module),
            (None, _) => write!(f, "{}+{}", self.module, self.offset),
        }
    }
}
