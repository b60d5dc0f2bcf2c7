//! GPU memory that the adapter cannot reach.

use super::bad_address;
use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, MemoryKind, Snapshot, Source},
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step, Takes},
    rules::{Case, Compared, FleetRule, Prior, Rule, Scope, Support, Verdict},
    stacks,
};

const MANUAL: &str = "\
To register a GPU pointer the kernel needs a peer-memory module (`nvidia_peermem`, or amdgpu's with OFED) or \
dma-buf support in both drivers. Without them `ibv_reg_mr` fails with `Bad address` or `Invalid argument`. With \
them, the GPU's BAR1 window caps how much can be registered.

Load the module, or have the library copy through host memory.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    resource: "GPU memory that the adapter can reach",
    claim: Some(Claim::hedged(
        "{subject} could not register GPU memory",
        "{subject} may have been unable to register GPU memory",
    )),
    scope: Scope::Node,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies,
    decide: |_| {
        Step::run(
            "lsmod | grep -E 'nvidia_peermem|nv_peer_mem'",
            "on the node",
        )
    },
    fleet: FleetRule {
        compared,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

fn test(evidence: &Evidence) -> Verdict {
    let gpus = evidence.node.gpus.as_ref();
    let (has_gpu, peer_memory) = (
        gpus.map(|gpus| gpus.vendor.is_some()),
        gpus.and_then(|gpus| gpus.peer_memory),
    );
    let absent = "no peer-memory module is loaded";
    let errnos = [
        Errno::EFAULT,
        Errno::EINVAL,
        Errno::ENOMEM,
        Errno::EOPNOTSUPP,
        Errno::EPROTONOSUPPORT,
    ];
    let Some(failure) = evidence.failed(&[CallKind::Region, CallKind::Umem], &errnos) else {
        if evidence.source == Source::Check && has_gpu == Some(true) && peer_memory == Some(false) {
            let claim = Claim::new("GPU memory on {host} can be registered only through dma-buf");
            return Verdict::Warns(
                Case::likely(Support::Neutral)
                    .claim(claim)
                    .note("module", absent),
            );
        }
        return Verdict::Unknown;
    };
    let memory = failure.request.memory.as_ref();
    let on_gpu =
        failure.request.dmabuf || memory.is_some_and(|memory| memory.kind == MemoryKind::Gpu);
    // CUDA reserves address space for device memory as inaccessible anonymous mappings.
    let reserved =
        has_gpu == Some(true) && memory.is_some_and(|m| m.permissions.as_deref() == Some("---p"));
    let faulted = failure.errno == Some(Errno::EFAULT);
    let case = match () {
        _ if on_gpu && failure.errno == Some(Errno::ENOMEM) => Case::possible(Support::Neutral)
            .note(
                "memory",
                "GPU memory; its BAR1 window may be full (nvidia-smi -q -d MEMORY)",
            ),
        _ if on_gpu && failure.errno.is_some() => {
            Case::likely(Support::For).note("memory", "the buffer is GPU memory")
        }
        _ if on_gpu => Case::possible(Support::Neutral).note("memory", "the buffer is GPU memory"),
        _ if reserved && faulted => Case::likely(Support::For).note(
            "memory",
            "address space that is reserved as CUDA does for the GPU",
        ),
        _ if memory.is_some()
            || failure
                .request
                .address
                .is_some_and(bad_address::is_in_program) =>
        {
            return Verdict::Unknown;
        }
        _ if faulted && has_gpu != Some(false) => Case::possible(if has_gpu.is_some() {
            Support::For
        } else {
            Support::Neutral
        }),
        _ if has_gpu == Some(true) && evidence.source == Source::Log => {
            Case::possible(if failure.errno == Some(Errno::ENOMEM) {
                Support::Against
            } else {
                Support::Neutral
            })
        }
        _ if has_gpu.is_none()
            && failure.errno == Some(Errno::EINVAL)
            && evidence.source == Source::Log =>
        {
            Case::possible(Support::Neutral)
        }
        _ => return Verdict::Unknown,
    };
    case.note_if(
        "module",
        (peer_memory == Some(false)).then(|| absent.into()),
    )
    .fails()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(Cause::GpuMemory, evidence);
    if remedies.is_empty() && evidence.source != Source::Check {
        remedies.push(
            Remedy::user(
                Action::task(
                    "send-from-host-memory",
                    "send from host memory, or register through dma-buf",
                ),
                "a change to the program",
            )
            .takes(Takes::Rebuild),
        );
    }
    let gpus = evidence.node.gpus.clone().unwrap_or_default();
    match (gpus.vendor.as_deref(), gpus.peer_memory) {
        (_, Some(true)) => {}
        (Some("amd"), _) => remedies.push(
            Remedy::admin(
                Action::task(
                    "reinstall-amdgpu",
                    "install amdgpu-dkms after OFED, so that it builds with peer memory",
                ),
                "on every GPU node",
            )
            .takes(Takes::Reboot),
        ),
        _ => remedies.push(Remedy::admin(
            Action::LoadModule {
                module: "nvidia_peermem",
            },
            "NVIDIA GPUs, with OFED; keep it in /etc/modules-load.d/",
        )),
    }
    remedies
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    let is_loaded = snapshot.node.gpus.as_ref().and_then(|it| it.peer_memory);
    let state = is_loaded.map(|on| if on { "loaded" } else { "absent" });
    Vec::from_iter(Compared::text("GPU peer memory", state))
}
