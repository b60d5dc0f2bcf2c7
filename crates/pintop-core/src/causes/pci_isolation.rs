//! ACS or the IOMMU stands between the adapter and GPU memory.

use crate::{
    cause::Cause,
    evidence::{Completion, DataDirect, Device, Evidence, Iommu, MemoryKind, Snapshot, Source},
    fabric,
    finding::{Claim, Fact, Part},
    remedy::{Action, Remedy, Step, Takes},
    rules::{Case, Compared, FleetRule, Prior, Rule, Scope, Support, Verdict},
    stacks::{self, StackId},
};

const MANUAL: &str = "\
With GPUDirect the adapter reads GPU memory across the PCI bus. A bridge with ACS on, or an IOMMU that \
translates, sends that traffic elsewhere. Registering succeeds, and then the first transfer ends with status 4, \
\"local protection error\", or hangs. The same job passes when it copies through host memory. Only root can \
read whether ACS is on.

Turn ACS off and set the IOMMU to pass through. A virtual machine needs ACS; there, turn ATS on in the adapter. \
ConnectX-8 with Data Direct, as on Grace Blackwell, needs ACS too, with particular settings: rdma-core's `rdma_topo` \
checks and sets them.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    claim: Some(Claim::hedged(
        "ACS or the IOMMU keeps {subject} from GPU memory",
        "ACS or the IOMMU may keep {subject} from GPU memory",
    )),
    scope: Scope::Node,
    manual: MANUAL,
    subject: Part::device,
    test,
    remedies,
    decide,
    fleet: FleetRule {
        compared,
        ..FleetRule::WHOLE_NODE
    },
    ..Rule::FAULT
};

/// What ConnectX adapters add to status 4 when a read across the PCI bus fails.
const FAILED_PCI_READ: u32 = 0x51;

fn isolated_by(device: &Device) -> Option<Fact> {
    let isolation = device.isolation?;
    let text = match (isolation.acs, isolation.iommu) {
        _ if isolation.data_direct == Some(DataDirect::SetUp) => return None,
        _ if isolation.data_direct.is_some() => {
            "Data Direct needs each DMA function in a GPU's IOMMU group"
        }
        (Some(true), _) => "a bridge above it has ACS on",
        (_, Some(Iommu::Translating)) => "the IOMMU translates its addresses",
        _ => return None,
    };
    Some(Fact::remark("PCI", format!("{}: {text}", device.name)))
}

fn test(evidence: &Evidence) -> Verdict {
    let has_gpu = evidence
        .node
        .gpus
        .as_ref()
        .map(|gpus| gpus.vendor.is_some());
    let isolated = fabric::chosen_devices(evidence)
        .into_iter()
        .find_map(|device| Some((device, isolated_by(device)?)));
    if evidence.source == Source::Check {
        return match isolated.filter(|_| has_gpu == Some(true)) {
            Some((device, fact)) => Case::possible(Support::Neutral)
                .about(Part::Device(Some(device.name.clone())))
                .fact(fact)
                .warns(),
            None => Verdict::Unknown,
        };
    }
    let Some((failure, completion)) = evidence
        .failure
        .as_ref()
        .and_then(|it| Some((it, it.completion?)))
    else {
        return Verdict::Unknown;
    };
    let on_gpu = match &failure.request.memory {
        Some(memory) => Some(memory.kind == MemoryKind::Gpu),
        None if evidence
            .process
            .stacks
            .iter()
            .any(|it| it.id == StackId::Nccl) =>
        {
            Some(true)
        }
        None => has_gpu,
    };
    let is_pci = completion.vendor_error == Some(FAILED_PCI_READ) || isolated.is_some();
    let case = match (completion.status, on_gpu) {
        (_, Some(false)) => return Verdict::Unknown,
        (Completion::LOCAL_PROTECTION, Some(true)) if is_pci => Case::likely(Support::Neutral),
        (Completion::LOCAL_PROTECTION, _) if is_pci || on_gpu.is_some() => {
            Case::possible(Support::For)
        }
        (Completion::LOCAL_PROTECTION, _) => Case::possible(Support::Neutral),
        // The peer's adapter may have met it.
        (Completion::REMOTE_OPERATION, _) => Case::possible(Support::Neutral),
        _ => return Verdict::Unknown,
    };
    case.facts(isolated.map(|(_, fact)| fact)).fails()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(Cause::PciIsolation, evidence);
    if has_data_direct(evidence) {
        let cost = "from rdma-core 61; gives the bridges the ACS settings that Data Direct needs";
        remedies.push(
            Remedy::admin(Action::run("rdma_topo write-grub-acs"), cost).takes(Takes::Reboot),
        );
        return remedies;
    }
    remedies.push(Remedy::admin(Action::run("setpci -s BRIDGE ECAP_ACS+0x6.w=0000"),
        "turns ACS off until the next boot, for each bridge above a GPU; not in a virtual machine, nor with Data Direct (Grace Blackwell)",
    ));
    let pass_through = Remedy::admin(
        Action::task(
            "pass-iommu-through",
            "boot with iommu=pt, or turn ACS and VT-d off in the BIOS",
        ),
        "devices are no longer isolated from each other; not with Data Direct",
    );
    remedies.push(pass_through.takes(Takes::Reboot));
    remedies
}

fn has_data_direct(evidence: &Evidence) -> bool {
    let devices = fabric::all_devices(evidence).iter().chain(&evidence.device);
    devices
        .filter_map(|it| it.isolation)
        .any(|it| it.data_direct.is_some())
}

fn decide(evidence: &Evidence) -> Step {
    match has_data_direct(evidence) {
        true => Step::run("rdma_topo check", "as an admin"),
        false => Step::run(
            "lspci -vvv | grep ACSCtl",
            "as an admin: SrcValid+ means that ACS is on",
        ),
    }
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    Compared::of_adapters("the IOMMU", snapshot, |it| {
        Some(it.device.isolation?.iommu?.mode())
    })
}
