//! Which nodes a launch should reach, and which of them answered.

use std::collections::{BTreeMap, BTreeSet};

use pintop_core::{
    evidence::{NodeLook, Snapshot},
    text::ranges,
    units::counted,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    hosts::{self, short},
    pairs::Invitation,
    wire::{Hello, Line, Message, Receiver},
};

/// Slurm goes on with "(down, drained or reserved)".
pub const NODE_UNAVAILABLE: &str = "Required node not available";
/// What srun, salloc, bsub, qsub and qrsh say while they wait, and when they stop waiting.
const WAITING: [&str; 8] = [
    "queued and waiting for resources",
    NODE_UNAVAILABLE,
    "step creation temporarily disabled",
    "step creation still disabled",
    "Pending job allocation",
    "Waiting for dispatch",
    "waiting for job",
    "waiting for interactive job",
];
const STARTING: [&str; 4] = [
    "has been allocated resources",
    "Step created",
    "Granted job allocation",
    "Starting on",
];
/// A launcher also names healthy hosts, in banners and in what follows from another host's failure.
/// Only a line with one of these, in small letters, is held against a host.
const COMPLAINTS: [&str; 16] = [
    "pdsh@",
    "error",
    "fail",
    "refused",
    "denied",
    "timed out",
    "timeout",
    "could not",
    "cannot",
    "unable",
    "no route",
    "unreachable",
    "not found",
    "closed by",
    "reset by",
    "remote daemon",
];
const MOST_SAID: usize = 2000;

#[derive(Default)]
pub struct Replies {
    pub snapshots: Vec<Snapshot>,
    pub looks: Vec<NodeLook>,
    /// From the nodes that wait for the test between pairs.
    pub invitations: Vec<Invitation>,
    /// The launcher's own words, while it waits in a queue.
    pub queued: Option<String>,
    /// Its other lines.
    pub said: Vec<String>,
    receiver: Receiver,
    /// Hosts by their short names: those that the user listed, or else the launcher did.
    expected: BTreeMap<String, String>,
    /// Whether the user listed them.
    is_listed_by_user: bool,
    node_list: Option<String>,
    /// Each node that has started, with the names that it goes by.
    started: BTreeMap<String, BTreeSet<String>>,
    answered: BTreeSet<String>,
    ranks_started: BTreeSet<u32>,
    ranks: Option<u32>,
}

/// Nodes that gave no snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Absence {
    /// Empty if their names are unknown.
    pub hosts: Vec<String>,
    pub kind: AbsenceKind,
    /// What the launcher said about the first of them, or which ranks are missing.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AbsenceKind {
    NoAnswer,
    /// pintop started there, and fell silent.
    Unfinished,
    /// Some of these names answered under another, so it is not known which did not.
    SomeOf,
    /// The launcher gave up on all nodes because of others.
    NotChecked,
}

impl Replies {
    pub fn new(launcher: &str, nodes: Option<Vec<String>>) -> Self {
        let mut replies = Self {
            is_listed_by_user: nodes.is_some(),
            ..Self::default()
        };
        replies.expect(nodes.unwrap_or_else(|| hosts::named_in(launcher)));
        replies
    }

    fn expect(&mut self, hosts: Vec<String>) {
        self.expected
            .extend(hosts.into_iter().map(|host| (short(&host), host)));
    }

    /// Takes a line of the launcher's output. Returns whether it shows progress.
    pub fn read_line(&mut self, line: &str) -> bool {
        match self.receiver.read_line(line) {
            Line::Message(message, prefix) => self.receive(message, prefix),
            Line::Piece => return false,
            Line::Other => return self.read_launcher_line(line.trim()),
        }
        true
    }

    /// For output after we told the launcher to end: its complaints are then about that, and
    /// say nothing of a host.
    pub fn read_late_line(&mut self, line: &str) {
        if let Line::Message(message, prefix) = self.receiver.read_line(line) {
            self.receive(message, prefix);
        }
    }

    fn receive(&mut self, message: Message, prefix: &str) {
        self.queued = None;
        match message {
            Message::Invitation(invitation) => self.invitations.push(invitation),
            Message::Snapshot(snapshot) => {
                self.note_answer(snapshot.host());
                self.snapshots.push(*snapshot);
            }
            // A launcher can start pintop twice on a host.
            Message::Looks { host, looks } => {
                if self.note_answer(&host) {
                    self.looks.extend(looks);
                }
            }
            Message::Hello(Hello {
                host,
                alias,
                rank,
                ranks,
                node_list,
                ..
            }) => {
                self.ranks_started.extend(rank);
                self.ranks = self.ranks.max(ranks);
                // pdsh and clush put their name for a host before each of its lines.
                let label = prefix.strip_suffix(": ").map(str::to_owned);
                let names = [Some(host.clone()), alias, label]
                    .into_iter()
                    .flatten()
                    .map(|name| short(&name));
                self.started.entry(host).or_default().extend(names);
                if let Some(list) = node_list.filter(|list| self.node_list.as_ref() != Some(list)) {
                    self.expect(hosts::expand(&list).unwrap_or_default());
                    self.node_list = Some(list);
                }
            }
        }
    }

