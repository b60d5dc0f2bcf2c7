//! Where one process's pinned and locked memory lies. Only [`Method::Pause`] ever stops the
//! process.

mod access;
mod check;
pub(crate) mod hold;
mod inventory;
mod io_uring;
mod jemalloc;
pub mod memory;
mod pause;
pub mod records;
mod region;
mod scan;
pub mod smaps;

use std::{io, sync::Arc};

pub use access::Obstacle;
use check::Figures;
pub use check::{Agreement, CrossCheck};
pub use inventory::{Category, Inventory, RegionSource, RegionTotals};
use memory::Memory;
pub use memory::Progress;
use pintop_core::{
    evidence::{Frame, MemoryKind},
    figure::Figure,
    units::{Address, Bytes, Pid},
};
pub use region::{Kind, Region};
use smaps::Areas;

use crate::{
    owners::counts::Owner,
    process::{Proc, exists},
    root::Root,
    uverbs::Descriptor,
};

/// Netlink's MR dump is quadratic and holds a kernel lock, so it is not asked for more than this.
const MOST_DUMPED: u64 = 50_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no process with pid {0}")]
    NoProcess(Pid),
    #[error("pid {0} has no memory of its own: it has exited, or is a kernel thread")]
    NoMemory(Pid),
    #[error(
        "pid {0} is hidden from you, as /proc is mounted with hidepid; run this as its owner or as root"
    )]
    Hidden(Pid),
    #[error("pid {0} exited while it was being read")]
    Exited(Pid),
    #[error("interrupted")]
    Interrupted,
}

/// The table of a `pintop run`: regions, and the call stacks that they index.
pub type Traced = (Vec<Region>, Vec<Vec<Frame>>);

pub enum Method<'a> {
    /// Takes the traced table if there is one, and else reads the process's memory.
    Quiet(&'a dyn Fn(Pid) -> Option<Traced>),
    /// Falls back on reading memory, and says so, if the process cannot be held.
    Pause,
}

/// A thread's id stands for its process.
pub fn inspect(
    root: &Root,
    pid: Pid,
    method: Method,
    progress: Progress,
) -> Result<Inventory, Error> {
    let unseen = |_| {
        if exists(root, pid) {
            Error::Hidden(pid)
        } else {
            Error::NoProcess(pid)
        }
    };
    let owner = root.process(root.process(pid).status().map_err(unseen)?.tgid);
    let living = owner.living().ok_or(Error::NoMemory(pid))?;
    let descriptors = living.uverbs_descriptors().map_err(|error| error.cause);
    let figures = || {
        let figures = Figures::read(
            owner.pid,
            living,
            descriptors.as_deref().unwrap_or_default(),
        );
        figures.map_err(|_| Error::Exited(pid))
    };
    let before = figures()?;
    let areas = Areas::read(living).ok();
    let mut search = Search {
        owner,
        living,
        areas: areas.as_ref(),
        expected: before.regions,
        obstacles: Vec::new(),
    };
    let (source, (mut regions, sites)) =
        search.regions(method, descriptors.as_deref(), progress)?;
    let (found, obstacles) = (regions.len() as u64, search.obstacles);

    let each_area = || areas.iter().flat_map(|areas| &areas.0);
    let buffers = io_uring::buffers(living).into_iter();
    regions.extend(buffers.map(|(address, length)| Region::at(Kind::IoUring, address, length)));
    let charged = regions.iter().map(|region| region.charged).sum();
    let locked = each_area()
        .filter(|area| area.is_locked)
        .map(|area| &area.range);
    regions
        .extend(locked.map(|range| Region::at(Kind::Mlock, range.start, range.end - range.start)));
    regions.sort_by_key(|region| (region.address, region.length));

    let after = figures()?;
    // What was registered since the mappings were read may lie in a newer one.
    let newer = (before != after)
        .then(|| Areas::read(living).ok())
        .flatten();
    if let Some(areas) = &areas {
        regions
            .iter_mut()
            .for_each(|region| locate(region, areas, newer.as_ref()));
    }
    let status = living
        .status()
        .ok()
        .filter(|status| status.resident.is_some())
        .ok_or(Error::Exited(pid))?;
    let protected =
        each_area().filter(|area| area.is_fork_protected && source == RegionSource::Netlink);
    Ok(Inventory {
        pid: owner.pid,
        command: owner.status().map_or(status.name, |status| status.name),
        rank: living.identity().rank,
        page: Bytes(rustix::param::page_size() as u64),
        pinned: after.pinned,
        locked: status.locked.unwrap_or_default(),
        resident: status.resident.unwrap_or_default(),
        mr_count: after.regions,
        check: match source {
            RegionSource::Netlink => {
                CrossCheck::unchecked("without addresses, charges are lower bounds")
            }
            _ => CrossCheck::new(found, charged, &before, &after),
        },
        fork_protected: protected.map(|area| area.range.clone()).collect(),
        source,
        regions,
        sites,
        obstacles,
    })
}

