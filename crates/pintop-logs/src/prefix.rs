//! Who printed a message, from what libraries put before it.

use pintop_core::{log::Speaker, stacks::StackId};

use crate::{
    text::{Text, tags},
    words::{
        is_clock, is_one_of, leading_number, looks_like_a_host, may_be_a_host, name_at, number,
        short_host, split,
    },
};

/// The words of a message's own that may stand between its prefix and the text that was found.
const MAX_OWN_WORDS: usize = 9;
/// A line up to this length is one message, however far from its prefix the text is.
const MAX_MESSAGE_BYTES: usize = 600;
/// Seconds since 1970 are above this, and the kernel's seconds since boot below.
const EPOCH_SECONDS: u64 = 1_000_000_000;
/// The levels of UCX and NCCL.
const DEBUGGING: &[&[u8]] = &[
    b"DEBUG", b"TRACE", b"INFO", b"REQ", b"DATA", b"ASYNC", b"FUNC", b"POLL",
];
const SERIOUS: &[&[u8]] = &[b"ERROR", b"WARN", b"DIAG", b"FATAL"];
/// libfabric's levels of debugging output.
const DEBUGGING_TAGS: &[&[u8]] = &[b"<info>", b"<debug>", b"<trace>"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Prefix<'a> {
    /// Empty if unknown.
    pub host: &'a [u8],
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    /// Seconds since 1970.
    pub time: Option<f64>,
    pub stack: Option<StackId>,
    /// It is a library's debugging output, which also has the calls that the library only tries.
    pub is_debugging: bool,
    /// Where the message's own words begin.
    pub start: usize,
}

impl<'a> Prefix<'a> {
    /// Reads the words before `at`, which is on `line`, from right to left and no further back than
    /// `floor`. It passes the start of a line only over words that belong to a prefix, as they
    /// do in a wrapped line.
    pub fn before(text: &'a Text, own: usize, at: usize, floor: usize) -> Self {
        let mut prefix = Self {
            start: at,
            ..Self::default()
        };
        let is_one_message = text.range_of(own).len() < MAX_MESSAGE_BYTES;
        let floor = floor.max(at.saturating_sub(MAX_MESSAGE_BYTES));
        let (mut line, mut end, mut words) = (own, at, 0);
        let (mut in_prefix, mut is_named, mut tagged) = (false, false, &text.lines[own]);
        loop {
            end -= usize::from(end > 0 && text.bytes[end - 1] == b' ');
            if end <= floor {
                break;
            }
            if end <= text.lines[line].start {
                let is_whole = tagged.rank.is_some()
                    || prefix.time.is_some()
                    || prefix.pid.is_some() && prefix.stack != Some(StackId::Ucx);
                if line == 0 || is_whole || own - line > 2 {
                    break;
                }
                line -= 1;
            }
            let gap = text.bytes[floor..end]
                .iter()
                .rposition(|byte| *byte == b' ');
            let start = gap.map_or(floor, |gap| floor + gap + 1);
            let (word, earlier) = (&text.bytes[start..end], &text.bytes[..start]);
            // What ends the line before is that line's, unless it has nothing else or a level
            // shows that it was wrapped.
            let may_name = line == own || in_prefix || start == text.lines[line].start;
            if may_name && prefix.identify(word, earlier, &text.bytes[end..]) {
                (in_prefix, is_named, tagged) = (true, true, &text.lines[line]);
            } else if is_named {
                break;
            } else if prefix.level(word, earlier, &text.bytes[end..]) {
                in_prefix = true;
            } else if !is_padding(word) {
                words += 1;
                if line != own || words > MAX_OWN_WORDS && !is_one_message {
                    break;
                }
                prefix.start = if in_prefix { prefix.start } else { start };
            } else if line == own && !in_prefix {
                prefix.start = start;
            }
            end = start;
        }
        prefix.rank = prefix.rank.or(tagged.rank);
        if prefix.host.is_empty() {
            prefix.host = text.host(tagged);
        }
        prefix
    }

    pub fn is_anonymous(&self) -> bool {
        self.host.is_empty() && self.pid.or(self.rank).is_none()
    }

    pub fn speaker(&self) -> Speaker {
        Speaker {
            host: (!self.host.is_empty()).then(|| short_host(self.host)),
            pid: self.pid,
            rank: self.rank,
            time: self.time,
        }
    }

