//! Which processes are the ranks of which launch. A rank's variables are also in its wrapper script,
//! in its children, and in a launcher that another launcher has started.

use std::collections::{BTreeMap, BTreeSet};

use pintop_core::{
    evidence::{Frame, NodeLook, RankProcess},
    launch::{Environment, Identity},
    units::Pid,
};

use crate::{process::Proc, root::Root};

const WRAPPERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "time", "timeout", "env",
];
const MOST_ANCESTORS: usize = 32;

/// The ranks of one launch on this node.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// What is known before any look.
    pub node: NodeLook,
    pub processes: Vec<RankProcess>,
}

impl Launch {
    pub fn has_an_end_rank(&self) -> bool {
        self.processes
            .iter()
            .any(|it| self.node.is_an_end_rank(it.rank))
    }
}

struct Candidate {
    pid: Pid,
    name: String,
    identity: Identity,
    /// The nearest first.
    ancestors: Vec<Pid>,
}

impl Proc<'_> {
    /// The nearest first.
    pub fn ancestors(self) -> Vec<Pid> {
        let parent = |pid: &Pid| Some(self.root.process(*pid).life()?.parent).filter(|it| it.0 > 1);
        let all = std::iter::successors(Some(self.pid), parent);
        all.skip(1).take(MOST_ANCESTORS).collect()
    }

    /// Whether it has loaded MPI, NCCL, PyTorch or the like.
    fn can_communicate(self) -> bool {
        let mut found = false;
        let _ = self.each_mapping(|mapping| {
            let module = mapping.file_name();
            found = found
                || mapping.is_code()
                    && (module.starts_with("libtorch") || {
                        Frame {
                            module: module.into(),
                            ..Frame::default()
                        }
                        .is_of_a_waiting_library()
                    });
        });
        found
    }
}

impl Root {
    /// The launches that these processes belong to.
    pub fn launches(
        &self,
        pids: &[Pid],
        identify: fn(Pid, &Environment) -> Identity,
    ) -> Vec<Launch> {
        let mut by_launch: BTreeMap<String, Vec<Candidate>> = BTreeMap::new();
        for (launch, candidate) in pids
            .iter()
            .filter_map(|pid| candidate(self.process(*pid), identify))
        {
            by_launch.entry(launch).or_default().push(candidate);
        }
        let mut all: Vec<(String, Vec<Candidate>)> =
            by_launch.into_iter().flat_map(split).collect();
        let ancestors =
            |its: &[Candidate]| BTreeSet::from_iter(its.iter().flat_map(|it| it.ancestors.clone()));
        let ancestors: Vec<BTreeSet<Pid>> = all.iter().map(|(_, its)| ancestors(its)).collect();
        let mut index = 0;
        all.retain(|(_, its)| {
            index += 1;
            let mut others = ancestors[..index - 1].iter().chain(&ancestors[index..]);
            !others.any(|other| its.iter().any(|it| other.contains(&it.pid)))
        });
        all.into_iter()
            .filter_map(|(name, its)| self.launch(name, its))
            .collect()
    }

    fn launch(&self, name: String, mut candidates: Vec<Candidate>) -> Option<Launch> {
        candidates.sort_by_key(|it| (it.identity.rank, it.ancestors.len(), it.pid));
        let of_ranks = candidates.chunk_by(|a, b| a.identity.rank == b.identity.rank);
        let is_no_wrapper = |it: &&Candidate| !WRAPPERS.contains(&&*it.name);
        let communicates = |it: &&Candidate| self.process(it.pid).can_communicate();
        let ranks: Vec<&Candidate> = of_ranks
            .map(|its| {
                let by_library = its.iter().filter(|_| its.len() > 1).find(communicates);
                by_library
                    .or(its.iter().find(is_no_wrapper))
                    .unwrap_or(&its[0])
            })
            .collect();
        let first = ranks.first()?;
        // Whatever is typed into `srun --pty bash` is the one rank of a step.
        if ranks.len() == 1 && first.identity.ranks <= Some(1) && !communicates(first) {
            return None;
        }
        let process = |it: &&Candidate| RankProcess {
            rank: it.identity.rank,
            pid: it.pid,
        };
        Some(Launch {
            node: NodeLook {
                launch: name,
                job: first.identity.job.clone(),
                ranks: first.identity.ranks,
                local_ranks: first.identity.local_ranks,
                ..self.process(first.pid).before_any_look()
            },
            processes: ranks.iter().map(process).collect(),
        })
    }
}

impl Proc<'_> {
    /// Its host, name and platform.
    pub fn before_any_look(self) -> NodeLook {
        NodeLook {
            host: self.root.host().unwrap_or_default(),
            command: self.text("comm").unwrap_or_default().trim_end().into(),
            platform: self.platform(),
            ..NodeLook::default()
        }
    }
}

/// With the name of its launch; `None` unless it has a rank's variables.
fn candidate(
    process: Proc,
    identify: fn(Pid, &Environment) -> Identity,
) -> Option<(String, Candidate)> {
    let environment = process.environment().ok()?;
    let identity = Some(identify(process.pid, &environment)).filter(|it| it.rank.is_some())?;
    let name = process.text("comm").ok()?.trim_end().to_owned();
    // PyTorch's launches differ only by where their ranks meet.
    let port = environment.get("MASTER_PORT").cloned();
    let size = identity.ranks.map(|it| it.to_string());
    let launch = [identity.job.clone(), identity.launch.clone(), port, size];
    let candidate = Candidate {
        pid: process.pid,
        ancestors: process.ancestors(),
        identity,
        name,
    };
    let launch = launch.map(Option::unwrap_or_default).join("/");
    (!candidate.name.starts_with("pintop")).then_some((launch, candidate))
}

/// Two launches that have no ids show by having a rank twice. Their launchers tell them apart.
fn split((name, candidates): (String, Vec<Candidate>)) -> Vec<(String, Vec<Candidate>)> {
    let pids: BTreeSet<Pid> = candidates.iter().map(|it| it.pid).collect();
    let launcher = |it: &Candidate| it.ancestors.iter().copied().find(|it| !pids.contains(it));
    // A daemon that a rank has left behind has no launcher above it.
    let started = candidates
        .iter()
        .filter_map(|it| Some((it.identity.rank, launcher(it)?)));
    let started: BTreeSet<_> = started.collect();
    let ranks: BTreeSet<_> = started.iter().map(|it| it.0).collect();
    if started.len() < 2 * ranks.len() {
        return vec![(name, candidates)];
    }
    let mut parts: BTreeMap<String, Vec<Candidate>> = BTreeMap::new();
    for candidate in candidates {
        let name = format!("{name}/{}", launcher(&candidate).unwrap_or_default());
        parts.entry(name).or_default().push(candidate);
    }
    parts.into_iter().collect()
}
