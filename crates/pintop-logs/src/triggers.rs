//! Which lines in the middle of a long log may have a message. The tests here are quick ones on the
//! raw bytes. They may let a harmless line through, and `recognise` decides.

use std::{ops::Range, sync::LazyLock};

use memchr::memmem::Finder;
use pintop_core::{
    evidence::Errno,
    stacks::message::{Fact, Role},
};
use regex::bytes::Regex;

use crate::{
    calls,
    catalog::{ENTRIES, Entry},
    chunks::{cut_after, cut_before},
    filter::{Filter, SHORTEST},
    mention::RDMA_WORDS,
    words::regex,
};

#[derive(Clone, Copy)]
enum Trigger {
    /// A message's own text.
    Of(&'static Entry),
    /// A part of a failure in any program's wording. The line must have the other part too.
    Part,
}

/// Calls whose names are too short for the filter, and failures that name no call.
const PARTS: &[&str] = &[
    "failed to",
    "failed with",
    "failed: ",
    "() failed",
    "unable to",
    "mmap fail",
    "mmap(size",
    "mremap(",
    "mremap fail",
    "mlock fail",
    "shmget(",
    "shmget fail",
    "shmat fail",
    "UCX  ERROR",
    "UCX ERROR",
];

struct Text {
    bytes: &'static [u8],
    trigger: Trigger,
}

static TEXTS: LazyLock<Vec<Text>> = LazyLock::new(|| {
    let text = |text: &'static str, trigger| Text {
        bytes: text.as_bytes(),
        trigger,
    };
    let errnos = Errno::KNOWN.iter().map(|(_, _, text)| *text);
    let parts = calls::beginnings()
        .chain(errnos)
        .chain(PARTS.iter().copied());
    let own = ENTRIES
        .iter()
        .filter(|entry| matters_anywhere(entry))
        .flat_map(|entry| {
            let each = entry.message.text.split('|');
            each.map(move |it| text(it, Trigger::Of(entry)))
        });
    let all = parts.map(|it| text(it, Trigger::Part)).chain(own);
    all.filter(|text| text.bytes.len() >= SHORTEST).collect()
});

/// Versions, devices and variables are on every line of some logs, and a file's two ends have them.
fn matters_anywhere(entry: &Entry) -> bool {
    match entry.message.role {
        Role::Fact(fact) => matches!(
            fact,
            Fact::Memlock(..)
                | Fact::Nofile(_)
                | Fact::MaxMapCount
                | Fact::Records
                | Fact::PortCameUp
        ),
        Role::Names | Role::Unknown | Role::Noise(_) => false,
        _ => true,
    }
}

pub struct Triggers {
    filter: Filter,
}

impl Default for Triggers {
    fn default() -> Self {
        Self {
            filter: Filter::new(TEXTS.iter().map(|text| text.bytes).collect()),
        }
    }
}

impl Triggers {
    /// A place on the first line in the range that may have a message.
    pub fn find(&mut self, bytes: &[u8], range: Range<usize>) -> Option<usize> {
        let mut without_a_failure = 0..0;
        // Of a text of debugging output, once says all.
        let mut spent = None;
        let found = self.filter.find(bytes, range, |index, at| {
            let Text {
                bytes: text,
                trigger,
            } = TEXTS[index];
            let is_ruled_out = matches!(trigger, Trigger::Part) && without_a_failure.contains(&at);
            if is_ruled_out {
                return false;
            }
            let line = cut_before(bytes, at)..cut_after(bytes, at).max(at + text.len());
            match trigger {
                Trigger::Part => {
                    let passes = may_be_a_failure(&bytes[line.clone()]);
                    without_a_failure = if passes { 0..0 } else { line };
                    passes
                }
                Trigger::Of(entry) => {
                    let (before, following) =
                        (&bytes[line.start..at], &bytes[at + text.len()..line.end]);
                    let passes = may_be(entry, before, following);
                    spent = (passes && entry.message.counts_in_debugging).then_some(index);
                    passes
                }
            }
        });
        spent.into_iter().for_each(|text| self.filter.forget(text));
        found
    }
}

fn is_debugging(line: &[u8]) -> bool {
    static LEVEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("CX  (?:DEBUG|TRACE|REQ|DATA|ASYNC|FUNC|POLL)|CCL INFO|<info>|<debug>")
            .expect("the pattern is fixed")
    });
    /// A longer line may be many messages.
    const ONE_MESSAGE: usize = 600;
    static ERRORS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| ["CX  ERROR", "CCL WARN"].map(Finder::new));
    static COMMONEST: LazyLock<Finder> = LazyLock::new(|| Finder::new("CCL INFO"));
    line.len() < ONE_MESSAGE
        && (COMMONEST.find(line).is_some() || LEVEL.is_match(line))
        && ERRORS.iter().all(|error| error.find(line).is_none())
}

fn may_be_a_failure(line: &[u8]) -> bool {
    static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(
            "{RDMA_WORDS}|mmap|mremap|madvise|mlock|shm|fallocate|UCX +ERROR"
        ))
    });
    static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
        let errnos = Errno::KNOWN
            .iter()
            .flat_map(|(_, name, text)| [*name, *text]);
        let errnos: Vec<&str> = errnos.collect();
        let words = r"(?:fail|fails|failed|failure|err|error|errno|ret|rc)(?:[^=a-z_]|=[^0]|$)|null|unable|cannot|could|status|returned";
        regex(&format!(r"\b(?:{words}|{})", errnos.join("|")))
    });
    !is_debugging(line) && SUBJECT.is_match(line) && FAILURE.is_match(line)
}

/// A message's patterns can rule a line out only where cleaning would not change it.
fn may_be(entry: &Entry, before: &[u8], following: &[u8]) -> bool {
    let is_clean = |text: &[u8]| {
        let is_plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\n') && !b"\\&>".contains(byte);
        text.iter().all(is_plain) && !text.windows(2).any(|pair| pair == b"  ")
    };
    let message = entry.message;
    if !message.counts_in_debugging && is_debugging(before) {
        return false;
    }
    let goes_on = message.block || following.len() <= "\n".len();
    let lacks_then = (entry.then())
        .is_some_and(|then| !goes_on && !then.is_match(following) && is_clean(following));
    let lacks_after =
        || (entry.after()).is_some_and(|after| !after.is_match(before) && is_clean(before));
    !lacks_then && (message.block || !lacks_after())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_is_too_short_to_be_found_in_a_long_log() {
        let entries = ENTRIES.iter().filter(|entry| matters_anywhere(entry));
        let texts = entries.flat_map(|entry| entry.message.text.split('|'));
        let short: Vec<&str> = texts.filter(|text| text.len() < SHORTEST).collect();
        // These stand beside "Bus error" or "signal 7", an errno, and "pintop: ".
        assert_eq!(short, ["SIGBUS", "mlock", "error["]);
    }
}