fn locate(region: &mut Region, areas: &Areas, newer: Option<&Areas>) {
    let Some(Address(address)) = region
        .address
        .filter(|_| region.length.0 != region::EVERYTHING)
    else {
        return;
    };
    let area = newer
        .into_iter()
        .chain([areas])
        .find_map(|areas| areas.at(address, region.length.0));
    region.mapping = Some(area.map_or(MemoryKind::Unmapped, |area| area.kind));
    region.path = area.and_then(|area| area.path.clone());
}

/// Tries the sources of MRs from the best to the worst, and notes what stood in the way of each.
struct Search<'a> {
    owner: Proc<'a>,
    /// The owner, or a thread of it if its first has exited.
    living: Proc<'a>,
    areas: Option<&'a Areas>,
    expected: Option<Figure>,
    obstacles: Vec<Obstacle>,
}

impl Search<'_> {
    fn regions(
        &mut self,
        method: Method,
        descriptors: Result<&[Descriptor], &io::Error>,
        progress: Progress,
    ) -> Result<(RegionSource, Traced), Error> {
        if let Method::Quiet(traced) = method
            && let Some(table) = traced(self.owner.pid)
        {
            return Ok((RegionSource::Trace, table));
        }
        let holds_none = self.expected.is_none_or(|count| count.value == 0);
        let (source, regions) = match descriptors {
            Ok([]) if holds_none => (RegionSource::None, Vec::new()),
            Ok([]) => {
                self.obstacles.push(Obstacle::DeviceClosed);
                (RegionSource::Netlink, self.lengths())
            }
            Ok(descriptors) => {
                match self.addresses(matches!(method, Method::Pause), descriptors, progress)? {
                    Some(found) => found,
                    None => (RegionSource::Netlink, self.lengths()),
                }
            }
            Err(error) => {
                self.note(error)?;
                (RegionSource::Netlink, self.lengths())
            }
        };
        Ok((source, (regions, Vec::new())))
    }

    fn addresses(
        &mut self,
        may_pause: bool,
        descriptors: &[Descriptor],
        progress: Progress,
    ) -> Result<Option<(RegionSource, Vec<Region>)>, Error> {
        if may_pause && self.living.pid != self.owner.pid {
            self.obstacles.push(Obstacle::FirstThreadExited);
        } else if may_pause {
            match pause::regions(self.owner, descriptors, self.expected, progress) {
                Ok(regions) => return Ok(Some((RegionSource::Pause, regions))),
                Err(hold::Error::System(error)) => self.note(&error)?,
                Err(error) => self.obstacles.push(Obstacle::NotPaused(error.to_string())),
            }
        }
        let areas = self.areas.ok_or_else(|| rustix::io::Errno::ACCESS.into());
        let scanned = areas
            .and_then(|areas| Memory::open(self.living, areas))
            .and_then(|memory| {
                let regions =
                    scan::regions(self.living, &memory, descriptors, self.expected, progress)?;
                if memory.swapped.0 > 0
                    && self
                        .expected
                        .is_none_or(|count| count.value > regions.len() as u64)
                {
                    self.obstacles.push(Obstacle::SwappedOut(memory.swapped));
                }
                Ok(regions)
            });
        match scanned {
            Ok(regions) => Ok(Some((RegionSource::Memory, regions))),
            Err(error) => self.note(&error).map(|()| None),
        }
    }

    fn lengths(&mut self) -> Vec<Region> {
        let owner = Owner::Process(self.owner.pid);
        let mut regions = Vec::new();
        for (device, objects) in check::device_counts(self.owner.root, self.owner.pid, MOST_DUMPED)
        {
            if objects.lengths.is_none() && objects.held.contains_key(&owner) {
                self.obstacles.push(Obstacle::TooManyRegions {
                    device: device.clone(),
                    most: MOST_DUMPED,
                });
            }
            let device: Arc<str> = device.into();
            let lengths = objects
                .lengths
                .into_iter()
                .flatten()
                .filter(|(holder, _)| *holder == owner);
            regions.extend(lengths.map(|(_, length)| Region {
                device: Some(device.clone()),
                address: None,
                ..Region::at(Kind::Mr, 0, length.0)
            }));
        }
        regions
    }

    fn note(&mut self, error: &io::Error) -> Result<(), Error> {
        if error.kind() == io::ErrorKind::Interrupted {
            return Err(Error::Interrupted);
        }
        let obstacle = Obstacle::of(self.living, error);
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
        Ok(())
    }
}
