//! All the tables as one list. A message's regular expressions are compiled when its text first
//! turns up.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::packed;
use pintop_core::stacks::{StackId, message::Message};
use regex::bytes::{Regex, RegexBuilder};

use crate::tables;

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

pub fn regex(pattern: &str) -> Regex {
    RegexBuilder::new(pattern)
        .unicode(false)
        .case_insensitive(true)
        .build()
        .expect("the tests compile each pattern")
}

pub static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let stacks = StackId::ALL.iter().map(|id| (Some(*id), id.messages()));
    let tables = stacks.chain(tables::ALL.iter().map(|table| (None, *table)));
    let entry = |stack, message| Entry {
        message,
        stack,
        then: OnceLock::new(),
        after: OnceLock::new(),
    };
    tables
        .flat_map(|(stack, table)| table.iter().map(move |message| entry(stack, message)))
        .collect()
});

/// The middle of a long log is read only around these. They are few, so that SIMD can search for
/// them.
const ALARMS: &[&str] = &[
    "fail",
    "Fail",
    "FAIL",
    "ERROR",
    "WARN",
    "<warn>",
    "Error",
    "error:",
    "error in",
    "error cr",
    "error p",
    "error re",
    "error wh",
    "error oc",
    "error op",
    "with error",
    "nable to",
    "annot ",
    "ouldn't",
    "ould not",
    "an't ",
    "ibv_",
    "imit",
    "IMIT",
    "locked",
    "emlock",
    "oom-",
    "oom_",
    "OOMK",
    "OOM k",
    "OUT_OF_ME",
    "DAPL ERR",
    "(errno=",
    "rror -",
    "mlx5dv_",
    "Kill",
    "kill",
    "ignal",
    "emory",
    "xceed",
    "help mess",
    "open files",
    "fault",
    "SIGK",
    "SIGBUS",
    "max_",
    "log_",
    "by peer",
    "by remote",
    "xited",
    "TERMINATION",
    "CANCELLED",
    "peer_mem",
    "No free",
    "No space",
];

/// `None` where the processor has no suitable SIMD.
pub static ALARM: LazyLock<Option<packed::Searcher>> = LazyLock::new(|| {
    packed::Config::new()
        .heuristic_pattern_limits(false)
        .builder()
        .extend(ALARMS)
        .build()
});

#[cfg(test)]
mod tests {
    use pintop_core::{evidence::Strength, stacks::message::Role};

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

    #[test]
    fn no_failure_or_strong_sign_is_passed_over_in_a_long_log() {
        let mut unheard = Vec::new();
        for message in ENTRIES.iter().map(|entry| entry.message) {
            let decides = match message.role {
                Role::Sign(meaning) => meaning.strength >= Strength::Suggests,
                role => matches!(role, Role::Fails(_)),
            };
            for text in message.text.split('|').filter(|_| decides) {
                let whole = [
                    message.after.unwrap_or(""),
                    text,
                    message.then.unwrap_or(""),
                ]
                .concat();
                if !ALARMS.iter().any(|alarm| whole.contains(alarm)) {
                    unheard.push(text);
                }
            }
        }
        // These come after "failed to initialize", "DAPL ERR reg_mr" and "(errno=".
        assert_eq!(
            unheard,
            [
                "create an internal queue",
                "dapls_ib_mr_register",
                "when registering the segment"
            ]
        );
    }
}
