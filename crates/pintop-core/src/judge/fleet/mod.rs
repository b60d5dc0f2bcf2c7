//! Judges any number of nodes: each by itself, against each other, and by the data that moved
//! between them. Equal findings of many nodes become one.

mod adapter_tests;
mod check;
mod compare;
mod node;
mod pairs;
mod settings;
mod sharing;

use std::{cmp::Reverse, collections::BTreeMap};

pub use check::{Check, NodesFinding};
pub use pairs::{PairSummary, RailSummary};

use self::{
    compare::{HardwareTypes, Property},
    sharing::SharedFindings,
};
use super::question::Question;
use crate::{
    cause::Cause,
    evidence::Snapshot,
    finding::{Finding, Severity},
    pairs::PairTest,
};

#[derive(Clone, Copy, Default)]
pub struct Fleet<'a> {
    pub snapshots: &'a [Snapshot],
    /// Any difference from these is an error.
    pub known_good: &'a [Snapshot],
    pub pairs: Option<&'a PairTest>,
    /// The ids of checks to leave out.
    pub ignored: &'a [String],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FleetDiagnosis {
    /// Errors first, then those of the most nodes. Mere differences come last.
    pub findings: Vec<NodesFinding>,
    /// One for each snapshot, in their order.
    pub nodes: Vec<NodeVerdict>,
    pub pairs: Option<PairSummary>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeVerdict {
    /// The worst of its findings; `None` if it has none.
    pub severity: Option<Severity>,
    /// Its processor, GPUs and models of adapter.
    pub hardware: String,
}

impl FleetDiagnosis {
    pub fn has_error(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.severity == Some(Severity::Error))
    }
}

impl Question for Fleet<'_> {
    type Answer = FleetDiagnosis;

    fn answer(self) -> FleetDiagnosis {
        let types = HardwareTypes::new(self.snapshots, self.known_good);
        let any_has_device = self.snapshots.iter().any(|it| !it.adapters.is_empty());
        let mut shared = SharedFindings::default();
        let mut has_memlock_finding = vec![false; self.snapshots.len()];
        for (index, snapshot) in self.snapshots.iter().enumerate() {
            let good = types.known_good(index).map(|good| &self.known_good[good]);
            let needs_device = good.map_or(any_has_device, |good| !good.adapters.is_empty());
            for finding in node::findings(snapshot, needs_device) {
                has_memlock_finding[index] |= finding.cause == Check::Cause(Cause::Memlock);
                shared.add(finding, &[index]);
            }
        }
        let pairs = self
            .pairs
            .map(|test| pairs::judge(test, self.snapshots, &mut shared));
        // A finding has said more about these, and must not make the sound nodes look odd.
        let is_said = |node: usize, property: &Property| match property.name {
            _ if !self.known_good.is_empty() => false,
            compare::MEMLOCK => has_memlock_finding[node],
            compare::MTU => self.pairs.is_some(),
            _ => false,
        };
        let mut findings = shared.findings;
        findings.extend(self.differences(&types, is_said));
        findings.retain(|it| !self.ignores(&it.finding));
        findings.sort_by_key(|it| {
            (
                it.finding.difference().is_some(),
                Reverse((it.finding.severity, it.nodes.len())),
            )
        });
        let verdict = |hardware| NodeVerdict {
            severity: None,
            hardware,
        };
        let mut nodes: Vec<NodeVerdict> = types.of_nodes.into_iter().map(verdict).collect();
        for it in &mut findings {
            sharing::name_hosts(it, self.snapshots);
            for &node in &it.nodes {
                nodes[node].severity = nodes[node].severity.max(Some(it.finding.severity));
            }
        }
        FleetDiagnosis {
            findings,
            nodes,
            pairs,
        }
    }
}

impl Fleet<'_> {
    fn ignores(&self, finding: &Finding<Check>) -> bool {
        let ids = [Some(finding.cause.id()), finding.problem_id()];
        self.ignored.iter().any(|id| ids.contains(&Some(id)))
    }

    /// Nodes are compared only with those of their own type.
    fn differences(
        &self,
        types: &HardwareTypes,
        is_said: impl Fn(usize, &Property) -> bool,
    ) -> Vec<NodesFinding> {
        let mut groups: BTreeMap<(Option<usize>, &str), Vec<usize>> = BTreeMap::new();
        for (node, hardware) in types.of_nodes.iter().enumerate() {
            groups
                .entry((types.known_good(node), hardware))
                .or_default()
                .push(node);
        }
        let each = groups.into_iter().flat_map(|((good, _), nodes)| {
            compare::differences(
                self.snapshots,
                &nodes,
                good.map(|good| &self.known_good[good]),
                &is_said,
            )
        });
        each.collect()
    }
}
