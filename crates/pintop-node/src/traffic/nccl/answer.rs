//! What RAS answers, and what two answers show.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pintop_core::evidence::{Launched, NcclLook};
use serde::Deserialize;

const MOST_RANKS: u64 = 1 << 24;

#[derive(Debug, Deserialize, PartialEq)]
pub struct RasAnswer {
    communicators: Vec<Communicator>,
    /// Text has only the communicators whose ranks differ, and names only the odd ranks' processes.
    #[serde(skip)]
    named_in_text: Option<Vec<(Option<u32>, u32)>>,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Communicator {
    size: u32,
    ranks: Vec<Member>,
    #[serde(default)]
    missing_ranks: Vec<Member>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
struct Member {
    /// Within its communicator.
    rank: u32,
    host: String,
    pid: u32,
    #[serde(default)]
    collective_counts: BTreeMap<String, u64>,
}

impl Communicator {
    fn members(&self) -> impl Iterator<Item = &Member> {
        self.ranks.iter().chain(&self.missing_ranks)
    }
}

impl RasAnswer {
    /// From NCCL 2.28.7.
    pub(super) fn from_json(text: &str) -> Option<Self> {
        // NCCL 2.28 leaves out a comma before the status of a missing rank.
        let mut pieces: Vec<&str> = text.split("\"status\"").collect();
        let last = pieces.pop()?;
        let mend = |it: &&str| format!("{},\"status\"", it.trim_end().trim_end_matches(','));
        serde_json::from_str(&(pieces.iter().map(mend).collect::<String>() + last)).ok()
    }

    /// Its warnings list each group of ranks with the same count, unless that is at least half of them.
    pub(super) fn from_text(text: &str) -> Self {
        let (mut named, mut communicators) = (Vec::new(), Vec::new());
        for section in text.split("\n#").skip(1) {
            let mut counts: BTreeMap<u32, BTreeMap<String, u64>> = BTreeMap::new();
            for block in section.split("Communicator ranks have different ").skip(1) {
                let name = block.split(' ').next().unwrap_or_default();
                for (rank, count) in counts_in(block, &mut named).unwrap_or_default() {
                    counts.entry(rank).or_default().insert(name.into(), count);
                }
            }
            // Processes are told apart by their ranks here, which holds within the job's own size.
            let member = |(rank, collective_counts)| Member {
                rank,
                pid: rank,
                collective_counts,
                ..Member::default()
            };
            communicators.push(Communicator {
                size: counts.len() as u32,
                ranks: counts.into_iter().map(member).collect(),
                missing_ranks: Vec::new(),
            });
        }
        let largest = communicators.iter().map(|it| it.size).max();
        communicators.retain(|it| Some(it.size) == largest);
        Self {
            communicators,
            named_in_text: Some(named),
        }
    }

    pub(super) fn is_text(&self) -> bool {
        self.named_in_text.is_some()
    }

    /// The largest communicator, whose ranks are taken for the job's.
    fn world(&self) -> Option<&Communicator> {
        self.communicators
            .iter()
            .min_by_key(|it| std::cmp::Reverse(it.size))
    }

    /// Whether it has one of these processes, by that rank's number.
    pub(super) fn is_about(&self, ours: &[(Option<u32>, u32)]) -> bool {
        if let Some(named) = &self.named_in_text {
            return named.iter().any(|it| ours.contains(it));
        }
        let mut members = self.world().into_iter().flat_map(Communicator::members);
        members.any(|it| ours.contains(&(Some(it.rank), it.pid)))
    }

    /// `size` is the job's. Without a communicator of that size, RAS's numbers are not the job's.
    pub fn since(&self, earlier: &Self, size: Option<u32>) -> Option<NcclLook> {
        let world = self
            .world()
            .filter(|it| size.is_none_or(|size| it.size == size))?;
        let numbers: HashMap<_, u32> = world
            .members()
            .map(|it| ((&it.host, it.pid), it.rank))
            .collect();
        let number = |it: &Member| numbers.get(&(&it.host, it.pid)).copied();
        let by_counts = |communicator: &Communicator| {
            let mut ranks: BTreeMap<_, Vec<u32>> = BTreeMap::new();
            for member in &communicator.ranks {
                ranks
                    .entry(&member.collective_counts)
                    .or_default()
                    .extend(number(member));
            }
            let launched = |(counts, ranks): (&BTreeMap<_, _>, _)| Launched {
                ranks,
                counts: counts.clone(),
            };
            ranks.into_iter().map(launched).collect::<Vec<_>>()
        };
        let silent = |answer: &Self| -> BTreeSet<u32> {
            let missing = answer.communicators.iter().flat_map(|it| &it.missing_ranks);
            missing.filter_map(number).collect()
        };
        let total = |answer: &Self| {
            let members = answer.communicators.iter().flat_map(|it| &it.ranks);
            let counts = members.flat_map(|it| it.collective_counts.values());
            counts.copied().fold(0, u64::wrapping_add)
        };
        Some(NcclLook {
            has_moved: total(self) != total(earlier),
            unequal: self
                .communicators
                .iter()
                .map(by_counts)
                .filter(|it| it.len() > 1)
                .collect(),
            silent: silent(self)
                .intersection(&silent(earlier))
                .copied()
                .collect(),
        })
    }
}

/// Each rank's count in one block of the text. The processes that it names are added to `named`.
fn counts_in(block: &str, named: &mut Vec<(Option<u32>, u32)>) -> Option<BTreeMap<u32, u64>> {
    let after = |line: &str, words| {
        line.split_once(words)?
            .1
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    // The groups that are announced by a number of ranks: that number, and their count.
    let (mut listed, mut groups) = (BTreeMap::new(), Vec::<(u64, u64)>::new());
    for line in block
        .lines()
        .skip(1)
        .map(str::trim)
        .take_while(|it| !it.is_empty())
    {
        let count = after(line, "up to operation ").or(line.contains("not launched").then_some(0));
        let Some(rank) = after(line, "Rank ").map(|it| it as u32) else {
            groups.push((line.split(' ').next()?.parse().ok()?, count?));
            continue;
        };
        named.extend(after(line, "process ").map(|pid| (Some(rank), pid as u32)));
        let of_group = |(left, count): &mut (u64, u64)| {
            *left = left.saturating_sub(1);
            *count
        };
        listed.insert(rank, count.or_else(|| groups.last_mut().map(of_group))?);
    }
    groups.retain(|it| it.0 > 0);
    match groups[..] {
        [] => {}
        [(others @ ..MOST_RANKS, count)] => (0..listed.len() as u32 + others as u32)
            .for_each(|rank| _ = listed.entry(rank).or_insert(count)),
        _ => return None,
    }
    Some(listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As NCCL 2.28.9 writes it, less the fields that are not read.
    fn answer(second_count: u32) -> RasAnswer {
        let member = |rank, count| {
            format!(
                r#"{{"rank": {rank}, "host": "192.0.2.1{rank}", "pid": 37{rank}, "nvml_dev": 0,
                "status": {{"async_error": 0}}, "collective_counts": {{"Reduce": 0, "AllReduce": {count}}}}}"#
            )
        };
        let missing = r#"{"rank": 2, "host": "192.0.2.12", "pid": 372, "nvml_dev": 0
            "status": {"unresponsive": true}}"#;
        let (first, second) = (member(0, 5), member(1, second_count));
        let one =
            format!(r#"{{"size": 3, "ranks": [{first}, {second}], "missing_ranks": [{missing}]}}"#);
        RasAnswer::from_json(&format!(r#"{{"communicators": [{one}]}}"#)).unwrap()
    }

    #[test]
    fn an_answer_without_its_comma_names_the_late_and_the_missing_rank() {
        let look = answer(4).since(&answer(4), Some(3)).unwrap();
        let late = &look.unequal[0][0];
        assert_eq!((&late.ranks[..], late.counts["AllReduce"]), (&[1][..], 4));
        assert_eq!((look.silent, look.has_moved), (vec![2], false));
        assert!(answer(4).since(&answer(3), Some(3)).unwrap().has_moved);
    }

    #[test]
    fn another_jobs_answer_is_not_taken() {
        assert!(answer(4).is_about(&[(Some(1), 371)]));
        assert!(!answer(4).is_about(&[(Some(1), 370), (Some(0), 9)]));
        assert_eq!(answer(4).since(&answer(4), Some(8)), None);
    }

    #[test]
    fn the_text_of_older_versions_names_the_late_ranks() {
        let text = "Warnings\n========\n\n#0-0 (fb45a98cc3efeee9) MISMATCH
  Communicator ranks have different AllReduce operation counts
  5 ranks have launched up to operation 5
  2 ranks have launched up to operation 4
  Rank 1 -- GPU 1 managed by process 363 on node 192.0.2.12
  Rank 6 -- GPU 2 managed by process 364 on node 192.0.2.13
  Rank 2 has not launched any operations -- GPU 2 managed by process 365 on node 192.0.2.12\n\n";
        let answer = RasAnswer::from_text(text);
        assert!(answer.is_about(&[(Some(6), 364)]) && !answer.is_about(&[(Some(0), 0)]));
        let look = answer.since(&answer, Some(8)).unwrap();
        let groups = Vec::from_iter(
            look.unequal[0]
                .iter()
                .map(|it| (&it.ranks[..], it.counts["AllReduce"])),
        );
        assert_eq!(groups, [(&[2][..], 0), (&[1, 6], 4), (&[0, 3, 4, 5, 7], 5)]);
    }
}
