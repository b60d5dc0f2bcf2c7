//! What a failed call had asked for.

use std::sync::LazyLock;

use pintop_core::{
    evidence::{CallKind, Memory, MemoryKind, Path, Request},
    units::{Address, Bytes},
};
use regex::bytes::Regex;

use crate::words::{number, number_in_either_base, regex, string};

static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\b(address|addr|ptr|buf|buffer|memory|length|len|size|MR of|access|exp_access|cqe|wr|sge|inl|mem_type bit|type)(?: = |[=:] ?| )(0x[0-9a-f]+|\d+)\b(?: \((\w+))?",
    )
});

/// The arguments that a message states for a call that makes this.
pub fn read(statement: &[u8], makes: CallKind) -> Request {
    let names = |transport: &str| memchr::memmem::find(statement, transport.as_bytes()).is_some();
    let mut request = Request {
        connectionless: ["UD", "DC", "dci"].into_iter().any(names),
        path: path(statement),
        ..Request::default()
    };
    let memory = |kind| {
        Some(Memory {
            kind,
            permissions: None,
            path: None,
        })
    };
    for found in ARGUMENT.captures_iter(statement) {
        let Some(value) = number_in_either_base(&found[2]) else {
            continue;
        };
        match (&found[1].to_ascii_lowercase()[..], makes.is_queue()) {
            (b"address" | b"addr" | b"ptr" | b"buf" | b"buffer" | b"memory", false)
                if found[2].starts_with(b"0x") =>
            {
                request.address.get_or_insert(Address(value));
            }
            (b"length" | b"len" | b"size" | b"mr of", false) => {
                request.length = request.length.or(Some(Bytes(value)))
            }
            (b"access", false) => request.access = u32::try_from(value).ok(),
            // UCX's bit 0 and NCCL's type 1 are host memory.
            (b"mem_type bit", false) if value > 1 => request.memory = memory(MemoryKind::Gpu),
            (b"type", false) if value == 2 => request.memory = memory(MemoryKind::Gpu),
            (b"cqe" | b"wr" | b"size", true) => request.depth = request.depth.max(Some(value)),
            (b"sge", true) => request.sge = request.sge.max(Some(value)),
            (b"inl", true) => request.inline = Some(value),
            _ => {}
        }
        if found
            .get(3)
            .is_some_and(|kind| [&b"cuda"[..], b"rocm", b"ze"].contains(&kind.as_bytes()))
        {
            request.memory = memory(MemoryKind::Gpu);
        }
    }
    request
}

/// The way to the peer, as NCCL and UCX state it.
fn path(statement: &[u8]) -> Option<Path> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"\b(local GID index|sgid_index|local GID|localGid|remote GID|remoteGids?|dgid)[ =]([0-9a-f:.]*[0-9a-f])(?:[ ,)]|$)",
        )
    });
    let mut path = Path::default();
    for found in FIELD.captures_iter(statement) {
        match &found[1].to_ascii_lowercase()[..] {
            b"local gid index" | b"sgid_index" => path.gid_index = number(&found[2]),
            b"local gid" | b"localgid" => path.local_gid = Some(string(&found[2])),
            _ => path.remote_gid = Some(string(&found[2])),
        }
    }
    (path != Path::default()).then_some(path)
}
