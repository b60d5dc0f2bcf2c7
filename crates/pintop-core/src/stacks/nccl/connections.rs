//! How many connections the busiest node has for collectives, as NCCL lays out its rings and trees in
//! `graph/connect.cc` and `graph/trees.cc`. Two algorithms share a connection where they join the same
//! two ranks in one direction.

use std::collections::BTreeSet;

/// The trees repeat their pattern, so the busiest node is among the first.
const NODES_LOOKED_AT: u64 = 32;

pub struct Layout {
    pub nodes: u64,
    pub ppn: u64,
    pub channels: u64,
    pub has_trees: bool,
    /// Those of the PAT algorithm, which joins the nodes whose distance is a power of two.
    pub has_binomial_trees: bool,
}

/// The ends of connections that one node has.
#[derive(Clone, Copy, Default)]
pub struct Ends {
    pub sending: u64,
    pub receiving: u64,
}

/// One of the node's ranks, another node, and one of that node's ranks.
type Link = (u64, u64, u64);

impl Layout {
    pub fn busiest(&self) -> Ends {
        let each = (0..self.nodes.min(NODES_LOOKED_AT)).map(|node| {
            // Half of the channels use the second tree.
            let [first, second] = [false, true].map(|is_second| self.of_a_channel(node, is_second));
            let (many, few) = (self.channels.div_ceil(2), self.channels / 2);
            Ends {
                sending: first.sending * many + second.sending * few,
                receiving: first.receiving * many + second.receiving * few,
            }
        });
        let busiest = each.max_by_key(|ends| (ends.sending + ends.receiving, ends.receiving));
        busiest.unwrap_or_default()
    }

    fn of_a_channel(&self, node: u64, is_second: bool) -> Ends {
        let (nodes, last) = (self.nodes, self.ppn - 1);
        let at_distance = |distance| [(node + distance) % nodes, (node + nodes - distance) % nodes];
        let mut both_ways: BTreeSet<Link> = BTreeSet::new();
        if self.has_trees {
            both_ways.extend(self.tree(node, is_second));
        }
        if self.has_binomial_trees {
            both_ways.extend(
                self.distances()
                    .flat_map(at_distance)
                    .map(|peer| (0, peer, 0)),
            );
        }
        let with = |ring: Link| both_ways.len() as u64 + u64::from(!both_ways.contains(&ring));
        let [next, previous] = at_distance(1);
        Ends {
            sending: with((last, next, 0)),
            receiving: with((0, previous, last)),
        }
    }

    fn distances(&self) -> impl Iterator<Item = u64> {
        (0..u64::BITS)
            .map(|bit| 1 << bit)
            .take_while(|it| *it < self.nodes)
    }

    /// The second tree is the first one mirrored, or for an odd number of nodes shifted by one.
    fn tree(&self, node: u64, is_second: bool) -> Vec<Link> {
        let nodes = self.nodes;
        let moved = |node: u64, shift: u64| match (is_second, nodes % 2) {
            (false, _) => node,
            (true, 0) => nodes - 1 - node,
            (true, _) => (node + shift) % nodes,
        };
        let place = moved(node, nodes - 1);
        // A node's second rank serves its lower child, and its first rank the other two links.
        let rank_for = |parent: u64, child: u64| u64::from(child < parent).min(self.ppn - 1);
        let up = parent(place, nodes).map(|above| (0, above, rank_for(above, place)));
        let near = self
            .distances()
            .flat_map(|step| [place.checked_sub(step), Some(place + step)]);
        let children = near
            .flatten()
            .filter(|it| *it < nodes && parent(*it, nodes) == Some(place));
        let links = children.map(|it| (rank_for(place, it), it, 0)).chain(up);
        links
            .map(|(own, peer, its)| (own, moved(peer, 1), its))
            .collect()
    }
}

/// In the first tree, whose root is node 0.
fn parent(node: u64, nodes: u64) -> Option<u64> {
    let lowest_bit = 1u64.checked_shl(node.trailing_zeros())?;
    let usual = (node ^ lowest_bit) | (lowest_bit << 1);
    Some(if usual < nodes {
        usual
    } else {
        node ^ lowest_bit
    })
}
