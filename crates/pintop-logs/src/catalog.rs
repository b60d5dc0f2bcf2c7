//! All the tables as one list. A message's regular expressions are compiled when its text first
//! turns up.

use std::sync::{LazyLock, OnceLock};

use pintop_core::{
    Cause,
    stacks::{StackId, message::Message},
};
use regex::bytes::Regex;

use crate::{tables, words::regex};

pub struct Entry {
    pub message: &'static Message,
    pub stack: Option<StackId>,
    then: OnceLock<Option<Regex>>,
    after: OnceLock<Option<Regex>>,
}

impl Entry {
    pub fn then(&self) -> Option<&Regex> {
        self.then
            .get_or_init(|| Some(regex(&format!("^(?:{})", self.message.then?))))
            .as_ref()
    }

    pub fn after(&self) -> Option<&Regex> {
        self.after
            .get_or_init(|| Some(regex(&format!("(?:{})$", self.message.after?))))
            .as_ref()
    }
}

/// Every table, with the library whose own it is. A further source of rows is one more `chain`.
fn tables() -> impl Iterator<Item = (Option<StackId>, &'static [Message])> {
    let of_stacks = StackId::ALL.iter().map(|id| (Some(*id), id.messages()));
    let of_causes = Cause::ALL.iter().map(|it| (None, it.rule().log.messages));
    of_stacks
        .chain(of_causes)
        .chain(tables::ALL.iter().map(|table| (None, *table)))
}

pub static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let entry = |owner, message: &'static Message| Entry {
        message,
        stack: message.stack.or(owner),
        then: OnceLock::new(),
        after: OnceLock::new(),
    };
    tables()
        .flat_map(|(owner, table)| table.iter().map(move |message| entry(owner, message)))
        .collect()
});

/// Each alternative of each row's text, and the row's index in `ENTRIES`.
pub static TEXTS: LazyLock<Vec<(&str, usize)>> = LazyLock::new(|| {
    let each = ENTRIES.iter().enumerate();
    each.flat_map(|(index, entry)| entry.message.text.split('|').map(move |text| (text, index)))
        .collect()
});

/// Every message that the reader knows.
pub fn messages() -> impl Iterator<Item = &'static Message> {
    ENTRIES.iter().map(|entry| entry.message)
}

#[cfg(test)]
mod tests {
    use pintop_core::stacks::message::Role;

    use super::*;

    #[test]
    fn every_pattern_compiles_and_every_call_is_known() {
        for entry in ENTRIES.iter() {
            assert_eq!(entry.then().is_some(), entry.message.then.is_some());
            assert_eq!(entry.after().is_some(), entry.message.after.is_some());
            assert!(
                !entry.message.text.contains("  ")
                    && !entry.message.text.split('|').any(str::is_empty)
            );
            if let Role::Fails(call) | Role::Implies(call) = entry.message.role {
                assert!(crate::calls::makes(call).is_some(), "{call}");
            }
        }
    }
}
