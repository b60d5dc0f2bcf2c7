//! Names a record's frames later, from debug files that the job's nodes did not have.

use pintop_frames::{
    debug_files,
    symbols::{Symbols, address_of},
};
use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use pintop_core::{evidence::Frame, units::Address};
use pintop_record::Record;

use crate::threads::lock;

pub struct Renaming {
    /// By build id.
    files: HashMap<String, PathBuf>,
    symbols: Symbols,
    missing: Mutex<BTreeSet<String>>,
}

impl Renaming {
    /// `symbolizer` is the argument that makes this program run [`pintop_frames::symbols::serve`].
    pub fn from(directory: &Path, symbolizer: &'static str) -> io::Result<Self> {
        Ok(Self {
            files: debug_files::index(directory)?,
            symbols: Symbols::new(symbolizer),
            missing: Mutex::default(),
        })
    }

    pub fn apply(&self, record: &mut Record) {
        let mut stacks: Vec<_> = record.stacks_mut().collect();
        stacks.retain(|stack| stack.iter().any(|frame| frame.build_id.is_some()));
        for frame in stacks.iter_mut().flat_map(|stack| stack.iter_mut()) {
            let Some(id) = &frame.build_id else { continue };
            match self.files.get(&**id) {
                Some(file) => frame.file = Some(file.to_string_lossy().into()),
                None if frame.function.is_none() => {
                    lock(&self.missing).insert(format!("{} (build id {id})", frame.module));
                }
                None => {}
            }
        }
        self.symbols
            .learn(self.symbols.unknown(stacks.iter().map(|stack| &**stack)));
        stacks
            .into_iter()
            .for_each(|stack| self.symbols.name(stack));
    }

    /// The programs and libraries whose frames still have no names, since no file is of their build.
    pub fn missing(&self) -> Vec<String> {
        lock(&self.missing).iter().cloned().collect()
    }
}

/// Names the code at `offset` from a symbol of a binary, or else from its start.
pub fn name_code(
    binary: &Path,
    symbol: Option<&str>,
    offset: u64,
    symbolizer: &'static str,
) -> Option<Frame> {
    let start = symbol.map_or(Some(0), |name| address_of(binary, name))?;
    let mut stack = vec![Frame {
        module: binary.file_name()?.to_string_lossy().into(),
        offset: Address(start.checked_add(offset)?),
        file: Some(binary.to_string_lossy().into()),
        ..Frame::default()
    }];
    let symbols = Symbols::new(symbolizer);
    symbols.learn(stack.clone());
    symbols.name(&mut stack);
    stack.into_iter().find(Frame::is_application)
}
