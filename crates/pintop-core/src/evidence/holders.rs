//! Who holds a resource: processes on the node, and lines of code in a process.

use std::{collections::HashMap, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MemoryKind, Object, PerObject};
use crate::{
    figure::Figure,
    stacks,
    units::{Address, Bytes, Pid, count, counted},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Holder {
    /// `None` for the kernel.
    pub pid: Option<Pid>,
    pub rank: Option<u32>,
    pub same_job: bool,
    /// For another job's process: its command, user and job, as far as they can be seen.
    pub description: Option<String>,
    pub objects: PerObject<Option<Figure>>,
}

impl Holder {
    pub fn name(&self) -> String {
        let about = self
            .description
            .as_ref()
            .map(|text| format!(" ({text})"))
            .unwrap_or_default();
        match (self.rank.filter(|_| self.same_job), self.pid) {
            (Some(rank), _) => format!("rank {rank}"),
            (None, Some(pid)) if self.same_job => format!("pid {pid}"),
            (None, Some(pid)) => format!("another job's pid {pid}{about}"),
            (None, None) => self
                .description
                .clone()
                .unwrap_or_else(|| "the kernel".into()),
        }
    }
}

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

impl Frame {
    /// Whether this is the user's code rather than a communication or system library's.
    pub fn is_application(&self) -> bool {
        // Headers put their inline functions, such as `ibv_reg_mr`, into the application.
        let is_inlined = self
            .file
            .as_deref()
            .is_some_and(|file| file.starts_with("/usr/include/") || file.contains("/infiniband/"));
        !is_inlined && !stacks::is_plumbing(&self.module, self.function.as_deref())
    }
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

/// A stack (innermost first) in one line: the application's own frame, what it called, and the
/// library that made the object. `send_blocks (solver.f90:88) > MPI_Send > UCX`
pub fn call_path(stack: &[Frame]) -> String {
    if stack.is_empty() {
        return "(no call stack was kept)".into();
    }
    let own = stack.iter().position(Frame::is_application);
    let below = &stack[..own.unwrap_or(stack.len())];
    let entry = below
        .iter()
        .rev()
        .find_map(|frame| Some(frame.function.as_deref()?.trim_start_matches('_')));
    let entry = entry.map(|name| {
        name.strip_prefix('P')
            .filter(|n| n.starts_with("MPI_"))
            .unwrap_or(name)
    });
    // A verb that ends in a jump leaves only the frame of its own helper.
    let helped = entry.and_then(|name| {
        name.strip_prefix("ibv_cmd_")
            .or(name.strip_prefix("verbs_"))
    });
    let verb = helped.map(|name| format!("ibv_{name}"));
    let entry = verb.as_deref().or(entry);
    let library = below
        .iter()
        .find_map(|frame| stacks::owner_of(&frame.module))
        .map(|id| id.library().title);
    let mut parts: Vec<String> = own
        .map(|index| stack[index].to_string())
        .into_iter()
        .collect();
    parts.extend(entry.into_iter().chain(library).map(str::to_owned));
    if parts.is_empty() {
        stack[0].to_string()
    } else {
        parts.join(" > ")
    }
}

/// The objects of one kind that one call stack made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Site {
    pub object: Object,
    /// Innermost first; empty for objects whose stacks were dropped.
    pub stack: Vec<Frame>,
    pub count: u64,
    /// What they are charged.
    pub bytes: Bytes,
    /// The length of every region, if they all have the same.
    pub size: Option<Bytes>,
    pub memory: Option<MemoryKind>,
}

/// `400 x 128 KiB (heap)`, `3 regions, 56 MiB`, `12 QPs`
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = self
            .memory
            .map(|kind| format!(" ({kind})"))
            .unwrap_or_default();
        match (self.object, self.size) {
            (Object::Mr, Some(size)) => write!(f, "{} x {size}{memory}", count(self.count)),
            (Object::Mr, None) => write!(
                f,
                "{}, {}{memory}",
                counted(self.count, "region"),
                self.bytes
            ),
            (object, _) => f.write_str(&counted(self.count, object.short())),
        }
    }
}

/// One site for those that read alike, in the order of their first. A library can reach the kernel
/// in several ways from one line of the program, which the reader need not know. Kinds of memory
/// stay apart: the same line also makes the library grow its own pools, which are not the program's
/// buffers.
pub fn by_call_path<'a>(sites: impl Iterator<Item = &'a Site>) -> Vec<Site> {
    let (mut merged, mut places): (Vec<Site>, _) = (Vec::new(), HashMap::new());
    for site in sites {
        let place = *places
            .entry((site.object as u8, site.memory, call_path(&site.stack)))
            .or_insert(merged.len());
        match merged.get_mut(place) {
            Some(other) => {
                other.count = other.count.saturating_add(site.count);
                other.bytes += site.bytes;
                other.size = other.size.filter(|_| other.size == site.size);
            }
            None => merged.push(site.clone()),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_librarys_pool_is_not_merged_with_the_buffers_of_the_same_line() {
        let site = |count, size: Bytes, memory| Site {
            count,
            bytes: size.times(count),
            size: Some(size),
            memory: Some(memory),
            ..Site::default()
        };
        let buffers = |count| site(count, Bytes::kib(32), MemoryKind::Heap);
        let sites = [
            buffers(80),
            site(1, Bytes::mib(10), MemoryKind::Anonymous),
            buffers(5),
        ];
        let shown: Vec<String> = by_call_path(sites.iter())
            .iter()
            .map(Site::to_string)
            .collect();
        assert_eq!(shown, ["85 x 32 KiB (heap)", "1 x 10 MiB (anonymous)"]);
    }
}
