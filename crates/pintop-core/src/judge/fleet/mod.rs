//! Judges any number of nodes: each by itself, against each other, and by the data that moved
//! between them. Equal findings of many nodes become one.

mod node;

use std::collections::BTreeMap;

use super::{
    group::{Group, Groups},
    order::{Moment, Standing, rank},
    question::Question,
    remedies::for_the_job,
};
use crate::{
    cause::Cause,
    checks::{
        Check,
        compare::{self, HardwareTypes, Reported},
        interruptions,
    },
    evidence::Snapshot,
    finding::{Claim, Draft, Fact, Finding, Part, Severity},
    pairs::{PairSummary, PairTest},
    remedy::Action,
    rules::NodesDraft,
    text::host_list,
    units::count,
};

/// Runs of host numbers in a headline.
const MOST_RUNS: usize = 6;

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
    /// Best first, and mere differences after all others.
    pub findings: Vec<NodesFinding>,
    /// One for each snapshot, in their order.
    pub nodes: Vec<NodeSummary>,
    pub pairs: Option<PairSummary>,
}

/// A finding that is true of one node or of several. Its figures are the first one's.
#[derive(Clone, Debug, PartialEq)]
pub struct NodesFinding {
    pub finding: Finding<Check>,
    /// Indexes into the snapshots, in order.
    pub nodes: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeSummary {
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
        let mut drafts = self.of_each_node(&types);
        let reported = Reported {
            findings: drafts
                .iter()
                .map(|it| (it.nodes[0], it.draft.cause))
                .collect(),
            has_pair_test: self.pairs.is_some(),
        };
        drafts.extend(self.across_nodes());
        let mut findings = self.findings(drafts);
        findings.extend(self.findings(self.differences(&types, &reported)));

        let summary = |hardware| NodeSummary {
            severity: None,
            hardware,
        };
        let mut nodes: Vec<NodeSummary> = types.of_nodes.into_iter().map(summary).collect();
        for it in &findings {
            for &node in &it.nodes {
                nodes[node].severity = nodes[node].severity.max(Some(it.finding.severity));
            }
        }
        FleetDiagnosis {
            findings,
            nodes,
            pairs: self.pairs.map(PairTest::summary),
        }
    }
}

impl Fleet<'_> {
    fn of_each_node(&self, types: &HardwareTypes) -> Vec<NodesDraft<Check>> {
        let any_has_device = self.snapshots.iter().any(|it| !it.adapters.is_empty());
        let each = self
            .snapshots
            .iter()
            .enumerate()
            .flat_map(|(index, snapshot)| {
                let good = types.known_good(index).map(|good| &self.known_good[good]);
                let needs_device = good.map_or(any_has_device, |good| !good.adapters.is_empty());
                let drafts = node::findings(snapshot, needs_device).into_iter();
                drafts.map(move |draft| NodesDraft::each(draft, vec![index]))
            });
        each.collect()
    }

    fn across_nodes(&self) -> Vec<NodesDraft<Check>> {
        let mut drafts = self.pairs.map_or(Vec::new(), interruptions::between_nodes);
        for cause in Cause::ALL {
            let found = (cause.rule().fleet.across_nodes)(self.snapshots, self.pairs);
            drafts.extend(found.into_iter().map(|it| NodesDraft {
                draft: it.draft.map_cause(Check::Cause),
                nodes: it.nodes,
                is_of_a_group: it.is_of_a_group,
            }));
        }
        drafts
    }

    /// Nodes are compared only with those of their own type.
    fn differences(&self, types: &HardwareTypes, reported: &Reported) -> Vec<NodesDraft<Check>> {
        let mut alike: BTreeMap<(Option<usize>, &str), Vec<usize>> = BTreeMap::new();
        for (node, hardware) in types.of_nodes.iter().enumerate() {
            alike
                .entry((types.known_good(node), hardware))
                .or_default()
                .push(node);
        }
        let each = alike.into_iter().flat_map(|((good, _), nodes)| {
            let good = good.map(|good| &self.known_good[good]);
            compare::differences(self.snapshots, &nodes, good, reported)
        });
        each.collect()
    }

    /// Grouped and ranked, without those that the user ignores.
    fn findings(&self, drafts: Vec<NodesDraft<Check>>) -> Vec<NodesFinding> {
        let mut groups = Groups::default();
        for (index, it) in drafts.into_iter().enumerate() {
            let key = Likeness::of(&it.draft, it.is_of_a_group.then_some(index));
            let standing = standing(&it.draft, index);
            groups.add(
                key,
                Group {
                    best: it.draft,
                    standing,
                    members: it.nodes,
                },
            );
        }
        let finish =
            |group: Group<_, _>| (group.standing, self.with_hosts(group.best, group.members));
        let mut found: Vec<_> = groups.into_vec().into_iter().map(finish).collect();
        rank(&mut found, |(standing, it)| Standing {
            nodes: it.nodes.len(),
            ..*standing
        });
        let findings = found.into_iter().map(|(_, it)| it);
        findings.filter(|it| !self.ignores(&it.finding)).collect()
    }

    fn with_hosts(&self, mut draft: Draft<Check>, mut nodes: Vec<usize>) -> NodesFinding {
        let first = self.snapshots[nodes[0]].host();
        nodes.sort_unstable();
        nodes.dedup();
        let list = |most| host_list(nodes.iter().map(|it| self.snapshots[*it].host()), most);
        draft.subject.host = Some(list(MOST_RUNS));
        let evidence = self.snapshots[nodes[0]].node_evidence();
        for remedy in &mut draft.remedies {
            // What the first node has set already, the others may lack.
            if let Some(worded) = for_the_job(remedy.action.clone(), &evidence) {
                remedy.action = worded;
            }
            if let Action::AvoidHosts { hosts, .. } = &mut remedy.action {
                *hosts = Some(list(usize::MAX));
            }
        }
        if nodes.len() > 1 && !draft.facts.is_empty() && draft.difference().is_none() {
            let text = format!("{}; as seen on {first}", count(nodes.len() as u64));
            draft.facts.insert(0, Fact::remark("nodes", text));
        }
        NodesFinding {
            finding: draft.finish(),
            nodes,
        }
    }

    fn ignores(&self, finding: &Finding<Check>) -> bool {
        let ids = [Some(finding.cause.id()), finding.problem_id()];
        self.ignored.iter().any(|id| ids.contains(&Some(id)))
    }
}

/// Nothing on a node has a time, so the order in which it was found stands in.
fn standing(draft: &Draft<Check>, index: usize) -> Standing {
    Standing {
        moment: Moment::new(0.0, index),
        ..Standing::new(draft.cause.cause(), draft.severity, draft.confidence)
    }
}

/// Nodes share a finding if it has the same headline, the same origin and the same remedies.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    check: Check,
    severity: Severity,
    part: Part,
    claim: Claim,
    set_by: Option<String>,
    actions: Vec<Action>,
    /// Sets a finding about a group of nodes apart from all others.
    group: Option<usize>,
}

impl Likeness {
    fn of(draft: &Draft<Check>, group: Option<usize>) -> Self {
        Self {
            check: draft.cause,
            severity: draft.severity,
            part: draft.subject.part.clone(),
            claim: draft.claim.clone(),
            set_by: draft.facts.iter().find_map(|fact| match fact {
                Fact::SetBy { description, .. } => Some(description.clone()),
                _ => None,
            }),
            actions: draft.remedies.iter().map(|it| it.action.clone()).collect(),
            group,
        }
    }
}
