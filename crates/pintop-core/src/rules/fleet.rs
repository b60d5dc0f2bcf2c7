//! What a rule gets and gives in `check`, and the usual ways to test a node.

use std::borrow::Cow;

use super::case::{Case, Verdict};
use crate::{
    cause::Cause,
    evidence::{Adapter, Device, Evidence, Fabric, Snapshot},
    fabric,
    finding::Draft,
    platform::Container,
    units::Bytes,
};

/// One node, as one cause's rule gets it. No evidence here names its host, so that equal findings
/// of many nodes can become one.
pub struct CheckedNode<'a> {
    pub snapshot: &'a Snapshot,
    /// With all its ports, and about no adapter in particular.
    pub whole: &'a Evidence,
    /// One for each of the snapshot's adapters.
    pub adapters: &'a [Evidence],
    /// The calls of `check`'s own tests that this cause made fail.
    pub refusals: Vec<(&'a Evidence, &'a Case)>,
    /// The nodes that it is compared with have an RDMA device.
    pub needs_device: bool,
    /// The rule's test of one process.
    pub test: &'a dyn Fn(&Evidence) -> Verdict,
}

/// A verdict, and the evidence that its finding is worded from.
pub struct NodeCase<'a> {
    pub evidence: Cow<'a, Evidence>,
    pub verdict: Verdict,
}

/// A finding of one node or several, before it names them.
pub struct NodesDraft<Id = Cause> {
    pub draft: Draft<Id>,
    /// Indexes into the snapshots.
    pub nodes: Vec<usize>,
    /// It is about these nodes together, so an equal finding of other nodes stays separate.
    pub is_of_a_group: bool,
}

/// A value of one node that is held against those of the others.
pub struct Compared<'a> {
    pub name: &'a str,
    pub device: Option<&'a str>,
    pub value: ComparedValue,
    /// A finding of the same cause says more, so a node that has one is left out.
    pub yields_to_a_finding: bool,
}

pub enum ComparedValue {
    Text(String),
    /// Sizes within 1% of each other count as equal.
    Size(Bytes),
}

impl<'a> CheckedNode<'a> {
    pub fn tested(&self, evidence: &'a Evidence) -> NodeCase<'a> {
        NodeCase {
            evidence: Cow::Borrowed(evidence),
            verdict: (self.test)(evidence),
        }
    }

    pub fn is_in_a_container(&self) -> bool {
        let container = self.whole.process.platform.container;
        container.is_some_and(|it| it != Container::None)
    }
}

impl NodeCase<'_> {
    pub fn map(self, change: impl FnOnce(Verdict) -> Verdict) -> Self {
        Self {
            verdict: change(self.verdict),
            ..self
        }
    }
}

impl<Id> NodesDraft<Id> {
    /// True of each of these nodes by itself.
    pub fn each(draft: Draft<Id>, nodes: Vec<usize>) -> Self {
        Self {
            draft,
            nodes,
            is_of_a_group: false,
        }
    }

    pub fn together(draft: Draft<Id>, nodes: Vec<usize>) -> Self {
        Self {
            draft,
            nodes,
            is_of_a_group: true,
        }
    }
}

impl<'a> Compared<'a> {
    /// What is unknown gives `None`, and so never differs.
    pub fn text(name: &'a str, value: Option<impl ToString>) -> Option<Self> {
        Some(Self::new(name, ComparedValue::Text(value?.to_string())))
    }

    pub fn size(name: &'a str, value: Option<Bytes>) -> Option<Self> {
        Some(Self::new(name, ComparedValue::Size(value?)))
    }

    /// One value for each adapter.
    pub fn of_adapters<T: ToString>(
        name: &'a str,
        snapshot: &'a Snapshot,
        value: impl Fn(&'a Adapter) -> Option<T>,
    ) -> Vec<Self> {
        let of_adapter = |adapter: &'a Adapter| {
            Some(Self {
                device: Some(&adapter.device.name),
                ..Self::text(name, value(adapter))?
            })
        };
        snapshot.adapters.iter().filter_map(of_adapter).collect()
    }

    fn new(name: &'a str, value: ComparedValue) -> Self {
        Self {
            name,
            device: None,
            value,
            yields_to_a_finding: false,
        }
    }
}

/// Tests the node once. A machine without RDMA is not at fault, and one that hung was not read.
pub fn whole_node<'a>(node: &CheckedNode<'a>) -> Vec<NodeCase<'a>> {
    match node.adapters.is_empty() || node.snapshot.stalled.is_some() {
        true => Vec::new(),
        false => vec![node.tested(node.whole)],
    }
}

/// Tests each adapter. A call that the limit refused replaces a mere warning of it.
pub fn each_adapter<'a>(node: &CheckedNode<'a>) -> Vec<NodeCase<'a>> {
    let mut cases: Vec<NodeCase> = node.adapters.iter().map(|it| node.tested(it)).collect();
    let has_error = cases
        .iter()
        .any(|it| matches!(it.verdict, Verdict::Fails(_)));
    if let Some(&(evidence, case)) = node.refusals.first().filter(|_| !has_error) {
        cases.retain(|it| it.evidence.device_name() != evidence.device_name());
        cases.insert(
            0,
            NodeCase {
                evidence: Cow::Borrowed(evidence),
                verdict: case.clone().fails(),
            },
        );
    }
    cases
}

/// Tests the whole node, which finds a fault that leaves a job no device at all. Failing that, it
/// warns of the first device that `is_affected`.
pub fn whole_node_or_one_device<'a>(
    node: &CheckedNode<'a>,
    is_affected: impl Fn(&Device) -> bool,
) -> Vec<NodeCase<'a>> {
    let mut cases = whole_node(node);
    if cases.iter().all(|it| !it.verdict.is_a_case()) {
        let mut devices = fabric::chosen_devices(node.whole).into_iter();
        cases.extend(devices.find(|it| is_affected(it)).map(|device| {
            let fabric = Some(Fabric {
                devices: vec![device.clone()],
                ..Fabric::default()
            });
            let alone = Evidence {
                fabric,
                ..node.whole.clone()
            };
            NodeCase {
                verdict: (node.test)(&alone).only_warns(),
                evidence: Cow::Owned(alone),
            }
        }));
    }
    cases
}
