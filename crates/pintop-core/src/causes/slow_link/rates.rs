//! Ports that trained below their peers. The kernel does not say what a port could do, so only other
//! ports can show it.

use std::collections::BTreeMap;

use super::advice::warning;
use crate::{
    evidence::{Device, Port, Snapshot},
    finding::{Claim, Confidence, Fact, Part},
    remedy::{Action, Remedy, Step},
    rules::NodesDraft,
    units::counted,
};

/// A node often has a storage port or two at another rate than the rest.
const FEWEST_SIBLINGS: usize = 3;

#[derive(Clone, Copy)]
struct Link<'a> {
    node: usize,
    device: &'a Device,
    port: &'a Port,
    megabits: u64,
}

impl Link<'_> {
    fn model(&self) -> (&Option<String>, &Option<String>, &str) {
        (
            &self.device.driver,
            &self.device.board,
            &self.port.link_layer,
        )
    }
}

pub fn findings(snapshots: &[Snapshot]) -> Vec<NodesDraft> {
    let of_nodes: Vec<Vec<Link>> = snapshots.iter().enumerate().map(links).collect();
    let mut same_port: BTreeMap<_, Vec<Link>> = BTreeMap::new();
    for it in of_nodes.iter().flatten() {
        let cpu = &snapshots[it.node].cpu;
        let key = (&it.device.name, it.port.number, it.model(), cpu);
        same_port.entry(key).or_default().push(*it);
    }
    let each = same_port.values().flat_map(|peers| match peers[..] {
        [alone] => Vec::from_iter(below_its_siblings(snapshots, alone, &of_nodes[alone.node])),
        _ => below_other_nodes(snapshots, peers),
    });
    each.collect()
}

/// Only active ports, since one that is down shows a made-up rate.
fn links((node, snapshot): (usize, &Snapshot)) -> Vec<Link<'_>> {
    let each = snapshot.adapters.iter().flat_map(|adapter| {
        let active = adapter.device.ports.iter().filter(|it| it.is_active());
        active.filter_map(move |port| {
            Some(Link {
                node,
                device: &adapter.device,
                port,
                megabits: port.megabits()?,
            })
        })
    });
    each.collect()
}

/// One link of the commonest rate, the higher of two that are level, and how many have it.
fn usual<'a>(links: &[Link<'a>]) -> Option<(Link<'a>, usize)> {
    let mut counts = BTreeMap::new();
    for it in links {
        counts.entry(it.megabits).or_insert((*it, 0)).1 += 1;
    }
    counts.into_values().max_by_key(|(_, count)| *count)
}

fn below_other_nodes(snapshots: &[Snapshot], peers: &[Link]) -> Vec<NodesDraft> {
    let Some((usual, count)) = usual(peers) else {
        return Vec::new();
    };
    let others = counted(count as u64, "other node");
    let slower = peers.iter().filter(|it| it.megabits < usual.megabits);
    slower
        .map(|it| finding(snapshots, *it, usual, &others))
        .collect()
}

/// With no other node to compare, the odd port may be meant for another network.
fn below_its_siblings(snapshots: &[Snapshot], link: Link, all: &[Link]) -> Option<NodesDraft> {
    let mut siblings = all.to_vec();
    siblings.retain(|it| it.device.board.is_some() && it.model() == link.model());
    let (usual, count) = usual(&siblings)?;
    let is_odd = link.megabits < usual.megabits && count + 1 == siblings.len();
    (is_odd && count >= FEWEST_SIBLINGS).then(|| {
        let others = format!("its {count} other ports of that model");
        let mut it = finding(snapshots, link, usual, &others);
        it.draft.confidence = Confidence::Possible;
        (it.draft.facts).push(Fact::Against("it may be meant for a slower network".into()));
        it.draft.decide = Some(Step::new(
            Action::check_nodes(snapshots[link.node].process.platform, false),
            "compares it with the same port of other nodes",
        ));
        it
    })
}

fn finding(snapshots: &[Snapshot], link: Link, usual: Link, others: &str) -> NodesDraft {
    let claim = Claim::new("{subject} runs at {}, against {} on {}")
        .with(&*link.port.rate)
        .with(&*usual.port.rate)
        .with(others);
    let part = Part::Port(link.device.name.clone(), link.port.number);
    let shows = match link.port.is_roce() {
        true => "`ethtool INTERFACE` shows the speeds that both ends offer",
        false => "`iblinkinfo` shows what the link could be",
    };
    let reseat = Action::task(
        "reseat-cable",
        "reseat or replace its cable, and check the switch port's speed",
    );
    let draft = warning(&snapshots[link.node], part, claim).remedy(Remedy::admin(reseat, shows));
    NodesDraft::each(draft, vec![link.node])
}
