//! The source behind `--pause`: asks the kernel about each region while its owner is held.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use pintop_abi::uverbs::OBJECT_MR;
use pintop_core::figure::Figure;

use super::{
    hold::{Error, held},
    memory::Progress,
    region::Region,
};
use crate::{
    process::Proc,
    uverbs::{Borrowed, Descriptor},
};

const QUERIES_A_PAUSE: usize = 200;
/// Pauses in a row in which a thread does not stop, before we give up.
const ATTEMPTS: u32 = 5;
const LEAST_REST: Duration = Duration::from_millis(1);
/// So many handles in a row without a region end a search that has not met the kernel's count.
const LEAST_GAP: u32 = 1 << 16;

/// The handles of one context that are still to be asked about.
enum Pending {
    Listed(Vec<u32>),
    /// The kernel lists only the newest 16,383, so the rest are found by trying each number in
    /// turn.
    Probing {
        next: u32,
        highest_seen: u32,
    },
}

/// `expected` is the kernel's count.
pub fn regions(
    owner: Proc,
    descriptors: &[Descriptor],
    expected: Option<Figure>,
    progress: Progress,
) -> Result<Vec<Region>, Error> {
    let mut contexts = Vec::new();
    for descriptor in descriptors
        .iter()
        .filter(|descriptor| !descriptor.is_duplicate)
    {
        let Some(borrowed) = borrow(owner, descriptor)? else {
            continue;
        };
        let handles = borrowed.handles(OBJECT_MR)?;
        let highest_seen = handles.list.iter().copied().max().unwrap_or(0);
        let pending = if handles.complete {
            Pending::Listed(handles.list)
        } else {
            Pending::Probing {
                next: 0,
                highest_seen,
            }
        };
        contexts.push((descriptor, pending));
    }
    let expected = expected
        .filter(|count| count.proves_at_most())
        .map(|count| count.value);
    let gap = expected
        .map_or(0, |count| u32::try_from(count).unwrap_or(u32::MAX))
        .max(LEAST_GAP);
    let mut regions = Vec::new();
    // The contexts take turns, so that none is searched past its end while another has what is
    // missing.
    let mut turn = 0;
    while !contexts.is_empty() {
        turn = (turn + 1) % contexts.len();
        let (descriptor, pending) = &mut contexts[turn];
        let has_all = expected.is_some_and(|count| regions.len() as u64 >= count);
        let batch = pending.take(if has_all { 0 } else { gap });
        let answers = if batch.is_empty() {
            None
        } else {
            ask(owner, descriptor, &batch)?
        };
        let Some(answers) = answers else {
            contexts.remove(turn);
            continue;
        };
        for (handle, (address, length)) in answers {
            regions.push(Region::registered(address, length, descriptor));
            if let Pending::Probing { highest_seen, .. } = pending {
                *highest_seen = handle.max(*highest_seen);
            }
        }
        progress(
            regions.len() as u64,
            expected.unwrap_or(0).max(regions.len() as u64),
        )?;
    }
    Ok(regions)
}

impl Pending {
    fn take(&mut self, gap: u32) -> Vec<u32> {
        match self {
            Self::Listed(handles) => {
                handles.split_off(handles.len().saturating_sub(QUERIES_A_PAUSE))
            }
            Self::Probing { next, highest_seen } => {
                let batch: Vec<u32> = (*next..=highest_seen.saturating_add(gap))
                    .take(QUERIES_A_PAUSE)
                    .collect();
                *next += batch.len() as u32;
                batch
            }
        }
    }
}

/// `None` if the owner has closed it.
fn borrow(owner: Proc, descriptor: &Descriptor) -> io::Result<Option<Borrowed>> {
    match Borrowed::from(owner.pid, descriptor) {
        Err(error) if error.raw_os_error() == Some(libc::EBADF) => Ok(None),
        borrowed => borrowed.map(Some),
    }
}

type Answer = (u32, (u64, u64));

/// One pause, after which the process runs for at least as long as it was held. `None` if the owner
/// has closed the descriptor.
fn ask(
    owner: Proc,
    descriptor: &Descriptor,
    handles: &[u32],
) -> Result<Option<Vec<Answer>>, Error> {
    // Borrowed only while the owner is held, so that a context that it closes is freed there and
    // then.
    let queries = || {
        let Some(borrowed) = borrow(owner, descriptor)? else {
            return Ok(None);
        };
        let query = |handle: &u32| {
            Ok(borrowed
                .query_region(*handle)?
                .map(|region| (*handle, region)))
        };
        handles
            .iter()
            .map(query)
            .filter_map(io::Result::transpose)
            .collect::<io::Result<_>>()
            .map(Some)
    };
    let mut attempt = 1;
    loop {
        let started = Instant::now();
        let answers = held(owner, queries);
        thread::sleep(started.elapsed().max(LEAST_REST));
        match answers {
            Err(Error::Slow(_)) if attempt < ATTEMPTS => attempt += 1,
            answers => return answers,
        }
    }
}
