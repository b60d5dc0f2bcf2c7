//! The looks at one launch's ranks on this node.

use std::{collections::BTreeMap, sync::Arc};

use pintop_core::{
    evidence::{Frame, NodeLook, Place, RankState, Stay},
    place::library_entry,
};
use pintop_frames::{live::capture, symbols::Symbols, unwind::Binaries};
use pintop_node::{
    Root,
    ranks::Launch,
    traffic::{RasAnswer, Reading, Subject, ask_ras},
};

use super::{
    helpers,
    rank::{Followed, Method},
};
use crate::clock::wall_clock;

#[derive(Clone, Copy)]
pub struct Options {
    /// The user has asked for these looks. A thread may then be paused where nothing else tells where
    /// it is, and NCCL may be asked.
    pub is_asked_for: bool,
    /// Whether this node is one that asks NCCL, which answers for the whole job.
    pub asks_nccl: bool,
    /// Names are looked up at the first look, which shows an MPI that is linked statically.
    pub names_first: bool,
    /// How many ranks are looked at together, and how many looks at each are kept.
    pub ranks_at_once: usize,
    pub most_recent: usize,
}

pub struct Watch {
    /// What was last read of the network and of NCCL, and all that needs no look.
    node: NodeLook,
    ranks: Vec<Followed>,
    options: Options,
    symbols: Arc<Symbols>,
    binaries: Binaries,
    looks: u32,
    /// When the first look and the last began.
    span: Option<(f64, f64)>,
    reading: Option<Reading>,
    ras: Option<RasAnswer>,
}

impl Watch {
    pub fn new(launch: Launch, options: Options, symbols: Arc<Symbols>) -> Self {
        let mut watch = Self {
            node: NodeLook::default(),
            ranks: Vec::new(),
            options,
            symbols,
            binaries: Binaries::default(),
            looks: 0,
            span: None,
            reading: None,
            ras: None,
        };
        watch.follow(launch);
        watch
    }

    /// Goes on with these processes, and keeps what it knows of them.
    pub fn follow(&mut self, Launch { node, processes }: Launch) {
        let mut known: BTreeMap<_, _> = self
            .ranks
            .drain(..)
            .map(|it| (it.process.pid, it))
            .collect();
        let followed = |it: pintop_core::evidence::RankProcess| {
            known
                .remove(&it.pid)
                .unwrap_or_else(|| Followed::new(it, wall_clock()))
        };
        self.ranks = processes.into_iter().map(followed).collect();
        self.node = NodeLook {
            network: self.node.network.take(),
            nccl: self.node.nccl.take(),
            ..node
        };
    }

    pub fn rank_count(&self) -> usize {
        self.ranks.len()
    }

    pub fn has_ended(&self) -> bool {
        self.ranks.iter().all(|it| it.history.gone_since.is_some())
    }

    pub fn look(&mut self) {
        let (root, options, symbols) = (Root::live(), self.options, &*self.symbols);
        let is_of_a_library = |frame: &Frame| {
            frame.is_of_a_waiting_library()
                || options.names_first && library_entry(&symbols.named(frame)).is_some()
        };
        let began = wall_clock();
        self.span = Some((self.span.map_or(began, |it| it.0), began));
        let method = Method {
            most_recent: options.most_recent,
            is_of_a_library: &is_of_a_library,
        };
        for ranks in self.ranks.chunks_mut(options.ranks_at_once) {
            let now = wall_clock();
            let mut awake: Vec<&mut Followed> = ranks.iter_mut().collect();
            awake.retain_mut(|it| !it.has_not_run(&root, now, options.most_recent));
            let requests = awake
                .iter_mut()
                .map(|it| it.request(options.is_asked_for, now));
            let captures = capture(requests.collect(), &mut self.binaries);
            if options.names_first && self.looks == 0 {
                let stacks = captures
                    .iter()
                    .flat_map(|it| &it.sample)
                    .map(|it| &it.frames);
                symbols.learn(symbols.unknown(stacks));
            }
            for (rank, capture) in awake.into_iter().zip(captures) {
                rank.note(&root, capture, now, &method);
            }
        }
        for rank in self
            .ranks
            .iter_mut()
            .filter(|it| it.history.streak.looks > 1)
        {
            let (streak, binaries) = (&mut rank.history.streak, &mut self.binaries);
            let is_idle = streak.is_asleep
                && rank.thread == rank.process.pid
                && streak.looks.is_power_of_two();
            match is_idle
                .then(|| helpers::caller_of_mpi(&mut rank.target, binaries))
                .flatten()
            {
                Some(thread) => rank.follow_thread(thread),
                None => {
                    streak.helped += u32::from(helpers::are_at_work(
                        &mut rank.target,
                        rank.thread,
                        binaries,
                    ))
                }
            }
        }
        self.looks += 1;
    }

