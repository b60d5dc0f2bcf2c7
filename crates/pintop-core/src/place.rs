//! From a call stack to where a rank is: the user's own line, what it called, and whether that waits.

use std::fmt;

use crate::{
    call_path::api_call,
    evidence::{Exit, Frame, Place, Wait},
    stacks,
};

/// MPI's calls, without `MPI_`.
const MPI: &[(Wait, &str)] = &[
    (
        Wait::Collective,
        "Barrier Bcast Reduce Allreduce Gather Gatherv Allgather Allgatherv Scatter Scatterv Alltoall \
         Alltoallv Alltoallw Reduce_scatter Reduce_scatter_block Scan Exscan Neighbor_allgather \
         Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw Comm_dup Comm_split \
         Comm_split_type Comm_create Comm_create_group Cart_create Cart_sub Intercomm_create \
         Intercomm_merge Win_fence Win_free Finalize",
    ),
    (
        Wait::Peer,
        "Send Ssend Rsend Recv Mrecv Sendrecv Sendrecv_replace Probe Mprobe Wait Waitall Waitany \
         Waitsome Win_lock Win_lock_all Win_unlock Win_unlock_all Win_flush Win_flush_all Win_start \
         Win_complete Win_wait Buffer_detach",
    ),
    (
        Wait::Poll,
        "Test Testall Testany Testsome Iprobe Improbe Win_test Request_get_status",
    ),
    (
        Wait::Slow,
        "Init Init_thread Session_init Comm_spawn Comm_spawn_multiple Comm_accept Comm_connect Win_create \
         Win_allocate Win_allocate_shared File_open File_close File_sync File_set_view File_read_all \
         File_write_all File_read_at_all File_write_at_all",
    ),
];
/// The functions of `torch.distributed`.
const TORCH: &[(Wait, &str)] = &[
    (
        Wait::Collective,
        "barrier monitored_barrier broadcast broadcast_object_list reduce all_reduce all_reduce_coalesced \
         gather gather_object all_gather all_gather_object all_gather_into_tensor scatter \
         scatter_object_list reduce_scatter reduce_scatter_tensor all_to_all all_to_all_single",
    ),
    (Wait::Peer, "send recv send_object_list recv_object_list"),
    (
        Wait::Slow,
        "init_process_group new_group destroy_process_group",
    ),
];
/// How the files of each kind of library begin.
const MPI_FILES: &str = "libmpi. libmpi_ libmpifort libmpich libopen-pal mca_ liboshmem libgloo";
const GPU_FILES: &str = "libcuda. libcudart libamdhip libhsa-runtime libze_";
const RUNTIME_FILES: &str = "libm. libm- libmvec libstdc++ libc++ libgcc_s libgfortran libifcore libflang \
    libomp libiomp librt. librt- libpintop";

fn begins(text: &str, starts: &str) -> bool {
    starts.split_whitespace().any(|it| text.starts_with(it))
}

fn listed(table: &[(Wait, &str)], name: &str) -> Option<Wait> {
    let has_it = |(_, names): &&(Wait, &str)| names.split_whitespace().any(|it| it == name);
    Some(table.iter().find(has_it)?.0)
}

impl Frame {
    /// Whether its file is a library for communication or for a GPU. This needs no names.
    pub fn is_of_a_waiting_library(&self) -> bool {
        stacks::owner_of(&self.module).is_some()
            || begins(&self.module, MPI_FILES)
            || begins(&self.module, GPU_FILES)
    }

    /// Whether it is the program's, or that of a library which computes for it.
    fn is_own(&self) -> bool {
        self.is_application()
            && !self.is_of_a_waiting_library()
            && !begins(&self.module, RUNTIME_FILES)
            && self.function.as_deref() != Some("_start")
    }

    /// Whether it has a line that the user may have written.
    fn has_own_line(&self) -> bool {
        let is_installed = |file: &str| file.contains("-packages/") || file.contains("/lib/python");
        self.line.is_some() && !self.file.as_deref().is_some_and(is_installed)
    }

