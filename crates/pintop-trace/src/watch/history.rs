//! Where one rank was seen, and what that comes to. Times are seconds since 1970.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use pintop_core::evidence::{Frame, Place, RankState, Stay, Wait};

/// So many looks with registers must repeat themselves before a rank is said to spin.
const LEAST_REPEATS: usize = 5;

#[derive(Clone)]
pub struct Sighting {
    pub time: f64,
    /// Innermost first and without names, from just inside the library's call if it is in one.
    pub stack: Arc<[Frame]>,
    /// A checksum of its registers and stack, if they tell all of what it does.
    pub machine_state: Option<u64>,
}

/// The latest looks in a row that found the rank unchanged.
#[derive(Clone, Default)]
pub struct Streak {
    pub since: f64,
    pub looks: u32,
    pub is_in_library: bool,
    pub is_asleep: bool,
    /// It is certain that its call has not returned.
    pub is_one_call: bool,
    /// How many of the looks found another of its threads, or a child, at work.
    pub helped: u32,
}

#[derive(Default)]
pub struct History {
    /// The latest last.
    pub recent: VecDeque<Sighting>,
    pub streak: Streak,
    /// The first look after the last one that found it in a communication library.
    pub away_since: Option<f64>,
    pub stopped_since: Option<f64>,
    pub gone_since: Option<f64>,
    /// How many looks in a row have given no stack, and the first of them.
    pub failures: u32,
    pub unread_since: Option<f64>,
    pub last_look: f64,
}

impl History {
    pub fn add(&mut self, mut sighting: Sighting, most: usize) {
        if let Some(same) = self.recent.iter().find(|it| it.stack == sighting.stack) {
            sighting.stack = same.stack.clone();
        }
        if self.recent.len() >= most {
            self.recent.pop_front();
        }
        self.recent.push_back(sighting);
        (self.failures, self.unread_since) = (0, None);
    }

    /// Whether two looks in a row found it waiting, asleep or stopped. This needs no names.
    pub fn is_still(&self) -> bool {
        let Streak {
            looks,
            is_in_library,
            is_asleep,
            ..
        } = self.streak;
        looks > 1 && (is_in_library || is_asleep)
            || self.stopped_since.is_some_and(|it| it < self.last_look)
    }

    /// Since when it has not been seen to get past a call of the library.
    pub fn quiet_since(&self) -> f64 {
        let unread_since = self
            .unread_since
            .filter(|_| self.failures > 1 || self.recent.is_empty());
        let by_stack = self
            .away_since
            .or(unread_since)
            .unwrap_or(self.streak.since);
        self.gone_since.or(self.stopped_since).unwrap_or(by_stack)
    }

    /// A state counts if it has lasted for `least` seconds. The stay has no processes yet.
    pub fn stay(&self, least: f64, place_of: impl Fn(&[Frame]) -> Place) -> Stay {
        let places: Vec<Place> = self.recent.iter().map(|it| place_of(&it.stack)).collect();
        let until = self.recent.back().map_or(self.last_look, |it| it.time);
        let stay = |state, place: Option<&Place>, since, until| Stay {
            state,
            place: place.cloned().unwrap_or_default(),
            since,
            until,
            ..Stay::default()
        };
        let has_lasted = |since: f64, until: f64| until > since && until - since >= least;
        if let Some(since) = self.gone_since {
            return stay(RankState::Missing, None, since, self.last_look);
        }
        if let Some(since) = self
            .stopped_since
            .filter(|it| has_lasted(*it, self.last_look))
        {
            return stay(RankState::Stopped, places.last(), since, self.last_look);
        }
        let is_lost = self.failures > 1 && self.last_look - until >= least;
        let (Some(oldest), Some(last)) = (self.recent.front().filter(|_| !is_lost), places.last())
        else {
            return stay(RankState::Unknown, None, self.last_look, self.last_look);
        };
        let (streak, usual) = (&self.streak, commonest(&places));
        let is_alone = streak.helped * 2 < streak.looks;
        // A single look shows what a rank does at that moment.
        let is_only_look = least == 0.0 && places.len() == 1;
        let is_unchanged = is_only_look || has_lasted(streak.since, until);
        let last_wait = places.iter().rposition(|it| it.wait.is_some());
        let away_since = match last_wait {
            Some(index) => self.recent.get(index + 1).map_or(until, |it| it.time),
            None => self.away_since.unwrap_or(until).min(oldest.time),
        };
        match () {
            () if is_unchanged && !is_alone => {
                stay(RankState::Working, Some(last), streak.since, until)
            }
            () if is_unchanged && last.wait.is_some() => Stay {
                is_one_call: streak.is_one_call,
                ..stay(RankState::Waiting, Some(last), streak.since, until)
            },
            () if is_unchanged && streak.is_asleep => {
                stay(RankState::Asleep, Some(last), streak.since, until)
            }
            () if has_lasted(oldest.time, until) && polls(&places) => {
                stay(RankState::Waiting, usual, oldest.time, until)
            }
            () if last_wait.is_some() && !has_lasted(away_since, until) => {
                stay(RankState::Moving, usual, oldest.time, until)
            }
            () if is_unchanged && self.repeats_itself() => {
                stay(RankState::Spinning, usual, streak.since, until)
            }
            () => {
                let outside = &places[last_wait.map_or(0, |it| it + 1)..];
                stay(RankState::Working, commonest(outside), away_since, until)
            }
        }
    }

    /// A loop that computes has a counter or a pointer that keeps changing.
    fn repeats_itself(&self) -> bool {
        let in_streak = self.recent.iter().filter(|it| it.time >= self.streak.since);
        let states: Option<Vec<u64>> = in_streak.map(|it| it.machine_state).collect();
        states.is_some_and(|all| {
            all.len() >= LEAST_REPEATS && BTreeSet::from_iter(&all).len() * 4 <= all.len()
        })
    }
}

fn commonest(places: &[Place]) -> Option<&Place> {
    let mut counts: BTreeMap<&Place, usize> = BTreeMap::new();
    places
        .iter()
        .for_each(|it| *counts.entry(it).or_default() += 1);
    counts.into_iter().max_by_key(|it| it.1).map(|it| it.0)
}

/// Whether it stayed in one function, and spent most of its time asking whether a request is done.
fn polls(places: &[Place]) -> bool {
    let function = |it: &Place| it.own.as_ref().map(|own| own.function.clone());
    let is_a_poll = |it: &&Place| matches!(it.wait, Some(Wait::Poll | Wait::Gpu));
    places
        .iter()
        .all(|it| function(it) == function(&places[0]) && (it.wait.is_none() || is_a_poll(&it)))
        && places.iter().filter(is_a_poll).count() * 2 > places.len().max(LEAST_REPEATS)
}
