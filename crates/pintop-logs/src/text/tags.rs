//! What launchers, loggers and collectors put at the start of a line.

use std::sync::LazyLock;

use pintop_core::platform::{Container, Forwarding, Launcher, Platform};
use regex::bytes::Regex;

use crate::words::{is_clock, leading_number, looks_like_a_host, number, split};

#[derive(Clone, Copy, Default)]
pub struct Tag<'a> {
    pub length: usize,
    pub rank: Option<u32>,
    pub host: Option<&'a [u8]>,
    pub platform: Platform,
}

impl Tag<'_> {
    fn of(length: usize) -> Self {
        Self {
            length,
            ..Self::default()
        }
    }

    fn with_rank(length: usize, rank: Option<u32>) -> Self {
        Self {
            rank,
            ..Self::of(length)
        }
    }
}

const MAX_TAG_BYTES: usize = 200;

/// The first prefix of a line whose words have single spaces between them.
pub fn first(line: &[u8]) -> Option<Tag<'_>> {
    let line = &line[..line.len().min(MAX_TAG_BYTES)];
    of_a_launcher(line)
        .or_else(|| of_a_worker(line))
        .or_else(|| of_a_logger(line))
}

/// `[1,3]<stdout>:`, or Open MPI 5's `[prterun-n1-77@1,3]<stdout>:`
pub fn of_open_mpi(word: &[u8]) -> Option<Tag<'_>> {
    let (inner, rest) = split(word.strip_prefix(b"[")?, b']')?;
    let (stream, _) = split(rest.strip_prefix(b"<std")?, b':')?;
    let rank = split(inner, b',').and_then(|(_, rank)| leading_number(rank));
    Some(Tag {
        platform: Platform {
            forwarding: Some(Forwarding::OpenMpi),
            ..Platform::by(Launcher::Mpirun)
        },
        ..Tag::with_rank("[]<std:".len() + inner.len() + stream.len(), rank)
    })
}

fn of_a_launcher(line: &[u8]) -> Option<Tag<'_>> {
    let (word, following) = split(line, b' ').unwrap_or((line, b""));
    if let Some(inner) = word.strip_prefix(b"[") {
        let (inner, rest) = split(inner, b']')?;
        let length = inner.len() + 2;
        return match (number(inner), rest.first()) {
            (_, Some(b'<')) => of_open_mpi(word),
            // NCCL puts the GPU's number before its own messages.
            (Some(_), None) if following.split(|byte| *byte == b' ').take(2).any(is_nccl) => None,
            (Some(rank), None) => Some(Tag::with_rank(length, Some(rank))),
            // PyTorch's `[rank3]:`. torchrun's `[default0]:` has only the local rank.
            (None, Some(b':')) if inner.iter().all(u8::is_ascii_alphanumeric) => {
                let rank = inner.strip_prefix(b"rank").and_then(number);
                Some(Tag::with_rank(length + 1, rank))
            }
            _ => None,
        };
    }
    if word == b"|" {
        return Some(Tag::of(1));
    }
    let name = word.strip_suffix(b":")?;
    match number(name) {
        Some(rank) => Some(Tag::with_rank(word.len(), Some(rank))),
        // pdsh's `node7:`
        None => looks_like_a_host(name).then_some(Tag {
            host: Some(name),
            ..Tag::of(word.len())
        }),
    }
}

fn is_nccl(word: &[u8]) -> bool {
    matches!(word, b"NCCL" | b"RCCL")
}

/// Ray's `(Worker pid=7, ip=192.0.2.1)`, and vLLM's `(Worker rank=3 pid=7)`.
fn of_a_worker(line: &[u8]) -> Option<Tag<'_>> {
    let (inner, _) = split(line.strip_prefix(b"(")?, b')')?;
    let value = |key: &[u8]| {
        let mut words = inner.split(|byte| *byte == b' ');
        words.find_map(|word| word.strip_prefix(key))
    };
    value(b"pid=")?;
    let is_of_ray = value(b"ip=").is_some() || inner.starts_with(b"Ray");
    Some(Tag {
        platform: match is_of_ray {
            true => Platform::by(Launcher::Ray),
            false => Platform::UNKNOWN,
        },
        ..Tag::with_rank(inner.len() + 2, value(b"rank=").and_then(leading_number))
    })
}

