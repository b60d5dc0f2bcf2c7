//! Lines that a library marks as errors or warnings, whatever they say.

use std::{ops::Range, sync::LazyLock};

use pintop_core::{
    log::{Position, Sighting},
    mark::{Layer, Level, Mark, Reporter},
    stacks::StackId,
};
use regex::bytes::Regex;

use crate::{
    context::Context,
    earliest::When,
    layer,
    matched::{Match, PATTERN_BYTES, until_next_message},
    prefix::{Prefix, opens_message},
    tally::{Key, Tally, hash},
    words::{device_in, regex},
};

/// The letters at a message's start by which it is told from others.
const WORDING_LETTERS: usize = 32;

/// How much of a wrapped message may come between its first line and its known words.
const MAX_WRAPPED_BYTES: usize = 80;

pub struct Marked<'a> {
    pub found: Match<'a>,
    mark: Mark,
    prefix: Prefix<'a>,
    /// The message, in the text.
    pub message: Range<usize>,
    /// Where the marked text ends: with the line, or after the line that closes a block.
    pub end: usize,
    /// A row of the tables has matched within it.
    pub is_known: bool,
}

impl<'a> Marked<'a> {
    /// `None` if the text is no mark here.
    pub fn read(found: Match<'a>, mut mark: Mark, rank_of_file: Option<u32>) -> Option<Self> {
        let (text, row) = (found.text, found.entry.message);
        let spelt = &text.bytes[found.start..found.text_end];
        let is_in_its_case = row.text.split('|').any(|it| it.as_bytes() == spelt);
        if !is_in_its_case || text.lines[found.line].is_own_output {
            return None;
        }
        let is_a_tag = spelt.ends_with(b" ");
        let at = if is_a_tag && !row.block {
            found.text_end
        } else {
            found.start
        };
        let mut prefix = Prefix::before(text, found.line, at, 0);
        prefix.rank = prefix.rank.or(rank_of_file);
        let start = if is_a_tag {
            found.text_end
        } else {
            let word = text.bytes[..prefix.start]
                .iter()
                .rposition(|byte| *byte == b' ');
            word.map_or(0, |gap| gap + 1)
        };
        // A tag that ends its line has its message on the next.
        let last_line = (found.line..text.lines.len())
            .find(|line| text.end_of(*line) > found.text_end + usize::from(spelt.ends_with(b":")));
        let line_end = text.end_of(last_line.unwrap_or(found.line));
        let (length, end) = match row.block {
            true => {
                let end;
                (end, mark.level) = block(&found)?;
                (found.block().len(), end)
            }
            false if line_end - found.text_end < PATTERN_BYTES => {
                (line_end - found.text_end, line_end)
            }
            // So long a line may be many that lost their line breaks.
            false => {
                let rest =
                    &text.bytes[found.text_end..line_end.min(found.text_end + 4 * PATTERN_BYTES)];
                let length = until_next_message(rest).len();
                (length, found.text_end + length)
            }
        };
        let stack = (mark.reporter == Reporter::Mpich)
            .then(|| error_stack(&found))
            .flatten();
        let (message, end) = stack.unwrap_or((start..found.text_end + length, end));
        let marked = Self {
            message,
            found,
            mark,
            prefix,
            end,
            is_known: false,
        };
        marked.is_an_event().then_some(marked)
    }

