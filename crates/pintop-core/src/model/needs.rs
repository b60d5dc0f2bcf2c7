//! What a job needs, and the arithmetic behind it.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    amounts::Amounts,
    cache::{BufferCost, Cache},
    job::Job,
    row::Row,
};
use crate::{
    evidence::Object,
    stack_id::Stack,
    units::{Bytes, count, counted},
};

/// What a term is counted for.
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
    #[serde(skip)]
    row: Row,
}

impl Term {
    pub fn new(row: Row, per: Per) -> Self {
        Self {
            what: row.to_string(),
            per,
            amounts: row.total(),
            row,
        }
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
    /// For the busiest rank, with its share of what the node needs once.
    pub per_rank: Amounts,
    pub per_node: Amounts,
    /// For the fullest adapter of a node.
    pub per_adapter: Amounts,
    /// The ranks that use that adapter.
    pub ranks_per_adapter: u64,
    pub arithmetic: Vec<Term>,
    pub assumptions: Vec<String>,
    /// The most ranks among which the node's terms are spread, if that is not all of them.
    #[serde(skip)]
    pub node_terms_shared_by: Option<u64>,
    #[serde(skip)]
    pub cache: Cache,
    #[serde(skip)]
    pub buffer_cost: BufferCost,
    /// The library's own pools that the cache's bounds count: one region and its bytes for each
    /// chunk. Where each adapter has a cache, those of the emptiest.
    #[serde(skip)]
    pub pools_in_cache: Amounts,
    /// What a rank holds for a moment as it starts, to try the device out, before it makes the
    /// rest.
    #[serde(skip)]
    pub probes: Amounts,
    /// Where some pinned bytes have no formula, the sum of the others.
    #[serde(skip)]
    pub pinned_at_least: Option<PinnedAtLeast>,
    /// The part of a node's pinned bytes that counts the same memory again, and takes no more RAM.
    #[serde(skip)]
    pub counted_again: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PinnedAtLeast {
    pub per_rank: Bytes,
    pub per_node: Bytes,
    pub per_adapter: Bytes,
}

impl Needs {
    /// Adds the terms up. `nothing` says which figures are known.
    pub(super) fn add_up(&mut self, job: &Job, nothing: Amounts) {
        let sum = |per, part: fn(&Row) -> Amounts| {
            let terms = self.terms(per);
            terms.fold(nothing, |sum, term| sum.plus(part(&term.row)))
        };
        let (rank, node) = (sum(Per::Rank, Row::total), sum(Per::Node, Row::total));
        let of_ranks = sum(Per::Rank, Row::on_one_adapter).times(self.ranks_per_adapter);
        let of_node = sum(Per::Node, Row::on_one_adapter).divided_by(job.adapters.min(job.ppn));
        self.per_adapter = of_ranks.plus(of_node);
        self.per_rank =
            rank.plus(node.divided_by(self.node_terms_shared_by.unwrap_or(job.ppn).min(job.ppn)));
        self.per_node = rank.times(job.ppn).plus(node);
        let again = self.terms(Per::Rank).map(|term| term.row.counted_again());
        self.counted_again = again.sum::<Bytes>().times(job.ppn);
        if let Some(at_least) = &mut self.pinned_at_least {
            let take = |total: &mut Amounts| total.pinned_bytes.take().unwrap_or_default();
            *at_least = PinnedAtLeast {
                per_rank: take(&mut self.per_rank),
                per_node: take(&mut self.per_node),
                per_adapter: take(&mut self.per_adapter),
            };
        }
    }

    /// Whether one of the library's own regions has this length, to within the tenth by which
    /// versions differ.
    pub fn has_a_region_of(&self, length: Bytes) -> bool {
        let lengths = self.arithmetic.iter().filter_map(|term| {
            term.amounts
                .pinned_bytes?
                .0
                .checked_div(term.amounts.mr_count)
        });
        lengths
            .into_iter()
            .any(|own| own.abs_diff(length.0) <= own / 10)
    }

    /// What one rank needs on the adapter that it uses most.
    pub fn per_rank_and_adapter(&self) -> Amounts {
        self.per_adapter.divided_by(self.ranks_per_adapter)
    }

    /// One kind of object in one line: `8 ranks x (2,040 peers x 4 RC QPs + 1) = 65,288 QPs a node`.
    pub fn sum(&self, object: Object, job: &Job) -> String {
        let of_a_rank = self.summands(Per::Rank, object).join(" + ");
        let mut parts = self.summands(Per::Node, object);
        if !of_a_rank.is_empty() {
            parts.insert(0, format!("{} x ({of_a_rank})", counted(job.ppn, "rank")));
        }
        let equals = if parts.is_empty() { "" } else { " = " };
        let total = counted(self.per_node.objects(object), object.short());
        let mut sum = format!("{}{equals}{total} a node", parts.join(" + "));
        if job.adapters > 1 {
            let fullest = count(self.per_adapter.objects(object));
            sum += &format!(", {fullest} on the fullest adapter");
        }
        sum
    }

    fn terms(&self, per: Per) -> impl Iterator<Item = &Term> {
        self.arithmetic.iter().filter(move |term| term.per == per)
    }

    /// The largest term written out, and then all the others as one number.
    fn summands(&self, per: Per, object: Object) -> Vec<String> {
        let amount = |term: &Term| term.amounts.objects(object);
        let all = self.terms(per).map(amount).fold(0, u64::saturating_add);
        let largest = self.terms(per).max_by_key(|term| amount(term));
        let Some(largest) = largest.filter(|_| all > 0) else {
            return Vec::new();
        };
        match (largest.row.product_for(object), all - amount(largest)) {
            (None, _) => vec![count(all)],
            (Some(product), 0) => vec![product],
            (Some(product), others) => vec![product, count(others)],
        }
    }
}
