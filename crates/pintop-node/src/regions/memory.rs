//! Reads another process's private memory without changing what it has resident.
#![allow(unsafe_code)]

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use pintop_core::units::{Bytes, Pid};

use super::smaps::Areas;
use crate::process::Proc;

// Bits of a pagemap entry, from the kernel's Documentation/admin-guide/mm/pagemap.rst.
const PRESENT: u64 = 1 << 63;
const FILE_OR_SHARED: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;

/// Small enough to be still in the processor's cache when it is searched.
const CHUNK: usize = 256 << 10;
const PAGES_AT_ONCE: usize = 8192;
/// Each chunk repeats the end of the one before, so that no structure this long is cut in two.
const OVERLAP: usize = 128;

/// Is told how much is done and how much there is in all. It can end the work with an error of kind `Interrupted`.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> io::Result<()>;

pub type Word = [u8; 8];

#[inline]
pub fn word(word: Word) -> u64 {
    u64::from_ne_bytes(word)
}

/// The two 32-bit fields in a word, in the order in which they are declared.
#[inline]
pub fn halves([a, b, c, d, e, f, g, h]: Word) -> [u32; 2] {
    [[a, b, c, d], [e, f, g, h]].map(u32::from_ne_bytes)
}

pub struct Memory {
    pid: Pid,
    pagemap: File,
    mem: File,
    page: u64,
    /// Where an allocator can have put things, in order.
    ranges: Vec<Range<u64>>,
    pub resident: Bytes,
    pub swapped: Bytes,
}

impl Memory {
    /// Takes the permission that a debugger needs.
    pub fn open(process: Proc, areas: &Areas) -> io::Result<Self> {
        let open = |name| File::open(process.root.path(&process.file(name)));
        let data = || areas.0.iter().filter(|area| area.is_private_data);
        Ok(Self {
            pid: process.pid,
            mem: open("mem")?,
            pagemap: open("pagemap")?,
            page: rustix::param::page_size() as u64,
            ranges: data()
                .filter(|area| area.anonymous.0 > 0)
                .map(|area| area.range.clone())
                .collect(),
            resident: data().map(|area| area.anonymous).sum(),
            swapped: data().map(|area| area.swapped).sum(),
        })
    }

    /// The bits of a word that keep it from pointing into what is read. Nearly every word has some.
    /// It compares nothing, so that a loop over it can use any processor's vector instructions.
    pub fn stray_bits(&self) -> impl Fn(Word) -> u64 + Copy {
        let lowest = self.ranges.first().map_or(0, |first| first.start);
        let span = self.ranges.last().map_or(0, |last| last.end) - lowest;
        let aligned_offsets = (span.next_power_of_two() - 1) & !7;
        move |value| word(value).wrapping_sub(lowest) & !aligned_offsets
    }

    pub fn contains(&self, address: u64) -> bool {
        let next = self.ranges.partition_point(|range| range.end <= address);
        self.ranges
            .get(next)
            .is_some_and(|range| range.start <= address)
    }

    /// A few words, if they are resident.
    pub fn read(&self, address: u64, words: usize) -> Option<Vec<Word>> {
        let last = address.checked_add(8 * words as u64)?.checked_sub(1)?;
        if !self.contains(address) || !self.contains(last) {
            return None;
        }
        let mut entries =
            vec![Word::default(); (last / self.page - address / self.page + 1) as usize];
        self.entries(address, &mut entries).ok()?;
        entries
            .iter()
            .all(|entry| word(*entry) & PRESENT != 0)
            .then_some(())?;
        let mut read = vec![Word::default(); words];
        self.mem
            .read_exact_at(read.as_flattened_mut(), address)
            .ok()
            .map(|()| read)
    }

    /// Visits all that is resident, a chunk and its address at a time.
    pub fn scan(&self, progress: Progress, mut visit: impl FnMut(u64, &[Word])) -> io::Result<()> {
        let chunk = CHUNK.max(self.page as usize);
        let mut buffer = vec![0; OVERLAP + chunk];
        let (mut reached, mut done) = (0, 0);
        self.each_run(|run, is_exclusive| {
            let mut address = run.start;
            while address < run.end {
                let wanted = chunk.min((run.end - address) as usize);
                let read = self.copy(
                    address,
                    &mut buffer[OVERLAP..OVERLAP + wanted],
                    is_exclusive,
                );
                if read < OVERLAP {
                    // Unmapped since we looked.
                    address += self.page;
                    continue;
                }
                let kept = if address == reached { OVERLAP } else { 0 };
                visit(
                    address - kept as u64,
                    buffer[OVERLAP - kept..OVERLAP + read].as_chunks().0,
                );
                buffer.copy_within(read..read + OVERLAP, 0);
                address += read as u64;
                (reached, done) = (address, done + read as u64);
            }
            progress(done.min(self.resident.0), self.resident.0)
        })
    }

