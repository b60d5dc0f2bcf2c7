//! What a process, a job or the node holds, and how those add up.

use pintop_core::{
    evidence::PerObject,
    figure::{Basis, Bound, Figure},
    units::Bytes,
};

pub type Counts = PerObject<Option<Figure>>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Holding {
    /// VmPin: a charge for each registration, not an amount of physical memory.
    pub pinned: Option<Bytes>,
    /// VmLck.
    pub locked: Option<Bytes>,
    pub resident: Option<Bytes>,
    pub objects: Counts,
    /// mlx5's DEVX objects and buffers, which `objects` leaves out unless the process is traced;
    /// `None` where they cannot be counted.
    pub devx: Option<Figure>,
    /// `None` unless it is traced; in a sum, of the processes that are.
    pub registrations: Option<Registrations>,
}

/// Since a process started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Registrations {
    pub count: u64,
    /// Spent in registering and deregistering.
    pub seconds: f64,
}

impl Holding {
    /// Sizes are summed over those that are known; a count that some lack becomes a lower bound.
    pub fn sum<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let bytes = |of: fn(&Self) -> Option<Bytes>| {
            let is_empty = all.clone().next().is_none();
            all.clone()
                .filter_map(of)
                .reduce(|a, b| a + b)
                .or(is_empty.then_some(Bytes(0)))
        };
        Self {
            pinned: bytes(|holding| holding.pinned),
            locked: bytes(|holding| holding.locked),
            resident: bytes(|holding| holding.resident),
            objects: Counts::from_fn(|object| {
                sum(all.clone().map(|holding| holding.objects[object]))
            }),
            registrations: all
                .clone()
                .filter_map(|holding| holding.registrations)
                .reduce(|a, b| Registrations {
                    count: a.count.saturating_add(b.count),
                    seconds: a.seconds + b.seconds,
                }),
            devx: sum(all.clone().map(|holding| holding.devx)),
        }
    }

    /// Whether more is pinned than is resident: some pages are charged twice, or are a GPU's.
    pub fn is_overcharged(&self) -> bool {
        self.pinned
            .zip(self.resident)
            .is_some_and(|(pinned, resident)| pinned > resident)
    }
}

/// Bounds in opposite directions leave only an estimate.
pub fn sum(counts: impl IntoIterator<Item = Option<Figure>>) -> Option<Figure> {
    let add = |a: Option<Figure>, b: Option<Figure>| {
        a.or(b)?;
        let [a, b] = [a, b].map(|count| count.unwrap_or(Figure::measured(0).at_least()));
        let value = a.value.saturating_add(b.value);
        Some(match (a.bound, b.bound) {
            _ if a.basis == Basis::Modelled || b.basis == Basis::Modelled => {
                Figure::modelled(value)
            }
            (Bound::Exact, bound) | (bound, Bound::Exact) => Figure {
                bound,
                ..Figure::measured(value)
            },
            (first, second) if first == second => Figure { value, ..a },
            _ => Figure::modelled(value),
        })
    };
    counts
        .into_iter()
        .reduce(add)
        .unwrap_or(Some(Figure::measured(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_no_surer_than_its_parts() {
        let (two, four) = (Figure::measured(2), Figure::measured(4));
        assert_eq!(sum([Some(two), Some(two)]), Some(four));
        assert_eq!(sum([Some(two), None]), Some(two.at_least()));
        assert_eq!(sum([Some(two), Some(two.at_most())]), Some(four.at_most()));
        assert_eq!(
            sum([Some(two.at_least()), Some(two.at_most())]),
            Some(Figure::modelled(4))
        );
        assert_eq!(sum([None, None]), None);
    }
}
