//! Who printed a message, from what launchers and libraries put before it.

use pintop_core::{drivers, stacks::StackId};

use crate::clean::Text;

pub fn number<T: TryFrom<u64>>(digits: &[u8]) -> Option<T> {
    let add = |sum: u64, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| sum * 10 + u64::from(byte - b'0'))
    };
    (1..=19)
        .contains(&digits.len())
        .then(|| digits.iter().try_fold(0, add))??
        .try_into()
        .ok()
}

fn split(bytes: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    bytes
        .iter()
        .position(|byte| *byte == at)
        .map(|index| (&bytes[..index], &bytes[index + 1..]))
}

/// The number that these bytes begin with.
fn leading<T: TryFrom<u64>>(bytes: &[u8]) -> Option<T> {
    number(
        &bytes[..bytes
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()],
    )
}

fn is_host(name: &[u8]) -> bool {
    let ending = name
        .iter()
        .rposition(|byte| *byte == b'.')
        .map(|dot| &name[dot + 1..]);
    (1..=253).contains(&name.len())
        && !matches!(
            ending,
            Some(b"c" | b"cc" | b"cpp" | b"h" | b"cu" | b"py" | b"inl")
        )
        && name
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_'))
}

pub enum Tag<'a> {
    Rank(u32),
    Host(&'a [u8]),
    Other,
}

/// The prefix that a launcher, or a tool that collects logs, put at the start of a line, and its
/// length.
pub fn launcher_tag(line: &[u8]) -> Option<(usize, Tag<'_>)> {
    let word = split(&line[..line.len().min(80)], b' ')
        .map_or(&line[..line.len().min(80)], |(word, _)| word);
    if let Some(inner) = word.strip_prefix(b"[") {
        let (inner, rest) = split(inner, b']')?;
        let length = inner.len() + 2;
        if let Some(stream) = rest.strip_prefix(b"<std") {
            // `[1,3]<stdout>:`, and Open MPI 5's `[prterun-n1-77@1,3]<stdout>:`
            let tag = split(inner, b',')
                .and_then(|(_, rank)| leading(rank))
                .map_or(Tag::Other, Tag::Rank);
            return Some((length + 5 + split(stream, b':')?.0.len(), tag));
        }
        return match (
            number(inner),
            inner.strip_prefix(b"rank").and_then(number),
            rest.first(),
        ) {
            (Some(rank), _, None) => Some((length, Tag::Rank(rank))),
            (_, Some(rank), Some(b':')) => Some((length + 1, Tag::Rank(rank))),
            // torchrun's `[default0]:` has the local rank.
            (None, None, Some(b':')) if inner.iter().all(u8::is_ascii_alphanumeric) => {
                Some((length + 1, Tag::Other))
            }
            (None, None, None) if is_clock(inner) => Some((length, Tag::Other)),
            _ => None,
        };
    }
    // `Mon Jul 2 19:35:38 2018[1,0]<stdout>:`
    if let [
        b'A'..=b'Z',
        _,
        _,
        b' ',
        b'A'..=b'Z',
        _,
        _,
        b' ',
        b'0'..=b'9',
        ..,
    ] = line
    {
        let date = line.iter().take(26).position(|byte| *byte == b'[')?;
        return (line[date - 1].is_ascii_digit() && date >= 22).then_some((date, Tag::Other));
    }
    if word == b"|" || is_clock(word) {
        return Some((word.len(), Tag::Other));
    }
    let name = word.strip_suffix(b":")?;
    if let Some(rank) = number(name) {
        return Some((word.len(), Tag::Rank(rank)));
    }
    // pdsh's `node7:`, which only its digit tells from any other word with a colon.
    let is_node = name.last()?.is_ascii_digit() && is_host(name) && !name.contains(&b'_');
    (is_node && drivers::find(str::from_utf8(name).ok()?).is_none())
        .then_some((word.len(), Tag::Host(name)))
}