    /// Each run of resident anonymous pages, and whether no other process shares them.
    fn each_run(
        &self,
        mut visit: impl FnMut(Range<u64>, bool) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut entries = vec![Word::default(); PAGES_AT_ONCE];
        let state = |entry: &Word| word(*entry) & (PRESENT | FILE_OR_SHARED | EXCLUSIVE);
        for range in &self.ranges {
            let mut address = range.start;
            while address < range.end {
                let entries = &mut entries
                    [..PAGES_AT_ONCE.min((range.end - address).div_ceil(self.page) as usize)];
                self.entries(address, entries)?;
                for run in entries.chunk_by(|a, b| state(a) == state(b)) {
                    let end = address + run.len() as u64 * self.page;
                    if state(&run[0]) & !EXCLUSIVE == PRESENT {
                        visit(address..end, state(&run[0]) & EXCLUSIVE != 0)?;
                    }
                    address = end;
                }
            }
        }
        Ok(())
    }

    fn entries(&self, address: u64, entries: &mut [Word]) -> io::Result<()> {
        self.pagemap
            .read_exact_at(entries.as_flattened_mut(), address / self.page * 8)
    }

    /// process_vm_readv is the faster way, but it pins what it reads, and the kernel copies a page
    /// that is shared since a fork before it pins it. Reading /proc/PID/mem does not.
    fn copy(&self, address: u64, buffer: &mut [u8], is_exclusive: bool) -> usize {
        let local = libc::iovec {
            iov_base: buffer.as_mut_ptr().cast(),
            iov_len: buffer.len(),
        };
        let remote = libc::iovec {
            iov_base: std::ptr::without_provenance_mut(address as usize),
            ..local
        };
        // SAFETY: the kernel writes only to `local`, which is the buffer, and checks `remote`
        // itself.
        let fast =
            || unsafe { libc::process_vm_readv(self.pid.0 as i32, &local, 1, &remote, 1, 0) };
        let read = is_exclusive
            .then(fast)
            .and_then(|read| usize::try_from(read).ok());
        read.unwrap_or_else(|| self.mem.read_at(buffer, address).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

    use super::*;
    use crate::root::Root;

    #[test]
    fn a_scan_sees_what_spans_two_chunks_and_touches_no_page() {
        let (page, length) = (rustix::param::page_size(), 64 << 20);
        let flags = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, which nothing else uses and which is never unmapped.
        let pages = unsafe {
            let start =
                mmap_anonymous(std::ptr::null_mut(), length, flags, MapFlags::PRIVATE).unwrap();
            std::slice::from_raw_parts_mut(start.cast::<u8>(), length)
        };
        let start = pages.as_ptr().addr() as u64;
        for boundary in (page..4 * CHUNK).step_by(page) {
            pages[boundary - 8..boundary + 8].fill(0x5a);
        }
        let root = Root::live();
        let process = root.process(Pid(std::process::id()));
        let memory = Memory::open(process, &Areas::read(process).unwrap()).unwrap();
        let mut found = std::collections::BTreeSet::new();
        let visit = |base: u64, words: &[Word]| {
            let marks = words
                .windows(2)
                .enumerate()
                .filter(|(_, pair)| *pair == [[0x5a; 8]; 2]);
            found.extend(marks.map(|(index, _)| base + 8 * index as u64));
        };
        memory.scan(&mut |_, _| Ok(()), visit).unwrap();
        assert_eq!(
            found.range(start..start + length as u64).count(),
            4 * CHUNK / page - 1
        );
        assert_eq!(memory.read(start + page as u64, 1), Some(vec![[0x5a; 8]]));
        // Twice, since a first read that faulted the page in would let the second succeed.
        assert_eq!(
            [(); 2].map(|()| memory.read(start + length as u64 / 2, 1)),
            [None, None]
        );
    }
}
