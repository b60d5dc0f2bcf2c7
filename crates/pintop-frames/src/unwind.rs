//! Turns a copy of a stack into return addresses, by the `.eh_frame` tables that every binary has.

pub(crate) mod follow;

use std::{
    collections::HashMap,
    fs::File,
    io,
    ops::Range,
    os::fd::AsRawFd,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module,
    UnwindRegsNative, Unwinder as _, UnwinderNative,
};
use object::{Object, ObjectSection, ObjectSegment, ReadCache};
use pintop_abi::{
    event::Registers,
    link::{LIBRARY_DESCRIPTOR, LIBRARY_NAME},
    walks::{Landmark, is_on_stack},
};
use pintop_core::{
    evidence::Frame,
    units::{Address, Pid},
};
use pintop_node::mappings::Mapping;

const MOST_FRAMES: usize = 48;
/// Addresses have 48 bits; on Arm the rest may hold a pointer's signature.
const ADDRESS_BITS: u64 = u64::MAX >> 16;

/// Whether the mapping is of pintop's preloaded library.
pub fn is_own_library(mapping: &Mapping) -> bool {
    let name = mapping.file_name();
    name.trim_start_matches("memfd:").starts_with(LIBRARY_NAME)
}

/// The path at which the user's other processes can open one of our files.
pub fn path_for_others(file: &File) -> io::Result<String> {
    let own = std::fs::read_link("/proc/self")?;
    Ok(format!("/proc/{}/fd/{}", own.display(), file.as_raw_fd()))
}

type Section = Option<(Range<u64>, Arc<[u8]>)>;

/// What unwinding needs of one file. It is read, not mapped: a file that is rebuilt under a running
/// job would otherwise kill the collector with SIGBUS.
struct Binary {
    /// Where the symbolizer finds this very file, whatever has happened to its name.
    path: Arc<str>,
    _file: File,
    /// Each segment's range in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    eh_frame: Section,
    eh_frame_hdr: Section,
}

/// The files that any process of ours has had on a stack, and the rules found in them.
#[derive(Default)]
pub struct Binaries {
    files: HashMap<(String, u64), Option<Arc<Binary>>>,
    rules: CacheNative<MayAllocateDuringUnwind>,
}

impl Binaries {
    fn get(&mut self, pid: Pid, mapping: &Mapping) -> Option<Arc<Binary>> {
        let read = || {
            let file = File::open(format!("/proc/{pid}/root{}", mapping.name))
                .or_else(|_| File::open(&mapping.name))
                // The collector holds our own library, where that has no name in the file system.
                .or_else(|error| match is_own_library(mapping) {
                    true => File::open(format!("/proc/self/fd/{LIBRARY_DESCRIPTOR}")),
                    false => Err(error),
                });
            Binary::read(file.ok()?).map(Arc::new)
        };
        self.files
            .entry((mapping.name.clone(), mapping.inode))
            .or_insert_with(read)
            .clone()
    }
}

impl Binary {
    fn read(file: File) -> Option<Self> {
        let cache = ReadCache::new(&file);
        let elf = object::File::parse(&cache).ok()?;
        let section = |name| {
            let section = elf.section_by_name(name)?;
            Some((
                section.address()..section.address().checked_add(section.size())?,
                section.data().ok()?.into(),
            ))
        };
        let (mut eh_frame, eh_frame_hdr): (Section, _) =
            (section(".eh_frame"), section(".eh_frame_hdr"));
        if cfg!(target_arch = "aarch64") {
            let rules = eh_frame.as_mut().and_then(|(_, rules)| Arc::get_mut(rules));
            rules.and_then(crate::signed::drop_marks);
        }
        let range = |(start, length): (u64, u64)| start..start.saturating_add(length);
        let segments = elf
            .segments()
            .map(|segment| (range(segment.file_range()), segment.address()))
            .collect();
        Some(Self {
            path: path_for_others(&file).ok()?.into(),
            segments,
            eh_frame,
            eh_frame_hdr,
            _file: file,
        })
    }

    /// What the loader added to this file's addresses to make a mapping of its code.
    fn bias(&self, mapping: &Mapping) -> Option<u64> {
        let end = mapping.offset + (mapping.end - mapping.start);
        // Neighbouring segments can share a page with the code, which is the one that overlaps
        // most.
        let overlap = |(range, _): &&(Range<u64>, u64)| {
            range
                .end
                .min(end)
                .saturating_sub(range.start.max(mapping.offset))
        };
        let (range, address) = self.segments.iter().max_by_key(overlap)?;
        Some(
            mapping
                .start
                .wrapping_sub(mapping.offset)
                .wrapping_add(range.start)
                .wrapping_sub(*address),
        )
    }
}

struct Code {
    mapping: Mapping,
    /// `None` until a stack leads into it.
    loaded: Option<Option<(Arc<Binary>, u64)>>,
}

pub struct Walk {
    /// Innermost first, each inside its call instruction.
    pub addresses: Vec<u64>,
    /// The words that steered it; `None` if it led into unknown code, as after a `dlopen`.
    pub landmarks: Option<Vec<Landmark>>,
}