    fn words(&self) -> &'a [u8] {
        self.found.text.bytes[self.message.clone()].trim_ascii()
    }

    /// Whether a library printed it, with its pid.
    pub fn is_of_a_process(&self) -> bool {
        self.prefix.stack.is_some() && self.prefix.pid.is_some()
    }

    /// An exception, which may only pass on the words of a library.
    fn is_an_exception(&self) -> bool {
        matches!(self.mark.reporter, Reporter::Program | Reporter::Pytorch)
    }

    /// Whether the other mark is among this one's words.
    pub fn holds(&self, other: &Self) -> bool {
        other.found.start < self.message.end && other.found.index != self.found.index
    }

    /// Of two marks in one message, the one that tells more.
    pub fn or_inner(self, inner: Self) -> Self {
        match self.is_an_exception() || self.mark.level < inner.mark.level {
            true => Self {
                is_known: self.is_known && self.mark.level >= inner.mark.level,
                ..inner
            },
            false => self,
        }
    }

    /// Whether a message that begins here, on a later line, may be this one's rest. Mail and
    /// terminals wrap lines, and then no prefix stands between the two.
    pub fn may_go_on_to(&self, start: usize) -> bool {
        let between = self
            .found
            .text
            .bytes
            .get(self.end - 1..start)
            .unwrap_or_default();
        between.len() < MAX_WRAPPED_BYTES && until_next_message(between).len() == between.len()
    }

    /// Keeps it from outranking a known message that may be its own rest.
    pub fn give_way(&mut self) {
        self.mark.level = self.mark.level.min(Level::Secondary);
    }

    fn is_an_event(&self) -> bool {
        // What PyTorch prints next when NCCL has no last error.
        static NEXT: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"^(?:$|Exception raised|Traceback|Unknown NCCL Error|frame #|terminate called|what\(\))",
            )
        });
        let (found, words) = (&self.found, self.words());
        let context = found.context(found.end);
        let is_on_the_next_line = self.message.start >= found.text.end_of(found.line);
        if is_on_the_next_line && self.mark.reporter == Reporter::Nccl {
            let first = words.split(|byte| *byte == b' ').next().unwrap_or_default();
            if NEXT.is_match(words) || opens_message(first) {
                return false;
            }
        }
        match self.mark.reporter {
            _ if self.prefix.is_debugging => false,
            _ if self.is_of_a_process() => true,
            // An exception is the first word of its line, perhaps with its module.
            Reporter::Program if self.mark.layer == Some(Layer::Program) => {
                (context.before.iter()).all(|it| it.is_ascii_alphanumeric() || b"._".contains(it))
            }
            _ => !context.is_a_script() && !context.is_only_a_mention(true),
        }
    }

    /// The mark, with the level and the layer that this line's words give it.
    pub fn in_full(&self) -> Mark {
        static CALLS_ITSELF_A_WARNING: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"^(?:\[\S+ )?(?:warning|note)\b|\bis (?:only |just )?a warning|\bwill continue\b|willRetry=1",
            )
        });
        static ENDS_THE_JOB: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"\b(?:will|must|going to) (?:now |likely )?(?:abort|exit|terminate)|\baborting\b",
            )
        });
        let (words, before) = (self.words(), self.found.context(self.found.end).before);
        let context = Context {
            before: b"",
            following: words,
        };
        let goes_on = CALLS_ITSELF_A_WARNING.is_match(words) || context.says_it_goes_on();
        let source = &self.found.text.bytes[self.found.start - before.len()..self.found.text_end];
        Mark {
            level: match goes_on && !self.is_an_exception() && !ENDS_THE_JOB.is_match(words) {
                true => Level::Warning,
                false => self.mark.level,
            },
            layer: layer::of(source, words, self.mark.layer),
            ..self.mark
        }
    }

    /// The line that its message begins on.
    fn line(&self) -> usize {
        let text = self.found.text;
        let mut later = self.found.line..text.lines.len();
        later
            .find(|line| text.end_of(*line) > self.message.start)
            .unwrap_or(self.found.line)
    }

    /// Counts it as an unknown message.
    pub fn tally(&self, place: Position, tally: &mut Tally) {
        let words = self.words().split(|byte| *byte == b' ');
        let plain = words.filter(|word| !word.iter().any(u8::is_ascii_digit));
        let wording = Vec::from_iter(plain.flatten().take(WORDING_LETTERS));
        let key = Key {
            entry: self.found.index,
            variant: hash(wording),
            errno: None,
            is_debugging: false,
        };
        let when = When {
            time: self.prefix.time,
            place,
        };
        let stack = match self.mark.reporter {
            Reporter::Nccl => Some(StackId::Nccl),
            Reporter::Nvshmem => Some(StackId::Nvshmem),
            _ => self.prefix.stack,
        };
        tally.add(key, when, 0, || Sighting {
            place: Position {
                line: self.found.text.lines[self.line()].number,
                ..place
            },
            quote: self.found.quote(self.message.start, self.message.end),
            speaker: self.prefix.speaker(),
            stack,
            mark: Some(self.in_full()),
            device: device_in(self.words()),
            ..Sighting::default()
        });
        tally.printed_by(key, &self.prefix);
    }
}

/// MPICH lists the functions that an error passed through, the outermost first. This is the last
/// line that says anything, and the end of the list.
fn error_stack(found: &Match) -> Option<(Range<usize>, usize)> {
    static FRAME: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^(?:\w+\(\d+\)|\(unknown\)\(\))\.*: "));
    let text = found.text;
    let lines = (found.line + 1..text.lines.len()).map(|line| text.range_of(line));
    let frames = lines.map_while(|line| {
        Some(line.start + FRAME.find(&text.bytes[line.clone()])?.end()..line.end)
    });
    let frames = Vec::from_iter(frames);
    Some((
        frames.iter().rfind(|it| !it.is_empty())?.clone(),
        frames.last()?.end,
    ))
}

/// Where the block ends that a line of dashes opens, and how grave it is. Programs draw such lines
/// too, around tables and titles, so only words of trouble make an error of it.
fn block(found: &Match) -> Option<(usize, Level)> {
    static SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"\b[a-z']+[,.:]? [a-z']+\b|\b[a-zA-Z']+ [a-z']+[.:] ";
        Regex::new(&format!(r"(?-u)^[^|=#+-].{{0,100}}?(?:{words})")).expect("the pattern is fixed")
    });
    static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
        let words = [
            r"Open (?:MPI|RTE|SHMEM)|\b(?:ORTE|OPAL|PRR?TE|PMIx|MCA|BTL|mpirun|prterun)\b|\b(?:Local host|Node): ",
            r"\bfail(?:ed|s|ure)\b|\berror(?::| occurred| while| in\b)|\ban error|unable|\bcan ?not\b|invalid|illegal|abort",
            r"\b(?:could|does|did|was|were|is|are) ?(?:not|n't)\b|\bun(?:known|supported|recogni|expected)|\bno \w+ (?:was|were|could)\b",
            r"conflict|missing|exceed|timed out|already|erroneous|\btoo (?:many|large|small)|\b(?:bigger|greater|larger|more \w+) than",
            r"\bplease (?:check|correct|revise|review|specify|choose|set|update|try)|\bonly one\b",
        ];
        regex(&words.join("|"))
    });
    let (bytes, block) = (&found.text.bytes, found.block());
    let is_whole = found.start == 0 || bytes[found.start - 1] != b'-';
    if !is_whole || !SENTENCE.is_match(block) {
        return None;
    }
    let end = found.end + block.len();
    let closing = bytes[end..]
        .iter()
        .skip(1)
        .take_while(|byte| **byte == b'-')
        .count();
    match TROUBLE.is_match(block) {
        true => Some((end + 1 + closing, Level::Error)),
        false => {
            (closing + 1 == found.end - found.start).then_some((end + 1 + closing, Level::Warning))
        }
    }
}