    /// The library's call that it stands for, and what that waits for.
    fn library_call(&self) -> Option<(String, Option<Wait>)> {
        let function = self.function.as_deref()?;
        if &*self.module == Self::PYTHON {
            let is_of_torch = self.file.as_deref()?.contains("/torch/distributed/");
            let wait = listed(TORCH, function).filter(|_| is_of_torch)?;
            return Some((function.into(), Some(wait)));
        }
        if begins(function, "c10d:: gloo::") {
            let name = function.split(['(', '<']).next()?;
            return Some((name.into(), Some(Wait::Other)));
        }
        if begins(&self.module, GPU_FILES) || begins(function, "cuda hip") {
            let is_wait =
                ["Synchronize", "Memcpy", "Query", "Free"].map(|it| function.contains(it));
            let wait = is_wait.contains(&true).then_some(Wait::Gpu);
            return wait.map(|wait| (function.into(), Some(wait)));
        }
        // Open MPI's `MPI_Finalize` ends in a jump to its own `ompi_mpi_finalize`.
        let call = api_call(
            function
                .strip_prefix("ompi_")
                .filter(|it| it.starts_with("mpi_"))
                .unwrap_or(function),
        )?;
        let wait = match call.strip_prefix("MPI_") {
            Some(name) => listed(MPI, name.strip_suffix("_c").unwrap_or(name)),
            None if begins(&call, "ncclCommInit ncclCommSplit") => Some(Wait::Slow),
            None if call == "ncclCommGetAsyncError" => Some(Wait::Gpu),
            None => self.is_of_a_waiting_library().then_some(Wait::Other),
        };
        // A program may have a function of its own that is called `mpi_setup`.
        (wait.is_some() || self.is_of_a_waiting_library()).then_some((call, wait))
    }
}

/// The index of the outermost frame that belongs to a call of a library that can wait. The stack is
/// innermost first.
pub fn library_entry(stack: &[Frame]) -> Option<usize> {
    (stack.iter()).rposition(|it| it.is_of_a_waiting_library() || it.library_call().is_some())
}

impl Place {
    /// The stack is innermost first, with Python's frames in place of the interpreter's.
    pub fn of(stack: &[Frame]) -> Self {
        let entry = library_entry(stack);
        let outside = entry.map_or(0, |entry| entry + 1)..stack.len();
        let own = outside.filter(|index| stack[*index].is_own());
        let own = (own.clone().find(|it| stack[*it].has_own_line())).or(own.min());
        let (call, wait) = match entry {
            Some(entry) => {
                let named = stack[..=entry].iter().rev().find_map(Frame::library_call);
                let unnamed = match begins(&stack[entry].module, GPU_FILES) {
                    true => Wait::Gpu,
                    false => Wait::Other,
                };
                named.map_or((None, Some(unnamed)), |(call, wait)| (Some(call), wait))
            }
            None => match own {
                Some(own) => (called(stack[..own].iter().rev()), None),
                None => (called(stack.iter()), None),
            },
        };
        let exit = |frame: &Frame| match frame.function.as_deref()? {
            "Py_FinalizeEx" | "Py_Finalize" | "Py_Exit" => Some(Exit::Script),
            // The part of the interpreter that shuts it down may have no name.
            "Py_RunMain" if !stack.iter().any(runs_a_script) => Some(Exit::Script),
            "exit" if !frame.is_own() && &*frame.module != Frame::PYTHON => Some(Exit::Exit),
            "abort" if !frame.is_own() && &*frame.module != Frame::PYTHON => Some(Exit::Abort),
            _ => None,
        };
        let without_address = |frame: &Frame| match frame.function {
            Some(_) => Frame {
                offset: Default::default(),
                build_id: None,
                ..frame.clone()
            },
            None => frame.clone(),
        };
        Self {
            own: own.map(|index| without_address(&stack[index])),
            call,
            wait,
            exit: stack.iter().rev().find_map(exit),
        }
    }

    /// `solver.c:18`
    pub fn line(&self) -> Option<String> {
        let own = self.own.as_ref()?;
        let file = own.file.as_deref()?.rsplit('/').next()?;
        Some(format!("{file}:{}", own.line?))
    }
}

