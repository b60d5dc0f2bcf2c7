//! One row of a plan's arithmetic. Its text and its figures come from the same factors, so the
//! text always multiplies out.

use std::fmt;

use super::amounts::Amounts;
use crate::{
    evidence::Object,
    units::{Bytes, count, counted},
};

/// `2,040 peers`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factor {
    pub count: u64,
    /// In the singular.
    pub noun: &'static str,
}

impl Factor {
    pub fn new(count: u64, noun: &'static str) -> Self {
        Self { count, noun }
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&counted(self.count, self.noun))
    }
}

/// How the thing that the factors multiply is written.
#[derive(Clone, Debug, PartialEq)]
enum Item {
    /// `(2 CQs + 1 SRQ)`
    Objects,
    /// `4 RC QPs`
    QueuePairs(&'static str),
    /// `1,024 buffers x 8,320 B`
    Buffers { counts: Vec<Factor>, size: Bytes },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    label: String,
    factors: Vec<Factor>,
    item: Item,
    /// What one item takes.
    each: Amounts,
    /// The adapters over which the row is spread evenly.
    adapters: u64,
    /// How many times it registers the same memory.
    copies: u64,
}

impl Row {
    pub fn new(label: impl Into<String>, each: Amounts) -> Self {
        Self {
            label: label.into(),
            factors: Vec::new(),
            item: Item::Objects,
            each,
            adapters: 1,
            copies: 1,
        }
    }

    /// Queue pairs that have a name of their own, such as `RC QP`.
    pub fn pairs(noun: &'static str, each: Amounts) -> Self {
        Self {
            item: Item::QueuePairs(noun),
            ..Self::new("", each)
        }
    }

    /// Buffers of one size, as many as the product of `counts`. `all` is what they take together.
    pub fn buffers(label: impl Into<String>, counts: &[Factor], size: Bytes, all: Amounts) -> Self {
        let counts = counts.to_vec();
        Self {
            item: Item::Buffers { counts, size },
            ..Self::new(label, all)
        }
    }

    /// The factor that is added last is written first.
    pub fn times(mut self, count: u64, noun: &'static str) -> Self {
        self.factors.insert(0, Factor::new(count, noun));
        self
    }

    /// The same, but a factor of 1 is not written.
    pub fn repeated(self, count: u64, noun: &'static str) -> Self {
        if count == 1 {
            self
        } else {
            self.times(count, noun)
        }
    }

    /// Repeats the row on each of so many of a rank's adapters.
    pub fn on_adapters(self, adapters: u64) -> Self {
        Self { adapters, ..self }.repeated(adapters, "adapter")
    }

    /// Registers the same memory so many times with one adapter.
    pub fn registered(self, times: u64) -> Self {
        let copies = self.copies * times;
        Self { copies, ..self }.repeated(times, "registration")
    }

    /// Registers the same memory with so many adapters.
    pub fn with_adapters(self, adapters: u64) -> Self {
        let copies = self.copies * adapters;
        Self { copies, ..self }.on_adapters(adapters)
    }

    /// The pinned bytes of all registrations of the same memory but the first.
    pub fn counted_again(&self) -> Bytes {
        let pinned = self.total().pinned_bytes.unwrap_or_default();
        pinned - Bytes(pinned.0 / self.copies)
    }

    pub fn total(&self) -> Amounts {
        self.each.times(product(&self.factors))
    }

    pub fn on_one_adapter(&self) -> Amounts {
        self.total().divided_by(self.adapters)
    }

    /// The product that gives its objects of one kind, such as `2,040 peers x 4 RC QPs`; `None` if
    /// it has no factors.
    pub fn product_for(&self, object: Object) -> Option<String> {
        let noun = match self.item {
            Item::QueuePairs(noun) if object == Object::Qp => noun,
            _ => object.short(),
        };
        let item = counted(self.each.objects(object), noun);
        (!self.factors.is_empty()).then(|| multiplied(&self.factors, item))
    }

    /// `(2 CQs + 1 SRQ)`
    fn objects_of_one_item(&self) -> String {
        let kinds = [
            Object::Qp,
            Object::Cq,
            Object::Srq,
            Object::Mr,
            Object::Context,
        ];
        let counts = kinds.map(|object| Factor::new(self.each.objects(object), object.short()));
        let doorbells = Factor::new(self.each.doorbell_pages, "doorbell page");
        let present = counts
            .into_iter()
            .chain([doorbells])
            .filter(|kind| kind.count > 0);
        match &present.map(|kind| kind.to_string()).collect::<Vec<_>>()[..] {
            [] => counted(self.each.other_objects, "object"),
            [only] => only.clone(),
            several => format!("({})", several.join(" + ")),
        }
    }

    /// What whole pages and a pool's steps add to the buffers, unless that is too little to show.
    fn rounding(&self, counts: &[Factor], size: Bytes) -> String {
        let exact = size.times(product(counts)).times(product(&self.factors));
        match self.total().pinned_bytes.map(|pinned| pinned - exact) {
            Some(more) if more.times(100) > exact => format!(" + {more} of rounding"),
            _ => String::new(),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = match &self.item {
            Item::Objects if self.factors.is_empty() => return f.write_str(&self.label),
            Item::Objects => self.objects_of_one_item(),
            Item::QueuePairs(noun) => counted(self.each.qp_count, noun),
            Item::Buffers { counts, size } => {
                multiplied(counts, exactly(*size)) + &self.rounding(counts, *size)
            }
        };
        let colon = if self.label.is_empty() { "" } else { ": " };
        write!(
            f,
            "{}{colon}{}",
            self.label,
            multiplied(&self.factors, item)
        )
    }
}

fn product(factors: &[Factor]) -> u64 {
    let counts = factors.iter().map(|factor| factor.count);
    counts.fold(1, u64::saturating_mul)
}

fn multiplied(factors: &[Factor], last: String) -> String {
    let written = factors.iter().map(|factor| format!("{factor} x "));
    written.collect::<String>() + &last
}

/// A size with no digits rounded away.
fn exactly(size: Bytes) -> String {
    match size.0.trailing_zeros() {
        20.. => format!("{} MiB", count(size.0 >> 20)),
        10.. => format!("{} KiB", count(size.0 >> 10)),
        _ => format!("{} B", count(size.0)),
    }
}
