//! Finds the messages in clean text, and tallies them.

use std::{cmp::Reverse, ops::Range, sync::LazyLock};

use memchr::memmem;
use pintop_core::{
    evidence::{Errno, ReadFrom},
    stacks::message::{Fact, Role},
};
use regex::bytes::{Captures, Regex};

use crate::{
    calls,
    catalog::{ENTRIES, Entry, regex},
    clean::Text,
    prefix::{Speaker, number, opens_message},
    statement::{self, Rest, field, name_at},
    tally::{Key, Place, Process, Sighting, Tally, hash},
    texts::{Hit, Texts},
};

/// How far a message's patterns look, on either side of its text.
const REACH: usize = 400;
/// The length of Open MPI's longest block of help.
const BLOCK: usize = 1300;
const LONGEST_QUOTE: usize = 200;

/// The part of a file that a text is from.
#[derive(Clone, Copy, Default)]
pub struct FilePart {
    pub file: usize,
    /// The rank that its name gives.
    pub rank: Option<u32>,
    /// Of the part that is being read.
    pub offset: u64,
}

/// A message whose text and patterns all match.
struct Match<'a> {
    index: usize,
    entry: &'static Entry,
    text: &'a Text,
    line: usize,
    start: usize,
    /// The end of its text.
    stem: usize,
    /// The end of its pattern.
    end: usize,
    captures: [Option<Captures<'a>>; 2],
}

/// Tallies the messages that begin within `own`; the text around it is their context.
pub fn messages(text: &Text, own: Range<usize>, texts: Texts, source: FilePart, tally: &mut Tally) {
    // What begins just before `own` is another part's to count, but may swallow what begins inside.
    let searched = own.start.saturating_sub(REACH)..text.bytes.len().min(own.end + 80);
    let hits = texts
        .find(&text.bytes, searched)
        .into_iter()
        .take_while(|hit| hit.start < own.end);
    let (mut line, mut taken, mut elsewhere) = (0, 0, Tally::default());
    for Hit {
        start,
        end: Reverse(stem),
        entry: index,
    } in hits
    {
        let entry = &ENTRIES[index];
        let is_error = !matches!(entry.message.role, Role::Fact(_) | Role::Sign(_));
        // One statement is one error, though a second text may lie within it.
        if start < if is_error { taken } else { own.start } {
            continue;
        }
        while text.end_of(line) <= start {
            line += 1;
        }
        let Some(found) = Match::new(index, text, line, start..stem) else {
            continue;
        };
        let offset = source.offset + start.saturating_sub(own.start) as u64;
        let place = Place {
            file: source.file,
            line: text.lines[line].number,
            offset,
        };
        let tally = if start < own.start {
            &mut elsewhere
        } else {
            &mut *tally
        };
        match entry.message.role {
            Role::Fact(fact) => found.fact(fact, place, tally),
            _ if is_error => {
                taken = taken.max(
                    found
                        .error(place, source, taken.min(start), tally)
                        .unwrap_or(0),
                )
            }
            _ => drop(found.error(place, source, 0, tally)),
        }
    }
}

impl<'a> Match<'a> {
    fn new(index: usize, text: &'a Text, line: usize, at: Range<usize>) -> Option<Self> {
        let entry = &ENTRIES[index];
        let (mut end, mut captures) = (at.end, [None, None]);
        if let Some(then) = entry.then() {
            let following = &text.bytes[at.end..text.bytes.len().min(at.end + REACH)];
            end += then.find(following)?.end();
            captures[0] = (then.captures_len() > 1)
                .then(|| then.captures(following))
                .flatten();
        }
        if let Some(after) = entry.after() {
            captures[1] =
                Some(after.captures(&text.bytes[at.start.saturating_sub(REACH / 2)..at.start])?);
        }
        Some(Self {
            index,
            entry,
            text,
            line,
            start: at.start,
            stem: at.end,
            end,
            captures,
        })
    }

