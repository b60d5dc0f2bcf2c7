//! A rank's other threads and its children. While they work, the rank is not stuck.

use pintop_core::{evidence::Frame, place::library_entry, units::Pid};
use pintop_frames::{
    live::{Request, Sample, Target, capture},
    unwind::Binaries,
};
use pintop_node::{Root, thread::ThreadState};

/// A look reads the stacks of no more threads than this.
const MOST_BUSY: usize = 4;
const MOST_ASLEEP: usize = 64;

fn is_busy(state: Option<ThreadState>) -> bool {
    state.is_some_and(|it| it.is_running() || it.is_in_io())
}

fn stack_of(target: &mut Target, thread: Pid, binaries: &mut Binaries) -> Option<Sample> {
    let request = Request {
        target,
        thread,
        pause_if_still: None,
    };
    capture(vec![request], binaries).pop()?.sample
}

/// Whether a child, or a thread other than `followed`, runs the program's own code.
pub fn are_at_work(target: &mut Target, followed: Pid, binaries: &mut Binaries) -> bool {
    let root = Root::live();
    let process = root.process(target.pid);
    let mut family = process.children();
    for _ in 0..MOST_ASLEEP {
        let Some(child) = family.pop().map(|it| root.process(it)) else {
            break;
        };
        let is_ours = || child.text("comm").is_ok_and(|it| it.starts_with("pintop"));
        if child
            .threads()
            .into_iter()
            .any(|it| is_busy(child.thread(it).state()))
            && !is_ours()
        {
            return true;
        }
        family.extend(child.children());
    }
    let others = process.threads().into_iter().filter(|it| *it != followed);
    let mut busy = others
        .filter(|it| is_busy(process.thread(*it).state()))
        .take(MOST_BUSY);
    busy.any(|thread| match stack_of(target, thread, binaries) {
        Some(sample) => {
            library_entry(&sample.frames).is_none()
                && !sample.frames.first().is_some_and(is_of_openmp)
        }
        // NCCL and CUDA have threads that poll all the time.
        None => !target.has_gpu_library() && is_busy(process.thread(thread).state()),
    })
}

/// OpenMP's threads spin there between parallel regions.
fn is_of_openmp(frame: &Frame) -> bool {
    ["libgomp", "libomp", "libiomp"]
        .iter()
        .any(|it| frame.module.starts_with(it))
}

/// A thread in which the program has called MPI, for a rank whose first thread only sleeps.
pub fn caller_of_mpi(target: &mut Target, binaries: &mut Binaries) -> Option<Pid> {
    let mut others = Root::live().process(target.pid).threads();
    others.retain(|it| *it != target.pid);
    let calls_mpi = |frames: &[Frame]| {
        let entry = library_entry(frames).filter(|it| frames[*it].module.starts_with("libmpi"))?;
        frames
            .get(entry + 1)
            .filter(|it| !it.module.starts_with("libc"))?;
        Some(())
    };
    let mut others = others.into_iter().take(MOST_ASLEEP);
    others.find(|it| {
        stack_of(target, *it, binaries).is_some_and(|it| calls_mpi(&it.frames).is_some())
    })
}
