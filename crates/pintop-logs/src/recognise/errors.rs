//! Errors and signs: whether the words report one, who printed it, and what it says.

use std::sync::LazyLock;

use memchr::memmem;
use pintop_core::{
    evidence::{CallKind, Completion, Errno, Strength},
    log::{OwnHeadline, Position, Sighting},
    mark::Mark,
    stacks::message::Role,
};
use regex::bytes::Regex;

use super::waits;
use crate::{
    calls, completion,
    earliest::When,
    matched::{Match, PATTERN_BYTES, until_next_message},
    prefix::Prefix,
    request,
    statement::{self, Rest, field},
    tally::{Key, Tally, hash},
    words::{device_in, is_device, may_be_a_host, name_at, number, regex, string},
};

const MAX_HOST_BYTES: usize = 100;
/// The most that words such as `failed to call` take before a name.
const MAX_LEAD_BYTES: usize = 32;
/// How far before a call's name its errno may stand.
const ERRNO_BEFORE: usize = 80;
/// How far before a message its library's name may stand, on a line that was wrapped.
const NAME_BEFORE: usize = 40;
/// What is left of a line after its errno is part of the message up to this length.
const MAX_TAIL_BYTES: usize = 200;

/// A match that reports something that happened: an error, a sign or a warning.
pub struct Event<'a> {
    found: &'a Match<'a>,
    /// Empty for a message that is about no call.
    call: &'a str,
    errno: Option<Errno>,
    completion: Option<Completion>,
    /// Where the words after its text or its call begin.
    from: usize,
    rest: Rest,
    prefix: Prefix<'a>,
    /// Further processes that a launcher says printed it.
    more: u64,
}

impl<'a> Event<'a> {
    /// `None` if the words report no event. Its prefix lies after `floor`.
    pub fn read(
        found: &'a Match<'a>,
        floor: usize,
        rank_of_file: Option<u32>,
        is_marked: bool,
    ) -> Option<Self> {
        let (bytes, message) = (&found.text.bytes, found.entry.message);
        let named = field(found.block(), &["Function: "])
            .or(found.group("call"))
            .map(name_at);
        let named = named
            .filter(|name| calls::makes(name).is_some() || message.errno == Some(Errno::EMFILE));
        let call = match message.role {
            Role::Names => calls::named_at(&bytes[found.start..])?,
            Role::Fails(call) | Role::Implies(call) => named.unwrap_or(call),
            Role::Transfer => "ibv_poll_cq",
            _ => "",
        };
        let from = match message.role {
            Role::Names => found.start + call.len(),
            _ => found.end,
        };
        let mut error = Self {
            found,
            call,
            errno: None,
            completion: None,
            from,
            rest: Rest {
                end: from,
                ..Rest::default()
            },
            prefix: Prefix::default(),
            more: found.group("more").and_then(number).unwrap_or(0),
        };
        // What follows a message that only implies a call matters to its quote alone, unless it is
        // a format string.
        let may_be_source =
            || memchr::memchr(b'%', &bytes[from..bytes.len().min(from + PATTERN_BYTES)]).is_some();
        if !matches!(message.role, Role::Implies(_)) || may_be_source() {
            error.rest = error.whole_rest();
        }
        error.errno = error.find_errno();
        if error.rest.is_source || matches!(message.role, Role::Names) && !error.names_a_failure() {
            return None;
        }
        error.prefix = error.find_prefix(floor, rank_of_file);
        if calls::makes(call) == Some(CallKind::Transfer) {
            error.completion = completion::read(error.words_of_a_transfer());
            error.errno = None;
        }
        error.is_an_event(is_marked).then_some(error)
    }

    /// Where its statement ends.
    pub fn end(&self) -> usize {
        let block = self.found.block();
        // A block's `Function:` field is not a second failure.
        let function =
            field(block, &["Function: "]).map(|it| self.found.end + block.len() - it.len() + 1);
        let own = match (self.errno, self.completion) {
            (Some(_), _) => self.rest.end,
            // The status's name is not a second failure either.
            (_, Some(_)) => self
                .found
                .text
                .end_of(self.found.line)
                .min(self.found.start + self.words_of_a_transfer().len()),
            _ => self.from,
        };
        own.max(function.unwrap_or(0))
    }

