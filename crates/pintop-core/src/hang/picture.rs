//! Merges the looks of a launch's nodes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    group::Group,
    nccl::Collectives,
    network::{Flow, Transfers},
};
use crate::{
    evidence::{Frame, NodeLook, Place, RankState, Stay},
    note::Note,
    platform::{Platform, Scheduler},
    remedy::{Action, Remedy, Step},
    text::{host_list, shell_word},
    units::{counted, duration},
};

/// Seconds. A shorter standstill is no evidence of anything.
const SHORTEST_HANG: f64 = 1.5;
/// A job's size comes from its environment, and so may be anything.
const MOST_RANKS: u32 = 1 << 24;
const MOST_HOST_RANGES: usize = 3;
/// With these, an answer fits on a screen.
const MOST_GROUPS: usize = 8;

/// What is known of one launch.
#[derive(Clone, Debug, Default)]
pub struct Looks {
    pub nodes: Vec<NodeLook>,
    /// Every node of the job has answered, so a rank that none of them has is missing.
    pub has_all_nodes: bool,
    /// The nodes that were asked, and did not answer.
    pub silent_hosts: Vec<String>,
    /// The seconds from which it is an error to wait for a rank that is at work. Without it, that
    /// rank may just be slow.
    pub longest_wait: Option<f64>,
    /// The job has ended since.
    pub is_over: bool,
}

impl Looks {
    /// Takes a newer look of one host in place of the one that it has.
    pub fn replace_node(&mut self, look: NodeLook) {
        self.nodes.retain(|it| it.host != look.host);
        self.nodes.insert(0, look);
    }
}

pub struct Picture {
    /// The suspects first.
    pub groups: Vec<Group>,
    /// How long all ranks were seen in their states at the same time.
    pub seconds: f64,
    pub network: Transfers,
    pub nccl: Option<Collectives>,
    pub silent_hosts: Vec<String>,
    pub longest_wait: Option<f64>,
    pub platform: Platform,
    job: Option<String>,
    is_over: bool,
}

impl Picture {
    pub fn of(looks: &Looks) -> Self {
        let nodes = &looks.nodes;
        let nccl = nodes
            .iter()
            .find_map(|it| it.nccl.as_ref())
            .map(Collectives::of);
        let mut groups = grouped(nodes, nccl.as_ref());
        groups.extend(absent(looks));
        if looks.is_over {
            groups.iter_mut().for_each(|it| it.example = None);
        }
        let is_first = |it: &Group| {
            let is_silent = it.state == RankState::Unseen && !looks.silent_hosts.is_empty();
            it.lags_in_nccl || is_silent || nccl.is_none() && it.is_halted()
        };
        groups.sort_by_key(|it| (!is_first(it), it.state, it.count()));
        let stays = || nodes.iter().flat_map(|it| &it.stays);
        let timed = || stays().filter(|it| it.state != RankState::Unknown);
        let since = timed().map(|it| it.since).reduce(f64::max);
        let until = timed().map(|it| it.until).reduce(f64::min);
        Self {
            groups,
            seconds: since.zip(until).map_or(0.0, |(a, b)| (b - a).max(0.0)),
            network: Transfers::of(nodes),
            nccl,
            silent_hosts: looks.silent_hosts.clone(),
            longest_wait: looks.longest_wait,
            platform: nodes.first().map(|it| it.platform).unwrap_or_default(),
            is_over: looks.is_over,
            job: nodes.first().and_then(|it| it.job.clone()),
        }
    }

    pub fn has(&self, state: RankState) -> bool {
        self.groups.iter().any(|it| it.state == state)
    }

    /// Whether the looks lasted long enough, and found no rank that gets past its communication.
    /// NCCL's calls return at once, so there only its own counts tell.
    pub fn is_at_a_standstill(&self) -> bool {
        let has_moved = match &self.nccl {
            Some(nccl) if nccl.has_moved => true,
            Some(nccl) if nccl.have_diverged || !nccl.lagging.is_empty() => false,
            _ => self.has(RankState::Moving),
        };
        self.seconds >= SHORTEST_HANG && !has_moved
    }

    /// Whether every rank was seen, and waits, and no data is known to have moved.
    pub fn do_all_wait(&self) -> bool {
        self.is_at_a_standstill()
            && self.groups.iter().all(Group::waits)
            && self.network.flow != Flow::Some
    }

    /// Whether the ranks that wait cannot have left their calls and come back between two looks.
    pub fn are_waits_certain(&self) -> bool {
        let mut waiting = self.groups.iter().filter(|it| it.waits());
        match self.network.flow {
            Flow::None => true,
            Flow::Unknown => waiting.all(|it| it.is_one_call),
            Flow::Some => false,
        }
    }

    /// `5.0s`
    pub fn time(&self) -> String {
        duration(self.seconds)
    }

    /// A line for each group, as far as a screen takes them.
    pub fn group_notes(&self) -> Vec<Note> {
        let mut shown: Vec<usize> = (0..self.groups.len()).collect();
        // Where most ranks are is worth as much as where the suspects are.
        let largest = shown
            .iter()
            .copied()
            .max_by_key(|it| self.groups[*it].count());
        shown.retain(|it| *it < MOST_GROUPS - 1 || Some(*it) == largest);
        let mut notes: Vec<Note> = shown.iter().map(|it| self.groups[*it].note()).collect();
        let others = (0..self.groups.len()).filter(|it| !shown.contains(it));
        if let ranks @ 1.. = others.map(|it| self.groups[it].count()).sum() {
            let places = counted((self.groups.len() - shown.len()) as u64, "other place");
            let text = format!("{} in {places}; --json has all", counted(ranks, "rank"));
            notes.push(Note::new("and", text));
        }
        notes
    }

