//! Memory that cannot be registered as asked.

use crate::{
    cause::Cause,
    evidence::{CallKind, Completion, Errno, Evidence, Memory, MemoryKind, Request, Strength},
    finding::{Claim, Part},
    log::{Log, Printed},
    remedy::{Action, Remedy, Takes},
    rules::{Case, LogRule, Prior, Rule, Scope, Support, Verdict},
    stacks::{self, message::Meaning},
    units::Address,
};

const MANUAL: &str = "\
No limit ran out: the range cannot be pinned. It is not mapped (a freed buffer, or a count that runs past the \
end), it is read-only and write access was asked for (a constant, or a file mapped for reading), or it is a \
shared mapping of a file on disk, which Linux 6.5 and later refuse to pin for writing. Remote write access \
without local write access is refused too.

Fix the buffer, or make the library copy such messages.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "valid memory",
    claim: Some(Claim::hedged(
        "{subject} registered memory that cannot be pinned",
        "{subject} may have registered memory that cannot be pinned",
    )),
    scope: Scope::Call,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies,
    log: LogRule {
        meaning,
        ..LogRule::PLAIN
    },
    ..Rule::LIMIT
};

fn test(evidence: &Evidence) -> Verdict {
    let errnos = [Errno::EFAULT, Errno::EINVAL, Errno::EOPNOTSUPP];
    let failure = evidence.failed(&[CallKind::Region, CallKind::Umem], &errnos);
    let Some(failure) = failure.filter(|failure| !failure.request.dmabuf) else {
        return in_a_transfer(evidence);
    };
    let request = &failure.request;
    let faulted = failure.errno == Some(Errno::EFAULT);
    let refused = failure.errno.is_some() && !faulted;
    let only_remote =
        |access: u32| access & Request::REMOTE_CHANGE != 0 && access & Request::LOCAL_WRITE == 0;
    let range = request.address.map(|address| match &request.memory {
        Some(memory) => {
            let known = [
                Some(memory.kind.to_string()),
                memory.permissions.clone(),
                memory.path.clone(),
            ];
            format!(
                "{address}: {}",
                known.into_iter().flatten().collect::<Vec<_>>().join(", ")
            )
        }
        None => address.to_string(),
    });
    let (case, wording) = match &request.memory {
        _ if refused && request.access.is_some_and(only_remote) => (
            Case::confirmed(),
            "{subject} asked for remote write access without local write access",
        ),
        _ if refused && request.length.is_some_and(|length| length.0 == 0) => {
            (Case::likely(Support::For), "{subject} registered 0 bytes")
        }
        Some(memory) if memory.kind == MemoryKind::Gpu => return Verdict::Unknown,
        Some(memory) if faulted => in_memory(memory, request, evidence),
        Some(_) => return Verdict::Unknown,
        None if faulted && request.address.is_some_and(is_in_program) => (
            Case::likely(Support::Neutral),
            "{subject} registered memory of the program's own that cannot be pinned",
        ),
        None => {
            return Case::possible(if faulted {
                Support::For
            } else {
                Support::Neutral
            })
            .note_if("buffer", range)
            .fails();
        }
    };
    case.claim(Claim::new(wording))
        .note_if("buffer", range)
        .fails()
}

/// A transfer whose key or range does not match what was registered, on this side or the peer's.
fn in_a_transfer(evidence: &Evidence) -> Verdict {
    let support = match evidence
        .failure
        .as_ref()
        .and_then(|failure| failure.completion)
        .map(|it| it.status)
    {
        Some(Completion::REMOTE_ACCESS) => Support::For,
        Some(Completion::LOCAL_PROTECTION) => Support::Neutral,
        _ => return Verdict::Unknown,
    };
    let claim = Claim::hedged(
        "a transfer of {subject} used memory that is not registered for it",
        "a transfer of {subject} may have used memory that is not registered for it",
    );
    Case::possible(support).claim(claim).fails()
}

/// Whether an address is where Linux loads an executable and its first heap, as no GPU's memory is:
/// under 4 GiB, or at ELF_ET_DYN_BASE on x86-64 and Arm.
pub(super) fn is_in_program(address: Address) -> bool {
    matches!(address.0 >> 32, 0 | 0x5555..0x5660 | 0xaaaa..0xaab0)
}

fn in_memory(memory: &Memory, request: &Request, evidence: &Evidence) -> (Case, &'static str) {
    let has_gpu = evidence
        .node
        .gpus
        .as_ref()
        .is_some_and(|gpus| gpus.vendor.is_some());
    let writes = request
        .access
        .is_some_and(|access| access & (Request::LOCAL_WRITE | Request::REMOTE_CHANGE) != 0);
    let inaccessible = "{subject} registered memory that it may not access";
    match (
        memory.kind,
        memory.permissions.as_deref().unwrap_or("").as_bytes(),
    ) {
        (MemoryKind::Unmapped, _) => (
            Case::confirmed(),
            "{subject} registered a range that is not all mapped",
        ),
        (_, [b'-', b'-', ..]) if has_gpu => (Case::possible(Support::Neutral), inaccessible),
        (_, [b'-', b'-', ..]) => (Case::confirmed(), inaccessible),
        (_, [_, b'-', ..]) if writes => (
            Case::confirmed(),
            "{subject} registered read-only memory for writing",
        ),
        (MemoryKind::File, [.., b's']) if writes => (
            Case::likely(Support::For),
            "{subject} registered a shared file mapping for writing",
        ),
        _ => (
            Case::possible(Support::For),
            "{subject} may have registered memory that cannot be pinned",
        ),
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let action = Action::task(
        "fix-buffer",
        "check that buffer's address, length and access, or copy it to ordinary writable memory",
    );
    let fix = Remedy::user(action, "a change to the program").takes(Takes::Rebuild);
    [vec![fix], stacks::remedies(Cause::BadAddress, evidence)].concat()
}

/// A later error about a library's own buffer says nothing of a first one about the user's.
fn meaning(meaning: Meaning, _: &Printed, log: &Log) -> Option<Meaning> {
    let is_about_the_users = log
        .stated_failure()
        .is_some_and(|it| it.errno == Some(Errno::EFAULT));
    (meaning.strength != Strength::Excludes || !is_about_the_users).then_some(meaning)
}
