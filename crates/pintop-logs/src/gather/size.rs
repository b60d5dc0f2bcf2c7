//! How large the job was.

use pintop_core::{
    evidence::JobSize, finding::Note, log::Printed, stacks::message::Fact, units::counted,
};

use super::given::Given;

/// A larger number in a launcher's options is not the job's size.
const MAX_PPN: u64 = 4096;
const MAX_RANKS: u64 = 100_000_000;

pub struct Size {
    pub job: JobSize,
    /// A rank in the log that a job of this size cannot have.
    beyond: Option<u32>,
}

impl Size {
    pub fn of(messages: &[Printed], given: &Given) -> Self {
        let mut stated = JobSize::default();
        for printed in messages
            .iter()
            .filter(|printed| printed.fact() == Some(Fact::Launch))
        {
            read_options(&printed.first.name, &printed.first.value, &mut stated);
        }
        let ranks = given
            .nodes
            .zip(given.ppn)
            .map(|(nodes, ppn)| nodes.saturating_mul(ppn))
            .or(stated.ranks);
        let divide = |by: Option<u64>| Some(ranks?.div_ceil(by?.max(1)));
        let ppn = given
            .ppn
            .or(divide(given.nodes))
            .or(stated.ppn)
            .or(divide(stated.nodes))
            .filter(|ppn| *ppn <= MAX_PPN);
        let nodes = given.nodes.or(divide(ppn)).or(stated.nodes);
        let ranks = ranks.or(nodes.zip(ppn).map(|(nodes, ppn)| nodes.saturating_mul(ppn)));
        let highest = messages
            .iter()
            .flat_map(|printed| &printed.speakers)
            .filter_map(|process| process.rank)
            .max();
        let seen = messages
            .iter()
            .map(|printed| printed.more)
            .chain(highest.map(u64::from))
            .max()
            .filter(|most| *most > 0);
        Self {
            beyond: highest.filter(|rank| ranks.is_some_and(|ranks| u64::from(*rank) >= ranks)),
            job: JobSize {
                nodes,
                ppn,
                ranks: ranks.or(seen.map(|most| most.saturating_add(1))),
                at_least: ranks.is_none() && seen.is_some(),
            },
        }
    }

    pub fn note(&self) -> Option<Note> {
        let text = match (self.job.nodes, self.job.ppn, self.job.ranks) {
            (Some(nodes), Some(ppn), _) => {
                format!("{} x {}", counted(nodes, "node"), counted(ppn, "rank"))
            }
            (.., Some(ranks)) => {
                format!(
                    "{}{}",
                    if self.job.at_least { "at least " } else { "" },
                    counted(ranks, "rank")
                )
            }
            _ => return None,
        };
        let doubt = self
            .beyond
            .map(|rank| format!("; but the log has rank {rank}, so this is too small"));
        Some(Note::new("job", text + &doubt.unwrap_or_default()))
    }
}

/// The first mention of each figure counts, since later ones may be the program's own options.
fn read_options(launcher: &str, options: &str, size: &mut JobSize) {
    let is_slurm = !launcher.starts_with("mpi");
    let mut words = options
        .split([' ', '='])
        .take_while(|word| !word.starts_with("./"))
        .peekable();
    while let Some(word) = words.next() {
        let Some(option) = word
            .strip_prefix('-')
            .map(|option| option.trim_start_matches('-'))
        else {
            continue;
        };
        let (name, joined) = option.split_at(
            option
                .find(|c: char| c.is_ascii_digit())
                .unwrap_or(option.len()),
        );
        let value = if joined.is_empty() {
            words.peek().copied().unwrap_or("")
        } else {
            joined
        };
        let per_node = value
            .strip_prefix("ppr:")
            .and_then(|rest| rest.split_once(":node"))
            .map(|(ranks, _)| ranks);
        let (figure, value) = match name {
            "n" | "np" | "ntasks" => (&mut size.ranks, value),
            "N" | "nodes" if is_slurm => (&mut size.nodes, value),
            "N" | "ppn" | "npernode" | "perhost" | "ntasks-per-node" => (&mut size.ppn, value),
            "map-by" => (&mut size.ppn, per_node.unwrap_or("")),
            _ => continue,
        };
        *figure = figure.or(value.parse().ok().filter(|it| (1..=MAX_RANKS).contains(it)));
    }
}
