//! A port, its PCIe link or a path between two nodes that is slower than its peers.

mod advice;
mod pci;
mod rates;
mod speeds;

use crate::{
    remedy::Step,
    rules::{Class, FleetRule, Rule, Scope},
};

const MANUAL: &str = "\
Ranks wait for each other, so one slow link sets the pace of a whole job, and nothing prints an error. \
`pintop check` warns of a port that runs at a lower rate than its peers, and of a PCIe link that carries \
less than its port. `pintop check --via LAUNCHER --pairs --bandwidth` also times pairs of nodes, which finds \
links that lose packets or are throttled, and tells a slow port from a slow path between switches.

Run without the node until an admin has checked its cable, its switch port, or the card's seat in its slot.";

pub static RULE: Rule = Rule {
    class: Class::Advice,
    scope: Scope::Device,
    manual: MANUAL,
    decide: |_| Step::run("ibstat", "on this node and on one that is fast"),
    fleet: FleetRule {
        node: |_| Vec::new(),
        across_nodes: |snapshots, test| {
            let mut drafts = rates::findings(snapshots);
            drafts.extend(pci::findings(snapshots));
            drafts.extend(test.map_or(Vec::new(), |it| speeds::findings(snapshots, it)));
            drafts
        },
        ..FleetRule::WHOLE_NODE
    },
    ..Rule::FAULT
};
