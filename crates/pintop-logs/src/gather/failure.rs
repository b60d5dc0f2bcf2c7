//! The first real error.

use pintop_core::{
    evidence::{CallKind, Completion, Errno, Failure, Memory, MemoryKind, Strength},
    log::{Printed, Speaker},
    rules::{Rule, Scope},
    stacks::message::{Fact, Role, Symptom},
    units::{Address, Pid},
};

use super::course;
use crate::{
    earliest::{Earliest, When},
    words::number_in_either_base,
};

/// Processes that fail within this many seconds of each other did so at one instant.
const SAME_INSTANT_SECONDS: f64 = 0.01;
/// pintop prints the failed call this near to its headline.
const LINES_UNDER_A_HEADLINE: u64 = 2;

/// How likely a message is to be the first error, the likeliest first. Wrappers report a failure
/// after the call that they wrap or, with several ranks, before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    OutOfDescriptors,
    Refused,
    /// With an errno that a library's probe of a device also gets.
    LikeAProbe,
    Mapping,
    Connection,
    Endpoint,
    Other,
    /// The adapter says what it could not do.
    LocalTransfer,
    Implied,
    ImpliedEndpoint,
    Transfer,
    /// An earlier error had put the queue in this state.
    Flushed,
    Socket,
    Survived,
    OnlyTried,
}

fn priority(printed: &Printed) -> Priority {
    let scarce = [
        Errno::ENOMEM,
        Errno::EAGAIN,
        Errno::EFAULT,
        Errno::ENOSPC,
        Errno::EMFILE,
        Errno::EREMOTEIO,
    ];
    let is_scarce = printed.errno.is_none_or(|errno| scarce.contains(&errno));
    match printed.first.makes {
        _ if printed.is_debugging => Priority::OnlyTried,
        _ if printed.first.survived => Priority::Survived,
        _ if printed.errno == Some(Errno::EMFILE) => Priority::OutOfDescriptors,
        CallKind::Endpoint if !printed.states_a_failure() => Priority::ImpliedEndpoint,
        _ if !printed.states_a_failure() => Priority::Implied,
        CallKind::Transfer => match printed.first.completion.map(|it| it.status) {
            Some(Completion::LOCAL_LENGTH..=Completion::LOCAL_PROTECTION) => {
                Priority::LocalTransfer
            }
            Some(Completion::FLUSHED) | None => Priority::Flushed,
            Some(_) => Priority::Transfer,
        },
        CallKind::Socket => Priority::Socket,
        CallKind::Other | CallKind::DeviceList => Priority::Other,
        CallKind::Endpoint => Priority::Endpoint,
        CallKind::Connection => Priority::Connection,
        CallKind::Mapping => Priority::Mapping,
        _ if is_scarce => Priority::Refused,
        _ => Priority::LikeAProbe,
    }
}

fn earliest<'a>(messages: impl Iterator<Item = &'a Printed>) -> Option<&'a Printed> {
    let messages = Vec::from_iter(messages);
    let best = messages.iter().map(|it| priority(it)).min();
    let mut earliest = Earliest::default();
    for printed in messages.into_iter().filter(|it| Some(priority(it)) == best) {
        earliest.offer(When::of(&printed.first), || printed);
    }
    earliest.take()
}

/// Whether this failure only follows from the end of a peer that the log also reports. A scheduler
/// reports a kill late, so that may stand anywhere.
fn is_an_echo(printed: &Printed, messages: &[Printed]) -> bool {
    let is_left_by_a_peer = match priority(printed) {
        Priority::Flushed => true,
        Priority::Socket => printed
            .errno
            .is_some_and(|it| [Errno::ECONNREFUSED, Errno::ECONNRESET, Errno::EPIPE].contains(&it)),
        _ => false,
    };
    let ends_a_peer = |other: &Printed| {
        let sure = (other.meaning()).filter(|it| it.strength >= Strength::Suggests && !it.advisory);
        let rule = sure.map(|it| it.cause.rule());
        let is_an_end = other.fault().is_some()
            || matches!(other.symptom(), Some(Symptom::Crash | Symptom::TimedOut))
            || rule.is_some_and(|it| it.scope != Scope::Device && !it.job.may_be_an_echo)
            || is_left_by_a_peer && course::is_an_unknown_error(other);
        rule.is_some_and(Rule::is_limit) || is_an_end && other.first.place < printed.first.place
    };
    let is_of_a_peer = matches!(
        priority(printed),
        Priority::Transfer | Priority::Flushed | Priority::Socket
    );
    is_of_a_peer && messages.iter().any(ends_a_peer)
}