/// `2024-05-01`, `12:00:01.5` or `2024-05-01T12:00:01Z`
fn is_clock(word: &[u8]) -> bool {
    matches!(
        word,
        [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, ..] | [_, _, b':', _, _, b':', _, _, ..]
    ) && word
        .iter()
        .all(|byte| byte.is_ascii_digit() || b"-:.,+TZ".contains(byte))
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Speaker<'a> {
    /// Empty if unknown.
    pub host: &'a [u8],
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    /// Seconds since 1970.
    pub time: Option<f64>,
    pub stack: Option<StackId>,
    /// It is debugging output, where libraries also log the calls that they only try.
    pub quiet: bool,
    /// Where the message's own words begin.
    pub start: usize,
}

impl<'a> Speaker<'a> {
    /// Reads the words before `at`, which is on `line`, from right to left and no further back than
    /// `floor`. It passes the start of a line only over words that belong to a prefix, as they
    /// do in a wrapped line.
    pub fn before(text: &'a Text, mut line: usize, at: usize, floor: usize) -> Self {
        let mut speaker = Self {
            start: at,
            ..Self::default()
        };
        let (own, mut end, mut in_prefix, mut named, mut words) = (line, at, false, false, 0);
        let mut tagged = &text.lines[line];
        for _ in 0..20 {
            end -= usize::from(end > 0 && text.bytes[end - 1] == b' ');
            if end <= floor.max(at.saturating_sub(400)) {
                break;
            }
            if end <= text.lines[line].start {
                if line == 0 || tagged.rank.is_some() || speaker.time.is_some() {
                    break;
                }
                line -= 1;
            }
            let reach = end.saturating_sub(300);
            let start = text.bytes[reach..end]
                .iter()
                .rposition(|byte| *byte == b' ')
                .map_or(reach, |gap| reach + gap + 1);
            let word = &text.bytes[start..end];
            if speaker.identify(word, line == own || in_prefix, &text.bytes[..start]) {
                (in_prefix, named, tagged) = (true, true, &text.lines[line]);
            } else if named {
                break;
            } else if speaker.level(word) {
                in_prefix = true;
            } else if !is_padding(word) {
                words += 1;
                if line != own || words > 9 {
                    break;
                }
                speaker.start = if in_prefix { speaker.start } else { start };
            } else if line == own && !in_prefix {
                speaker.start = start;
            }
            end = start;
        }
        speaker.rank = speaker.rank.or(tagged.rank);
        speaker.host = if speaker.host.is_empty() {
            text.host(tagged)
        } else {
            speaker.host
        };
        speaker
    }

    fn level(&mut self, word: &[u8]) -> bool {
        match word {
            b"UCX" => self.stack = Some(StackId::Ucx),
            b"NCCL" | b"RCCL" => self.stack = Some(StackId::Nccl),
            b"DEBUG" | b"TRACE" | b"INFO" | b"REQ" | b"DATA" => self.quiet = true,
            b"ERROR" | b"WARN" | b"DIAG" | b"FATAL" => {}
            _ => return false,
        }
        true
    }

    /// Takes what a word says of the speaker, unless an earlier one has said it: then it is another
    /// message's.
    fn identify(&mut self, word: &'a [u8], labels: bool, before: &[u8]) -> bool {
        if !word.iter().any(|byte| matches!(byte, b':' | b']')) {
            return false;
        }
        // A launcher's tag in the middle of a line, perhaps with a date before it.
        if let Some(tag) = word
            .iter()
            .position(|byte| *byte == b'<')
            .filter(|at| word[*at..].starts_with(b"<std"))
        {
            let open = word[..tag]
                .iter()
                .rposition(|byte| *byte == b'[')
                .unwrap_or(0);
            let Some((length, Tag::Rank(rank))) = launcher_tag(&word[open..]) else {
                return false;
            };
            self.library_prefix(&word[open + length..]);
            self.rank.get_or_insert(rank);
            return true;
        }
        if self.library_prefix(word) {
            return true;
        }
        match launcher_tag(word) {
            // NCCL's bracketed number, after its pid, is the GPU's.
            Some((_, Tag::Rank(_)))
                if word[0] == b'[' && self.stack == Some(StackId::Nccl) && self.pid.is_none() =>
            {
                true
            }
            Some((_, Tag::Rank(rank)))
                if labels && self.rank.is_none() && !before.ends_with(b"line ") =>
            {
                self.rank = Some(rank);
                true
            }
            _ => false,
        }
    }

