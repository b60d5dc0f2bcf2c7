//! Which ranks have launched fewer of NCCL's collectives than others.

use std::collections::BTreeSet;

use crate::{
    evidence::{Launched, NcclLook},
    note::Note,
    text::{abridged, ranges},
    units::count,
};

const MOST_SHOWN: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Collectives {
    pub has_moved: bool,
    /// The ranks that have launched only a part of what another has, or did not answer.
    pub lagging: BTreeSet<u32>,
    /// Each of two ranks has launched a collective that the other has not.
    pub have_diverged: bool,
    /// The first communicator whose ranks differ, the fewest ranks first.
    example: Vec<Launched>,
}

fn includes(one: &Launched, other: &Launched) -> bool {
    let has = |name| one.counts.get(name).copied().unwrap_or(0);
    other.counts.iter().all(|(name, count)| has(name) >= *count)
}

impl Collectives {
    pub fn of(look: &NcclLook) -> Self {
        let mut all = Self {
            has_moved: look.has_moved,
            ..Self::default()
        };
        // Counts that change differ by chance.
        if look.has_moved {
            return all;
        }
        all.lagging.extend(&look.silent);
        for communicator in &look.unequal {
            let is_ahead = |it: &&Launched| communicator.iter().all(|other| includes(it, other));
            match communicator.iter().find(is_ahead) {
                Some(ahead) => {
                    let others = communicator.iter().filter(|it| it.counts != ahead.counts);
                    all.lagging.extend(others.flat_map(|it| &it.ranks));
                }
                None => all.have_diverged = true,
            }
        }
        all.example = look.unequal.first().cloned().unwrap_or_default();
        all.example.sort_by_key(|it| it.ranks.len());
        all
    }

    pub fn note(&self) -> Note {
        let differs = |name: &String| {
            let mut counts = self.example.iter().map(|it| it.counts.get(name));
            let first = counts.next();
            counts.any(|it| Some(it) != first)
        };
        let words = |it: &Launched| {
            let counts = it.counts.iter().filter(|(name, _)| differs(name));
            let counts: Vec<_> = counts
                .map(|(name, n)| format!("{} {name}", count(*n)))
                .collect();
            let noun = if it.ranks.len() == 1 { "rank" } else { "ranks" };
            let ranks = ranges(it.ranks.iter().map(|it| u64::from(*it)), 0, MOST_SHOWN);
            format!("{noun} {ranks} launched {}", counts.join(" and "))
        };
        let text = match self.example.is_empty() {
            _ if self.has_moved => "the ranks keep launching collectives".into(),
            true if !self.lagging.is_empty() => "not every rank answers its RAS".into(),
            true => "all ranks have launched the same collectives, and no new ones".into(),
            false => abridged(self.example.iter().map(words), MOST_SHOWN, "; "),
        };
        Note::new("NCCL", text)
    }
}
