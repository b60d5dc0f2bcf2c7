//! The first real error.

use pintop_core::{
    evidence::{CallKind, Errno, Failure},
    stacks::message::Role,
    units::Pid,
};

use crate::{
    calls,
    tally::{Group, order},
};

/// Processes that fail within this many seconds of each other did so at one instant.
const INSTANT: f64 = 0.01;

pub fn names_a_call(group: &Group) -> bool {
    matches!(
        group.role(),
        Role::Fails(_) | Role::Names | Role::Implies(_)
    )
}

/// Whether the message says itself that the call failed.
pub fn is_stated(group: &Group) -> bool {
    matches!(group.role(), Role::Fails(_) | Role::Names)
}

pub fn makes(group: &Group) -> CallKind {
    calls::makes(&group.first.name).unwrap_or(CallKind::Descriptor)
}

/// Lower is better. Libraries probe a device with calls that are meant to fail, and wrappers report
/// a failure after the call that they wrap, or, with several ranks, before it.
fn standing(group: &Group) -> u8 {
    let scarce = [
        Errno::ENOMEM,
        Errno::EAGAIN,
        Errno::EFAULT,
        Errno::ENOSPC,
        Errno::EMFILE,
        Errno::EREMOTEIO,
    ];
    let like_a_probe = group
        .key
        .errno
        .is_some_and(|errno| !scarce.contains(&errno));
    match makes(group) {
        _ if group.key.quiet => 7,
        _ if group.key.errno == Some(Errno::EMFILE) => 0,
        CallKind::Endpoint if !is_stated(group) => 6,
        _ if !is_stated(group) => 5,
        CallKind::Other => 4,
        CallKind::Endpoint => 3,
        CallKind::Mapping => 2,
        _ => u8::from(like_a_probe),
    }
}

fn earliest<'a>(groups: impl Iterator<Item = &'a Group>) -> Option<&'a Group> {
    groups.min_by(|a, b| {
        standing(a)
            .cmp(&standing(b))
            .then_with(|| order(a.first.when(), b.first.when()))
    })
}

pub fn first<'a>(groups: &[&'a Group]) -> Option<&'a Group> {
    let calls = || groups.iter().copied().filter(|group| names_a_call(group));
    let first = earliest(calls().filter(|group| !group.key.quiet))?;
    // The same failure with its errno, from a layer below or from debugging output.
    let fuller = |other: &&Group| {
        other.key.errno.is_some()
            && makes(other) == makes(first)
            && (!other.key.quiet || !is_stated(first))
    };
    Some(if first.key.errno.is_some() {
        first
    } else {
        earliest(calls().filter(fuller)).unwrap_or(first)
    })
}

/// Whether a group tells of the same failed call as the first, in any process.
pub fn is_alike(group: &Group, first: &Group) -> bool {
    let errno_fits = group.key.errno.is_none() || group.key.errno == first.key.errno;
    std::ptr::eq(group, first)
        || is_stated(group) && !group.key.quiet && makes(group) == makes(first) && errno_fits
}

/// The other messages of the first one's process about the same call, which may name its device or
/// its memory.
pub fn companions<'a>(first: &'a Group, groups: &[&'a Group]) -> impl Iterator<Item = &'a Group> {
    let pid = first.first.process.pid;
    let same = move |group: &&Group| {
        let by_it = pid.is_none()
            || group.processes.is_empty()
            || group.processes.values().any(|process| process.pid == pid);
        names_a_call(group) && makes(group) == makes(first) && by_it
    };
    [first]
        .into_iter()
        .chain(groups.iter().copied().filter(same))
}

pub fn describe(first: &Group, groups: &[&Group]) -> Failure {
    let mut request = first.first.request.clone();
    let mut process = first.first.process.clone();
    for other in companions(first, groups).map(|group| &group.first) {
        if process.host.is_none() && process.pid.is_none() && process.rank.is_none() {
            process = other.process.clone();
        }
        if request.length.is_none() || request.length == other.request.length {
            request.memory = request.memory.or_else(|| other.request.memory.clone());
        }
    }
    request.dmabuf = first.first.name.contains("dmabuf");
    let mut others = groups.iter().flat_map(|group| group.processes.values());
    let same = others.find(|other| {
        other.rank.is_some()
            && process.pid.is_some()
            && (&other.host, other.pid) == (&process.host, process.pid)
    });
    // A clock of whole seconds cannot tell an instant.
    let with_neighbours = process.host.is_some()
        && process.time.is_some_and(|time| {
            let neighbours = first
                .processes
                .values()
                .filter(|other| other.host == process.host && other.pid != process.pid);
            time.fract() != 0.0
                && neighbours
                    .filter_map(|other| other.time)
                    .any(|other| (other - time).abs() < INSTANT)
        });
    Failure {
        call: first.first.name.clone(),
        makes: makes(first),
        errno: first.key.errno,
        request,
        rank: process.rank.or(same.and_then(|same| same.rank)),
        host: process.host,
        pid: process.pid.map(Pid),
        time: process.time,
        with_neighbours,
        ..Failure::default()
    }
}