/// One process's code.
#[derive(Default)]
pub struct Unwinder {
    code: Vec<Code>,
    modules: UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>,
}

impl Unwinder {
    /// Takes the process's mappings of code, in order, and says whether they have changed.
    pub fn set_code(&mut self, code: Vec<Mapping>) -> bool {
        let changed =
            !code.is_empty() && !code.iter().eq(self.code.iter().map(|known| &known.mapping));
        if changed {
            *self = Self {
                code: code
                    .into_iter()
                    .map(|mapping| Code {
                        mapping,
                        loaded: None,
                    })
                    .collect(),
                ..Self::default()
            };
        }
        changed
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.code
            .iter()
            .map(|code| PathBuf::from(&code.mapping.name))
            .collect()
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self
            .code
            .partition_point(|code| code.mapping.end <= address);
        self.code
            .get(index)
            .filter(|code| code.mapping.start <= address)
            .map(|_| index)
    }

    fn load(&mut self, index: usize, pid: Pid, binaries: &mut Binaries) {
        let code = &mut self.code[index];
        let loaded = binaries
            .get(pid, &code.mapping)
            .and_then(|binary| Some((binary.bias(&code.mapping)?, binary)));
        if let Some((bias, binary)) = &loaded {
            let (eh_frame_svma, eh_frame) = binary.eh_frame.clone().unzip();
            let (eh_frame_hdr_svma, eh_frame_hdr) = binary.eh_frame_hdr.clone().unzip();
            let sections = ExplicitModuleSectionInfo {
                eh_frame_svma,
                eh_frame,
                eh_frame_hdr_svma,
                eh_frame_hdr,
                ..Default::default()
            };
            self.modules.add_module(Module::new(
                String::new(),
                code.mapping.start..code.mapping.end,
                *bias,
                sections,
            ));
        }
        code.loaded = Some(loaded.map(|(bias, binary)| (binary, bias)));
    }

    pub fn unwind(
        &mut self,
        pid: Pid,
        start: Registers,
        stack: &[AtomicU64],
        binaries: &mut Binaries,
    ) -> Walk {
        let word = |place: usize| stack.get(place).map(|word| word.load(Ordering::Relaxed));
        let (mut addresses, mut seen) = (Vec::new(), Vec::new());
        let mut read = |address: u64| {
            let place = address.wrapping_sub(start.sp) as usize / 8;
            word(place)
                .inspect(|value| {
                    seen.push(Landmark {
                        place: place as u16,
                        value: *value,
                    })
                })
                .ok_or(())
        };
        let (mut registers, mut frame) =
            (native(start), FrameAddress::InstructionPointer(start.ip));
        while addresses.len() < MOST_FRAMES {
            let address = frame.address_for_lookup();
            let Some(index) = self.index_of(address) else {
                return Walk {
                    addresses,
                    landmarks: None,
                };
            };
            if self.code[index].loaded.is_none() {
                self.load(index, pid, binaries);
            }
            addresses.push(address);
            let caller =
                self.modules
                    .unwind_frame(frame, &mut registers, &mut binaries.rules, &mut read);
            match caller
                .ok()
                .flatten()
                .and_then(FrameAddress::from_return_address)
            {
                Some(caller) => frame = caller,
                None => break,
            }
        }
        let is_return = |value: u64| addresses.contains(&(value & ADDRESS_BITS).wrapping_sub(1));
        seen.retain(|word| is_on_stack(word.value, start.sp) || is_return(word.value));
        seen.sort_unstable();
        seen.dedup();
        Walk {
            addresses,
            landmarks: Some(seen),
        }
    }

    /// Frames without names, and without our own. Until [`crate::symbols`] has seen one, its `file`
    /// is where its binary can be read.
    pub fn frames(&self, addresses: &[u64]) -> Vec<Frame> {
        let frame = |address: &u64| {
            let Code { mapping, loaded } = &self.code[self.index_of(*address)?];
            if is_own_library(mapping) {
                return None;
            }
            let loaded = loaded.as_ref().and_then(Option::as_ref);
            let bias = loaded.map_or(mapping.start.wrapping_sub(mapping.offset), |(_, bias)| {
                *bias
            });
            let (module, file) = (
                mapping.file_name().into(),
                loaded.map(|(binary, _)| binary.path.clone()),
            );
            Some(Frame {
                module,
                offset: Address(address.wrapping_sub(bias)),
                file,
                ..Frame::default()
            })
        };
        addresses.iter().filter_map(frame).collect()
    }
}

#[cfg(target_arch = "x86_64")]
fn native(registers: Registers) -> UnwindRegsNative {
    UnwindRegsNative::new(registers.ip, registers.sp, registers.fp)
}

#[cfg(target_arch = "aarch64")]
fn native(registers: Registers) -> UnwindRegsNative {
    let mask = framehop::aarch64::PtrAuthMask(ADDRESS_BITS);
    UnwindRegsNative::new_with_ptr_auth_mask(mask, registers.link, registers.sp, registers.fp)
}
