//! Folds any number of snapshots into what they have in common and what stands out.

use std::{cmp::Reverse, collections::BTreeMap};

use pintop_core::{
    Cause,
    evidence::{Rlimit, Snapshot},
    finding::{Finding, Note, Remedy, Severity},
    text::host_list,
    units::Bytes,
};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Difference, Problem, assess,
    compare::{self, differences, hardware},
    problems::{self, problems},
};

/// Stands for a node's name while findings are grouped. No name has it: the kernel's is a C string.
const SOME_HOST: &str = "\0";
/// Runs of host numbers in a summary.
const MOST_RUNS: usize = 6;

/// Everything that `--ignore` takes.
pub fn check_ids() -> impl Iterator<Item = &'static str> {
    Cause::ALL
        .iter()
        .map(|cause| cause.id())
        .chain(problems::CHECKS)
        .chain(compare::CHECKS)
}

/// Something that is true of several nodes. Figures in its evidence are the first one's.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct On<T> {
    #[serde(flatten)]
    pub what: T,
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Verdict {
    pub host: String,
    /// The worst of its findings, problems and differences; `None` if it has none.
    pub severity: Option<Severity>,
    pub devices: usize,
    pub memlock: Option<Rlimit<Bytes>>,
    /// The kind of origin of that limit, such as `slurmd`.
    pub memlock_origin: Option<String>,
    pub hardware: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Fold {
    /// Limits; errors first.
    pub findings: Vec<On<Finding>>,
    pub problems: Vec<On<Problem>>,
    pub differences: Vec<Difference>,
    /// One for each snapshot, in their order.
    pub nodes: Vec<Verdict>,
}

impl Fold {
    pub fn new(snapshots: &[Snapshot], good: &[Snapshot], ignored: &[String]) -> Self {
        let heeded = |check: &str| !ignored.iter().any(|id| id == check);
        let (mut found, mut troubles) = (Groups::default(), Groups::default());
        let has_device = |snapshot: &Snapshot| !snapshot.adapters.is_empty();
        let mut nodes = Vec::new();
        let mut has_memlock_finding = vec![false; snapshots.len()];
        let types = types(snapshots);
        let any_has_device = snapshots.iter().any(has_device);
        let known_good = KnownGood::new(good);
        for (index, snapshot) in snapshots.iter().enumerate() {
            let mut severity = None;
            for it in assess::findings(snapshot, SOME_HOST)
                .into_iter()
                .filter(|it| heeded(it.cause.id()))
            {
                has_memlock_finding[index] |= it.cause == Cause::Memlock;
                severity = severity.max(Some(it.severity));
                found.add(
                    likeness(&it.summary(), it.severity, &it.notes(), &it.remedies),
                    it,
                    snapshot,
                );
            }
            let needs_device = known_good
                .for_node(snapshot, &types[index])
                .map_or(any_has_device, |at| has_device(&good[at]));
            for it in problems(snapshot, SOME_HOST, needs_device)
                .into_iter()
                .filter(|it| heeded(it.check))
            {
                severity = severity.max(Some(it.severity));
                troubles.add(
                    likeness(&it.summary, it.severity, &it.evidence, &it.remedies),
                    it,
                    snapshot,
                );
            }
            nodes.push(Verdict {
                host: snapshot.host().to_owned(),
                severity,
                devices: snapshot.adapters.len(),
                memlock: snapshot.process.memlock,
                memlock_origin: snapshot
                    .process
                    .memlock_origin
                    .as_ref()
                    .map(|origin| origin.kind.clone()),
                hardware: types[index].clone(),
            });
        }
        let mut groups: BTreeMap<(Option<usize>, &str), Vec<usize>> = BTreeMap::new();
        for (index, snapshot) in snapshots.iter().enumerate() {
            groups
                .entry((known_good.for_node(snapshot, &types[index]), &types[index]))
                .or_default()
                .push(index);
        }
        let mut all: Vec<Difference> = Vec::new();
        for ((at, _), members) in groups {
            let group: Vec<&Snapshot> = members.iter().map(|index| &snapshots[*index]).collect();
            // A finding has said more about such a limit, and must not make the sound nodes look
            // odd.
            let is_said = |member: usize, check: &str| {
                check == "memlock" && at.is_none() && has_memlock_finding[members[member]]
            };
            all.extend(differences(
                &group,
                at.map(|at| &good[at]),
                |member, check| !heeded(check) || is_said(member, check),
            ));
        }
        let odd: FxHashMap<&str, Severity> = all
            .iter()
            .flat_map(|it| it.hosts.iter().map(|host| (&host[..], it.severity)))
            .collect();
        nodes
            .iter_mut()
            .for_each(|node| node.severity = node.severity.max(odd.get(&node.host[..]).copied()));
        all.sort_by_key(|difference| Reverse(difference.hosts.len()));
        let mut fold = Self {
            findings: found.all,
            problems: troubles.all,
            differences: all,
            nodes,
        };
        fold.findings
            .sort_by_key(|it| Reverse((it.what.severity, it.hosts.len())));
        fold.problems
            .sort_by_key(|it| Reverse((it.what.severity, it.hosts.len())));
        fold.findings.iter_mut().for_each(|it| {
            let hosts = it.hosts.iter().map(String::as_str);
            it.what.subject.host = Some(host_list(hosts, MOST_RUNS));
            let mut notes = it.what.notes();
            name(&mut String::new(), &mut notes, &it.hosts);
            it.what.facts = notes
                .into_iter()
                .map(pintop_core::finding::Fact::Remark)
                .collect();
        });
        fold.problems
            .iter_mut()
            .for_each(|it| name(&mut it.what.summary, &mut it.what.evidence, &it.hosts));
        fold
    }

    pub fn has_error(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.severity == Some(Severity::Error))
    }
}