    fn library_prefix(&mut self, word: &'a [u8]) -> bool {
        if let Some(rest) = word
            .strip_prefix(b"libfabric:")
            .filter(|_| self.pid.is_none())
        {
            let seconds = split(rest, b':').and_then(|(_, rest)| leading::<u64>(rest));
            (self.pid, self.time, self.stack) = (
                leading(rest),
                seconds.map(|s| s as f64),
                Some(StackId::Libfabric),
            );
            self.quiet = word.ends_with(b"<info>") || word.ends_with(b"<debug>");
            return true;
        }
        let inner = word.strip_prefix(b"[").unwrap_or(word);
        if let Some((seconds, fraction)) = inner
            .strip_suffix(b"]")
            .and_then(|inner| split(inner, b'.'))
            && let (Some(seconds), Some(part)) = (number::<u64>(seconds), number::<u32>(fraction))
        {
            // The kernel's seconds count from boot, and cannot be set beside a library's.
            let time = seconds as f64 + f64::from(part) / 10f64.powi(fraction.len() as i32);
            self.time = self.time.or((seconds > 1_000_000_000).then_some(time));
            return true;
        }
        // Open MPI's `[[40339,1],6]`, after `[host]` or alone. Job 0 is the daemons, which have no
        // ranks.
        if let Some(open) = word.windows(2).take(80).position(|pair| pair == b"[[") {
            let Some((job, rank)) =
                split(&word[open..], b',').and_then(|(_, rest)| split(rest, b','))
            else {
                return false;
            };
            self.rank = self.rank.or(leading(rank).filter(|_| job != b"0]"));
            if let Some((host, _)) =
                split(inner, b']').filter(|(host, _)| open > 0 && is_host(host))
            {
                self.host = host;
            }
            return true;
        }
        // Intel MPI's `[4011:node7]`.
        if let Some((rank, host)) = word
            .strip_prefix(b"[")
            .and_then(|inner| split(split(inner, b']')?.0, b':'))
            && let Some(rank) = number(rank)
            && host.first().is_some_and(u8::is_ascii_alphabetic)
            && is_host(host)
            && self.host.is_empty()
        {
            (self.rank, self.host) = (Some(rank), host);
            return true;
        }
        let Some((host, rest)) = split(inner, b':')
            .filter(|(host, _)| self.host.is_empty() && is_host(host) && *host != b"proxy")
        else {
            return false;
        };
        let bracketed = inner.len() < word.len();
        let with_thread = || {
            split(rest, b':').is_some_and(|(pid, thread)| {
                pid.len() > 2 && number::<u32>(thread).is_some() || self.stack.is_some()
            })
        };
        if let Some(rank) = rest.strip_prefix(b"mpi_rank_").and_then(leading) {
            (self.rank, self.stack) = (Some(rank), Some(StackId::Mvapich2));
        } else if let Some(rank) = rest.strip_prefix(b"rank").and_then(leading) {
            self.rank = Some(rank);
        } else if let Some(pid) = rest.strip_prefix(b"pid").and_then(leading) {
            self.pid = Some(pid);
        } else if let Some(pid) =
            leading(rest).filter(|_| number::<u64>(host).is_none() && (bracketed || with_thread()))
        {
            self.pid = Some(pid);
        } else if !rest.starts_with(b"mpispawn_") {
            return false;
        }
        self.host = host;
        true
    }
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
    word.starts_with(b"-----")
        || is_clock(word)
        || word.len() > 5 && Speaker::default().identify(word, false, b"")
}
