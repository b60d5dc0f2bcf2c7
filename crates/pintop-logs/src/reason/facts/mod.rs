//! Limits, sizes, versions and settings, each weighed by where it came from.

mod device;
mod limits;
mod snapshot;
mod stack;

use pintop_core::{
    drivers,
    evidence::{Device, Evidence},
    finding::Note,
    stacks::message::{Fact, Role},
    units::Bytes,
};

use super::{Given, Quote};
use crate::tally::Group;

struct Gatherer<'a> {
    groups: &'a [&'a Group],
    files: &'a [String],
    notes: Vec<Note>,
}

/// Fills the evidence, and gives a line for each thing that was learnt.
pub fn gather(
    groups: &[&Group],
    first: Option<&Group>,
    files: &[String],
    given: &Given,
    evidence: &mut Evidence,
) -> Vec<Note> {
    let mut facts = Gatherer {
        groups,
        files,
        notes: Vec::new(),
    };
    let named = given.device.clone().or_else(|| facts.device_name(first));
    evidence.device =
        named.map(
            |name| match drivers::find(&name).filter(|driver| driver.name == name) {
                Some(driver) => Device {
                    driver: Some(driver.name.into()),
                    ..Device::default()
                },
                None => Device {
                    name,
                    ..Device::default()
                },
            },
        );
    facts.snapshot(&given.snapshots, evidence);
    facts.limits(evidence);
    facts.sizes(evidence);
    facts.stacks(first, given.stack, evidence);
    if let Some(stack) = evidence
        .process
        .stacks
        .first_mut()
        .filter(|stack| stack.version.is_none())
    {
        let mut installed = given.snapshots.iter().flat_map(|seen| &seen.process.stacks);
        stack.version = installed
            .find(|installed| installed.id == stack.id)
            .and_then(|installed| installed.version);
    }
    facts.notes
}

fn amount(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(
        || text.parse::<Bytes>().ok().map(|bytes| bytes.0),
        |hex| u64::from_str_radix(hex, 16).ok(),
    )
}

impl<'a> Gatherer<'a> {
    fn each(&self) -> impl DoubleEndedIterator<Item = (Fact, &'a Group)> + use<'a> {
        self.groups.iter().filter_map(|group| {
            if let Role::Fact(fact) = group.role() {
                Some((fact, *group))
            } else {
                None
            }
        })
    }

    /// The groups of one fact, so that a later statement overrides an earlier one.
    fn all(&self, wanted: Fact) -> Vec<&'a Group> {
        let mut groups: Vec<&Group> = self
            .each()
            .filter(|(fact, _)| *fact == wanted)
            .map(|(_, group)| group)
            .collect();
        groups.sort_by_key(|group| group.last);
        groups
    }

    fn note(&mut self, label: &str, text: String, from: &Group) {
        self.notes.push(Note::new(
            label,
            format!("{text} ({})", Quote::of(from, self.files).place()),
        ));
    }
}
