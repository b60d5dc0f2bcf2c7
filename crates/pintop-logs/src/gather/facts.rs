//! The facts among a log's messages, and the notes that say what was taken from which line.

use pintop_core::{finding::Note, log::Printed, stacks::message::Fact, units::Bytes};

pub struct Facts<'a> {
    pub messages: &'a [Printed],
    pub files: &'a [String],
    pub notes: Vec<Note>,
}

pub fn amount(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(
        || text.parse::<Bytes>().ok().map(|bytes| bytes.0),
        |hex| u64::from_str_radix(hex, 16).ok(),
    )
}

impl<'a> Facts<'a> {
    pub fn each(&self) -> impl DoubleEndedIterator<Item = (Fact, &'a Printed)> + use<'a> {
        (self.messages.iter()).filter_map(|printed| Some((printed.fact()?, printed)))
    }

    /// The statements of one fact, so that a later one overrides an earlier one.
    pub fn all(&self, wanted: Fact) -> Vec<&'a Printed> {
        let stating = self.messages.iter().filter(|it| it.fact() == Some(wanted));
        let mut stating: Vec<&Printed> = stating.collect();
        stating.sort_by_key(|printed| printed.last);
        stating
    }

    pub fn note(&mut self, label: &str, text: String, from: &Printed) {
        let place = from.first.place;
        let text = format!("{text} ({}:{})", self.files[place.file], place.line);
        self.notes.push(Note::new(label, text));
    }
}
