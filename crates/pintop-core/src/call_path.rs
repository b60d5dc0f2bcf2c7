//! Call stacks in the user's terms: their own line, what it called, and the library behind that.

use std::collections::HashMap;

use crate::{
    evidence::{Activity, Frame, Site},
    stacks,
};

/// How the files of mpi4py's and PyTorch's machine code begin, and where their Python code lies.
const PYTHON_BINDINGS: &[&str] = &[
    "MPI.cpython",
    "MPI.openmpi.",
    "MPI.mpich.",
    "MPI.abi3",
    "libtorch",
    "libc10",
    "libffi",
    "_ctypes.",
];
const PYTHON_PACKAGES: &[&str] = &["/mpi4py/", "/torch/", "<frozen "];

impl Frame {
    /// Whether this is the user's code rather than a communication or system library's.
    pub fn is_application(&self) -> bool {
        // Headers put their inline functions, such as `ibv_reg_mr`, into the application.
        let is_inlined = self
            .file
            .as_deref()
            .is_some_and(|file| file.starts_with("/usr/include/") || file.contains("/infiniband/"));
        let is_binding = (self
            .file
            .as_deref()
            .filter(|_| &*self.module == Self::PYTHON))
        .is_some_and(|file| PYTHON_PACKAGES.iter().any(|it| file.contains(it)));
        let is_runtime = &*self.module != Self::PYTHON && self.is_of_python();
        !is_inlined
            && !is_binding
            && !is_runtime
            && !stacks::is_plumbing(&self.module, self.function.as_deref())
    }

    /// The `module` of a frame of Python code.
    pub const PYTHON: &str = "(Python)";

    /// Whether it is CPython's own machine code.
    pub fn is_of_the_interpreter(&self) -> bool {
        ["python", "libpython", "platform-python"]
            .iter()
            .any(|it| self.module.starts_with(it))
    }

    /// Whether it is Python code, the interpreter, or a binding between those and a library.
    pub(crate) fn is_of_python(&self) -> bool {
        &*self.module == Self::PYTHON
            || self.is_of_the_interpreter()
            || PYTHON_BINDINGS.iter().any(|it| self.module.starts_with(it))
    }
}

/// What matters of a call stack.
pub struct CallPath<'a> {
    /// The application's own frame.
    pub own: Option<&'a Frame>,
    /// What that called, such as `MPI_Send` or `ibv_reg_mr`.
    pub call: Option<String>,
    /// The library that made the object.
    pub library: Option<&'static str>,
}

impl<'a> CallPath<'a> {
    /// The stack is innermost first.
    pub fn of(stack: &'a [Frame]) -> Self {
        let own = stack.iter().position(Frame::is_application);
        let below = &stack[..own.unwrap_or(stack.len())];
        let mut functions = below
            .iter()
            .rev()
            .filter_map(|frame| frame.function.as_deref());
        let call = functions.find_map(api_call).or_else(|| {
            let is_native = |frame: &&Frame| !frame.is_of_python();
            let mut native = below.iter().rev().filter(is_native);
            native.find_map(|frame| frame.function.as_deref()).map(verb)
        });
        let library = below
            .iter()
            .find_map(|frame| stacks::owner_of(&frame.module));
        Self {
            own: own.map(|index| &stack[index]),
            call,
            library: library.map(|id| id.library().title),
        }
    }

    /// Whether a library was growing a pool of its own buffers.
    pub fn is_for_a_pool(stack: &[Frame]) -> bool {
        const GROW: [&str; 3] = ["ucs_mpool_", "opal_free_list_grow", "ofi_bufpool_grow"];
        let mut functions = stack.iter().filter_map(|frame| frame.function.as_deref());
        functions.any(|name| GROW.iter().any(|start| name.starts_with(start)))
    }

    /// Whether the call starts MPI, and so is made once.
    pub fn is_start_up(&self) -> bool {
        let call = self.call.as_deref().unwrap_or_default();
        call.starts_with("MPI_Init") || call == "MPI_Session_init"
    }
}

/// A stack (innermost first) in one line: the application's own frame, what it called, and the
/// library that made the object. `send_blocks (solver.f90:88) > MPI_Send > UCX`
pub fn call_path(stack: &[Frame]) -> String {
    if stack.is_empty() {
        return "(no call stack was kept)".into();
    }
    let CallPath { own, call, library } = CallPath::of(stack);
    // The C library starts a thread, and the program's own `_start` its first.
    let is_a_thread = |last: &Frame| {
        ["libc.so", "libc-", "libpthread"]
            .iter()
            .any(|it| last.module.starts_with(it))
    };
    let is_from_outside = stack.iter().any(Frame::is_of_python)
        || call.as_ref().is_some_and(|it| it.starts_with("MPI_"));
    if let Some(library) = library.filter(|_| own.is_none() && !is_from_outside)
        && stack.last().is_some_and(is_a_thread)
    {
        return format!("{library}'s own thread");
    }
    let parts = [own.map(Frame::to_string), call, library.map(str::to_owned)];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        stack[0].to_string()
    } else {
        parts.join(" > ")
    }
}

impl Site {
    /// For a site as it is now. The small ones are summed up in one, which has no stack.
    pub fn live_call_path(&self) -> String {
        match self.stack.is_empty() && self.activity.is_none() {
            true => "(other call sites)".into(),
            false => call_path(&self.stack),
        }
    }
}