    fn group(&self, name: &str) -> Option<&'a [u8]> {
        self.captures
            .iter()
            .flatten()
            .find_map(|captures| captures.name(name))
            .map(|group| group.as_bytes())
    }

    /// The line and place where the statement begins: at its call, if that is named before its
    /// text.
    fn beginning(&self) -> (usize, usize) {
        let call = self.captures[1]
            .as_ref()
            .and_then(|before| before.name("call"));
        let start = call.map_or(self.start, |call| {
            self.start.saturating_sub(REACH / 2) + call.start()
        });
        let later = self.text.lines[..=self.line]
            .iter()
            .rev()
            .take_while(|line| line.start > start);
        (self.line.saturating_sub(later.count()), start)
    }

    fn quote(&self, from: usize, to: usize) -> String {
        let begins_a_word = |at: &usize| *at == from || self.text.bytes[at - 1] == b' ';
        let earliest = from.max(self.start.saturating_sub(LONGEST_QUOTE / 2));
        let from = (earliest..self.start)
            .find(begins_a_word)
            .unwrap_or(earliest);
        let mut quote = string(self.text.bytes[from..to.min(from + LONGEST_QUOTE)].trim_ascii());
        quote += if to > from + LONGEST_QUOTE { "..." } else { "" };
        quote
    }

    fn fact(&self, fact: Fact, place: Place, tally: &mut Tally) {
        let bytes = &self.text.bytes;
        let name = match fact {
            Fact::Mca => self.group("name").unwrap_or_default(),
            Fact::Launch | Fact::Device | Fact::Parameter | Fact::Capability | Fact::Variable => {
                name_at(&bytes[self.start..]).as_bytes()
            }
            _ => b"",
        };
        let within_a_name = self.start > 0 && bytes[self.start - 1] == b'_';
        if fact == Fact::Device && !statement::is_device(name_at(name))
            || fact == Fact::Parameter && within_a_name
        {
            return;
        }
        let before = &bytes[self.start.saturating_sub(2 * REACH)..self.start];
        let read_from = match fact {
            Fact::Memlock(_, Some(read_from)) | Fact::Nofile(Some(read_from)) => read_from,
            Fact::Memlock(..) | Fact::Nofile(_) if self.text.lines[self.line].rank.is_some() => {
                ReadFrom::Rank
            }
            Fact::Memlock(..) | Fact::Nofile(_) => read_from(
                before,
                self.group("hard").is_some(),
                &bytes[self.start..self.stem],
            ),
            _ => ReadFrom::default(),
        };
        let device = match fact {
            Fact::Capability => {
                memmem::rfind(before, b"hca_id: ").map(|at| name_at(&before[at + 8..]).as_bytes())
            }
            _ => self.group("device"),
        };
        let (value, hard) = (self.group("value").unwrap_or_default(), self.group("hard"));

        let variant = hash((name, value, hard, device, read_from as u8));
        let key = Key {
            entry: self.index,
            variant,
            errno: None,
            quiet: false,
        };
        tally.add(key, (None, place), 0, || Sighting {
            place,
            quote: self.quote(self.start, self.end),
            stack: self.entry.stack,
            device: device.map(string),
            name: string(name),
            value: string(value),
            hard: hard.map(string),
            read_from,
            ..Sighting::default()
        });
    }

    /// The fields of a help block, up to the dashes that close it.
    fn block(&self) -> &'a [u8] {
        let reach = if self.entry.message.block { BLOCK } else { 0 };
        until_next_message(&self.text.bytes[self.end..self.text.bytes.len().min(self.end + reach)])
    }

    /// Tallies an error or a sign, and gives the end of its statement; `None` if it is none after
    /// all.
    fn error(
        &self,
        place: Place,
        source: FilePart,
        floor: usize,
        tally: &mut Tally,
    ) -> Option<usize> {
        let (bytes, message, block) = (&self.text.bytes, self.entry.message, self.block());
        let named = field(block, &["Function: "])
            .or(self.group("call"))
            .map(name_at);
        let named = named
            .filter(|name| calls::makes(name).is_some() || message.errno == Some(Errno::EMFILE));
        let (call, from) = match message.role {
            Role::Names => {
                let name = name_at(&bytes[self.start..]);
                calls::makes(name)?;
                (name, self.start + name.len())
            }
            Role::Fails(call) | Role::Implies(call) => (named.unwrap_or(call), self.end),
            _ => ("", self.end),
        };
        let whole_rest = || match message.role {
            Role::Names | Role::Fails(_) | Role::Implies(_) if message.errno.is_none() => {
                Rest::after(self.text, self.line, from)
            }
            _ => Rest {
                end: from,
                ..Rest::default()
            },
        };
        // What follows a message that only implies a call matters to its quote alone, unless it is
        // a format string.
        let may_be_source =
            || memchr::memchr(b'%', &bytes[from..bytes.len().min(from + REACH)]).is_some();
        let rest = if !matches!(message.role, Role::Implies(_)) || may_be_source() {
            whole_rest()
        } else {
            Rest::default()
        };
        if rest.is_source
            || matches!(message.role, Role::Names) && !self.names_a_failure(from, rest)
        {
            return None;
        }
        let stated = || {
            field(block, &["Error: "])
                .or(self.group("errno"))
                .and_then(statement::errno_in)
        };
        let errno = match message.role {
            Role::Names | Role::Fails(_) => message.errno.or(rest.errno).or_else(stated),
            _ => None,
        };
        let more = self.group("more").and_then(number).unwrap_or(0);
        let (line, start) = self.beginning();
        let mut speaker = Speaker::before(self.text, line, start, floor);
        if let Some(host) =
            field(block, &["Local host: ", "Local Host: ", " Host: "]).or(self.group("host"))
        {
            speaker.host = host.split(|byte| *byte == b' ').next().unwrap_or_default();
        }
        speaker.host = &speaker.host[..speaker.host.len().min(100)];
        speaker.rank = self
            .group("rank")
            .and_then(number)
            .or(speaker.rank)
            .or(source.rank);
        if more > 0 {
            // The prefix is the launcher's.
            speaker = Speaker {
                start: speaker.start,
                ..Speaker::default()
            };
        }
        let process = || Process {
            host: (!speaker.host.is_empty()).then(|| short_host(speaker.host)),
            pid: speaker.pid,
            rank: speaker.rank,
            time: speaker.time,
        };
        let key = Key {
            entry: self.index,
            variant: hash(call),
            errno,
            quiet: speaker.quiet,
        };
        tally.add(key, (speaker.time, place), more, || {
            let rest = whole_rest();
            let line_end = self.text.end_of(self.line).max(rest.end);
            // The search for an errno reads on into the next line, which may be another message.
            let own_end = match rest.errno {
                Some(_) => line_end,
                None => (self.line..)
                    .map(|line| self.text.end_of(line))
                    .find(|end| *end >= self.stem)
                    .unwrap_or(line_end),
            };
            let tail = until_next_message(&bytes[rest.end..line_end.min(rest.end + REACH)]);
            let whole = &bytes[speaker.start..if line_end - rest.end < 100 {
                line_end
            } else {
                rest.end
            }];
            Sighting {
                place,
                quote: self.quote(speaker.start, own_end.min(rest.end + tail.len())),
                process: process(),
                stack: self.entry.stack.or(speaker.stack),
                device: statement::device_in(whole)
                    .or_else(|| statement::device_in(field(block, &["evice: "])?)),
                name: calls::usual_name(call).to_ascii_lowercase(),
                request: calls::makes(call)
                    .map(|makes| statement::request(whole, makes))
                    .unwrap_or_default(),
                ..Sighting::default()
            }
        });
        if !speaker.host.is_empty() || speaker.pid.or(speaker.rank).is_some() {
            tally.said_by(
                key,
                hash((speaker.host, speaker.pid, speaker.rank)),
                process,
            );
        }
        // A block's `Function:` field is not a second failure.
        let function =
            field(block, &["Function: "]).map(|value| self.end + block.len() - value.len() + 1);
        Some(if errno.is_some() { rest.end } else { from }.max(function.unwrap_or(0)))
    }

    /// Whether the words around a function's name say that it failed.
    fn names_a_failure(&self, name_end: usize, rest: Rest) -> bool {
        static LEAD: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"(?:fail(?:ed|ure)?|unable|error|cannot|could ?n.?t)(?: (?:to|in|on|from|calling|call|at|for))*:? $",
            )
        });
        let bytes = &self.text.bytes;
        // A frame of a backtrace, or a file.
        if matches!(
            bytes.get(name_end..name_end + 2),
            Some([b'+', _] | [b'.', b'c' | b'h'])
        ) {
            return false;
        }
        let from = self
            .start
            .saturating_sub(32)
            .max(self.text.lines[self.line].start);
        rest.failed || rest.errno.is_some() || LEAD.is_match(&bytes[from..self.start])
    }
}