    /// Only a library's own level counts. A script may log anything as `INFO`.
    fn level(&mut self, word: &[u8], earlier: &[u8], following: &[u8]) -> bool {
        let stack = match word {
            b"UCX" => StackId::Ucx,
            b"NCCL" | b"RCCL" => StackId::Nccl,
            _ => {
                let is_a_librarys = earlier.ends_with(b"UCX ") || earlier.ends_with(b"CCL ");
                return SERIOUS.contains(&word) || is_a_librarys && DEBUGGING.contains(&word);
            }
        };
        let level = name_at(following.trim_ascii_start()).as_bytes();
        let is_debugging = DEBUGGING.contains(&level);
        let is_a_prefix = is_debugging || SERIOUS.contains(&level);
        // Of two messages on a line, the nearer one's level counts.
        if is_a_prefix && self.stack.is_none() {
            (self.stack, self.is_debugging) = (Some(stack), is_debugging);
        }
        is_a_prefix
    }

    /// Takes the host, pid, rank or time that a word gives. A word that repeats what a word nearer to
    /// the message gave belongs to another message.
    fn identify(&mut self, word: &'a [u8], earlier: &[u8], following: &[u8]) -> bool {
        if !word.iter().any(|byte| matches!(byte, b':' | b']')) {
            return false;
        }
        // A launcher's tag in the middle of a line, perhaps with a date before it.
        if let Some(stream) = word.windows(4).position(|it| it == b"<std") {
            let open = word[..stream]
                .iter()
                .rposition(|byte| *byte == b'[')
                .unwrap_or(0);
            let Some(tag) = tags::of_open_mpi(&word[open..]) else {
                return false;
            };
            self.library_prefix(&word[open + tag.length..], following);
            self.rank = self.rank.or(tag.rank);
            return true;
        }
        // NCCL's bracketed number, after its pid, is the GPU's.
        let in_brackets = word.strip_prefix(b"[").and_then(|it| it.strip_suffix(b"]"));
        if in_brackets.and_then(number::<u32>).is_some() {
            return self.stack == Some(StackId::Nccl) && self.pid.is_none();
        }
        self.library_prefix(word, following) || self.spelt_rank(word, earlier)
    }

    /// `rank 3:` or `[Rank 3]`, but not a peer's: `from rank 3:`.
    fn spelt_rank(&mut self, word: &[u8], earlier: &[u8]) -> bool {
        let digits = word.strip_suffix(b":").unwrap_or(word);
        let rank = number(digits.strip_suffix(b"]").unwrap_or(digits));
        let mut words = earlier.rsplit(|byte| *byte == b' ').skip(1);
        let mut next_is = |list| words.next().is_some_and(|word| is_one_of(word, list));
        let others = [
            "from", "to", "for", "with", "peer", "remote", "local", "lora",
        ];
        let is_own = rank.is_some()
            && self.rank.is_none()
            && next_is(&["rank", "[rank"][..])
            && !next_is(&others);
        self.rank = self.rank.or(rank.filter(|_| is_own));
        is_own
    }

    fn library_prefix(&mut self, word: &'a [u8], following: &[u8]) -> bool {
        self.of_libfabric(word)
            || self.of_a_clock(word)
            || self.of_open_mpi(word)
            || self.of_intel_mpi(word)
            || self.of_a_host(word, following)
    }

    /// `libfabric:PID:TIME::verbs:domain:function():LINE<warn>`
    fn of_libfabric(&mut self, word: &[u8]) -> bool {
        let Some(rest) = word
            .strip_prefix(b"libfabric:")
            .filter(|_| self.pid.is_none())
        else {
            return false;
        };
        let seconds = split(rest, b':').and_then(|(_, rest)| leading_number::<u64>(rest));
        self.pid = leading_number(rest);
        self.time = seconds.map(|it| it as f64);
        self.stack = Some(StackId::Libfabric);
        self.is_debugging = DEBUGGING_TAGS.iter().any(|it| word.ends_with(it));
        true
    }

    /// UCX's `[1700000000.123456]`
    fn of_a_clock(&mut self, word: &[u8]) -> bool {
        let time = || {
            let (seconds, fraction) = split(word.strip_prefix(b"[")?.strip_suffix(b"]")?, b'.')?;
            let seconds = number::<u64>(seconds).filter(|it| *it > EPOCH_SECONDS)?;
            let part = f64::from(number::<u32>(fraction)?) / 10f64.powi(fraction.len() as i32);
            Some(seconds as f64 + part)
        };
        let time = time();
        self.time = self.time.or(time);
        time.is_some()
    }

    /// `[[40339,1],6]`, after `[host]` or alone. Job 0 is the daemons, which have no ranks.
    fn of_open_mpi(&mut self, word: &'a [u8]) -> bool {
        let Some(open) = word.windows(2).take(80).position(|pair| pair == b"[[") else {
            return false;
        };
        let Some((job, rank)) = split(&word[open..], b',').and_then(|(_, rest)| split(rest, b','))
        else {
            return false;
        };
        self.rank = self.rank.or(leading_number(rank).filter(|_| job != b"0]"));
        let host = word[..open]
            .strip_prefix(b"[")
            .and_then(|it| it.strip_suffix(b"]"));
        self.host = host.filter(|host| may_be_a_host(host)).unwrap_or(self.host);
        true
    }

