//! `/proc/PID/smaps`: each mapping with its flags, and what a range of addresses lies in.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    ops::Range,
    sync::Arc,
};

use pintop_core::{evidence::MemoryKind, units::Bytes};

use crate::{
    mappings::Mapping,
    process::Proc,
    root::{Error, Result, kib},
};

#[derive(Clone, Debug)]
pub struct Area {
    pub range: Range<u64>,
    pub kind: MemoryKind,
    pub path: Option<Arc<str>>,
    /// Whether an allocator could have put anything there.
    pub is_private_data: bool,
    /// Pages of the process's own, in RAM.
    pub anonymous: Bytes,
    pub swapped: Bytes,
    pub is_locked: bool,
    /// MADV_DONTFORK, which libibverbs' fork protection puts on what it registers.
    pub is_fork_protected: bool,
}

/// In order of address.
#[derive(Clone, Debug, Default)]
pub struct Areas(pub Vec<Area>);

impl Areas {
    pub fn read(process: Proc) -> Result<Self> {
        let path = process.root.path(&process.file("smaps"));
        File::open(&path)
            .and_then(|file| Self::parse(BufReader::with_capacity(1 << 16, file)))
            .map_err(Error::at(&path))
    }

    fn parse(mut reader: impl BufRead) -> std::io::Result<Self> {
        let (mut areas, mut reserved, mut line) = (Vec::<Area>::new(), Vec::new(), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 {
            let text = || String::from_utf8_lossy(&line);
            match (line[0], areas.last_mut()) {
                (b'A' | b'P' | b'S' | b'V', Some(area)) if !line.ends_with(b" 0 kB\n") => {
                    area.note(&text())
                }
                (b'0'..=b'9' | b'a'..=b'f', last) => {
                    let reached = last.map_or(0, |area| area.range.end);
                    if let Some(mapping) =
                        Mapping::parse(&text()).filter(|mapping| mapping.end > reached)
                    {
                        if mapping.name.is_empty() && mapping.permissions.starts_with(b"---") {
                            reserved.push(areas.len());
                        }
                        // The list can go back a little where the process changes it while we read.
                        areas.push(Area::new(Mapping {
                            start: mapping.start.max(reached),
                            ..mapping
                        }));
                    }
                }
                _ => {}
            }
            line.clear();
        }
        // A GPU's memory shows only as addresses that its driver has reserved and the CPU cannot
        // touch.
        if areas.iter().any(|area| area.kind == MemoryKind::Gpu) {
            reserved
                .into_iter()
                .for_each(|index| areas[index].kind = MemoryKind::Gpu);
        }
        Ok(Self(areas))
    }

    /// The mapping in which a range begins; `None` if any of the range is not mapped.
    pub fn at(&self, address: u64, length: u64) -> Option<&Area> {
        let end = address.checked_add(length)?;
        let from = &self.0[self.0.partition_point(|area| area.range.end <= address)..];
        let mut reached = address;
        for area in from {
            if area.range.start > reached {
                break;
            }
            reached = area.range.end;
            if reached >= end {
                return from.first();
            }
        }
        None
    }
}

impl Area {
    fn new(mapping: Mapping) -> Self {
        // The kernel makes these names up for memory that has no file.
        let is_file = mapping.name.starts_with('/')
            && !["/anon_hugepage", "/dev/zero"]
                .iter()
                .any(|name| mapping.name.starts_with(name));
        Self {
            range: mapping.start..mapping.end,
            kind: mapping.kind(),
            path: is_file.then(|| mapping.name.as_str().into()),
            is_private_data: matches!(&mapping.permissions, [b'r', b'w', _, b'p']),
            anonymous: Bytes(0),
            swapped: Bytes(0),
            is_locked: false,
            is_fork_protected: false,
        }
    }

    fn note(&mut self, line: &str) {
        match line.split_once(':') {
            Some((key @ ("Anonymous" | "Private_Hugetlb" | "Shared_Hugetlb"), _)) => {
                self.anonymous += kib(line, key).unwrap_or_default();
            }
            Some(("Swap", _)) => self.swapped = kib(line, "Swap").unwrap_or_default(),
            Some(("VmFlags", flags)) => {
                let has = |flag| flags.split_whitespace().any(|word| word == flag);
                // Reading a device's memory could have effects.
                let is_device = has("io") || has("pf") || has("mm");
                self.is_private_data &= !is_device;
                self.is_locked = has("lo");
                self.is_fork_protected = has("dc") && !is_device;
                if has("ht") {
                    self.kind = MemoryKind::HugePages;
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_and_neighbours_tell_what_a_name_does_not() {
        let smaps = "1000-3000 rw-p 00000000 00:00 0 [heap]\nAnonymous: 8 kB\nVmFlags: rd wr lo\n\
                     3000-4000 rw-s 00000000 00:10 7 /mnt/big/x\nVmFlags: rd wr dc ht\n\
                     8000-9000 ---p 00000000 00:00 0\nVmFlags: mr\n\
                     a000-b000 rw-s 00000000 00:05 9 /dev/nvidiactl\nVmFlags: rd wr dc io pf\n";
        let areas = Areas::parse(smaps.as_bytes()).unwrap();
        let kind = |address, length| areas.at(address, length).map(|area| area.kind);
        assert_eq!(kind(0x2000, 0x2000), Some(MemoryKind::Heap));
        assert_eq!(kind(0x3000, 1), Some(MemoryKind::HugePages));
        assert_eq!(kind(0x8000, 1), Some(MemoryKind::Gpu));
        assert_eq!(
            [kind(0x3000, 0x5001), kind(0, 1), kind(0x1000, u64::MAX)],
            [None; 3]
        );
        let flags: Vec<_> = areas
            .0
            .iter()
            .map(|area| (area.is_locked, area.is_fork_protected))
            .collect();
        assert_eq!(
            flags,
            [(true, false), (false, true), (false, false), (false, false)]
        );
        assert_eq!(areas.0[0].anonymous, Bytes::kib(8));
    }
}
