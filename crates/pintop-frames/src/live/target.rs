//! A process that is looked at again and again: its code, its memory and its interpreter.

use std::{fs::File, hash::BuildHasher, ops::Range, sync::Arc};

use pintop_core::{
    evidence::{Frame, MemoryKind},
    units::Pid,
};
use pintop_node::{Root, mappings::Mapping};
use rustc_hash::FxBuildHasher;

use super::{
    stack::{Copied, Stack},
    walk::{Walk, Walker},
};
use crate::{
    memory,
    python::Interpreter,
    unwind::{Binaries, Unwinder, follow::Code},
};

/// How much of a stack is compared between looks.
const MOST_COMPARED: u64 = 16 << 10;
const MOST_GLOBALS: u64 = 32 << 10;
/// A callee saves its caller's registers right below the return address.
const SAVED_REGISTERS: u64 = 7 * 8;
/// A function that calls no other may keep its variables this far below the stack pointer.
const RED_ZONE: u64 = 128;

pub struct Target {
    pub pid: Pid,
    memory: Option<Arc<File>>,
    unwinder: Unwinder,
    /// The first thread's.
    pub(super) stack: Range<u64>,
    /// Each file's variables, in order, and the memory that belongs to no file.
    globals: Vec<Range<u64>>,
    private: Vec<Range<u64>>,
    python: Option<Interpreter>,
    has_gpu_library: bool,
    has_pytorch: bool,
    /// The size of its code and stack when the mappings were read.
    layout: Option<u64>,
    python_failures: u32,
}

/// A thread's stack at one moment.
#[derive(Clone, Default)]
pub struct Sample {
    /// Innermost first, and without names.
    pub frames: Vec<Frame>,
    /// For each of those, where its callee returns to.
    pub returns: Vec<u64>,
    /// For each of those, a checksum of its variables and its callers'.
    pub variables: Vec<u64>,
    /// A checksum of the registers and of the memory within their reach, if all that is known.
    pub machine_state: Option<u64>,
    pub sp: u64,
}

impl Target {
    pub fn new(pid: Pid) -> Self {
        Self {
            pid,
            memory: None,
            unwinder: Unwinder::default(),
            stack: 0..0,
            globals: Vec::new(),
            private: Vec::new(),
            python: None,
            has_gpu_library: false,
            has_pytorch: false,
            layout: None,
            python_failures: 0,
        }
    }

    /// Catches up with `dlopen`, `exec` and a stack that has grown.
    pub(super) fn refresh(&mut self, layout: u64) {
        if self.layout.replace(layout) == Some(layout) {
            self.memory = memory::lent(self.pid).or(self.memory.take());
            return;
        }
        let mut code = Vec::new();
        (self.globals, self.private) = Default::default();
        let _ = Root::live().process(self.pid).each_mapping(|mapping| {
            self.note_data(&mapping);
            if mapping.name == "[stack]" {
                self.stack = mapping.start..mapping.end;
            } else if mapping.is_code() {
                let is_of = |name| mapping.file_name().starts_with(name);
                self.has_gpu_library |= ["libcuda", "libnccl", "librccl"].into_iter().any(is_of);
                self.has_pytorch |= is_of("libtorch");
                code.push(mapping);
            }
        });
        if self.unwinder.set_code(code) {
            self.python_failures = 0;
        }
        self.memory = memory::open(self.pid);
    }

    fn note_data(&mut self, mapping: &Mapping) {
        let add = |ranges: &mut Vec<Range<u64>>| match ranges.last_mut() {
            Some(last) if last.end == mapping.start => last.end = mapping.end,
            _ => ranges.push(mapping.start..mapping.end),
        };
        let follows_a_file = self
            .globals
            .last()
            .is_some_and(|it| it.end == mapping.start);
        match mapping.kind() {
            _ if mapping.permissions != *b"rw-p" || mapping.name.starts_with("/dev/") => {}
            MemoryKind::File => add(&mut self.globals),
            // Variables that begin as zero have no place in the file.
            MemoryKind::Anonymous if follows_a_file => add(&mut self.globals),
            MemoryKind::Anonymous | MemoryKind::Heap => add(&mut self.private),
            _ => {}
        }
    }

