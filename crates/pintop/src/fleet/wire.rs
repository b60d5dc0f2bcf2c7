//! Messages on a stdout that many nodes share. Launchers put prefixes before lines, mix the lines
//! of their ranks, and cut a line wherever a buffer ends. So a message goes in short checked
//! pieces, each on a line of its own and each twice: one cut can spoil only one of the two.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use pintop_core::launch::{Environment, Identity};
use serde::{Deserialize, Serialize};

use pintop_core::evidence::{NodeLook, Snapshot};

use super::pairs::Invitation;

const MARK: &str = "@pintop1 ";
/// With its head and a prefix, a line stays under the 1,024 bytes at which Slurm cuts.
const PIECE: usize = 600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Message {
    /// A rank has started, or is still at work.
    Hello(Hello),
    Snapshot(Box<Snapshot>),
    Invitation(Invitation),
    /// What `stuck` has seen of each launch on a host.
    Looks {
        host: String,
        looks: Vec<NodeLook>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    pub host: String,
    /// The scheduler's name for the node.
    pub alias: Option<String>,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    /// Whether it is the one rank of its node that checks it.
    #[serde(rename = "speaks")]
    pub checks_node: bool,
    /// All the nodes of this launch.
    #[serde(rename = "roster")]
    pub node_list: Option<String>,
}

/// The innermost launcher first.
const LOCAL_RANKS: [&str; 8] = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "FLUX_TASK_LOCAL_ID",
    "JSM_NAMESPACE_LOCAL_RANK",
    "SLURM_LOCALID",
];

impl Hello {
    pub fn new(host: String, environment: &Environment) -> Self {
        let Identity { rank, ranks, .. } = Identity::from_environment(environment);
        let local = LOCAL_RANKS
            .iter()
            .find_map(|name| environment.get_key_value(*name))
            .filter(|_| rank.is_some());
        let checks_node = local.is_none_or(|(_, local)| local == "0");
        let by_srun = local.is_some_and(|(name, _)| name == "SLURM_LOCALID");
        let node_list = environment
            .get("SLURM_STEP_NODELIST")
            .filter(|_| by_srun && checks_node)
            .cloned();
        Self {
            host,
            alias: environment.get("SLURMD_NODENAME").cloned(),
            rank,
            ranks,
            checks_node,
            node_list,
        }
    }
}

/// FNV-1a.
fn checksum(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |sum, byte| {
        (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

impl Message {
    /// Lines of `@pintop1 CHECKSUM MESSAGE INDEX COUNT TEXT|`.
    pub fn lines(&self) -> Vec<String> {
        let json = serde_json::to_string(self).expect("a message has only string keys");
        let (id, mut rest, mut pieces) = (
            RandomState::new().hash_one(&json),
            json.as_str(),
            Vec::new(),
        );
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE));
            pieces.push(piece);
            rest = after;
        }
        let twice = pieces.iter().enumerate().flat_map(|(index, piece)| {
            let body = format!("{id:x} {index} {} {piece}", pieces.len());
            std::iter::repeat_n(format!("{MARK}{:08x} {body}|\n", checksum(&body)), 2)
        });
        twice.collect()
    }
}

pub enum Line<'a> {
    /// With whatever the launcher put before its last line.
    Message(Message, &'a str),
    /// A piece of a message, whole or spoilt.
    Piece,
    Other,
}

#[derive(Default)]
pub struct Receiver {
    partial: HashMap<u64, BTreeMap<usize, String>>,
    complete: HashSet<u64>,
}

impl Receiver {
    pub fn read_line<'a>(&mut self, line: &'a str) -> Line<'a> {
        let whole = line
            .match_indices(MARK)
            .find_map(|(at, _)| Some((&line[..at], piece(&line[at + MARK.len()..])?)));
        let Some((prefix, (id, index, count, text))) = whole else {
            let is_spoilt = line.contains(MARK) || line.trim_end().ends_with('|');
            return if is_spoilt { Line::Piece } else { Line::Other };
        };
        if self.complete.contains(&id) {
            return Line::Piece;
        }
        let pieces = self.partial.entry(id).or_default();
        pieces.insert(index, text.to_owned());
        if pieces.len() < count {
            return Line::Piece;
        }
        self.complete.insert(id);
        let json: String = self
            .partial
            .remove(&id)
            .into_iter()
            .flat_map(BTreeMap::into_values)
            .collect();
        serde_json::from_str(&json).map_or(Line::Piece, |message| Line::Message(message, prefix))
    }
}

fn piece(text: &str) -> Option<(u64, usize, usize, &str)> {
    let (sum, body) = text.rsplit_once('|')?.0.split_once(' ')?;
    let mut parts = body.splitn(4, ' ');
    let id = u64::from_str_radix(parts.next()?, 16).ok()?;
    let piece = (
        id,
        parts.next()?.parse().ok()?,
        parts.next()?.parse().ok()?,
        parts.next()?,
    );
    (u32::from_str_radix(sum, 16) == Ok(checksum(body))).then_some(piece)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn messages_survive_prefixes_and_lines_cut_at_any_buffer_size(buffer in 2048..5000usize, filler in 0..3000usize) {
            let message = |node: usize| {
                let cpu = Some(format!("{node} é| {MARK}\n").repeat(filler / 4 + node * 50));
                Message::Snapshot(Box::new(Snapshot { cpu, ..Snapshot::default() }))
            };
            let streams: Vec<String> = (0..4).map(|node| {
                message(node).lines().iter().map(|line| format!("[1,{node}]<stdout>: {}\r\n", line.trim_end())).collect()
            }).collect();
            let turns = (0..100).flat_map(|turn| streams.iter().filter_map(move |it| it.as_bytes().chunks(buffer).nth(turn)));
            let mixed = String::from_utf8_lossy(&turns.collect::<Vec<_>>().concat()).into_owned();
            let mut receiver = Receiver::default();
            let heard: Vec<Message> = mixed.lines().filter_map(|line| match receiver.read_line(line) {
                Line::Message(message, _) => Some(message),
                _ => None,
            }).collect();
            prop_assert_eq!(heard.len(), 4);
            prop_assert!((0..4).all(|node| heard.contains(&message(node))));
        }
    }
}
