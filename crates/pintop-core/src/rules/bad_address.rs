//! Memory that cannot be registered as asked.

use super::{Case, Held, Limit, Scope, Verdict, trace_it};
use crate::{
    Cause,
    evidence::{CallKind, Errno, Evidence, Memory, MemoryKind, Request},
    finding::{Remedy, Takes},
    stacks,
    units::Address,
};

pub static LIMIT: Limit = Limit {
    resource: "valid memory",
    outcome: Some(["registered memory that cannot be pinned", "may have registered memory that cannot be pinned"]),
    scope: Scope::Call,
    held: Held::Nothing,
    manual: "\
No limit ran out: the range cannot be pinned. It is not mapped (a freed buffer, or a count that runs past the \
end), it is read-only and write access was asked for (a constant, or a file mapped for reading), or it is a \
shared mapping of a file on disk, which Linux 6.5 and later refuse to pin for writing. Remote write access \
without local write access is refused too.

Fix the buffer, or make the library copy such messages.",
    subject: Evidence::who,
    usage: |_| None,
    test,
    remedies,
    decide: trace_it,
};

fn test(evidence: &Evidence) -> Verdict {
    let errnos = [Errno::EFAULT, Errno::EINVAL, Errno::EOPNOTSUPP];
    let failure = evidence.failed(&[CallKind::Region, CallKind::Umem], &errnos);
    let Some(failure) = failure.filter(|failure| !failure.request.dmabuf) else {
        return Verdict::Unknown;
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
    let (case, what) = match &request.memory {
        _ if refused && request.access.is_some_and(only_remote) => (
            Case::confirmed(),
            "asked for remote write access without local write access",
        ),
        _ if refused && request.length.is_some_and(|length| length.0 == 0) => {
            (Case::likely(80), "registered 0 bytes")
        }
        Some(memory) if memory.kind == MemoryKind::Gpu => return Verdict::Unknown,
        Some(memory) if faulted => in_memory(memory, request, evidence),
        Some(_) => return Verdict::Unknown,
        None if faulted && request.address.is_some_and(is_in_program) => (
            Case::likely(70),
            "registered memory of the program's own that cannot be pinned",
        ),
        None => {
            return Case::possible(if faulted { 56 } else { 45 })
                .note_if("buffer", range)
                .exhausted();
        }
    };
    case.summary(format!("{} {what}", evidence.who()))
        .note_if("buffer", range)
        .exhausted()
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
    let inaccessible = "registered memory that it may not access";
    match (
        memory.kind,
        memory.permissions.as_deref().unwrap_or("").as_bytes(),
    ) {
        (MemoryKind::Unmapped, _) => (
            Case::confirmed(),
            "registered a range that is not all mapped",
        ),
        (_, [b'-', b'-', ..]) if has_gpu => (Case::possible(50), inaccessible),
        (_, [b'-', b'-', ..]) => (Case::confirmed(), inaccessible),
        (_, [_, b'-', ..]) if writes => {
            (Case::confirmed(), "registered read-only memory for writing")
        }
        (MemoryKind::File, [.., b's']) if writes => (
            Case::likely(80),
            "registered a shared file mapping for writing",
        ),
        _ => (
            Case::possible(56),
            "may have registered memory that cannot be pinned",
        ),
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let action =
        "check that buffer's address, length and access, or copy it to ordinary writable memory";
    let fix = Remedy::user(action, "a change to the program").takes(Takes::Rebuild);
    [vec![fix], stacks::remedies(Cause::BadAddress, evidence)].concat()
}
