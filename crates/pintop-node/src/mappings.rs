//! `/proc/PID/maps`, and what an address range lies in.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
};

use bstr::ByteSlice;
use pintop_core::{
    evidence::{Memory, MemoryKind},
    units::{Address, Bytes},
};

use crate::{
    process::Proc,
    root::{Error, Result},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Such as `rw-p`.
    pub permissions: [u8; 4],
    pub offset: u64,
    pub inode: u64,
    /// A path, a name such as `[heap]`, or empty.
    pub name: String,
}

impl Mapping {
    pub fn parse(line: &str) -> Option<Self> {
        // For fields this short, a list of characters is a quicker pattern than a character.
        let mut fields = line.trim_end_matches('\n').splitn(6, [' ']);
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once(['-'])?;
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            permissions: fields.next()?.as_bytes().try_into().ok()?,
            offset: hex(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            name: fields
                .next()
                .unwrap_or_default()
                .trim_ascii_start()
                .to_owned(),
        })
    }

    pub fn is_code(&self) -> bool {
        self.permissions[2] == b'x' && self.name.starts_with('/')
    }

    /// The last part of its path.
    pub fn file_name(&self) -> &str {
        (self.name.strip_suffix(" (deleted)").unwrap_or(&self.name))
            .rsplit('/')
            .next()
            .unwrap_or_default()
    }

    pub fn kind(&self) -> MemoryKind {
        let begins = |starts: &[&str]| starts.iter().any(|start| self.name.starts_with(start));
        match self.name.as_str() {
            "[heap]" => MemoryKind::Heap,
            _ if begins(&["[stack"]) => MemoryKind::Stack,
            _ if begins(&["/anon_hugepage", "/dev/hugepages"]) => MemoryKind::HugePages,
            _ if begins(&["/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dmabuf"]) => MemoryKind::Gpu,
            _ if begins(&["/dev/shm/", "/SYSV", "/memfd:", "/dev/zero", "[anon_shmem"]) => {
                MemoryKind::SharedMemory
            }
            _ if begins(&["/"]) => MemoryKind::File,
            _ => MemoryKind::Anonymous,
        }
    }
}

/// What a range lies in, given a process's mappings in order.
pub fn memory_at(mappings: &[Mapping], address: Address, length: Bytes) -> Memory {
    let end = address.0.saturating_add(length.0.max(1));
    let first = mappings.partition_point(|mapping| mapping.end <= address.0);
    let (mut reached, mut permissions) = (address.0, None::<[u8; 4]>);
    for mapping in mappings[first..]
        .iter()
        .take_while(|mapping| mapping.start < end)
    {
        if mapping.start > reached {
            break;
        }
        reached = mapping.end;
        let weakest = permissions.get_or_insert(mapping.permissions);
        for (kept, this) in weakest.iter_mut().zip(mapping.permissions).take(3) {
            *kept = this.min(*kept);
        }
    }
    match permissions.filter(|_| reached >= end) {
        Some(permissions) => Memory {
            kind: mappings[first].kind(),
            permissions: Some(String::from_utf8_lossy(&permissions).into_owned()),
            path: Some(mappings[first].name.clone()).filter(|name| name.starts_with('/')),
        },
        None => Memory {
            kind: MemoryKind::Unmapped,
            permissions: None,
            path: None,
        },
    }
}

impl Proc<'_> {
    /// Visits each mapping in order without keeping them, and returns how many count against
    /// vm.max_map_count.
    pub fn each_mapping(&self, mut visit: impl FnMut(Mapping)) -> Result<u64> {
        let path = self.root.path(&self.file("maps"));
        let mut reader = BufReader::new(File::open(&path).map_err(Error::at(&path))?);
        let (mut line, mut count) = (Vec::new(), 0);
        while reader
            .read_until(b'\n', &mut line)
            .map_err(Error::at(&path))?
            > 0
        {
            if let Some(mapping) = Mapping::parse(&line.to_str_lossy()) {
                count += u64::from(mapping.name != "[vsyscall]");
                visit(mapping);
            }
            line.clear();
        }
        // The list also ends, with no error, when the process does.
        match count > 0 && self.has_memory() {
            true => Ok(count),
            false => Err(Error {
                path,
                cause: io::Error::from_raw_os_error(libc::ESRCH),
            }),
        }
    }

    pub fn mappings(&self) -> Result<Vec<Mapping>> {
        let mut mappings = Vec::new();
        self.each_mapping(|mapping| mappings.push(mapping))?;
        Ok(mappings)
    }

    pub fn count_mappings(&self) -> Result<u64> {
        self.each_mapping(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use pintop_core::units::Pid;
    use rustix::process::{WaitId, WaitIdOptions, waitid};

    use super::*;
    use crate::root::Root;

    #[test]
    fn the_mappings_of_a_process_that_ends_meanwhile_are_not_taken_for_all() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let (root, id) = (Root::live(), rustix::process::Pid::from_child(&child));
        let process = root.process(Pid(child.id()));
        assert!(process.count_mappings().unwrap() > 0);
        let counted = process.each_mapping(|_| {
            child.kill().unwrap();
            waitid(
                WaitId::Pid(id),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            )
            .unwrap();
        });
        child.wait().unwrap();
        assert!(counted.unwrap_err().is_gone());
    }

    #[test]
    fn a_range_has_its_weakest_permissions_and_a_hole_makes_it_unmapped() {
        let maps = "1000-3000 rw-p 00000000 00:00 0    [heap]\n3000-4000 r--p 00000000 08:01 7  /a b\n6000-7000 rw-p 00000000 00:00 0";
        let mappings: Vec<_> = maps.lines().filter_map(Mapping::parse).collect();
        let at = |address, length| memory_at(&mappings, Address(address), Bytes(length));
        assert_eq!(
            (
                at(0x1800, 0x2000).kind,
                at(0x1800, 0x2000).permissions.as_deref()
            ),
            (MemoryKind::Heap, Some("r--p"))
        );
        assert_eq!(at(0x3000, 16).path.as_deref(), Some("/a b"));
        assert_eq!(at(0x6000, 0x1000).kind, MemoryKind::Anonymous);
        for (address, length) in [(0x3800, 0x3000), (0, 1), (0x6000, 0x1001), (u64::MAX, 9)] {
            assert_eq!(at(address, length).kind, MemoryKind::Unmapped);
        }
    }
}