pub fn first(messages: &[Printed]) -> Option<&Printed> {
    let calls = || messages.iter().filter(|printed| printed.names_a_call());
    // Programs try huge pages and locked memory, and do without.
    let is_routine = |it: &Printed| {
        it.first.survived && !matches!(it.first.makes, CallKind::Region | CallKind::QueuePair)
    };
    let real =
        calls().filter(|it| !it.is_debugging && !is_routine(it) && !is_an_echo(it, messages));
    let first = earliest(real)?;
    // The same failure with its errno, from a layer below or from debugging output.
    let is_fuller = |other: &&Printed| {
        other.errno.is_some()
            && other.first.makes == first.first.makes
            && (other.first.makes != CallKind::Other || other.first.name == first.first.name)
            && other.first.survived == first.first.survived
            && (!other.is_debugging || !first.states_a_failure())
    };
    match first.errno {
        Some(_) => Some(first),
        None => earliest(calls().filter(is_fuller)).or(Some(first)),
    }
}

/// Whether a message may be from this process: nothing that both state differs.
pub fn may_be_from(speaker: &Speaker, printed: &Printed) -> bool {
    fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
        a.is_none() || b.is_none() || a == b
    }
    let other = &printed.first.speaker;
    agree(&speaker.host, &other.host)
        && agree(&speaker.pid, &other.pid)
        && agree(&speaker.rank, &other.rank)
}

/// The messages of the first one's process about the same call, which may name its device or its
/// memory.
pub fn about_the_same_call<'a>(
    first: &'a Printed,
    messages: &'a [Printed],
) -> impl Iterator<Item = &'a Printed> {
    let others = messages.iter().filter(|printed| {
        printed.names_a_call()
            && printed.first.makes == first.first.makes
            && may_be_from(&first.first.speaker, printed)
    });
    [first].into_iter().chain(others)
}

/// The process that the evidence is about: that of the failure, or else of the strongest sign.
pub fn subject(first: Option<&Printed>, messages: &[Printed]) -> Speaker {
    let Some(first) = first else {
        let weight = |it: &&Printed| {
            let meaning = it.meaning().map(|it| (!it.advisory, it.strength));
            (meaning, it.first.speaker.host.is_some())
        };
        let signs = messages.iter().filter(|it| {
            it.meaning()
                .is_some_and(|it| it.strength > Strength::Excludes)
        });
        let peers = || {
            messages
                .iter()
                .find(|it| it.symptom().is_some_and(|it| it != Symptom::Crash))
        };
        let best = signs.rev().max_by_key(weight).or_else(peers);
        return best.map(|it| it.first.speaker.clone()).unwrap_or_default();
    };
    let mut speaker = first.first.speaker.clone();
    let place = first.first.place;
    let headline = messages.iter().find(|it| {
        let above = it.first.place;
        let is_near = above.file == place.file
            && (above.line..=above.line + LINES_UNDER_A_HEADLINE).contains(&place.line);
        matches!(it.role(), Role::Verdict { .. }) && is_near
    });
    speaker.host = speaker
        .host
        .or_else(|| headline?.first.speaker.host.clone());
    // Another line may have the rank beside the same host and pid.
    let is_same = |other: &&Speaker| {
        other.pid.is_some() && (&other.host, other.pid) == (&speaker.host, speaker.pid)
    };
    let same = messages.iter().flat_map(|it| &it.speakers).filter(is_same);
    let rank = speaker.rank.or(same.filter_map(|it| it.rank).min());
    Speaker { rank, ..speaker }
}

pub fn describe(first: &Printed, messages: &[Printed]) -> Failure {
    let mut request = first.first.request.clone();
    let mut completion = first.first.completion;
    for other in about_the_same_call(first, messages).map(|printed| &printed.first) {
        if request.length.is_some() && request.length == other.request.length {
            request.address = request.address.or(other.request.address);
        }
        if request.length.is_none() || request.length == other.request.length {
            request.memory = request.memory.or_else(|| other.request.memory.clone());
        }
        if let Some((own, other)) = completion.as_mut().zip(other.completion) {
            own.vendor_error = own
                .vendor_error
                .or(other.vendor_error.filter(|_| own.status == other.status));
        }
    }
    let on_gpus = messages
        .iter()
        .filter(|it| it.fact() == Some(Fact::GpuAddress));
    let mut addresses = on_gpus.filter_map(|it| number_in_either_base(it.first.value.as_bytes()));
    if addresses.any(|address| request.address == Some(Address(address))) {
        request.memory = Some(Memory {
            kind: MemoryKind::Gpu,
            permissions: None,
            path: None,
        });
    }
    let speaker = subject(Some(first), messages);
    // A clock of whole seconds cannot tell an instant.
    let time = speaker
        .time
        .filter(|time| time.fract() != 0.0 && speaker.host.is_some());
    let neighbours = first
        .speakers
        .iter()
        .filter(|it| it.host == speaker.host && it.pid != speaker.pid);
    let mut gaps = neighbours.filter_map(|other| Some((other.time? - time?).abs()));
    Failure {
        call: first.first.name.clone(),
        makes: first.first.makes,
        errno: first.errno,
        request,
        completion,
        survived: first.first.survived,
        with_neighbours: gaps.any(|gap| gap < SAME_INSTANT_SECONDS),
        host: speaker.host.clone(),
        rank: speaker.rank,
        pid: speaker.pid.map(Pid),
        time: speaker.time,
        ..Failure::default()
    }
}
