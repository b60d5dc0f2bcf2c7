//! Tells a leak from a cache. A bound on a cache evicts only regions that are idle, so it is no
//! cure for those that the program still holds.

use super::{handle::Handle, holdings::grown, kinds::Held};
use crate::{
    call_path::{CallPath, call_path},
    evidence::{Evidence, Object, Site},
    finding::Fact,
    remedy::{Action, Remedy, Takes},
    stacks,
    units::Unit,
};

/// A call site that has released more than this share of what it made does not leak.
const MOST_RELEASED: f64 = 0.1;
/// Seconds. Events come in batches, so a shorter time gives no rate.
const LEAST_TIME: f64 = 0.05;

/// A call site that keeps making objects, releases next to none, and may not be just filling a
/// cache.
pub struct Leak {
    site: Site,
    held: Held,
    /// `None` if the call gives the program nothing to free.
    handle: Option<Handle>,
    /// The settings that bound the cache, if they cannot have helped.
    in_vain: Option<String>,
    /// No cache can be what keeps the objects.
    pub is_certain: bool,
}

impl Leak {
    pub fn find(held: Held, evidence: &Evidence) -> Option<Self> {
        let site = grown(held, evidence)?;
        let activity = site.activity?;
        let released = activity.made.saturating_sub(site.count);
        if released as f64 > activity.made as f64 * MOST_RELEASED {
            return None;
        }
        let is_of_regions = site.object == Object::Mr;
        let bound = stacks::bound_in_force(evidence, &site).filter(|_| is_of_regions);
        let handle = Handle::of(&CallPath::of(&site.stack)).filter(|handle| {
            (is_of_regions || handle.has_queues)
                && site.count >= handle.least_count
                && activity.seconds >= handle.least_seconds
        });
        let is_certain = match handle {
            _ if bound.as_ref().is_some_and(|it| it.is_outgrown) => true,
            Some(handle) => !handle.is_on_own_memory || has_bookkeeping(&site, evidence),
            None => return None,
        };
        Some(Self {
            site,
            held,
            handle,
            in_vain: bound.filter(|_| is_certain).map(|it| it.settings),
            is_certain,
        })
    }

    pub fn facts(&self) -> Vec<Fact> {
        let leak = self.handle.map(|handle| Fact::Leak {
            noun: handle.noun,
            is_certain: self.is_certain,
            rate: self.rate(),
        });
        leak.into_iter()
            .chain(self.in_vain.clone().map(Fact::InVain))
            .collect()
    }

    /// For each second.
    fn rate(&self) -> Option<(f64, Unit)> {
        let seconds = Some(self.site.activity?.seconds).filter(|it| *it >= LEAST_TIME)?;
        let (count, all) = (self.site.count as f64, self.held.weight(&self.site) as f64);
        let unit = match self.held {
            Held::PinnedBytes => Unit::Bytes,
            _ => Unit::Count,
        };
        // The time begins with the first object already made.
        Some((all * (count - 1.0) / count / seconds, unit))
    }

    pub fn remedy(&self) -> Option<Remedy> {
        let (handle, path) = (self.handle?, CallPath::of(&self.site.stack));
        let wording = match handle.is_on_own_memory {
            true => "call {call} for each {object} of {line}, then free or reuse its memory",
            false => "call {call} for each {object} of {line}",
        };
        let line = path.own.map(ToString::to_string).or(path.call)?;
        let action = Action::task("free-leak", wording)
            .with("call", handle.freed_by)
            .with("object", handle.noun)
            .with("line", line);
        let cost = match self.is_certain {
            true => {
                "a change to the program; if it needs them all at once, only a higher limit helps"
            }
            false => "a change to the program; if it does that already, bound the cache",
        };
        Some(Remedy::user(action, cost).takes(Takes::Rebuild))
    }
}

/// Whether the library has registered something smaller of its own beside each buffer, as Open MPI
/// does with a window's state. Once a handle is freed, the next one reuses that.
fn has_bookkeeping(buffers: &Site, evidence: &Evidence) -> bool {
    let path = call_path(&buffers.stack);
    let of_line = evidence
        .sites
        .iter()
        .filter(|site| call_path(&site.stack) == path && !CallPath::is_for_a_pool(&site.stack));
    let is_smaller = |site: &&Site| site.size.zip(buffers.size).is_some_and(|(a, b)| a < b);
    let smaller: u64 = of_line.filter(is_smaller).map(|site| site.count).sum();
    smaller >= buffers.count
}