/// Each node's hardware type. One that has lost its adapters counts with the first that has its
/// processor.
fn types(snapshots: &[Snapshot]) -> Vec<String> {
    let mut by_cpu = FxHashMap::default();
    for snapshot in snapshots
        .iter()
        .filter(|snapshot| !snapshot.adapters.is_empty())
    {
        by_cpu.entry(&snapshot.cpu).or_insert(snapshot);
    }
    let of = |it: &Snapshot| {
        hardware(
            by_cpu
                .get(&it.cpu)
                .copied()
                .filter(|_| it.adapters.is_empty())
                .unwrap_or(it),
        )
    };
    snapshots.iter().map(of).collect()
}

struct KnownGood<'a> {
    by_host: FxHashMap<&'a str, usize>,
    by_type: FxHashMap<String, usize>,
}

impl<'a> KnownGood<'a> {
    fn new(good: &'a [Snapshot]) -> Self {
        let each = || good.iter().enumerate().rev();
        Self {
            by_host: each().map(|(at, it)| (it.host(), at)).collect(),
            by_type: each().map(|(at, it)| (hardware(it), at)).collect(),
        }
    }

    /// Its own, else the first of its type, else the first.
    fn for_node(&self, snapshot: &Snapshot, its_type: &str) -> Option<usize> {
        let matching = self
            .by_host
            .get(snapshot.host())
            .or(self.by_type.get(its_type));
        matching
            .copied()
            .or((!self.by_host.is_empty()).then_some(0))
    }
}

struct Groups<T> {
    all: Vec<On<T>>,
    index: FxHashMap<String, usize>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            index: FxHashMap::default(),
        }
    }
}

impl<T> Groups<T> {
    fn add(&mut self, likeness: String, what: T, snapshot: &Snapshot) {
        let (next, host) = (self.all.len(), snapshot.host().to_owned());
        match self
            .all
            .get_mut(*self.index.entry(likeness).or_insert(next))
        {
            Some(group) if group.hosts.last() == Some(&host) => {}
            Some(group) => group.hosts.push(host),
            None => self.all.push(On {
                what,
                hosts: vec![host],
            }),
        }
    }
}

/// Nodes share a finding if it has the same verdict, the same origin and the same cure.
fn likeness(summary: &str, severity: Severity, notes: &[Note], remedies: &[Remedy]) -> String {
    let origin = notes
        .iter()
        .filter(|note| note.label == "set by")
        .map(|note| note.text.clone());
    let parts = origin.chain(remedies.iter().map(|remedy| remedy.action.to_string()));
    format!("{severity} {summary} {}", parts.collect::<String>())
}

fn name(summary: &mut String, notes: &mut Vec<Note>, hosts: &[String]) {
    *summary = summary.replace(
        SOME_HOST,
        &host_list(hosts.iter().map(String::as_str), MOST_RUNS),
    );
    notes
        .iter_mut()
        .for_each(|note| note.text = note.text.replace(SOME_HOST, &hosts[0]));
    if hosts.len() > 1 && !notes.is_empty() {
        notes.insert(
            0,
            Note::new(
                "nodes",
                format!(
                    "{}; as seen on {}",
                    pintop_core::units::count(hosts.len() as u64),
                    hosts[0]
                ),
            ),
        );
    }
}
