//! The timed rounds. A node is in one pair at a time, so its rails do not compete for its processor
//! or its PCIe links.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    figures::{Metric, Speed, Timing, Untimed},
    inquiry::{Inquiry, Peers, SpeedTest, Suspect, TRIES},
};
use crate::{
    evidence::Snapshot,
    pairs::trial::{Attempt, PairTest, Trial, TrialSettings},
};

/// For each set of peers, metric and kind of suspect. It bounds the time on a fabric where
/// everything looks slow.
const MOST_BATCHES: usize = 6;
/// One port in so many may be tried again at once, each with a near neighbour.
const PORTS_PER_SUSPECT: usize = 8;

pub type Timed = Result<Speed, Untimed>;

/// Times the ports that reach each other in `test`. `carry_out` runs one round, and returns a result
/// for each attempt, in order, or `None` to end the test.
pub fn measure(
    snapshots: &[Snapshot],
    test: &PairTest,
    carry_out: impl FnMut(&[Attempt]) -> Option<Vec<Timed>>,
) -> SpeedTest {
    let rails = test.rails();
    let broken = rails.iter().flat_map(|rail| &rail.broken_pairs);
    let mut runner = Runner {
        test,
        broken: broken.map(|it| it.trial.ends).collect(),
        untimed: BTreeMap::new(),
        rounds: 0,
        has_ended: false,
        carry_out,
    };
    let mut peers = Vec::new();
    for rail in &rails {
        for members in alike(snapshots, test, &rail.main().members) {
            let mut it = Peers {
                sweep: runner.sweep(&members),
                members,
                ..Peers::default()
            };
            runner.inquire(&mut it, Metric::Bandwidth);
            runner.inquire(&mut it, Metric::Latency);
            peers.push(it);
        }
    }
    SpeedTest {
        peers,
        untimed: runner.untimed.into_values().collect(),
        rounds: runner.rounds,
    }
}

/// The sets of these ports that have one processor, model of adapter, rate and MTU. Ports that the
/// job's variables leave out get no load.
fn alike(snapshots: &[Snapshot], test: &PairTest, ports: &[usize]) -> Vec<Vec<usize>> {
    let mut sets: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for &port in ports.iter().filter(|it| test.endpoints[**it].is_chosen) {
        let it = &test.endpoints[port];
        let snapshot = &snapshots[it.node];
        let mut devices = snapshot.adapters.iter().map(|adapter| &adapter.device);
        let device = devices.find(|device| device.name == it.device);
        let model = device.map(|device| (&device.driver, &device.board));
        let key = (&snapshot.cpu, model, &it.port.rate, it.port.mtu);
        sets.entry(key).or_default().push(port);
    }
    sets.into_values().filter(|it| it.len() > 1).collect()
}

/// Pairs of places below `count`, in rounds that have each place once at most. Partners are 1, 2, 4
/// and so on apart, which crosses every level of switches. A ring gives each place a second partner.
fn sweep_rounds(count: usize) -> Vec<Vec<[usize; 2]>> {
    let distances = (0..count.next_power_of_two().ilog2()).map(|power| 1 << power);
    let doubling = distances.flat_map(|distance| {
        let firsts = (0..count).filter(move |it| it & distance == 0 && it + distance < count);
        firsts.map(move |it| [it, it + distance])
    });
    let ring = (1..count - 1).step_by(2).map(|it| [it, it + 1]);
    let (mut rounds, mut free_from) = (Vec::<Vec<_>>::new(), vec![0; count]);
    let mut seen = BTreeSet::new();
    for pair in doubling.chain(ring).chain([[0, count - 1]]) {
        if seen.insert(pair) {
            let round = free_from[pair[0]].max(free_from[pair[1]]);
            rounds.resize(rounds.len().max(round + 1), Vec::new());
            rounds[round].push(pair);
            pair.iter().for_each(|it| free_from[*it] = round + 1);
        }
    }
    rounds
}

/// What the sweep shows of one metric.
struct Suspicions {
    control: [usize; 2],
    /// Ports that were up to the usual with some partner, in order.
    sound: Vec<usize>,
    /// The worst first.
    ports: Vec<Suspect>,
    paths: Vec<Suspect>,
}

impl Suspicions {
    /// Leaves out what is known to be slow in another way. `None` with nothing to compare.
    fn new(peers: &Peers, metric: Metric) -> Option<Self> {
        let known: Vec<Suspect> = peers.slow().map(|it| it.suspect).collect();
        let mut sweep = peers.sweep.clone();
        sweep.retain(|it| {
            let [first, second] = it.ends.map(Suspect::Port);
            let all = [first, second, Suspect::Path(it.ends)];
            !all.iter().any(|suspect| known.contains(suspect))
        });
        let (usual, control) = metric.usual(&sweep)?;
        let (low, good): (Vec<_>, Vec<_>) =
            (metric.ranked(&sweep).into_iter()).partition(|it| it.0 < usual * metric.limit());
        let sound: BTreeSet<usize> = good.iter().flat_map(|it| it.1.ends).collect();
        let (paths, others): (Vec<_>, Vec<_>) =
            (low.iter().map(|it| it.1.ends)).partition(|it| it.iter().all(|it| sound.contains(it)));
        // Each keeps the rank of its best pair.
        let ranks: HashMap<usize, usize> = others.into_iter().flatten().zip(0..).collect();
        let mut ports: Vec<usize> = ranks.keys().copied().collect();
        ports.retain(|it| !sound.contains(it));
        ports.sort_by_key(|it| ranks[it]);
        Some(Self {
            control: control.ends,
            sound: sound.into_iter().collect(),
            ports: ports.into_iter().map(Suspect::Port).collect(),
            paths: paths.into_iter().map(Suspect::Path).collect(),
        })
    }
}

