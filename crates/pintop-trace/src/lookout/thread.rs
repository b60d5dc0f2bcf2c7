//! Makes the looks, and hands each rank's part of the picture to the collector's main thread.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Mutex},
    time::Duration,
};

use pintop_core::{
    evidence::{NodeLook, RankState, Stay},
    finding::{Confidence, Finding, Severity},
    hang::Looks,
    judge,
    units::Pid,
};
use pintop_frames::symbols::Symbols;
use pintop_node::Root;
use pintop_record::{job::looks_of_launch, own_directory};

use super::pace::{FIRST_LOOK, Need, Pace, Status};
use crate::{
    clock::{monotonic, thread_time},
    identity::identify,
    protocol::Settings,
    threads::{self, lock},
    watch::{Options, Watch},
};

const MOST_PROCESSES: usize = 4096;
/// Other nodes save what they see a little later, so what is only possible is said once it has been
/// found this often.
const MOST_GUESSES: u32 = 4;

/// A picture of one launch.
pub struct Seen {
    /// By the collector's number for each rank.
    pub parts: BTreeMap<usize, NodeLook>,
    /// Whether the record is to be saved for it.
    pub is_urgent: bool,
    /// What `--stuck-after` has to say.
    pub finding: Option<Finding>,
}

/// The main thread's end of it.
#[derive(Clone, Default)]
pub struct Lookout {
    /// The job's processes, each with the number of its rank.
    known: Arc<Mutex<BTreeMap<Pid, usize>>>,
}

struct Watched {
    watch: Watch,
    pace: Pace,
    /// On the monotonic clock.
    began: Duration,
    due: Duration,
    /// The length of the standstill at which it is next judged, and how often that gave a guess.
    next_verdict: f64,
    guesses: u32,
}

struct Looker<F> {
    settings: Settings,
    symbols: Arc<Symbols>,
    tell: F,
    /// The known processes and their descendants.
    family: BTreeMap<Pid, usize>,
    /// When the launches are searched again, even if no process has come or gone.
    next_search: Duration,
    launches: BTreeMap<String, Watched>,
}

impl Lookout {
    /// A collector that cannot have this thread does without it.
    pub fn start(
        &self,
        settings: Settings,
        symbols: Arc<Symbols>,
        tell: impl Fn(Seen) + Send + 'static,
    ) {
        let known = self.known.clone();
        let _ = threads::spawn("pintop-look", move || {
            let (began, mut pause) = (monotonic(), Duration::from_secs_f64(FIRST_LOOK));
            let mut looker = Looker {
                settings,
                symbols,
                tell,
                family: BTreeMap::new(),
                next_search: began,
                launches: BTreeMap::new(),
            };
            loop {
                std::thread::sleep(pause);
                let known = lock(&known).clone();
                looker.search(known, began);
                let idle = ((monotonic() - began) / 4)
                    .clamp(Duration::from_secs(1), Duration::from_secs(30));
                pause = looker
                    .look()
                    .map_or(idle, |it| it.saturating_sub(monotonic()));
            }
        });
    }

    pub fn follow(&self, processes: BTreeMap<Pid, usize>) {
        *lock(&self.known) = processes;
    }
}

impl<F: Fn(Seen)> Looker<F> {
    fn search(&mut self, mut family: BTreeMap<Pid, usize>, began: Duration) {
        let (root, now) = (Root::live(), monotonic());
        let mut queue = Vec::from_iter(family.clone());
        while let Some((pid, rank)) = queue.pop().filter(|_| family.len() < MOST_PROCESSES) {
            for child in root.process(pid).children() {
                if let Entry::Vacant(entry) = family.entry(child) {
                    entry.insert(rank);
                    queue.push((child, rank));
                }
            }
        }
        if family == self.family && now < self.next_search {
            return;
        }
        (self.family, self.next_search) = (family, now + (now - began));
        let mut before = std::mem::take(&mut self.launches);
        for launch in root.launches(&Vec::from_iter(self.family.keys().copied()), identify) {
            let (name, stuck_after) = (launch.node.launch.clone(), self.settings.stuck_after);
            let watched = match before.remove(&name) {
                Some(mut watched) => {
                    watched.watch.follow(launch);
                    watched
                }
                None => {
                    let options = Options {
                        is_asked_for: stuck_after.is_some(),
                        asks_nccl: launch.has_an_end_rank(),
                        names_first: false,
                        ranks_at_once: 16,
                        most_recent: 8,
                    };
                    Watched {
                        watch: Watch::new(launch, options, self.symbols.clone()),
                        pace: Pace::new(stuck_after.map(|it| it.as_secs_f64())),
                        began: now,
                        due: now,
                        next_verdict: 0.0,
                        guesses: 0,
                    }
                }
            };
            self.launches.insert(name, watched);
        }
    }