    /// `None` if we may not read it.
    pub fn memory(&self) -> Option<&File> {
        self.memory.as_deref()
    }

    pub fn has_gpu_library(&self) -> bool {
        self.has_gpu_library
    }

    pub fn has_pytorch(&self) -> bool {
        self.has_pytorch
    }

    /// Lets `find` walk over the stack.
    pub(super) fn sample(
        &mut self,
        binaries: &mut Binaries,
        copied: Copied,
        registers: Option<&[u64]>,
        find: impl Fn(&mut Walker) -> Option<Walk>,
    ) -> Option<Sample> {
        let mut walker = Walker {
            code: Code {
                pid: self.pid,
                unwinder: &mut self.unwinder,
                binaries,
            },
            stack: Stack::new(copied, self.memory.as_deref()),
        };
        let steps = find(&mut walker)?.steps;
        let mut stack = walker.stack;
        let (sp, top) = (steps.first()?.sp, steps.last()?.sp);
        let mut checksum = |start: u64, end: u64| {
            let slots = (start & !7..end.min(start.saturating_add(MOST_COMPARED))).step_by(8);
            FxBuildHasher.hash_one(Vec::from_iter(slots.map(|it| stack.word(it))))
        };
        let on_stack = |it| (it, checksum(sp.saturating_sub(RED_ZONE), top));
        let state = registers
            .map(on_stack)
            .and_then(|it| Some((it, self.within_reach(steps[0].address, it.0)?)));
        let mut sample = Sample {
            machine_state: state.map(|it| FxBuildHasher.hash_one(it)),
            sp,
            ..Sample::default()
        };
        let (mut outer, mut end) = (0, top);
        for step in steps.iter().rev() {
            let start = step.sp.saturating_sub(SAVED_REGISTERS);
            (outer, end) = (FxBuildHasher.hash_one((outer, checksum(start, end))), start);
            for frame in self.unwinder.frames(&[step.address]) {
                sample.frames.push(frame);
                sample.returns.push(step.address + 1);
                sample.variables.push(outer);
            }
        }
        sample.frames.reverse();
        sample.returns.reverse();
        sample.variables.reverse();
        Some(sample)
    }

    /// A checksum of what the code at that address can change without it showing in a register: its
    /// file's variables, and what the registers point to. `None` if that is too much to read.
    fn within_reach(&self, address: u64, registers: &[u64]) -> Option<u64> {
        let (memory, next) = (
            self.memory()?,
            self.globals.partition_point(|it| it.start < address),
        );
        let globals = self
            .globals
            .get(next)
            .filter(|it| it.end - it.start <= MOST_GLOBALS)?;
        let pointed_to = registers.iter().map(|it| *it..it.saturating_add(RED_ZONE));
        let ranges = pointed_to
            .filter(|it| self.is_private(it.start))
            .chain([globals.clone()]);
        Some(FxBuildHasher.hash_one(Vec::from_iter(
            ranges.map(|it| Copied::read(memory, it).bytes),
        )))
    }

    /// Whether that is ordinary memory of the process's own, and no device's.
    fn is_private(&self, address: u64) -> bool {
        self.private
            .iter()
            .any(|it| it.contains(&address) && it.end - address >= RED_ZONE)
    }

    /// The frames of the thread whose stack that is, innermost first.
    pub fn python_frames(&mut self, sp: u64) -> Option<Vec<Frame>> {
        // An interpreter that is starting cannot be found yet, and the search is slow.
        if self.python.is_none() && (self.python_failures + 1).is_power_of_two() {
            self.python = self
                .memory
                .as_ref()
                .and_then(|_| Interpreter::find(self.pid));
        }
        // A reading is torn if the thread moves on meanwhile.
        let frames =
            (self.python.as_mut()).and_then(|it| (0..3).find_map(|_| it.frames_of_stack(sp)));
        self.python_failures += u32::from(frames.is_none());
        frames
    }
}
