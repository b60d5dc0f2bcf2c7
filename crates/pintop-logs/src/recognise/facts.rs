//! Limits, sizes and settings that a log states.

use std::sync::LazyLock;

use memchr::memmem;
use pintop_core::{
    evidence::ReadFrom,
    log::{Position, Sighting},
    stacks::message::Fact,
};
use regex::bytes::Regex;

use crate::{
    earliest::When,
    matched::{Match, PATTERN_BYTES},
    prefix::Prefix,
    tally::{Key, Tally, hash},
    words::{is_device, name_at, regex, string},
};

pub fn tally(
    found: &Match,
    fact: Fact,
    place: Position,
    rank_of_file: Option<u32>,
    tally: &mut Tally,
) {
    let bytes = &found.text.bytes;
    let before = &bytes[found.start.saturating_sub(2 * PATTERN_BYTES)..found.start];
    let name = match fact {
        Fact::Mca => found.group("name").unwrap_or_default(),
        Fact::PortState => found
            .group("name")
            .or_else(|| last_in(before, &PORT))
            .unwrap_or_default(),
        Fact::Launch | Fact::Device | Fact::Parameter | Fact::Capability | Fact::Variable => {
            name_at(&bytes[found.start..]).as_bytes()
        }
        _ => b"",
    };
    if !is_stated(found, fact, name) {
        return;
    }
    let is_a_limit = matches!(fact, Fact::Memlock(..) | Fact::Nofile(_));
    let mut prefix = match is_a_limit
        || matches!(
            fact,
            Fact::PortState | Fact::PortCameUp | Fact::UsesRdma | Fact::GpuDirect
        ) {
        true => Prefix::before(found.text, found.line, found.start, 0),
        false => Prefix::default(),
    };
    prefix.rank = prefix.rank.or(rank_of_file.filter(|_| is_a_limit));
    let read_from = match fact {
        Fact::Memlock(_, Some(read_from)) | Fact::Nofile(Some(read_from)) => read_from,
        _ if is_a_limit && prefix.rank.is_some() => ReadFrom::Rank,
        _ if is_a_limit => read_from(
            before,
            found.group("hard").is_some(),
            &bytes[found.start..found.text_end],
        ),
        _ => ReadFrom::default(),
    };
    let device = match fact {
        Fact::Capability | Fact::PortState => {
            found.group("device").or_else(|| last_in(before, &DEVICE))
        }
        _ => found.group("device"),
    };
    let (value, hard) = (
        found.group("value").unwrap_or_default(),
        found.group("hard"),
    );
    let key = Key {
        entry: found.index,
        variant: hash((name, value, hard, device, read_from as u8)),
        errno: None,
        is_debugging: false,
    };
    tally.add(key, When { time: None, place }, 0, || Sighting {
        place,
        quote: found.quote(found.start, found.end),
        speaker: prefix.speaker(),
        stack: found.entry.stack,
        device: device.map(string),
        name: string(name),
        value: string(value),
        hard: hard.map(string),
        read_from,
        ..Sighting::default()
    });
    tally.printed_by(key, &prefix);
}

/// Whether the log states it as so, and does not only advise it or have it within another name.
fn is_stated(found: &Match, fact: Fact, name: &[u8]) -> bool {
    let bytes = &found.text.bytes;
    let is_within_a_name = found.start > 0 && bytes[found.start - 1] == b'_';
    let is_advice = || {
        let earlier = &bytes[found.start.saturating_sub(PATTERN_BYTES / 2)..found.start];
        found.context(found.end).is_advice(earlier)
    };
    match fact {
        Fact::Records => true,
        _ if found.text.lines[found.line].is_own_output => false,
        Fact::Device => is_device(name_at(name)),
        Fact::Parameter | Fact::Variable if is_within_a_name => false,
        // A rank's own limit comes from a library, often within its advice.
        Fact::Memlock(_, Some(ReadFrom::Rank)) | Fact::Nofile(Some(ReadFrom::Rank)) => {
            let context = found.context(found.end);
            !context.is_a_script() && !context.is_only_a_mention(false)
        }
        Fact::Memlock(..) | Fact::Nofile(_) | Fact::Variable | Fact::Mca | Fact::Parameter => {
            !is_advice()
        }
        Fact::Succeeded => !found.context(found.end).is_only_a_mention(false),
        Fact::MaxMapCount | Fact::Platform(_) | Fact::Launch => !is_advice(),
        _ => true,
    }
}

/// The headings of `ibv_devinfo` and `ibstat`.
static DEVICE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:hca_id: |\bCA '|device ')(\w+)"));
static PORT: LazyLock<Regex> = LazyLock::new(|| regex(r"\bport:? (\d+)\b"));

fn last_in<'a>(before: &'a [u8], heading: &Regex) -> Option<&'a [u8]> {
    Some(heading.captures_iter(before).last()?.get(1)?.as_bytes())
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
