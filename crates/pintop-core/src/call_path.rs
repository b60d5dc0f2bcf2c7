//! Call stacks in the user's terms: their own line, what it called, and the library behind that.

use std::collections::HashMap;

use crate::{
    evidence::{Frame, Site},
    stacks,
};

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
    use crate::{evidence::MemoryKind, units::Bytes};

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
