//! The thread that reads Python's frames. Finding an interpreter in a process takes tens of
//! milliseconds, which the collector's main thread cannot spare.

use std::{
    collections::HashMap,
    fs::File,
    os::unix::fs::FileExt,
    sync::{
        Arc, OnceLock,
        mpsc::{self, Receiver, Sender, SyncSender},
    },
};

use pintop_abi::walks::Landmark;
use pintop_core::{evidence::Frame, stacks, units::Pid};
use py_spy::{Config, PythonSpy, StackTrace, config::LockingStrategy};

use crate::memory;

const MOST_FRAMES: usize = 16;
/// Further requests are dropped.
const MOST_WAITING: usize = 256;
/// More than any thread's stack.
const LARGEST_STACK: u64 = 1 << 28;

/// A call from Python into a library, by the words that are on the stack for as long as it lasts.
pub struct PythonCall {
    sp: u64,
    landmarks: Vec<Landmark>,
}

impl PythonCall {
    /// `None` unless the stack runs through an interpreter. `frames` are those of `addresses`.
    pub fn of(
        sp: u64,
        frames: &[Frame],
        addresses: &[u64],
        landmarks: &[Landmark],
    ) -> Option<Self> {
        frames.iter().find(|frame| frame.is_of_the_interpreter())?;
        // What lies below the library's entry changes while the call goes on.
        let is_outside = |frame: &Frame| !stacks::is_plumbing(&frame.module, None);
        let outside = frames.len() - frames.iter().position(is_outside)?;
        let caller = addresses.get(addresses.len().checked_sub(outside)?)?;
        let first = landmarks.iter().position(|it| it.value == caller + 1)?;
        Some(Self {
            sp,
            landmarks: landmarks[first..].to_vec(),
        })
    }
}

enum Request {
    Read {
        pid: Pid,
        call: Arc<PythonCall>,
        answer: Sender<Vec<Frame>>,
    },
    Forget(Pid),
}

static REQUESTS: OnceLock<SyncSender<Request>> = OnceLock::new();

/// The frames, innermost first, arrive only if the thread is found inside that call.
pub fn ask(pid: Pid, call: Arc<PythonCall>) -> Receiver<Vec<Frame>> {
    let requests = REQUESTS.get_or_init(|| {
        let (requests, received) = mpsc::sync_channel(MOST_WAITING);
        // The stack is small, because the collector inherits the job's limit on address space.
        let thread = std::thread::Builder::new().stack_size(1 << 20);
        let _ = (thread.name("pintop-python".into())).spawn(move || serve(&received));
        requests
    });
    let (answer, answers) = mpsc::channel();
    let _ = requests.try_send(Request::Read { pid, call, answer });
    answers
}

pub fn forget(pid: Pid) {
    if let Some(requests) = REQUESTS.get() {
        let _ = requests.try_send(Request::Forget(pid));
    }
}

fn serve(requests: &Receiver<Request>) {
    let mut interpreters: HashMap<Pid, Option<Interpreter>> = HashMap::new();
    for request in requests {
        match request {
            Request::Forget(pid) => _ = interpreters.remove(&pid),
            Request::Read { pid, call, answer } => {
                let interpreter = interpreters
                    .entry(pid)
                    .or_insert_with(|| Interpreter::find(pid));
                if let Some(frames) = interpreter.as_mut().and_then(|it| it.frames(&call)) {
                    let _ = answer.send(frames);
                }
            }
        }
    }
}

pub struct Interpreter {
    spy: PythonSpy,
    memory: Arc<File>,
}

impl Interpreter {
    pub fn find(pid: Pid) -> Option<Self> {
        let config = Config {
            blocking: LockingStrategy::NonBlocking,
            collect_thread_names: false,
            full_filenames: true,
            ..Config::default()
        };
        Some(Self {
            spy: PythonSpy::new(pid.0.try_into().ok()?, &config).ok()?,
            memory: memory::open(pid)?,
        })
    }

    fn frames(&mut self, call: &PythonCall) -> Option<Vec<Frame>> {
        let mut frames = self
            .is_inside(call)
            .then(|| self.frames_of_stack(call.sp))??;
        frames.truncate(MOST_FRAMES);
        self.is_inside(call).then_some(frames)
    }

    /// Those of the thread whose stack pointer that is, innermost first.
    pub fn frames_of_stack(&mut self, sp: u64) -> Option<Vec<Frame>> {
        let threads = self.spy.get_stack_traces().ok()?;
        let thread = owner_of_stack(&threads, sp)?;
        let frame = |frame: &py_spy::Frame| Frame {
            module: Frame::PYTHON.into(),
            function: Some(frame.name.as_str().into()),
            file: Some(frame.filename.as_str().into()),
            line: Some(frame.line.unsigned_abs()),
            ..Frame::default()
        };
        let frames: Vec<Frame> = thread.frames.iter().map(frame).collect();
        (!frames.is_empty()).then_some(frames)
    }

    fn is_inside(&self, call: &PythonCall) -> bool {
        let Some((first, last)) = call.landmarks.first().zip(call.landmarks.last()) else {
            return false;
        };
        let offset = |landmark: &Landmark| usize::from(landmark.place - first.place) * 8;
        let mut stack = vec![0; offset(last) + 8];
        let start = call.sp + u64::from(first.place) * 8;
        let is_read = self.memory.read_exact_at(&mut stack, start).is_ok();
        let is_there = |it: &Landmark| stack[offset(it)..][..8] == it.value.to_ne_bytes();
        is_read && call.landmarks.iter().all(is_there)
    }
}

/// Python's id for a thread is the address of glibc's descriptor, which lies right above the
/// thread's stack. Only the first thread, which Python lists last, has its descriptor elsewhere.
fn owner_of_stack(threads: &[StackTrace], sp: u64) -> Option<&StackTrace> {
    let height = |thread: &&StackTrace| thread.thread_id.wrapping_sub(sp);
    let nearest = threads.iter().min_by_key(height);
    nearest
        .filter(|thread| height(thread) < LARGEST_STACK)
        .or(threads.last())
}
