//! Names for frames. A short-lived process of our own reads the debug information, which can be
//! huge or broken, so that the collector stays small and cannot die of it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader},
    path::Path,
    process::{Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};

use addr2line::Loader;
use object::{Object, ObjectSymbol, ReadCache};
use pintop_core::evidence::Frame;
use rustc_hash::FxHashMap;

use crate::{debug_files::Identity, fortran};

/// Frames as [`crate::unwind`] made them, and what they are: several, where calls were inlined.
pub struct Symbols {
    argument: &'static str,
    known: Mutex<FxHashMap<Frame, Vec<Frame>>>,
}

impl Symbols {
    /// `argument` makes this program run [`serve`].
    pub fn new(argument: &'static str) -> Self {
        Self {
            argument,
            known: Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, FxHashMap<Frame, Vec<Frame>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn unknown<'a>(&self, stacks: impl Iterator<Item = &'a Vec<Frame>>) -> Vec<Frame> {
        let mut frames: Vec<Frame> = stacks
            .flatten()
            .filter(|f| is_unread(f) && !self.known().contains_key(f))
            .cloned()
            .collect();
        frames.sort();
        frames.dedup();
        frames
    }

    pub fn learn(&self, frames: Vec<Frame>) {
        if frames.is_empty() {
            return;
        }
        let ask = || -> io::Result<Vec<Vec<Frame>>> {
            let mut command = Command::new("/proc/self/exe");
            let mut child = command
                .arg(self.argument)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()?;
            let sent = child
                .stdin
                .take()
                .map(|mut input| io::Write::write_all(&mut input, &serde_json::to_vec(&frames)?));
            let output = child.wait_with_output()?;
            sent.transpose()?;
            Ok(serde_json::from_slice(&output.stdout)?)
        };
        let mut names = ask().unwrap_or_default().into_iter();
        self.known().extend(frames.into_iter().map(|frame| {
            (
                frame.clone(),
                names.next().unwrap_or_else(|| vec![unnamed(&frame)]),
            )
        }));
    }

    /// What one frame is, as far as that is known.
    pub fn named(&self, frame: &Frame) -> Vec<Frame> {
        let known = self.known().get(frame).cloned();
        known.unwrap_or_else(|| vec![unnamed(frame)])
    }

    /// Names what is known, and leaves the rest as module and offset.
    pub fn name(&self, stack: &mut Vec<Frame>) {
        *stack = stack.iter().flat_map(|frame| self.named(frame)).collect();
        // What called `main` or started the thread tells nobody anything.
        let end = stack.iter().rposition(|frame| {
            frame.is_application() && frame.function.as_deref() != Some("_start")
        });
        stack.truncate(end.map_or(usize::MAX, |end| end + 1));
    }
}

/// Whether its `file` is still the place where its binary can be read.
fn is_unread(frame: &Frame) -> bool {
    frame.file.is_some() && frame.line.is_none()
}

fn unnamed(frame: &Frame) -> Frame {
    Frame {
        file: frame.file.clone().filter(|_| !is_unread(frame)),
        ..frame.clone()
    }
}

/// The other process: frames on stdin, their names on stdout.
pub fn serve() -> io::Result<()> {
    // It runs in the job's cgroup, and debug information can be large: if memory runs out, it goes first.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let frames: Vec<Frame> = serde_json::from_reader(BufReader::new(io::stdin()))?;
    let mut names: Vec<Vec<Frame>> = frames.iter().map(|frame| vec![unnamed(frame)]).collect();
    let mut by_file: BTreeMap<&str, Vec<&mut Vec<Frame>>> = BTreeMap::new();
    for (frame, name) in frames.iter().zip(&mut names) {
        by_file
            .entry(frame.file.as_deref().unwrap_or_default())
            .or_default()
            .push(name);
    }
    for (path, mut names) in by_file {
        // Lines matter in the user's code only, and a library's debug information is slow to read.
        let is_own = names[0][0].is_application();
        from_symbol_table(path.as_ref(), &mut names);
        if is_own {
            with_lines(path.as_ref(), &mut names);
        }
    }
    io::Write::write_all(&mut io::stdout(), &serde_json::to_vec(&names)?)
}

/// Where a binary has the function of that name.
pub fn address_of(binary: &Path, name: &str) -> Option<u64> {
    let cache = ReadCache::new(File::open(binary).ok()?);
    let elf = object::File::parse(&cache).ok()?;
    let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
    let symbol = symbols.find(|it| it.is_definition() && it.name() == Ok(name))?;
    Some(symbol.address())
}

fn with_lines(binary: &Path, names: &mut [&mut Vec<Frame>]) -> Option<()> {
    let identity = Identity::read(binary)?;
    let separate = identity.debug_file(binary);
    separate
        .iter()
        .for_each(|file| _ = from_symbol_table(file, names));
    let loader = Loader::new(separate.as_deref().unwrap_or(binary)).ok();
    for name in names {
        loader
            .iter()
            .for_each(|loader| from_debug_information(loader, name));
        for frame in name.iter_mut() {
            let function = frame.function.as_deref();
            let in_fortran = function.and_then(|it| fortran::demangle(it, frame.file.as_deref()));
            frame.function = in_fortran.map(Into::into).or(frame.function.take());
            let build_id = identity
                .build_id
                .as_deref()
                .filter(|_| frame.line.is_none());
            frame.build_id = build_id.map(Into::into);
        }
    }
    Some(())
}

/// Only a symbol that covers the address counts: in a stripped library the nearest one is another
/// function.
fn from_symbol_table(path: &Path, names: &mut [&mut Vec<Frame>]) -> Option<()> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let elf = object::File::parse(&cache).ok()?;
    names.sort_by_key(|name| name[0].offset.0);
    for symbol in elf
        .symbols()
        .chain(elf.dynamic_symbols())
        .filter(|symbol| symbol.kind() == object::SymbolKind::Text)
    {
        let first = names.partition_point(|name| name[0].offset.0 < symbol.address());
        let from_there = names[first..].iter_mut();
        for name in
            from_there.take_while(|name| name[0].offset.0 - symbol.address() < symbol.size())
        {
            let plain = symbol.name().ok().and_then(|name| name.split('@').next());
            name[0].function =
                plain.map(|plain| addr2line::demangle_auto(plain.into(), None).into());
        }
    }
    Some(())
}

fn from_debug_information(loader: &Loader, name: &mut Vec<Frame>) {
    let Ok(mut found) = loader.find_frames(name[0].offset.0) else {
        return;
    };
    let mut frames = Vec::new();
    while let Ok(Some(frame)) = found.next() {
        let function = frame
            .function
            .as_ref()
            .and_then(|function| Some(function.demangle().ok()?.into()));
        frames.push(Frame {
            function: function.or_else(|| name[0].function.clone()),
            file: frame
                .location
                .as_ref()
                .and_then(|at| at.file)
                .map(Into::into),
            line: frame.location.and_then(|at| at.line),
            ..name[0].clone()
        });
    }
    if !frames.is_empty() {
        *name = frames;
    }
}