    /// Whether two looks in a row found some rank waiting, asleep or stopped.
    pub fn has_a_still_rank(&self) -> bool {
        self.ranks.iter().any(|it| it.history.is_still())
    }

    pub fn has_gpu_library(&self) -> bool {
        self.ranks.iter().any(|it| it.target.has_gpu_library())
    }

    /// The seconds since a rank was last seen to get past a call of its library.
    pub fn quiet_for(&self) -> f64 {
        let each = self.ranks.iter().map(|it| &it.history);
        let each = each.map(|it| it.last_look - it.quiet_since());
        each.reduce(f64::min).unwrap_or(0.0)
    }

    /// From the second time on, the picture has what changed since the time before. NCCL's answer
    /// goes over TCP, so it is kept from lying between two readings.
    pub fn read_traffic(&mut self) {
        let (root, is_first) = (Root::live(), self.reading.is_none());
        if is_first {
            self.ask_nccl(&root);
        }
        let subjects = self.ranks.iter().map(|it| Subject {
            process: root.process(it.process.pid),
            waits: it.history.streak.is_in_library || it.target.has_pytorch(),
            memory: it.target.memory(),
        });
        let reading = Reading::take(&Vec::from_iter(subjects));
        self.node.network =
            (reading.as_ref().zip(self.reading.as_ref())).map(|(now, then)| now.since(then));
        self.reading = reading;
        if !is_first {
            self.ask_nccl(&root);
        }
    }

    fn ask_nccl(&mut self, root: &Root) {
        let users = self.ranks.iter().filter(|it| it.target.has_gpu_library());
        let users = Vec::from_iter(users.map(|it| it.process));
        let may_ask = self.options.is_asked_for && self.options.asks_nccl;
        let answer = may_ask.then(|| ask_ras(root, &users)).flatten();
        let both = answer.as_ref().zip(self.ras.as_ref());
        self.node.nccl = both.and_then(|(now, then)| now.since(then, self.node.ranks));
        self.ras = answer;
    }

    pub fn forget_traffic(&mut self) {
        (self.reading, self.ras, self.node.network, self.node.nccl) = (None, None, None, None);
    }

    /// A state counts if it has lasted for `least` seconds. Finding names can take long.
    pub fn picture(&self, least: f64) -> NodeLook {
        let symbols = &*self.symbols;
        let stacks = self.ranks.iter().flat_map(|it| &it.history.recent);
        let stacks = std::collections::BTreeSet::from_iter(stacks.map(|it| &*it.stack));
        symbols.learn(symbols.unknown(Vec::from_iter(stacks.iter().map(|it| it.to_vec())).iter()));
        let place = |stack: &[Frame]| {
            Place::of(&Vec::from_iter(
                stack.iter().flat_map(|it| symbols.named(it)),
            ))
        };
        let places: BTreeMap<&[Frame], Place> =
            stacks.into_iter().map(|it| (it, place(it))).collect();
        let mut stays: Vec<Stay> = Vec::new();
        for rank in &self.ranks {
            let mut stay = rank.history.stay(least, |stack| places[stack].clone());
            stay.detail = match stay.state {
                RankState::Asleep => rank.wait_channel.clone(),
                RankState::Unknown => Some(why_unknown(rank, self.options).into()),
                _ => None,
            };
            let is_alike = |it: &&mut Stay| {
                (it.state, &it.place, &it.detail) == (stay.state, &stay.place, &stay.detail)
            };
            match stays.iter_mut().find(is_alike) {
                Some(alike) => {
                    (alike.since, alike.until) =
                        (alike.since.max(stay.since), alike.until.min(stay.until));
                    alike.is_one_call &= stay.is_one_call;
                    alike.processes.push(rank.process);
                }
                None => stays.push(Stay {
                    processes: vec![rank.process],
                    ..stay
                }),
            }
        }
        NodeLook {
            taken: wall_clock(),
            seconds: self.span.map_or(0.0, |(first, last)| last - first),
            stays,
            ..self.node.clone()
        }
    }
}

fn why_unknown(rank: &Followed, options: Options) -> &'static str {
    match rank.target.memory() {
        None => "its memory may not be read",
        Some(_) if rank.wait_channel.is_some() => "it sleeps, and its stack could not be followed",
        Some(_) if options.is_asked_for => {
            "it runs; perf gave no sample, and a pause could have cut a system call short"
        }
        Some(_) => {
            "it runs and makes no calls; without perf only a pause can tell where, which --stuck-after allows"
        }
    }
}