/// A logger's level says nothing of the message: scripts log a library's errors as `INFO`.
static LOGGER: LazyLock<Regex> = LazyLock::new(|| {
    let level = "(?:TRACE|DEBUG|INFO|NOTICE|WARNING|WARN|ERROR|CRITICAL|FATAL)";
    let time = r"\d\d:\d\d:\d\d(?:[.,:]\d+)?(?:Z| UTC| [AP]M| ?[+-]\d\d:?\d\d\b)?";
    let date = r"(?:\d{4}[-/.]\d\d[-/.]\d\d|\d\d[-/]\d\d(?:[-/]\d{2,4})?)";
    let day = r"[A-Z][a-z][a-z] \d\d?";
    let stamp = format!(
        r"(?:[A-Z][a-z][a-z] {day} {time}(?: [A-Z]{{3,4}})? \d{{4}}|(?:{date}[T _:-]|{day} )?{time})"
    );
    let module = r"[a-z_]+(?:(?:\.|::)[a-z_0-9]+)+(?::\d+)?";
    let forms = [
        // syslog and the journal
        format!(r"{stamp} [\w.-]+ (?:kernel|[\w./-]+\[\d+\]):"),
        // Kubernetes' files on a node, and `kubectl logs --prefix`
        format!(r"{stamp} std(?:out|err) [FP]\b"),
        r"\[pod/[^\] ]+\]".into(),
        // Python's logging and its kin
        format!(r"{stamp}(?: [-|] [\w.:<>-]+){{0,3}} [-|] "),
        format!(
            r"{stamp}(?: [a-z_][\w.]*| \[[a-zA-Z][\w.-]*\])? {level}\b(?: {module}\b)?(?::[\w.]+:|:| - )?"
        ),
        format!(r"(?:{level} )?{stamp}:?"),
        format!(r"{level}:[\w.]+:"),
        r"(?:INFO|DEBUG)(?::| -)? ".into(),
        format!(r"\[(?:{level} )?{stamp}[^\]]{{0,60}}\]:?(?: {level}:? )?"),
        format!(r"\[ ?(?i:{level}) ?\]:?(?: - )?"),
        r"\[[\w./-]+\.py:\d+[^\] ]*\]".into(),
        // glog
        format!(r"\[?[IWEF]\d{{3,8}} {time}(?: \d+)? [\w./-]+:\d+\]"),
        // dmesg
        r"\[ ?\d{1,8}\.\d{3,6}\]".into(),
        // docker compose
        r"[\w.-]+[-_]\d+ \| ".into(),
    ];
    Regex::new(&format!("(?-u)^(?:{})", forms.join("|"))).expect("the pattern is fixed")
});

fn of_a_logger(line: &[u8]) -> Option<Tag<'_>> {
    let prefix = LOGGER.find(line)?.as_bytes();
    let mut words = prefix.split(|byte| *byte == b' ');
    let is_of_a_pod = prefix.starts_with(b"[pod/")
        || words.next().is_some_and(is_clock)
            && matches!(words.next(), Some(b"stdout" | b"stderr"));
    Some(Tag {
        platform: match is_of_a_pod {
            true => Platform::inside(Container::Kubernetes),
            false => Platform::UNKNOWN,
        },
        ..Tag::of(prefix.len())
    })
}

/// The line without the number that `cat -n` put before it.
pub fn without_line_number(line: &[u8]) -> &[u8] {
    let spaces = line.iter().take_while(|byte| matches!(byte, b' ' | b'>'));
    let start = spaces.count();
    let digits = line[start..].iter().take_while(|it| it.is_ascii_digit());
    let end = start + digits.count();
    match &line[end..] {
        [b'\t', rest @ ..] if end > start => rest,
        // The tab became spaces when the text was pasted.
        [b' ', b' ', rest @ ..] if end > start && end == 6 => rest,
        _ => line,
    }
}
