//! Ranks that do the same in the same place, and the words for them.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    evidence::{Exit, Place, RankState},
    note::Note,
    text::ranges,
    units::{Pid, count, duration},
};

const MOST_RANGES: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "RankGroup")]
pub struct Group {
    pub ranks: Vec<u32>,
    /// The processes that have no rank's number.
    pub pids: Vec<Pid>,
    /// Such as `node[01-04]`.
    pub hosts: String,
    pub state: RankState,
    /// The user's own function, and its line: `solver.c:18`.
    pub function: Option<String>,
    pub line: Option<String>,
    /// What that line called, such as `MPI_Allreduce`.
    pub call: Option<String>,
    /// The kernel's function in which they sleep, or why they could not be read.
    pub detail: Option<String>,
    /// How long all of them were seen in this state.
    pub seconds: f64,
    /// NCCL says that they have launched fewer collectives than others, or do not answer.
    pub lags_in_nccl: bool,
    #[serde(skip)]
    pub place: Place,
    /// It is certain that their calls did not return between the looks.
    #[serde(skip)]
    pub is_one_call: bool,
    /// One of them that still runs, with its host.
    #[serde(skip)]
    pub example: Option<(String, Pid)>,
}

impl Group {
    pub fn count(&self) -> u64 {
        (self.ranks.len() + self.pids.len()) as u64
    }

    /// `0-3,7`
    pub fn numbers(&self) -> String {
        ranges(self.ranks.iter().map(|it| u64::from(*it)), 0, MOST_RANGES)
    }

    /// Whether its ranks get no further, for a reason of their own.
    pub fn is_halted(&self) -> bool {
        self.state.is_halted() || self.state == RankState::Waiting && self.place.exit.is_some()
    }

    /// Whether its ranks wait for others, or for a GPU.
    pub fn waits(&self) -> bool {
        self.state == RankState::Waiting && !self.is_halted()
    }

    /// `rank 37`, `ranks 0-3,7`, `pid 4242`, or `96 ranks (0,2,4,6,...)`.
    pub fn name<'a>(groups: impl Iterator<Item = &'a Self> + Clone) -> String {
        let ranks = groups
            .clone()
            .flat_map(|it| &it.ranks)
            .map(|it| u64::from(*it));
        let pids = groups.flat_map(|it| &it.pids).map(|it| u64::from(it.0));
        let name = |(noun, numbers): (&str, Vec<u64>)| {
            let (many, list) = (numbers.len() as u64, ranges(numbers, 0, MOST_RANGES));
            match many {
                0 => None,
                1 => Some(format!("{noun} {list}")),
                _ if list.ends_with("...") => Some(format!("{} {noun}s ({list})", count(many))),
                _ => Some(format!("{noun}s {list}")),
            }
        };
        let both = [("rank", ranks.collect()), ("pid", pids.collect())];
        Vec::from_iter(both.into_iter().filter_map(name)).join(" and ")
    }

    /// `asleep  rank 37 on node05: read_input (io.f90:212) > read; in pipe_read, unchanged for 5.0s`
    pub fn note(&self) -> Note {
        let (time, detail) = (duration(self.seconds), self.detail.clone());
        let (label, remark) = match self.state {
            RankState::Missing => ("missing", Some("ended, or never started".into())),
            RankState::Stopped => ("stopped", Some("stopped by a signal or a debugger".into())),
            RankState::Asleep => {
                let kernel = detail.map(|it| format!("in {it}, ")).unwrap_or_default();
                ("asleep", Some(format!("{kernel}unchanged for {time}")))
            }
            RankState::Spinning => ("spinning", Some(format!("unchanged for {time}"))),
            RankState::Working => ("working", None),
            RankState::Unknown => ("unknown", detail),
            RankState::Waiting => ("waiting", None),
            RankState::Moving => ("moving", None),
            RankState::Unseen => ("not seen", None),
        };
        let exit = self.place.exit.map(|exit| match exit {
            Exit::Script => "has raised an exception or left its script, and stayed".to_owned(),
            Exit::Exit => "has called exit, and stayed".to_owned(),
            Exit::Abort => "has aborted, as after an uncaught exception, and stayed".to_owned(),
        });
        let parts = [Some(self.place.to_string()), exit, remark];
        let parts: Vec<String> = parts
            .into_iter()
            .flatten()
            .filter(|it| !it.is_empty())
            .collect();
        let mut text = Self::name([self].into_iter());
        if !self.hosts.is_empty() {
            text += &format!(" on {}", self.hosts);
        }
        if !parts.is_empty() {
            text += &format!(": {}", parts.join("; "));
        }
        Note::new(label, text)
    }
}
