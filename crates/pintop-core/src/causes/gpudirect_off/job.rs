//! What a traced job's regions say of GPUDirect RDMA.

use crate::{
    evidence::Evidence,
    fabric,
    finding::Fact,
    remedy::{Action, Remedy},
    rules::{Case, Support, Verdict},
    stack_id::StackId,
    units::counted,
};

const LEVEL: &str = "NCCL_NET_GDR_LEVEL";

enum Why<'a> {
    TurnedOff(&'a str),
    NoModule,
    /// The module is there, and no setting allows a long way.
    TooFar,
    Unknown,
}

/// The large regions, if the process reached its peers from host memory alone.
fn staged(evidence: &Evidence) -> Option<u64> {
    let process = &evidence.process;
    let regions = process
        .large_regions
        .filter(|it| it.on_gpu == 0 && it.on_host > 0)?;
    let is_of_nccl = process
        .stacks
        .first()
        .is_some_and(|it| it.id == StackId::Nccl);
    let could_have = evidence.driver().is_some_and(|driver| !driver.is_software);
    (is_of_nccl && could_have && evidence.failure.is_none() && fabric::reached_a_peer(evidence))
        .then_some(regions.on_host)
}

fn why(evidence: &Evidence) -> Why<'_> {
    let level = evidence.process.settings.get(LEVEL).map(String::as_str);
    match (
        level,
        evidence.node.gpus.as_ref().and_then(|it| it.peer_memory),
    ) {
        (Some(level @ ("0" | "LOC")), _) => Why::TurnedOff(level),
        (_, Some(false)) => Why::NoModule,
        (Some("SYS"), _) | (_, None) => Why::Unknown,
        (_, Some(true)) => Why::TooFar,
    }
}

pub fn test(evidence: &Evidence) -> Verdict {
    let Some(regions) = staged(evidence) else {
        return Verdict::Unknown;
    };
    let (who, regions) = (evidence.process.name(), counted(regions, "large buffer"));
    let case = Case::likely(Support::Neutral).note(
        "memory",
        format!("{who} registered {regions} in host memory, and none on its GPU"),
    );
    match why(evidence) {
        Why::TurnedOff(level) => case.fact(Fact::Setting(LEVEL.into(), level.into())),
        Why::NoModule => case.note(
            "module",
            "no peer-memory module is loaded, and dma-buf was not used",
        ),
        Why::TooFar => case.note(
            "module",
            "a peer-memory module is loaded, so NCCL may find the adapter too far from the GPU",
        ),
        Why::Unknown => case,
    }
    .warns()
}

/// `None` where the reason is unknown.
pub fn remedy(evidence: &Evidence) -> Option<Remedy> {
    staged(evidence)?;
    Some(match why(evidence) {
        Why::TurnedOff(_) => Remedy::user(
            Action::unset(&[LEVEL]),
            "unless it was set to get round a fault",
        ),
        Why::NoModule => Remedy::admin(
            Action::LoadModule {
                module: "nvidia_peermem",
            },
            "on each node; dma-buf, with NVIDIA's open driver, needs no module",
        ),
        Why::TooFar => Remedy::user(
            Action::set_one(LEVEL, "SYS"),
            "allows it at any distance, which can be slower; measure both",
        ),
        Why::Unknown => return None,
    })
}