fn runs_a_script(frame: &Frame) -> bool {
    let starts = "<module> _run_module_as_main PyEval_EvalCode PyRun_ _PyRun_";
    frame
        .function
        .as_deref()
        .is_some_and(|it| begins(it, starts))
}

/// The first of these frames that has a name, without what glibc puts around its public names.
fn called<'a>(frames: impl Iterator<Item = &'a Frame>) -> Option<String> {
    let is_telling = |frame: &&Frame| &*frame.module == Frame::PYTHON || !frame.is_of_python();
    let mut frames = frames.filter(is_telling);
    let name = frames.find_map(|frame| frame.function.as_deref())?;
    let name = name.split('(').next()?.trim_start_matches('_');
    let prefixes = ["libc_", "IO_", "isoc99_", "isoc23_"];
    let plain = prefixes.iter().find_map(|it| name.strip_prefix(it));
    Some(plain.unwrap_or(name).into())
}

/// `step (solver.f90:88) > MPI_Allreduce`; empty if nothing is known.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unnamed = self.wait.map(|wait| match wait {
            Wait::Gpu => "the GPU's library".to_owned(),
            _ => "the communication library".to_owned(),
        });
        let parts = [
            self.own.as_ref().map(Frame::to_string),
            self.call.clone().or(unnamed),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" > "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame is `MODULE FUNCTION FILE`, or a beginning of that.
    fn of(frames: &[&str]) -> Place {
        let frame = |text: &&str| {
            let mut words = text.split(' ').map(Into::into);
            let (module, function, file) = (words.next().unwrap(), words.next(), words.next());
            Frame {
                module,
                function,
                line: file.as_ref().map(|_| 9),
                file,
                ..Frame::default()
            }
        };
        Place::of(&frames.iter().map(frame).collect::<Vec<_>>())
    }

    fn place(frames: &[&str]) -> (String, Option<Wait>) {
        let place = of(frames);
        (place.to_string(), place.wait)
    }

    #[test]
    fn whatever_runs_below_a_call_is_part_of_that_call() {
        let stack = [
            "libxpmem.so.0 xpmem_attach",
            "app my_sum ops.c",
            "libmpi.so.40 PMPI_Allreduce",
            "libpetsc.so VecNorm",
            "app step a.c",
        ];
        let expected = (
            "step (a.c:9) > MPI_Allreduce".into(),
            Some(Wait::Collective),
        );
        assert_eq!(place(&stack), expected);
    }

    #[test]
    fn a_local_call_and_a_name_like_mpis_wait_for_nothing() {
        let wtime = place(&["libmpi.so.40 PMPI_Wtime", "app step a.c"]);
        assert_eq!(wtime, ("step (a.c:9) > MPI_Wtime".into(), None));
        let own = place(&["libc.so.6 __read", "app mpi_setup a.c"]);
        assert_eq!(own, ("mpi_setup (a.c:9) > read".into(), None));
    }

    #[test]
    fn a_script_has_ended_once_the_interpreter_runs_none() {
        let exit = |frames: &[&str]| of(frames).exit;
        let ending = [
            "libmpi.so.40 ompi_mpi_finalize",
            "python3",
            "python3 Py_RunMain",
        ];
        assert_eq!(
            (exit(&ending), &*place(&ending).0),
            (Some(Exit::Script), "MPI_Finalize")
        );
        assert_eq!(
            exit(&["(Python) <module> a.py", "python3 Py_RunMain"]),
            None
        );
    }

    #[test]
    fn a_collective_of_pytorch_is_shown_by_the_users_line() {
        let stack = [
            "libtorch_cpu.so c10d::Work::wait(long)",
            "(Python) all_reduce /v/site-packages/torch/distributed/distributed_c10d.py",
            "(Python) sync /v/site-packages/lightning/strategy.py",
            "(Python) step train.py",
        ];
        let expected = (
            "step (train.py:9) > all_reduce".into(),
            Some(Wait::Collective),
        );
        assert_eq!(place(&stack), expected);
    }
}
