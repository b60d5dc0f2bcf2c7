//! The rounds of the test. All trials of a round run at once.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use fastrand::Rng;

use super::{
    endpoint::{self, Endpoint, GidChoice},
    groups::{PortGroup, Rail},
    trial::{Attempt, MtuChoice, Outcome, PairTest, Trial, TrialResult, TrialSettings},
};
use crate::evidence::{Gid, Snapshot};

/// In one round. It bounds the queue pairs and the pinned memory on a node.
pub const MOST_TRIALS_A_PORT: usize = 4;
/// After this many failed trials, a group is taken to be cut off from its rail's largest.
const ENOUGH_FAILURES: usize = 3;
const MOST_OTHER_GIDS: usize = 6;
/// For each two rails, and in each of the rounds that try one rail with another.
const CROSSINGS: usize = 2;
/// The cut-off groups of a rail that are tried with other rails, in case their cables are swapped.
const MOST_STRAYS: usize = 64;

/// Tests these nodes, which are indexes into `snapshots`. `carry_out` runs one round, and returns
/// an outcome for each attempt, in order, or `None` to end the test.
pub fn run(
    snapshots: &[Snapshot],
    nodes: &[usize],
    carry_out: impl FnMut(&[Attempt]) -> Option<Vec<Outcome>>,
) -> PairTest {
    let mut runner = Runner {
        test: PairTest {
            endpoints: endpoint::all(snapshots, nodes),
            ..PairTest::default()
        },
        tried: HashMap::new(),
        silent: BTreeSet::new(),
        carry_out,
    };
    let doublings = nodes.len().max(1).ilog2() as usize + 1;
    runner.sweep(doublings);
    for _ in 0..doublings {
        if !runner.round_on_each_rail(|planner, rail| planner.between_groups(rail)) {
            break;
        }
    }
    runner.repeat_doubtful();
    runner.round_on_each_rail(|planner, rail| planner.unequal_mtus(rail));
    runner.try_other_settings();
    runner.cross_rails();
    runner.test
}

struct Runner<F> {
    test: PairTest,
    /// Each trial's place in the results.
    tried: HashMap<Trial, usize>,
    /// Nodes that stopped answering.
    silent: BTreeSet<usize>,
    carry_out: F,
}

impl<F: FnMut(&[Attempt]) -> Option<Vec<Outcome>>> Runner<F> {
    /// Each port with the one 1, 2, 4 and so on nodes further, which crosses every level of switches.
    fn sweep(&mut self, doublings: usize) {
        let rails: Vec<Vec<usize>> = self.test.rails().iter().map(Rail::members).collect();
        for distance in (0..doublings).map(|power| 1 << power) {
            let mut planner = self.planner();
            rails
                .iter()
                .for_each(|members| planner.ring(members, distance, TrialSettings::AS_THE_JOB));
            let trials = planner.trials;
            self.round(trials);
        }
    }

    /// A failure is tried once more unless other failures of the same port bear it out.
    fn repeat_doubtful(&mut self) {
        let rails = self.test.rails();
        let mut planner = self.planner();
        for rail in &rails {
            let unsure = rail
                .groups
                .iter()
                .filter(|group| group.failures_with_main.len() == 1);
            let failures = unsure.flat_map(|group| &group.failures_with_main);
            rail.broken_pairs
                .iter()
                .chain(failures)
                .for_each(|result| _ = planner.add_again(result.trial));
        }
        let trials = planner.trials;
        self.round(trials);
    }

    /// On each rail that is not one group, until a setting makes it one.
    fn try_other_settings(&mut self) {
        let each = self
            .test
            .rails()
            .into_iter()
            .map(|rail| (rail.number, other_settings(&rail, &self.test.endpoints)));
        let settings: BTreeMap<usize, Vec<TrialSettings>> = each.collect();
        for step in 0..settings.values().map(Vec::len).max().unwrap_or(0) {
            self.round_on_each_rail(|planner, rail| {
                if let Some(&setting) = settings[&rail.number]
                    .get(step)
                    .filter(|_| rail.cure_for_all().is_none())
                {
                    rail.groups[1..]
                        .iter()
                        .for_each(|group| planner.join(group, rail.main(), setting));
                    planner.ring(&rail.members(), 1, setting);
                }
            });
        }
    }

