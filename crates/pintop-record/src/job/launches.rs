//! Tells which records are of one launch, since every step and rerun of a job writes to the same
//! directory. Some launchers give a launch no id, and others reuse theirs.

use std::{collections::HashMap, sync::Arc};

use pintop_core::evidence::Ending;
use rustc_hash::FxHashMap;

use super::files::JobFile;
use crate::rank::Header;

pub(super) struct RankInFile {
    pub header: Header,
    pub file: Arc<JobFile>,
}

/// What the ranks of one launch have in common.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    job: Option<String>,
    attempt: u32,
    id: Option<String>,
    ranks: Option<u32>,
    has_ranks: bool,
}

#[derive(Default)]
struct Launch {
    /// The earliest first.
    members: Vec<RankInFile>,
    /// When each rank was last seen.
    ranks: FxHashMap<u32, f64>,
    updated: f64,
    is_open: bool,
}

/// The launches, and the records of each, the earliest first.
pub(super) fn by_launch(mut listed: Vec<RankInFile>) -> Vec<Vec<RankInFile>> {
    drop_launchers(&mut listed);
    listed.sort_by(|a, b| a.header.started.total_cmp(&b.header.started));
    let mut launches: Vec<Launch> = Vec::new();
    let mut latest: HashMap<Key, usize> = HashMap::new();
    for listed in listed {
        let identity = &listed.header.identity;
        let key = Key {
            job: identity.job.clone(),
            attempt: identity.attempt,
            id: identity.launch.clone(),
            ranks: identity.ranks,
            has_ranks: identity.rank.is_some(),
        };
        let index = latest.entry(key).or_insert(launches.len());
        let current = launches.get_mut(*index);
        if !current
            .as_ref()
            .is_some_and(|it| it.has_room_for(&listed.header))
        {
            let next = current.map(|it| it.split_for(&listed.header));
            *index = launches.len();
            launches.push(next.unwrap_or_default());
        }
        launches[*index].add(listed);
    }
    launches.into_iter().map(|it| it.members).collect()
}

/// A launcher's workers stand for it, unless it alone has failed.
fn drop_launchers(listed: &mut Vec<RankInFile>) {
    if !listed.iter().any(|it| it.header.is_launcher) {
        return;
    }
    let command_of = |it: &RankInFile| (Arc::as_ptr(&it.file), it.header.parent);
    let mut has_trouble: HashMap<_, bool> = HashMap::new();
    for worker in listed.iter().filter(|it| !it.header.is_launcher) {
        *has_trouble.entry(command_of(worker)).or_default() |=
            worker.header.ending.is_none_or(Ending::is_bad);
    }
    listed.retain(|it| match has_trouble.get(&command_of(it)) {
        Some(has_trouble) if it.header.is_launcher => {
            !has_trouble && it.header.ending.is_some_and(Ending::is_bad)
        }
        _ => true,
    });
}

impl Launch {
    /// It has each rank once, and commands without ranks belong together if they ran at the same time.
    fn has_room_for(&self, header: &Header) -> bool {
        match header.identity.rank {
            Some(rank) => !self.ranks.contains_key(&rank),
            None => {
                header.started <= self.updated
                    || self.is_open && header.started < self.members[0].header.started + 1.0
            }
        }
    }

    fn add(&mut self, member: RankInFile) {
        let header = &member.header;
        self.updated = self.updated.max(header.last_seen());
        self.is_open |= !header.is_over();
        (self.ranks).extend(header.identity.rank.map(|it| (it, header.last_seen())));
        self.members.push(member);
    }

    /// Begins the next launch, whose rank `repeated` this one has already. Ranks that this one lacked
    /// may have come a moment earlier, and still run; they move over.
    fn split_for(&mut self, repeated: &Header) -> Self {
        let mut next = Self::default();
        let Some(&ended) = repeated.identity.rank.and_then(|it| self.ranks.get(&it)) else {
            return next;
        };
        let is_of_the_next = |it: &mut RankInFile| {
            it.header.started > ended
                && (!it.header.is_over() || it.header.last_seen() >= repeated.started)
        };
        (self.members.extract_if(1.., is_of_the_next)).for_each(|it| next.add(it));
        next
    }
}