    /// Returns whether it is that host's first.
    fn note_answer(&mut self, host: &str) -> bool {
        self.started
            .entry(host.into())
            .or_default()
            .insert(short(host));
        self.answered.insert(host.into())
    }

    pub fn has_an_answer(&self) -> bool {
        !self.answered.is_empty()
    }

    fn read_launcher_line(&mut self, line: &str) -> bool {
        let was_queued = self.queued.is_some();
        if self.started.is_empty() && WAITING.iter().any(|words| line.contains(words)) {
            if !was_queued || line.contains(NODE_UNAVAILABLE) {
                self.queued = Some(line.to_owned());
            }
        } else if STARTING.iter().any(|words| line.contains(words)) {
            self.queued = None;
        } else if line.contains(char::is_alphanumeric) && self.said.len() < MOST_SAID {
            self.said.push(line.to_owned());
        }
        // pdsh names each host that it gives up on, even if it got the list from elsewhere.
        let failed = line
            .strip_prefix("pdsh@")
            .and_then(|rest| rest.split(": ").nth(1));
        self.expect(
            failed
                .filter(|host| !host.contains(' '))
                .map(str::to_owned)
                .into_iter()
                .collect(),
        );
        was_queued != self.queued.is_some()
    }

    /// How many nodes should answer, if that is known.
    pub fn expected(&self) -> Option<usize> {
        (!self.expected.is_empty()).then_some(self.expected.len())
    }

    fn every_rank_started(&self) -> bool {
        self.ranks
            .is_some_and(|ranks| self.ranks_started.len() >= ranks as usize)
    }

    pub fn is_complete(&self) -> bool {
        let all_started = self.every_rank_started()
            || self
                .expected()
                .is_some_and(|nodes| self.started.len() >= nodes);
        all_started && self.answered.len() >= self.started.len()
    }

    /// Whether every node that started has answered, where nothing tells how many there are.
    pub fn may_be_complete(&self) -> bool {
        self.ranks.is_none()
            && self.expected.is_empty()
            && self.answered.len() >= self.started.len()
    }

    pub fn absences(&self) -> Vec<Absence> {
        let mut mentions: BTreeMap<String, &String> = BTreeMap::new();
        let complains = |line: &&String| {
            let line = line.to_lowercase();
            COMPLAINTS.iter().any(|words| line.contains(words))
        };
        for line in self.said.iter().filter(complains) {
            // The word after `pdsh@` is where pdsh runs.
            let about = line
                .strip_prefix("pdsh@")
                .and_then(|rest| rest.split_once(' '))
                .map_or(&line[..], |it| it.1);
            for word in about.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)) {
                mentions.entry(short(word)).or_insert(line);
            }
        }
        let mut kinds: BTreeMap<AbsenceKind, Vec<String>> = BTreeMap::new();
        for host in self
            .started
            .keys()
            .filter(|host| !self.answered.contains(*host))
        {
            kinds
                .entry(AbsenceKind::Unfinished)
                .or_default()
                .push(host.clone());
        }
        let names: BTreeSet<&String> = self.started.values().flatten().collect();
        let unlisted = self
            .started
            .values()
            .filter(|its| !its.iter().any(|name| self.expected.contains_key(name)))
            .count();
        let unheard: Vec<_> = self
            .expected
            .iter()
            .filter(|(name, _)| !names.contains(name))
            .collect();
        // A launcher may be given more hosts than it has ranks for.
        let accounted_for =
            !self.is_listed_by_user && (self.every_rank_started() || unheard.len() <= unlisted);
        for (name, host) in unheard
            .into_iter()
            .filter(|_| !accounted_for && self.queued.is_none())
        {
            let kind = match () {
                _ if mentions.contains_key(name) => AbsenceKind::NoAnswer,
                _ if self.started.is_empty() && self.expected.len() > 1 => AbsenceKind::NotChecked,
                _ if unlisted > 0 && !self.is_listed_by_user => AbsenceKind::SomeOf,
                _ => AbsenceKind::NoAnswer,
            };
            kinds.entry(kind).or_default().push(host.clone());
        }
        if kinds.contains_key(&AbsenceKind::NoAnswer)
            && kinds
                .get(&AbsenceKind::SomeOf)
                .is_some_and(|it| it.len() <= unlisted)
        {
            kinds.remove(&AbsenceKind::SomeOf);
        }
        let absence = |(kind, hosts): (AbsenceKind, Vec<String>)| {
            let detail = hosts
                .iter()
                .find_map(|host| mentions.get(&short(host)))
                .map(|line| line.to_string());
            Absence {
                hosts,
                kind,
                detail,
            }
        };
        let mut absences: Vec<Absence> = kinds.into_iter().map(absence).collect();
        if let Some(ranks) = self
            .ranks
            .filter(|_| absences.is_empty() && !self.every_rank_started())
        {
            let missing = (0..ranks.min(1 << 24))
                .filter(|rank| !self.ranks_started.contains(rank))
                .map(u64::from);
            let (count, list) = (missing.clone().count() as u64, ranges(missing, 0, 8));
            let detail = Some(format!(
                "{} of {ranks} never started: {list}",
                counted(count, "rank")
            ));
            absences.push(Absence {
                hosts: Vec::new(),
                kind: AbsenceKind::NoAnswer,
                detail,
            });
        }
        absences
    }
}