    /// Each rail with the next, then with the one after that: rounds for rails, not for nodes.
    fn cross_rails(&mut self) {
        let count = self.test.rails().len();
        for distance in 1..count {
            let rails = self.test.rails();
            let mut planner = self.planner();
            for (rail, other) in rails.iter().zip(rails.iter().cycle().skip(distance)) {
                let link_layer =
                    |rail: &Rail| &self.test.endpoints[rail.main().members[0]].port.link_layer;
                if link_layer(rail) != link_layer(other) || other.main().members.len() < 2 {
                    continue;
                }
                let crossings = std::iter::repeat_n(rail.main(), CROSSINGS)
                    .filter(|main| main.members.len() > 1);
                let groups = crossings.chain(rail.groups[1..].iter().take(MOST_STRAYS));
                groups
                    .for_each(|group| planner.join(group, other.main(), TrialSettings::AS_THE_JOB));
            }
            let trials = planner.trials;
            self.round(trials);
        }
    }

    /// Returns whether there was anything to try.
    fn round_on_each_rail(&mut self, mut plan: impl FnMut(&mut RoundBuilder, &Rail)) -> bool {
        let mut planner = self.planner();
        self.test
            .rails()
            .iter()
            .for_each(|rail| plan(&mut planner, rail));
        let trials = planner.trials;
        let has_trials = !trials.is_empty();
        self.round(trials);
        has_trials
    }

    fn planner(&self) -> RoundBuilder<'_> {
        let is_silent = |endpoint: &Endpoint| self.silent.contains(&endpoint.node);
        let endpoints = self.test.endpoints.iter();
        RoundBuilder {
            room: endpoints
                .clone()
                .map(|it| if is_silent(it) { 0 } else { MOST_TRIALS_A_PORT })
                .collect(),
            nodes: endpoints.clone().map(|it| it.node).collect(),
            mtus: endpoints.map(|it| it.port.mtu).collect(),
            tried: &self.tried,
            planned: HashSet::new(),
            trials: Vec::new(),
            // A second run with the same results tries the same pairs.
            random: Rng::with_seed(self.test.results.len() as u64),
        }
    }

    fn round(&mut self, trials: Vec<Trial>) {
        let endpoints = &self.test.endpoints;
        let each: Vec<Option<Attempt>> = trials
            .iter()
            .map(|trial| trial.attempt(endpoints))
            .collect();
        let attempts: Vec<Attempt> = each.iter().flatten().copied().collect();
        let mut outcomes = Vec::new().into_iter();
        if !attempts.is_empty() {
            let Some(all) = (self.carry_out)(&attempts) else {
                self.silent.extend(endpoints.iter().map(|it| it.node));
                return;
            };
            self.test.rounds += 1;
            outcomes = all.into_iter();
        }
        for (trial, attempt) in trials.into_iter().zip(each) {
            let outcome = attempt
                .and_then(|_| outcomes.next())
                .unwrap_or(Outcome::NoCommonAddress);
            if let Outcome::Silent { node } = outcome {
                self.silent.insert(node);
            }
            let results = &mut self.test.results;
            let place = *self.tried.entry(trial).or_insert(results.len());
            match results.get_mut(place) {
                Some(earlier) => earlier.outcome = outcome,
                None => results.push(TrialResult { trial, outcome }),
            }
        }
    }
}

/// Collects the trials of one round.
struct RoundBuilder<'a> {
    /// For each endpoint: how many more trials it may take, its node, and its MTU.
    room: Vec<usize>,
    nodes: Vec<usize>,
    mtus: Vec<Option<u32>>,
    tried: &'a HashMap<Trial, usize>,
    planned: HashSet<Trial>,
    trials: Vec<Trial>,
    random: Rng,
}