/// The call of MPI or NCCL that a function stands for. MPI's bindings have many names for one call:
/// `PMPI_Sendrecv`, `mpi_sendrecv_f08_` and `ompi_sendrecv_f` are all `MPI_Sendrecv`.
pub(crate) fn api_call(function: &str) -> Option<String> {
    let name = function.trim_start_matches('_').to_ascii_lowercase();
    if name.starts_with("nccl") || name.starts_with("pnccl") {
        return Some(function.trim_start_matches(['_', 'p']).into());
    }
    let is_fortran = name.ends_with("_f") || name.ends_with("_f08");
    let call = (name.strip_prefix("mpi_").or(name.strip_prefix("pmpi_")))
        .or(name.strip_prefix("ompi_").filter(|_| is_fortran))?
        .trim_end_matches('_');
    let plain = ["_f08ts", "_f08", "_f"]
        .iter()
        .find_map(|it| call.strip_suffix(it));
    let (first, rest) = plain.unwrap_or(call).split_at_checked(1)?;
    Some(format!("MPI_{}{rest}", first.to_ascii_uppercase()))
}

/// A verb that ends in a jump leaves only the frame of its own helper.
fn verb(function: &str) -> String {
    let name = function.trim_start_matches('_');
    match name
        .strip_prefix("ibv_cmd_")
        .or(name.strip_prefix("verbs_"))
    {
        Some(helped) => format!("ibv_{helped}"),
        // What the macro `ibv_reg_mr` calls.
        None => name.trim_end_matches("_iova2").into(),
    }
}

/// One site for those that read alike, in the order of their first. A library can reach the kernel
/// in several ways from one line of the program, which the reader need not know. Only regions of
/// another size in another kind of memory stay apart: the same line also makes the library grow its
/// own pools, which are not the program's buffers.
pub fn by_call_path<'a>(sites: impl Iterator<Item = &'a Site>) -> Vec<Site> {
    let mut merged: Vec<Site> = Vec::new();
    let mut places: HashMap<_, Vec<usize>> = HashMap::new();
    for site in sites {
        let path = call_path(&site.stack).replace(Frame::AMONG_OTHER_LINES, "");
        let alike = places.entry((site.object as u8, path)).or_default();
        let is_same_memory = |other: &Site| {
            other.memory.zip(site.memory).is_none_or(|(a, b)| a == b)
                || other.size.is_some() && other.size == site.size
        };
        match alike.iter().find(|place| is_same_memory(&merged[**place])) {
            Some(place) => add(&mut merged[*place], site),
            None => {
                alike.push(merged.len());
                merged.push(site.clone());
            }
        }
    }
    merged
}

fn add(sum: &mut Site, site: &Site) {
    if site.stack.iter().any(|frame| frame.is_one_of_several) {
        sum.stack.clone_from(&site.stack);
    }
    sum.count = sum.count.saturating_add(site.count);
    sum.bytes += site.bytes;
    sum.size = sum.size.filter(|_| sum.size == site.size);
    sum.memory = sum.memory.or(site.memory);
    sum.activity = sum.activity.zip(site.activity).map(|(a, b)| Activity {
        made: a.made.saturating_add(b.made),
        seconds: a.seconds.max(b.seconds),
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{evidence::MemoryKind, units::Bytes};

    fn path(frames: &[(&str, &str, &str)]) -> String {
        let frame = |&(module, function, file): &(&str, &str, &str)| Frame {
            module: module.into(),
            function: Some(function.into()).filter(|_| !function.is_empty()),
            file: Some(file.into()).filter(|_| !file.is_empty()),
            line: Some(9),
            ..Frame::default()
        };
        call_path(&frames.iter().map(frame).collect::<Vec<_>>())
    }

    #[test]
    fn every_binding_of_an_mpi_call_has_its_one_name() {
        for name in [
            "PMPI_Sendrecv",
            "MPI_Sendrecv_f",
            "pmpi_sendrecv__",
            "mpi_sendrecv_f08_",
            "ompi_sendrecv_f",
        ] {
            let stack = [
                ("libmpi_mpifh.so.40", name, ""),
                ("solver", "swap", "solver.f90"),
            ];
            assert_eq!(path(&stack), "swap (solver.f90:9) > MPI_Sendrecv");
        }
    }

    #[test]
    fn a_python_program_is_shown_by_its_own_line() {
        let stack = [
            ("libnccl.so.2", "pncclAllReduce", ""),
            ("libtorch_cuda.so", "c10d::allreduce", ""),
            (
                Frame::PYTHON,
                "all_reduce",
                "/env/site-packages/torch/distributed/c10d.py",
            ),
            (Frame::PYTHON, "step", "/home/me/train.py"),
        ];
        assert_eq!(path(&stack), "step (train.py:9) > ncclAllReduce > NCCL");
    }

    #[test]
    fn a_librarys_thread_is_called_that() {
        let stack = [
            ("libnccl.so.2", "ncclProxyService(void*)", ""),
            ("libstdc++.so.6", "execute_native_thread_routine", ""),
            ("libc.so.6", "clone3", ""),
        ];
        assert_eq!(path(&stack), "NCCL's own thread");
    }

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
            site(3, Bytes::kib(32), MemoryKind::Anonymous),
            Site {
                memory: None,
                ..buffers(2)
            },
        ];
        let shown: Vec<String> = by_call_path(sites.iter())
            .iter()
            .map(Site::to_string)
            .collect();
        assert_eq!(shown, ["85 x 32 KiB (heap)", "1 x 10 MiB (anonymous)"]);
    }
}