    /// The groups, and then what NCCL and the network showed.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = self.group_notes();
        notes.extend(self.nccl.as_ref().map(Collectives::note));
        notes.extend(self.network.note());
        notes
    }

    /// What tells a hang from a slow job: a look at all nodes, or else a longer one.
    pub fn look_again(&self) -> Step {
        if self.is_over {
            let action = Action::task(
                "rerun-with-stuck-after",
                "run it again with `pintop run --stuck-after 5m`",
            );
            return Step::new(action, "looks more closely");
        }
        let slurm_job =
            (self.job.as_deref()).filter(|_| self.platform.scheduler == Some(Scheduler::Slurm));
        let nodes = slurm_job.map(|job| format!(" --job {}", shell_word(job)));
        match self.has(RankState::Unseen) && self.silent_hosts.is_empty() {
            true => {
                let nodes = nodes.unwrap_or(" --via 'pdsh -w HOSTS'".into());
                Step::run(
                    format!("pintop stuck{nodes}"),
                    "looks at all of the job's nodes",
                )
            }
            false => Step::run(
                format!("pintop stuck{} --for 5m", nodes.unwrap_or_default()),
                "while it runs, for longer than one of its steps should take",
            ),
        }
    }
}

impl Group {
    /// The debugger's command for one of its ranks.
    pub fn debug(&self, shows: &str) -> Option<Remedy> {
        let (host, pid) = self.example.as_ref()?;
        let is_python = (self.place.own.as_ref()).is_some_and(|it| &*it.module == Frame::PYTHON);
        let command = match is_python {
            true => format!("py-spy dump --locals --pid {pid}"),
            false => format!("gdb -p {pid}"),
        };
        Some(Remedy::user(
            Action::run(command),
            format!("on {host}; shows {shows}"),
        ))
    }
}

/// What the ranks of a group have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key<'a> {
    state: RankState,
    place: &'a Place,
    detail: &'a Option<String>,
    lags_in_nccl: bool,
}

fn grouped(nodes: &[NodeLook], nccl: Option<&Collectives>) -> Vec<Group> {
    let mut groups: HashMap<Key, (Group, Vec<&str>)> = HashMap::new();
    for (node, stay) in nodes
        .iter()
        .flat_map(|node| node.stays.iter().map(move |it| (node, it)))
    {
        for process in &stay.processes {
            let key = Key {
                state: stay.state,
                place: &stay.place,
                detail: &stay.detail,
                lags_in_nccl: (nccl.zip(process.rank))
                    .is_some_and(|(it, rank)| it.lagging.contains(&rank)),
            };
            let (group, hosts) = groups
                .entry(key)
                .or_insert_with(|| (begun(stay, key), Vec::new()));
            match process.rank {
                Some(rank) => group.ranks.push(rank),
                None => group.pids.push(process.pid),
            }
            group.seconds = group.seconds.min(stay.until - stay.since);
            group.is_one_call &= stay.is_one_call;
            if stay.state != RankState::Missing {
                group
                    .example
                    .get_or_insert_with(|| (node.host.clone(), process.pid));
            }
            hosts.extend(Some(&*node.host).filter(|host| hosts.last() != Some(host)));
        }
    }
    let finish = |(key, (mut group, hosts)): (_, (Group, Vec<&str>))| {
        group.ranks.sort_unstable();
        group.hosts = host_list(hosts, MOST_HOST_RANGES);
        ((group.ranks.first().copied(), key), group)
    };
    let in_order: BTreeMap<_, Group> = groups.into_iter().map(finish).collect();
    in_order.into_values().collect()
}

fn begun(stay: &Stay, key: Key) -> Group {
    let own = stay.place.own.as_ref();
    Group {
        state: stay.state,
        function: own.and_then(|it| it.function.as_deref()).map(Into::into),
        line: stay.place.line(),
        call: stay.place.call.clone(),
        detail: stay.detail.clone(),
        seconds: f64::MAX,
        lags_in_nccl: key.lags_in_nccl,
        place: stay.place.clone(),
        is_one_call: true,
        ..Group::default()
    }
}

/// The ranks that the launcher counts, and that no node has.
fn absent(looks: &Looks) -> Option<Group> {
    let size = looks.nodes.iter().filter_map(|it| it.ranks).max()?;
    let processes = looks
        .nodes
        .iter()
        .flat_map(|it| &it.stays)
        .flat_map(|it| &it.processes);
    let seen: HashSet<u32> = processes.filter_map(|it| it.rank).collect();
    let ranks: Vec<u32> = (0..size.min(MOST_RANKS))
        .filter(|it| !seen.contains(it))
        .collect();
    let places = looks.nodes.iter().filter_map(|it| it.local_ranks);
    let has_all = looks.has_all_nodes || places.map(u64::from).sum::<u64>() == u64::from(size);
    let silent = looks.silent_hosts.iter().map(String::as_str);
    (!ranks.is_empty()).then(|| Group {
        ranks,
        hosts: host_list(silent.filter(|_| !has_all), MOST_HOST_RANGES),
        state: if has_all {
            RankState::Missing
        } else {
            RankState::Unseen
        },
        ..Group::default()
    })
}
