//! What the results so far show of each rail: which ports reach each other.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use disjoint::DisjointSet;

use super::trial::{Outcome, PairTest, TrialResult, TrialSettings};

/// Ports of one rail that are joined by trials that passed with the job's own settings.
#[derive(Debug, Default)]
pub struct PortGroup<'a> {
    /// Indexes into the endpoints, in order.
    pub members: Vec<usize>,
    /// Its failed trials with the rail's largest group.
    pub failures_with_main: Vec<&'a TrialResult>,
    /// Those with the other groups.
    pub other_failures: Vec<&'a TrialResult>,
    /// The groups with which any trial failed, as indexes into its rail's.
    pub apart_from: BTreeSet<usize>,
    /// The other settings with which it reached the largest group, or any where that is one port.
    pub works_with: Vec<TrialSettings>,
    /// The other rails whose largest group it reached.
    pub reaches_rails: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Rail<'a> {
    pub number: usize,
    /// The largest first; never empty.
    pub groups: Vec<PortGroup<'a>>,
    /// Failed trials between two ports of one group.
    pub broken_pairs: Vec<&'a TrialResult>,
    /// Other settings that fail between two ports of one group.
    pub harmful: Vec<TrialSettings>,
    /// The other rails whose largest group this one's did not reach, in some trial.
    pub misses_rails: Vec<usize>,
}

impl Rail<'_> {
    pub fn main(&self) -> &PortGroup<'_> {
        &self.groups[0]
    }

    /// In order.
    pub fn members(&self) -> Vec<usize> {
        let mut all: Vec<usize> = self
            .groups
            .iter()
            .flat_map(|group| &group.members)
            .copied()
            .collect();
        all.sort_unstable();
        all
    }

    /// The first setting tried that connects this group to the others and breaks no connection.
    pub fn cure(&self, group: &PortGroup) -> Option<TrialSettings> {
        group
            .works_with
            .iter()
            .copied()
            .find(|setting| !self.harmful.contains(setting))
    }

    /// The same for all its groups at once.
    pub fn cure_for_all(&self) -> Option<TrialSettings> {
        let (first, others) = self.groups.get(1..)?.split_first()?;
        let suits_all = |setting: &TrialSettings| {
            !self.harmful.contains(setting)
                && others
                    .iter()
                    .all(|group| group.works_with.contains(setting))
        };
        first.works_with.iter().copied().find(suits_all)
    }

    /// Whether its largest group was tried with that rail's, and never reached it.
    pub fn is_apart_from(&self, rail: usize) -> bool {
        self.misses_rails.contains(&rail) && !self.main().reaches_rails.contains(&rail)
    }
}

/// Where an endpoint is: indexes into the rails, and into that rail's groups.
#[derive(Clone, Copy, Default)]
struct GroupIndex {
    rail: usize,
    group: usize,
}

impl PairTest {
    /// In order of their numbers.
    pub fn rails(&self) -> Vec<Rail<'_>> {
        let mut rails = self.grouped();
        let mut places = vec![GroupIndex::default(); self.endpoints.len()];
        for (rail, it) in rails.iter().enumerate() {
            for (group, it) in it.groups.iter().enumerate() {
                it.members
                    .iter()
                    .for_each(|member| places[*member] = GroupIndex { rail, group });
            }
        }
        for result in &self.results {
            let [first, second] = result.trial.ends.map(|end| places[end]);
            match first.rail == second.rail {
                true => add_result(&mut rails[first.rail], [first.group, second.group], result),
                false => add_crossing(&mut rails, [first, second], &result.outcome),
            }
        }
        rails
    }

    fn grouped(&self) -> Vec<Rail<'_>> {
        let rail_of = |end: usize| self.endpoints[end].rail;
        let mut joined = DisjointSet::with_len(self.endpoints.len());
        for TrialResult { trial, outcome } in &self.results {
            let [first, second] = trial.ends;
            if *outcome == Outcome::Passed
                && trial.setting == TrialSettings::AS_THE_JOB
                && rail_of(first) == rail_of(second)
            {
                joined.join(first, second);
            }
        }
        let mut by_rail: BTreeMap<usize, Vec<PortGroup>> = BTreeMap::new();
        for members in joined.sets() {
            by_rail
                .entry(rail_of(members[0]))
                .or_default()
                .push(PortGroup {
                    members,
                    ..PortGroup::default()
                });
        }
        let rail = |(number, mut groups): (usize, Vec<PortGroup<'static>>)| {
            groups.sort_by_key(|group| Reverse(group.members.len()));
            Rail {
                number,
                groups,
                ..Rail::default()
            }
        };
        by_rail.into_iter().map(rail).collect()
    }
}

fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

fn add_result<'a>(rail: &mut Rail<'a>, [first, second]: [usize; 2], result: &'a TrialResult) {
    let (setting, has_failed) = (result.trial.setting, result.outcome.is_failure());
    let is_as_the_job = setting == TrialSettings::AS_THE_JOB;
    if first == second {
        match (has_failed, is_as_the_job) {
            (true, true) => rail.broken_pairs.push(result),
            (true, false) => add_once(&mut rail.harmful, setting),
            (false, _) => {}
        }
        return;
    }
    let has_no_main = rail.main().members.len() == 1;
    for [own, other] in [[first, second], [second, first]] {
        let group = &mut rail.groups[own];
        group
            .apart_from
            .extend((is_as_the_job && has_failed).then_some(other));
        match is_as_the_job {
            true if has_failed && other == 0 => group.failures_with_main.push(result),
            true if has_failed => group.other_failures.push(result),
            false if result.outcome == Outcome::Passed && (other == 0 || has_no_main) => {
                add_once(&mut group.works_with, setting)
            }
            _ => {}
        }
    }
}

fn add_crossing(rails: &mut [Rail], [first, second]: [GroupIndex; 2], outcome: &Outcome) {
    for [own, other] in [[first, second], [second, first]] {
        let number = rails[other.rail].number;
        let rail = &mut rails[own.rail];
        match outcome {
            _ if other.group != 0 => {}
            Outcome::Passed => add_once(&mut rail.groups[own.group].reaches_rails, number),
            _ if outcome.is_failure() && own.group == 0 => add_once(&mut rail.misses_rails, number),
            _ => {}
        }
    }
}