struct Runner<'a, F> {
    test: &'a PairTest,
    /// Pairs that do not reach each other.
    broken: BTreeSet<[usize; 2]>,
    untimed: BTreeMap<usize, Untimed>,
    rounds: usize,
    has_ended: bool,
    carry_out: F,
}

impl<F: FnMut(&[Attempt]) -> Option<Vec<Timed>>> Runner<'_, F> {
    fn sweep(&mut self, members: &[usize]) -> Vec<Timing> {
        let each = sweep_rounds(members.len()).into_iter().map(|round| {
            let pairs = round.into_iter().map(|pair| pair.map(|it| members[it]));
            self.round(&pairs.collect::<Vec<_>>())
        });
        each.flatten().collect()
    }

    fn inquire(&mut self, peers: &mut Peers, metric: Metric) {
        let Some(suspicions) = Suspicions::new(peers, metric) else {
            return;
        };
        let ports_at_once = (peers.members.len() / PORTS_PER_SUSPECT).max(1);
        // Two paths may share a link, so each has the fabric to itself.
        for (suspects, at_once) in [(&suspicions.ports, ports_at_once), (&suspicions.paths, 1)] {
            let unasked = |suspect: &Suspect| Inquiry {
                suspect: *suspect,
                metric,
                tries: Vec::new(),
                controls: Vec::new(),
            };
            let mut inquiries: Vec<Inquiry> = suspects.iter().map(unasked).collect();
            for batch in inquiries.chunks_mut(at_once).take(MOST_BATCHES) {
                self.try_again(batch, &suspicions);
            }
            peers.inquiries.extend(inquiries);
        }
    }

    fn try_again(&mut self, batch: &mut [Inquiry], suspicions: &Suspicions) {
        for _ in 0..TRIES {
            let open = batch.iter_mut();
            let open: Vec<_> = open.filter(|it| it.may_be_confirmed()).collect();
            if open.is_empty() {
                return;
            }
            let Some(control) = self.round(&[suspicions.control]).pop() else {
                return;
            };
            let mut free = suspicions.sound.clone();
            let pair = |it: &&mut Inquiry| match it.suspect {
                Suspect::Path(ends) => Some(ends),
                Suspect::Port(port) => Some([port, self.partner(port, &it.tries, &mut free)?]),
            };
            let pairs: Vec<_> = open.iter().map(pair).collect();
            let timings = self.round(&pairs.iter().flatten().copied().collect::<Vec<_>>());
            for (inquiry, pair) in open.into_iter().zip(pairs) {
                let own = timings.iter().find(|it| Some(it.ends) == pair);
                inquiry.tries.extend(own);
                inquiry.controls.push(control);
            }
        }
    }

    /// Takes the nearest of `free` that the port has been tried with least. Nodes whose names are near
    /// tend to share a switch.
    fn partner(&self, port: usize, tries: &[Timing], free: &mut Vec<usize>) -> Option<usize> {
        let usable = (0..free.len()).filter(|it| self.attempt([port, free[*it]]).is_some());
        let place = usable.min_by_key(|it| {
            let earlier = tries.iter().filter(|timing| timing.ends[1] == free[*it]);
            (earlier.count(), free[*it].abs_diff(port))
        })?;
        Some(free.remove(place))
    }

    /// With its ends in this order. `None` if the two cannot be timed.
    fn attempt(&self, ends: [usize; 2]) -> Option<Attempt<'_>> {
        attempt(self.test, ends).filter(|it| {
            let is_left_out = |node| self.untimed.contains_key(&node);
            !self
                .broken
                .contains(&[ends[0].min(ends[1]), ends[0].max(ends[1])])
                && !it.ends.iter().any(|end| is_left_out(end.endpoint.node))
        })
    }

    /// Leaves out the pairs that gave no figure.
    fn round(&mut self, pairs: &[[usize; 2]]) -> Vec<Timing> {
        let test = self.test;
        let possible = pairs.iter().filter(|it| self.attempt(**it).is_some());
        let (pairs, attempts): (Vec<[usize; 2]>, Vec<Attempt>) = possible
            .filter_map(|it| Some((*it, attempt(test, *it)?)))
            .unzip();
        if self.has_ended || attempts.is_empty() {
            return Vec::new();
        }
        let Some(results) = (self.carry_out)(&attempts) else {
            self.has_ended = true;
            return Vec::new();
        };
        self.rounds += 1;
        let mut timings = Vec::new();
        for (ends, result) in pairs.into_iter().zip(results) {
            match result {
                Ok(speed) => timings.push(Timing { ends, speed }),
                Err(untimed) => _ = self.untimed.insert(untimed.node, untimed),
            }
        }
        timings
    }
}

fn attempt(test: &PairTest, ends: [usize; 2]) -> Option<Attempt<'_>> {
    let trial = Trial::new(ends[0], ends[1], TrialSettings::AS_THE_JOB);
    let mut attempt = trial.attempt(&test.endpoints)?;
    if trial.ends != ends {
        attempt.ends.reverse();
    }
    Some(attempt)
}