    /// Returns when the next look is due.
    fn look(&mut self) -> Option<Duration> {
        for watched in self
            .launches
            .values_mut()
            .filter(|it| it.due <= monotonic())
        {
            if let Some((picture, need, finding)) = watched.look(&self.settings) {
                (self.tell)(Seen {
                    parts: parts(picture, &self.family),
                    is_urgent: need == Need::Save,
                    finding,
                });
            }
        }
        self.launches.values().map(|it| it.due).min()
    }
}

impl Watched {
    fn look(&mut self, settings: &Settings) -> Option<(NodeLook, Need, Option<Finding>)> {
        let (watch, before) = (&mut self.watch, thread_time());
        watch.look();
        let (age, ranks) = (
            (monotonic() - self.began).as_secs_f64(),
            watch.rank_count().max(1) as f64,
        );
        let status = Status {
            age,
            quiet: watch.quiet_for(),
            has_a_still_rank: watch.has_a_still_rank(),
        };
        let pause =
            (self.pace).after_a_look(status, (thread_time() - before).as_secs_f64() / ranks);
        self.due = monotonic() + Duration::from_secs_f64(pause);
        if status.quiet == 0.0 {
            watch.forget_traffic();
            (self.next_verdict, self.guesses) = (0.0, 0);
        }
        let is_overdue =
            (self.pace.stuck_after).is_some_and(|it| status.quiet >= it.max(self.next_verdict));
        let need = self.pace.need(status);
        if need == Need::Nothing && !is_overdue {
            return None;
        }
        let before = monotonic();
        let is_notable = need == Need::Save && self.pace.is_unusual(status);
        if (is_notable || is_overdue) && status.has_a_still_rank {
            watch.read_traffic();
        }
        let picture = watch.picture(0.0);
        (self.pace).after_a_picture(age, (monotonic() - before).as_secs_f64() / ranks);
        let finding = is_overdue.then(|| self.judge(&picture, status.quiet, settings));
        Some((picture, need, finding.flatten()))
    }

    /// Nodes share only the records' directory. Reading all of it is left to the nodes of the first
    /// and the last rank.
    fn judge(&mut self, ours: &NodeLook, quiet: f64, settings: &Settings) -> Option<Finding> {
        self.next_verdict = quiet * 1.25;
        let ranks = || ours.stays.iter().flat_map(|it| &it.processes);
        let mut looks = Looks::default();
        if ours.ranks.is_some_and(|it| it as usize > ranks().count()) {
            ranks().find(|it| ours.is_an_end_rank(it.rank))?;
            let directory = settings.directory().and_then(|it| own_directory(&it).ok());
            looks = directory
                .and_then(|it| looks_of_launch(&it, &ours.launch))
                .unwrap_or_default();
        }
        looks.replace_node(ours.clone());
        looks.longest_wait = self.pace.stuck_after;
        let diagnosis = judge(&looks);
        let is_long = self
            .pace
            .stuck_after
            .is_some_and(|it| diagnosis.seconds >= it);
        let best = diagnosis.findings.first().filter(|_| is_long)?;
        self.guesses += u32::from(best.confidence == Confidence::Possible);
        let is_due = best.confidence > Confidence::Possible || self.guesses >= MOST_GUESSES;
        if is_due && best.severity == Severity::Error {
            self.next_verdict = f64::MAX;
            return Some(best.clone());
        }
        (is_due && self.guesses == MOST_GUESSES).then(|| best.clone())
    }
}

/// A rank that has just gone keeps the picture that it had. Only the first part has the network.
fn parts(mut picture: NodeLook, family: &BTreeMap<Pid, usize>) -> BTreeMap<usize, NodeLook> {
    let mut parts: BTreeMap<usize, NodeLook> = BTreeMap::new();
    let mut stays = std::mem::take(&mut picture.stays);
    let (mut network, mut nccl) = (picture.network.take(), picture.nccl.take());
    for stay in stays.iter_mut().filter(|it| it.state != RankState::Missing) {
        for process in std::mem::take(&mut stay.processes) {
            let Some(rank) = family.get(&process.pid) else {
                continue;
            };
            let part = parts.entry(*rank).or_insert_with(|| NodeLook {
                network: network.take(),
                nccl: nccl.take(),
                ..picture.clone()
            });
            part.stays.push(Stay {
                processes: vec![process],
                ..stay.clone()
            });
        }
    }
    parts
}
