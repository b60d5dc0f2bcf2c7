//! What a job needs, and the arithmetic behind it.

use schemars::JsonSchema;
use serde::Serialize;

use super::job::Job;
use crate::{
    evidence::Object,
    stack_id::Stack,
    units::{Bytes, count, counted},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Amounts {
    pub qp_count: u64,
    pub cq_count: u64,
    pub srq_count: u64,
    pub mr_count: u64,
    pub context_count: u64,
    /// `None` on a device with no translation table.
    pub mtt_entries: Option<u64>,
    /// `None` where no formula is known.
    pub pinned_bytes: Option<Bytes>,
}

impl Amounts {
    pub fn objects(&self, object: Object) -> u64 {
        [
            self.mr_count,
            self.qp_count,
            self.cq_count,
            self.srq_count,
            self.context_count,
        ][object as usize]
    }

    /// Combines each figure with the other's. What either does not know stays unknown.
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            qp_count: combine(self.qp_count, other.qp_count),
            cq_count: combine(self.cq_count, other.cq_count),
            srq_count: combine(self.srq_count, other.srq_count),
            mr_count: combine(self.mr_count, other.mr_count),
            context_count: combine(self.context_count, other.context_count),
            mtt_entries: self
                .mtt_entries
                .zip(other.mtt_entries)
                .map(|(a, b)| combine(a, b)),
            pinned_bytes: self
                .pinned_bytes
                .zip(other.pinned_bytes)
                .map(|(a, b)| Bytes(combine(a.0, b.0))),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    pub fn times(self, n: u64) -> Self {
        self.zip(self, |figure, _| figure.saturating_mul(n))
    }

    fn shared_by(self, n: u64) -> Self {
        self.zip(self, |figure, _| figure.div_ceil(n))
    }
}

/// Who needs a term once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Per {
    Rank,
    Node,
}

/// One line of the arithmetic.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Term {
    /// Such as `2,040 peers x 4 RC QPs`.
    pub what: String,
    pub per: Per,
    #[serde(flatten)]
    pub amounts: Amounts,
}

/// The most that a rank's registration cache keeps; `None` for no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cache {
    pub regions: Option<u64>,
    pub bytes: Option<Bytes>,
}

impl Cache {
    /// How many of so many buffers stay registered. One in use always is.
    pub fn keeps(self, buffers: u64, each: Bytes) -> u64 {
        let by_size = self.bytes.map(|most| most.0 / each.0.max(1));
        [self.regions, by_size]
            .into_iter()
            .flatten()
            .fold(buffers, |kept, most| kept.min(most.max(1)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Needs {
    /// With the version whose formulas were used.
    pub stack: Option<Stack>,
    /// Such as `rc` or `XRC`.
    pub transport: String,
    /// Whether these formulas have been compared with a real run.
    pub checked: bool,
    /// For the busiest rank.
    pub per_rank: Amounts,
    pub per_node: Amounts,
    /// For the fullest adapter of a node.
    pub per_adapter: Amounts,
    pub arithmetic: Vec<Term>,
    pub assumptions: Vec<String>,
    #[serde(skip)]
    pub cache: Cache,
    /// What a rank holds for a moment as it starts, to try the device out, before it makes the
    /// rest.
    #[serde(skip)]
    pub probes: Amounts,
}

impl Needs {
    /// Adds the terms up. `nothing` says which figures are known.
    pub(crate) fn total(&mut self, job: &Job, nothing: Amounts) {
        let sum = |per| {
            let terms = self.arithmetic.iter().filter(|term| term.per == per);
            terms.fold(nothing, |sum, term| sum.plus(term.amounts))
        };
        let (rank, node) = (sum(Per::Rank), sum(Per::Node));
        self.per_rank = rank.plus(node.shared_by(job.ppn));
        self.per_node = rank.times(job.ppn).plus(node);
        self.per_adapter = rank
            .times(job.ranks_on_adapter())
            .plus(node.shared_by(job.adapters.min(job.ppn)));
    }

    /// One kind of object in one line: `8 ranks x (2,040 peers x 4 RC QPs) = 65,280 QPs a node`.
    pub fn sum(&self, object: Object, job: &Job) -> String {
        let terms = |per| {
            let terms = self
                .arithmetic
                .iter()
                .filter(|term| term.per == per && term.amounts.objects(object) > 0);
            let each = terms.map(|term| match term.amounts.objects(object) {
                n if object == Object::Qp && term.amounts.cq_count == 0 && n > 1 => {
                    term.what.clone()
                }
                n => count(n),
            });
            each.collect::<Vec<_>>().join(" + ")
        };
        let of_ranks = Some(terms(Per::Rank)).filter(|terms| !terms.is_empty());
        let of_ranks = of_ranks.map(|terms| format!("{} x ({terms})", counted(job.ppn, "rank")));
        let parts: Vec<String> = of_ranks
            .into_iter()
            .chain([terms(Per::Node)])
            .filter(|part| !part.is_empty())
            .collect();
        let total = format!(
            "{} a node",
            counted(self.per_node.objects(object), object.short())
        );
        if parts.is_empty() {
            total
        } else {
            format!("{} = {total}", parts.join(" + "))
        }
    }
}