    fn whole_rest(&self) -> Rest {
        let message = self.found.entry.message;
        match message.role {
            Role::Names | Role::Fails(_) | Role::Implies(_) if message.errno.is_none() => {
                Rest::after(self.found.text, self.found.line, self.from)
            }
            _ => Rest {
                end: self.from,
                ..Rest::default()
            },
        }
    }

    fn words_of_a_transfer(&self) -> &'a [u8] {
        let bytes = &self.found.text.bytes;
        let following = &bytes[self.from..bytes.len().min(self.from + PATTERN_BYTES)];
        let length = until_next_message(following).len();
        &bytes[self.found.start..self.from + length]
    }

    fn find_errno(&self) -> Option<Errno> {
        // GASNet's `error 12 (Cannot allocate memory) from CALL`, and NVSHMEM's `status: 110 CALL`.
        static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"(?:\berr(?:or|no)[ =]-?(\d+)(?: \([^)]*\))? (?:from|in|calling|when calling)|non-zero status: (1[1-9]|[2-9]\d|1\d\d)) $",
            )
        });
        let (found, message) = (self.found, self.found.entry.message);
        if !matches!(message.role, Role::Names | Role::Fails(_)) {
            return None;
        }
        let stated =
            || statement::errno_in(field(found.block(), &["Error: "]).or(found.group("errno"))?);
        let before = || {
            let earlier = BEFORE.captures(
                &found.text.bytes[found.start.saturating_sub(ERRNO_BEFORE)..found.start],
            )?;
            number(earlier.get(1).or(earlier.get(2))?.as_bytes())
                .filter(|it| *it > 0)
                .map(Errno)
        };
        message
            .errno
            .or(self.rest.errno)
            .or_else(stated)
            .or_else(before)
    }

    fn find_prefix(&self, floor: usize, rank_of_file: Option<u32>) -> Prefix<'a> {
        let (found, start) = (self.found, self.found.beginning());
        let mut prefix = Prefix::before(found.text, found.line_of(start), start, floor);
        if self.more > 0 {
            // The launcher counted these processes, so the prefix names none of them.
            return Prefix {
                start: prefix.start,
                ..Prefix::default()
            };
        }
        let in_block = field(found.block(), &["Local host: ", "Local Host: ", " Host: "]);
        if let Some(host) = in_block.or(found.group("host")) {
            let host = host.split(|byte| *byte == b' ').next().unwrap_or_default();
            let is_a_host = may_be_a_host(host) && host != b"the" && !is_device(name_at(host));
            // The pid is of the launcher, which may be on another host.
            prefix.pid = prefix.pid.filter(|_| prefix.host == host);
            prefix.host = if is_a_host { host } else { b"" };
        }
        prefix.host = &prefix.host[..prefix.host.len().min(MAX_HOST_BYTES)];
        let stated = || {
            let own = &found.text.bytes[self.from..self.rest.end.max(self.from)];
            number(name_at(field(own, &["failed in rank ", "failed on rank "])?).as_bytes())
        };
        let named = found.group("rank").and_then(number);
        let named = match found.entry.message.role {
            Role::Wait(_) => waits::rank(found),
            _ => named,
        };
        prefix.rank = named.or(prefix.rank).or_else(stated).or(rank_of_file);
        // At this level UCX also tells of queries that a device does not answer.
        let is_a_query = calls::makes(self.call) == Some(CallKind::Other);
        prefix.is_debugging |=
            is_a_query && found.context(found.end).before.ends_with(b"UCX DIAG ");
        prefix.is_debugging &= !found.entry.message.counts_in_debugging;
        prefix
    }

    /// Whether the words around a function's name say that it failed.
    fn names_a_failure(&self) -> bool {
        static LEAD: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"(?:fail(?:ed|ure)?|unable|error|cannot|could ?n.?t)(?: (?:to|in|on|from|calling|call|at|for))*:? $",
            )
        });
        let before = self.found.context(self.from).before;
        let lead = &before[before.len().saturating_sub(MAX_LEAD_BYTES)..];
        // libfabric's prefix ends in the function that logs: `::core:core:fi_getinfo_():1590<info>`.
        let is_in_a_prefix = before.ends_with(b":")
            && matches!(
                self.found.text.bytes[self.from..],
                [b'(', b')', b':', b'0'..=b'9', ..]
            );
        // The filter passes over a name with no such word near it, so it must not count here.
        let near = self.found.start.saturating_sub(ERRNO_BEFORE)..self.rest.end + MAX_LEAD_BYTES;
        let bytes = &self.found.text.bytes;
        !is_in_a_prefix
            && (self.rest.failed || self.errno.is_some() || LEAD.is_match(lead))
            && statement::next_word_of_failure(&bytes[near.start..near.end.min(bytes.len())])
                .is_some()
    }

    fn is_an_event(&self, is_marked: bool) -> bool {
        let (found, message) = (self.found, self.found.entry.message);
        let context = found.context(found.end);
        let line = &found.text.bytes[found.text.range_of(found.line)];
        if found.text.lines[found.line].is_own_output {
            return line.starts_with(b"call ") && !self.call.is_empty();
        }
        if message.needs_a_library
            && self.prefix.stack.is_none()
            && !context.names_a_library(
                &found.text.bytes[found.start.saturating_sub(NAME_BEFORE)..found.start],
            )
        {
            return false;
        }
        // No words cancel what a library has marked.
        let is_a_librarys = is_marked
            || self.prefix.stack.is_some() && self.prefix.pid.is_some() && !self.call.is_empty();
        let is_a_call = !self.call.is_empty() && message.errno.is_none();
        // In `can't open nic unit: 0` the zero is a unit's number, and no count.
        let may_be_a_count = !matches!(message.role, Role::Implies(_));
        // The colon in `failed: 0` is part of such a text, and begins the count.
        let has_the_colon =
            matches!(message.role, Role::Unknown) && found.text.bytes[found.text_end - 1] == b':';
        let name_end = found.text_end - usize::from(has_the_colon);
        let is_absent = || may_be_a_count && found.context(name_end).did_not_happen();
        let is_a_mention = || {
            !is_a_librarys
                && (context.is_a_script() || context.is_only_a_mention(is_a_call) || is_absent())
        };
        let earlier = &found.text.bytes[found.start.saturating_sub(MAX_LEAD_BYTES)..found.start];
        match message.role {
            Role::Unknown if self.prefix.is_debugging || context.says_it_goes_on() => false,
            Role::Unknown => {
                let start = context.before.len();
                let near = &line
                    [start.saturating_sub(MAX_TAIL_BYTES)..line.len().min(start + MAX_TAIL_BYTES)];
                context.is_about_rdma(near) && !is_a_mention()
            }
            _ if self.errno.is_none() && context.is_a_condition() => false,
            _ if message.is_a_signal && !context.reports_a_signal(earlier) => false,
            _ => !is_a_mention(),
        }
    }

    /// Whether strace shows that the next such call succeeded.
    fn was_tried_again(&self) -> bool {
        let bytes = &self.found.text.bytes;
        let mut results = memmem::find_iter(
            &bytes[self.from..bytes.len().min(self.from + 2 * PATTERN_BYTES)],
            b") = ",
        )
        .map(|at| self.from + at);
        let Some(failed) = results
            .next()
            .filter(|at| bytes[*at..].starts_with(b") = -1 E"))
        else {
            return false;
        };
        let again = memmem::find(&bytes[failed..], format!(" {}(", self.call).as_bytes());
        let result = again.and_then(|again| results.find(|at| *at > failed + again));
        result.is_some_and(|at| bytes.get(at + ") = ".len()).is_some_and(u8::is_ascii_digit))
    }

    /// Tells apart the layers that log one failure: by the spelling, and by the word before.
    fn wording(&self) -> u64 {
        let found = self.found;
        let own = &found.text.bytes[self.prefix.start.min(found.start)..found.start];
        let word = own.trim_ascii_end().rsplit(|byte| *byte == b' ').next();
        let word = word.filter(|word| !word.iter().any(u8::is_ascii_digit) && !word.is_empty());
        // With a bounded number of them, wordings cannot crowd out other calls and errnos.
        const MAX_WORDINGS: u64 = 13;
        hash((&found.text.bytes[found.start..found.text_end], word)) % MAX_WORDINGS
    }

    pub fn tally(&self, place: Position, mark: impl FnOnce() -> Option<Mark>, tally: &mut Tally) {
        let (found, prefix) = (self.found, self.prefix);
        let goes_on = match found.entry.message.role {
            Role::Fault(_) => {
                found.entry.message.is_outside_rdma && found.context(self.from).says_it_recovers()
            }
            _ => {
                !self.call.is_empty()
                    && found.text.end_of(found.line) > self.rest.end + 1
                    && (found.context(self.from).says_it_goes_on() || self.was_tried_again())
            }
        };
        let wording = (!self.call.is_empty() && prefix.stack.is_none()).then(|| self.wording());
        let verdict = matches!(found.entry.message.role, Role::Verdict { .. })
            .then(|| (found.group("name"), found.group("value")));
        let wait = match found.entry.message.role {
            Role::Wait(stall) => Some(Box::new(waits::read(found, stall))),
            _ => None,
        };
        let key = Key {
            entry: found.index,
            variant: hash((
                self.call,
                self.completion.map(|it| it.status),
                goes_on,
                wording,
                verdict,
                &wait,
            )),
            errno: self.errno,
            is_debugging: prefix.is_debugging,
        };
        let when = When {
            time: prefix.time,
            place,
        };
        tally.add(key, when, self.more, || Sighting {
            place,
            survived: goes_on,
            mark: mark(),
            wait,
            ..self.in_full()
        });
        tally.printed_by(key, &prefix);
    }

    fn in_full(&self) -> Sighting {
        let (found, text, rest) = (self.found, self.found.text, self.whole_rest());
        let line_end = text.end_of(found.line).max(rest.end);
        // The search for an errno reads on into the next line, which may be another message.
        let own_end = match rest.errno {
            Some(_) => line_end,
            None => (found.line..)
                .map(|line| text.end_of(line))
                .find(|end| *end >= found.text_end)
                .unwrap_or(line_end),
        };
        let tail =
            until_next_message(&text.bytes[rest.end..line_end.min(rest.end + PATTERN_BYTES)]);
        let end = if tail.len() < MAX_TAIL_BYTES {
            rest.end + tail.len()
        } else {
            rest.end
        };
        let whole = &text.bytes[self.prefix.start..end];
        let makes = calls::makes(self.call);
        let mut request = makes
            .map(|makes| request::read(whole, makes))
            .unwrap_or_default();
        // A failed completion's length is garbage.
        request.length = request.length.filter(|_| makes != Some(CallKind::Transfer));
        request.dmabuf = self.call.contains("dmabuf");
        Sighting {
            quote: found.quote(self.prefix.start, own_end.min(rest.end + tail.len())),
            speaker: self.prefix.speaker(),
            stack: found.entry.stack.or(self.prefix.stack),
            device: device_in(whole).or_else(|| device_in(field(found.block(), &["evice: "])?)),
            name: calls::usual_name(self.call).to_ascii_lowercase(),
            makes: makes.unwrap_or(CallKind::Descriptor),
            request,
            completion: self.completion,
            verdict: own_verdict(found),
            ..Sighting::default()
        }
    }
}

fn own_verdict(found: &Match) -> Option<OwnHeadline> {
    Some(OwnHeadline {
        cause: string(found.group("name")?).parse().ok()?,
        strength: match found.group("value")? {
            b"confirmed" => Strength::Proves,
            b"likely" => Strength::Suggests,
            _ => Strength::Hints,
        },
    })
}
