//! Call stacks in the user's terms: their own line, what it called, and the library behind that.

use std::collections::HashMap;

use crate::{
    evidence::{Frame, Site},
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
    fn is_of_python(&self) -> bool {
        &*self.module == Self::PYTHON
            || self.is_of_the_interpreter()
            || PYTHON_BINDINGS.iter().any(|it| self.module.starts_with(it))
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
    let mut functions = below
        .iter()
        .rev()
        .filter_map(|frame| frame.function.as_deref());
    let entry = functions.find_map(api_call).or_else(|| {
        let is_native = |frame: &&Frame| !frame.is_of_python();
        let mut native = below.iter().rev().filter(is_native);
        native.find_map(|frame| frame.function.as_deref()).map(verb)
    });
    let library = below
        .iter()
        .find_map(|frame| stacks::owner_of(&frame.module))
        .map(|id| id.library().title);
    let mut parts: Vec<String> = own
        .map(|index| stack[index].to_string())
        .into_iter()
        .collect();
    parts.extend(entry.into_iter().chain(library.map(str::to_owned)));
    if parts.is_empty() {
        stack[0].to_string()
    } else {
        parts.join(" > ")
    }
}

/// The call of MPI or NCCL that a function stands for. MPI's bindings have many names for one call:
/// `PMPI_Sendrecv`, `mpi_sendrecv_f08_` and `ompi_sendrecv_f` are all `MPI_Sendrecv`.
fn api_call(function: &str) -> Option<String> {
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