    /// `[4011:node7]`
    fn of_intel_mpi(&mut self, word: &'a [u8]) -> bool {
        let inner = word.strip_prefix(b"[").and_then(|it| split(it, b']'));
        let Some((rank, host)) = inner.and_then(|(inner, _)| split(inner, b':')) else {
            return false;
        };
        let has_a_source = word.windows(2).any(|pair| pair == b"][");
        let is_a_host = || has_a_source && may_be_a_host(host) || looks_like_a_host(host);
        let Some(rank) = number(rank).filter(|_| self.host.is_empty() && is_a_host()) else {
            return false;
        };
        (self.rank, self.host) = (Some(rank), host);
        true
    }

    /// `[host:pid]`, `[host:pid:thread]`, `host:pid:thread`, `host:rank3` and `[host:mpi_rank_3]`
    fn of_a_host(&mut self, word: &'a [u8], following: &[u8]) -> bool {
        let inner = word.strip_prefix(b"[").unwrap_or(word);
        let Some((host, rest)) = split(inner, b':').filter(|_| self.host.is_empty()) else {
            return false;
        };
        if host == b"proxy" || !may_be_a_host(host) {
            return false;
        }
        let after = |label: &[u8]| rest.strip_prefix(label).and_then(leading_number);
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_bracketed = inner.len() < word.len();
        let has_a_thread = rest.get(digits) == Some(&b':') || following.starts_with(b" :");
        // `[epoch:12]` has the same form. Open MPI pads its pids to five digits.
        let is_a_pid = || match (is_bracketed, has_a_thread) {
            (_, true) if self.stack.is_some() => true,
            (true, true) => digits >= 3 || looks_like_a_host(host),
            (true, false) => digits >= 5 && !is_a_counter(host) || looks_like_a_host(host),
            (false, true) => looks_like_a_host(host),
            (false, false) => false,
        };
        if let Some(rank) = after(b"mpi_rank_") {
            (self.rank, self.stack) = (Some(rank), Some(StackId::Mvapich2));
        } else if let Some(rank) = after(b"rank") {
            self.rank = Some(rank);
        } else if let Some(pid) = after(b"pid") {
            self.pid = Some(pid);
        } else if let Some(pid) = after(b"").filter(|_| is_a_pid()) {
            self.pid = Some(pid);
        } else if !rest.starts_with(b"mpispawn_") {
            return false;
        }
        self.host = host;
        true
    }
}

fn is_a_counter(name: &[u8]) -> bool {
    let names = [
        "pid",
        "tid",
        "thread",
        "step",
        "iter",
        "iteration",
        "epoch",
        "batch",
        "line",
        "job",
        "port",
        "main",
        "rank",
        "python",
        "python3",
    ];
    is_one_of(name, &names)
}

/// What stands between a prefix and a message: a place in the source, a device, an address, a stock
/// word.
fn is_padding(word: &[u8]) -> bool {
    let stock: [&[u8]; 9] = [
        b"Call", b"to", b"iface", b"Error:", b"***", b":", b"Abort:", b"Fatal:", b"Caught",
    ];
    stock.contains(&word)
        || word.starts_with(b"NET/")
        || word.iter().any(u8::is_ascii_digit) && (word.contains(&b':') || word.starts_with(b"0x"))
}

/// Whether a word begins another message.
pub fn opens_message(word: &[u8]) -> bool {
    // Before a library's level, any name is taken for a host's.
    let of_any_host = || Prefix {
        stack: Some(StackId::Ucx),
        ..Prefix::default()
    };
    word.starts_with(b"-----")
        || is_clock(word)
        || word.len() > 5 && of_any_host().identify(word, b"", b"")
}

/// Whether the last level in the raw start of a line is that of a library's debugging output.
pub fn has_a_debugging_level(start: &[u8]) -> bool {
    if start.len() >= MAX_MESSAGE_BYTES {
        return false;
    }
    let is_debugging = memchr::memchr2_iter(b'C', b'>', start)
        .rev()
        .find_map(|at| {
            let (earlier, rest) = start.split_at(at);
            match (earlier.last()?, rest) {
                (b'U', [b'C', b'X', b' ', level @ ..]) | (b'C', [b'C', b'L', b' ', level @ ..]) => {
                    let level = name_at(level.trim_ascii_start()).as_bytes();
                    Some(DEBUGGING.contains(&level)).filter(|it| *it || SERIOUS.contains(&level))
                }
                (_, [b'>', ..]) => {
                    let word = start[..=at].rsplit(|byte| *byte == b' ').next()?;
                    let is_debugging = DEBUGGING_TAGS.iter().any(|it| word.ends_with(it));
                    word.starts_with(b"libfabric:").then_some(is_debugging)
                }
                _ => None,
            }
        });
    is_debugging == Some(true)
}