impl RoundBuilder<'_> {
    fn add(&mut self, trial: Trial) -> bool {
        !self.tried.contains_key(&trial) && self.add_again(trial)
    }

    fn add_again(&mut self, trial: Trial) -> bool {
        let [first, second] = trial.ends;
        let fits = self.nodes[first] != self.nodes[second]
            && self.room[first] > 0
            && self.room[second] > 0;
        let is_added = fits && self.planned.insert(trial);
        if is_added {
            trial.ends.iter().for_each(|end| self.room[*end] -= 1);
            self.trials.push(trial);
        }
        is_added
    }

    fn ring(&mut self, members: &[usize], distance: usize, setting: TrialSettings) {
        for (place, &member) in members
            .iter()
            .enumerate()
            .filter(|_| distance < members.len())
        {
            self.add(Trial::new(
                member,
                members[(place + distance) % members.len()],
                setting,
            ));
        }
    }

    /// One new trial between two groups, if a few tries find one.
    fn join(&mut self, first: &PortGroup, second: &PortGroup, setting: TrialSettings) {
        self.join_members(&first.members, &second.members, setting);
    }

    fn join_members(&mut self, first: &[usize], second: &[usize], setting: TrialSettings) {
        const TRIES: usize = 8;
        for _ in 0..TRIES {
            let [one, other] =
                [first, second].map(|members| members[self.random.usize(..members.len())]);
            if self.add(Trial::new(one, other, setting)) {
                return;
            }
        }
    }

    /// The sweep can miss that two groups belong together, as where subnets alternate.
    fn between_groups(&mut self, rail: &Rail) {
        let mut others: Vec<usize> = (1..rail.groups.len()).collect();
        self.random.shuffle(&mut others);
        for (place, &own) in others.iter().enumerate() {
            let group = &rail.groups[own];
            if group.failures_with_main.len() < ENOUGH_FAILURES {
                self.join(group, rail.main(), TrialSettings::AS_THE_JOB);
            }
            let untried = others[place + 1..]
                .iter()
                .filter(|other| !group.apart_from.contains(other));
            for &other in untried.take(MOST_TRIALS_A_PORT / 2) {
                self.join(group, &rail.groups[other], TrialSettings::AS_THE_JOB);
            }
        }
    }

    /// Shows what happens to a library that does not negotiate the MTU.
    fn unequal_mtus(&mut self, rail: &Rail) {
        let mut by_mtu: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for &member in &rail.main().members {
            by_mtu
                .entry(self.mtus[member].unwrap_or(0))
                .or_default()
                .push(member);
        }
        by_mtu.remove(&0);
        let Some((&usual, peers)) = by_mtu.iter().max_by_key(|(_, members)| members.len()) else {
            return;
        };
        let setting = TrialSettings {
            mtu: MtuChoice::EachOwn,
            ..TrialSettings::AS_THE_JOB
        };
        for odd in by_mtu
            .iter()
            .filter(|(mtu, _)| **mtu != usual)
            .flat_map(|(_, members)| members)
        {
            self.join_members(&[*odd], peers, setting);
        }
    }
}

/// What might join a rail's groups, the most promising first.
fn other_settings(rail: &Rail, endpoints: &[Endpoint]) -> Vec<TrialSettings> {
    let cut_off = rail.groups[1..].iter();
    let failures =
        cut_off.flat_map(|group| group.failures_with_main.iter().chain(&group.other_failures));
    let (large_lost, lost): (Vec<&&TrialResult>, Vec<_>) =
        failures.partition(|it| matches!(it.outcome, Outcome::LargeLost(_)));
    let members: Vec<&Endpoint> = rail
        .members()
        .into_iter()
        .map(|member| &endpoints[member])
        .collect();
    let mut settings = Vec::new();
    if !large_lost.is_empty() {
        let largest = members
            .iter()
            .filter_map(|it| it.port.mtu)
            .max()
            .unwrap_or(4096);
        let smaller = [2048, 1024, 512, 256]
            .into_iter()
            .filter(|mtu| *mtu < largest);
        settings.extend(smaller.map(|mtu| TrialSettings {
            mtu: MtuChoice::AtMost(mtu),
            ..TrialSettings::AS_THE_JOB
        }));
    }
    if !lost.is_empty() {
        let mut gids: Vec<&Gid> = endpoints[rail.main().members[0]]
            .port
            .gids
            .iter()
            .flatten()
            .collect();
        gids.sort_by_key(|gid| Reverse(gid.preference()));
        let indexes = gids
            .iter()
            .map(|gid| GidChoice::Index(gid.index))
            .take(MOST_OTHER_GIDS);
        let is_new = |choice: &GidChoice| {
            members
                .iter()
                .any(|it| it.gid(*choice) != it.gid(GidChoice::AsTheJob))
        };
        let choices = indexes.chain([GidChoice::Best]).filter(is_new);
        settings.extend(choices.map(|gid| TrialSettings {
            gid,
            ..TrialSettings::AS_THE_JOB
        }));
    }
    settings
}
