//! What `check --json` prints.

use pintop_core::{
    checks::Check,
    evidence::{OriginKind, Rlimit, Snapshot},
    finding::{self, Finding, Note, Remedy, Severity, WordedFinding},
    judge::{FleetDiagnosis, NodesFinding},
    pairs::PairSummary,
    units::Bytes,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::fleet::{Absence, Gathered, Launcher, pairs::Unreached};

#[derive(Serialize, JsonSchema)]
pub struct Answer<'a> {
    /// Limits and faults, as in every command; errors first.
    findings: Vec<On<'a, WordedFinding<'a>>>,
    /// What the tests found, and again the findings about devices and ports.
    problems: Vec<On<'a, Problem<'a>>>,
    differences: Vec<On<'a, Difference<'a>>>,
    /// One for each snapshot.
    nodes: Vec<NodeAnswer<'a>>,
    /// Nodes that gave no snapshot.
    absent: &'a [Absence],
    /// `None` without `--via`.
    launcher: Option<&'a Launcher>,
    /// `None` without `--pairs`.
    pairs: Option<Pairs<'a>>,
    /// Everything that was read, if there is only one node.
    snapshot: Option<&'a Snapshot>,
}

/// Something that is true of several nodes. Figures in its evidence are the first one's.
#[derive(Serialize, JsonSchema)]
struct On<'a, T> {
    #[serde(flatten)]
    what: T,
    hosts: Vec<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Problem<'a> {
    /// What `--ignore` takes to silence it.
    check: &'static str,
    severity: Severity,
    summary: String,
    evidence: Vec<Note>,
    remedies: &'a [Remedy],
}

#[derive(Serialize, JsonSchema)]
struct Difference<'a> {
    /// What `--ignore` takes to silence it.
    check: &'static str,
    /// An error if it is from a known-good snapshot.
    severity: Severity,
    #[serde(flatten)]
    values: &'a finding::Difference,
}

#[derive(Serialize, JsonSchema)]
struct NodeAnswer<'a> {
    host: &'a str,
    /// The worst of its findings, problems and differences; `None` if it has none.
    severity: Option<Severity>,
    devices: usize,
    memlock: Option<Rlimit<Bytes>>,
    /// What set that limit.
    memlock_origin: Option<OriginKind>,
    hardware: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct Pairs<'a> {
    #[serde(flatten)]
    summary: &'a PairSummary,
    /// Nodes that gave a snapshot, but took no part in the test.
    unreached: &'a [Unreached],
}

impl<'a> Answer<'a> {
    pub fn new(gathered: &'a Gathered, diagnosis: &'a FleetDiagnosis) -> Self {
        let snapshots = &gathered.snapshots;
        let nodes = snapshots
            .iter()
            .zip(&diagnosis.nodes)
            .map(|(snapshot, node)| NodeAnswer {
                host: snapshot.host(),
                severity: node.severity,
                devices: snapshot.adapters.len(),
                memlock: snapshot.process.memlock,
                memlock_origin: snapshot
                    .process
                    .memlock_origin
                    .as_ref()
                    .map(|origin| origin.kind),
                hardware: &node.hardware,
            });
        let pairs = diagnosis.pairs.as_ref().zip(gathered.pairs.as_ref());
        Self {
            findings: list(&diagnosis.findings, snapshots, as_cause),
            problems: list(&diagnosis.findings, snapshots, as_problem),
            differences: list(&diagnosis.findings, snapshots, as_difference),
            nodes: nodes.collect(),
            absent: &gathered.absent,
            launcher: gathered.launcher.as_ref(),
            pairs: pairs.map(|(summary, tested)| Pairs {
                summary,
                unreached: &tested.unreached,
            }),
            snapshot: gathered.only_snapshot(),
        }
    }
}

fn list<'a, T>(
    findings: &'a [NodesFinding],
    snapshots: &'a [Snapshot],
    form: fn(&'a Finding<Check>) -> Option<T>,
) -> Vec<On<'a, T>> {
    let on = |it: &'a NodesFinding| {
        Some(On {
            what: form(&it.finding)?,
            hosts: it
                .nodes
                .iter()
                .map(|node| snapshots[*node].host())
                .collect(),
        })
    };
    findings.iter().filter_map(on).collect()
}

fn as_cause(finding: &Finding<Check>) -> Option<WordedFinding<'_>> {
    match (finding.cause, finding.difference()) {
        (Check::Cause(cause), None) => Some(finding.worded(cause)),
        _ => None,
    }
}

fn as_problem(finding: &Finding<Check>) -> Option<Problem<'_>> {
    Some(Problem {
        check: finding.problem_id()?,
        severity: finding.severity,
        summary: finding.summary(),
        evidence: finding.notes(),
        remedies: &finding.remedies,
    })
}

fn as_difference(finding: &Finding<Check>) -> Option<Difference<'_>> {
    Some(Difference {
        check: finding.cause.id(),
        severity: finding.severity,
        values: finding.difference()?,
    })
}
