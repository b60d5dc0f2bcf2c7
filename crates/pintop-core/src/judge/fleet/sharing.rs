//! Makes one finding of those that say the same about different nodes.

use std::collections::HashMap;

use super::check::{Check, NodesFinding};
use crate::{
    evidence::Snapshot,
    finding::{Action, Claim, Fact, Finding, Part, Severity},
    text::host_list,
    units::count,
};

/// Runs of host numbers in a headline.
const MOST_RUNS: usize = 6;

/// Nodes share a finding if it has the same verdict, the same origin and the same remedies.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    check: Check,
    severity: Severity,
    part: Part,
    claim: Claim,
    set_by: Option<String>,
    actions: Vec<Action>,
}

#[derive(Default)]
pub struct SharedFindings {
    pub findings: Vec<NodesFinding>,
    places: HashMap<Likeness, usize>,
}

impl SharedFindings {
    /// The finding names no host yet.
    pub fn add(&mut self, finding: Finding<Check>, nodes: &[usize]) {
        let likeness = Likeness {
            check: finding.cause,
            severity: finding.severity,
            part: finding.subject.part.clone(),
            claim: finding.claim.clone(),
            set_by: finding.facts.iter().find_map(|fact| match fact {
                Fact::SetBy { description, .. } => Some(description.clone()),
                _ => None,
            }),
            actions: finding
                .remedies
                .iter()
                .map(|it| it.action.clone())
                .collect(),
        };
        let place = *self.places.entry(likeness).or_insert(self.findings.len());
        match self.findings.get_mut(place) {
            Some(known) => known.nodes.extend(nodes),
            None => self.add_apart(finding, nodes),
        }
    }

    /// For a finding about these nodes together, which no others can share.
    pub fn add_apart(&mut self, finding: Finding<Check>, nodes: &[usize]) {
        self.findings.push(NodesFinding {
            finding,
            nodes: nodes.to_vec(),
        });
    }
}

pub fn name_hosts(NodesFinding { finding, nodes }: &mut NodesFinding, snapshots: &[Snapshot]) {
    let first = snapshots[nodes[0]].host();
    nodes.sort_unstable();
    nodes.dedup();
    let hosts = host_list(nodes.iter().map(|node| snapshots[*node].host()), MOST_RUNS);
    for remedy in &mut finding.remedies {
        if let Action::AvoidHosts { hosts: avoided, .. } = &mut remedy.action {
            *avoided = Some(host_list(
                nodes.iter().map(|node| snapshots[*node].host()),
                usize::MAX,
            ));
        }
    }
    finding.subject.host = Some(hosts);
    if nodes.len() > 1 && !finding.facts.is_empty() && finding.difference().is_none() {
        let text = format!("{}; as seen on {first}", count(nodes.len() as u64));
        finding.facts.insert(0, Fact::remark("nodes", text));
    }
}