fn until_next_message(bytes: &[u8]) -> &[u8] {
    let opens = |gap: &usize| {
        opens_message(
            bytes[gap + 1..]
                .split(|byte| *byte == b' ')
                .next()
                .unwrap_or_default(),
        )
    };
    &bytes[..memchr::memchr_iter(b' ', bytes)
        .find(opens)
        .unwrap_or(bytes.len())]
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Libraries differ on whether they print a host's domain.
fn short_host(host: &[u8]) -> String {
    let is_address = host.first().is_some_and(u8::is_ascii_digit);
    string(
        host.split(|byte| *byte == b'.' && !is_address)
            .next()
            .unwrap_or(host),
    )
}

/// Whose limit a pasted one is, by the command before it. A process that nothing names counts as a
/// shell.
fn read_from(before: &[u8], of_a_process: bool, own: &[u8]) -> ReadFrom {
    static LAUNCHED: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"\b(?:srun|mpirun|mpiexec|aprun|jsrun)\S*(?: -\S+(?: [^-\s./]\S*)?)* (?:\S*sh -l?c ["']?(?:\w+; ?)?ulimit|(?:cat|grep) [^$#]*/proc/self/limits)[^$#]*$"#,
        )
    });
    static DAEMON: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"\b(?:slurmd|slurmstepd|pbs_mom|sge_execd|sbatchd|containerd|dockerd)\b")
    });
    match () {
        _ if LAUNCHED.is_match(&[before, own].concat()) => ReadFrom::Rank,
        _ if of_a_process
            && DAEMON.is_match(before)
            && memmem::find(before, b"/proc/self").is_none() =>
        {
            ReadFrom::Daemon
        }
        _ => ReadFrom::Shell,
    }
}
