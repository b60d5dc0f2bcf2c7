//! ACS or the IOMMU stands between the adapter and GPU memory.

use super::{
    fabric,
    rule::{Case, Fit, Held, Rule, Scope, Verdict},
};
use crate::{
    cause::Cause,
    evidence::{Completion, Device, Evidence, Iommu, MemoryKind, Source},
    finding::{Claim, Fact, Part, Remedy, Takes},
    stacks::{self, StackId},
};

pub static RULE: Rule = Rule {
    resource: "",
    claim: Some(Claim::hedged(
        "ACS or the IOMMU keeps {subject} from GPU memory",
        "ACS or the IOMMU may keep {subject} from GPU memory",
    )),
    scope: Scope::Node,
    held: Held::Nothing,
    manual: "\
With GPUDirect the adapter reads GPU memory across the PCI bus. A bridge with ACS on, or an IOMMU that \
translates, sends that traffic elsewhere. Registering succeeds, and then the first transfer ends with status 4, \
\"local protection error\", or hangs. The same job passes when it copies through host memory. Only root can \
read whether ACS is on.

Turn ACS off and set the IOMMU to pass through. A virtual machine needs ACS; there, turn ATS on in the adapter.",
    subject: Part::device,
    usage: |_| None,
    test,
    remedies,
    decide: |_| "lspci -vvv | grep ACSCtl    # as an admin: SrcValid+ means that ACS is on".into(),
};

/// What ConnectX adapters add to status 4 when a read across the PCI bus fails.
const FAILED_PCI_READ: u32 = 0x51;

fn isolated_by(device: &Device) -> Option<Fact> {
    let isolation = device.isolation?;
    let text = match (isolation.acs, isolation.iommu) {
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
            Some((device, fact)) => Case::possible(Fit::Plausible)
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
        (Completion::LOCAL_PROTECTION, Some(true)) if is_pci => Case::likely(Fit::Leading),
        (Completion::LOCAL_PROTECTION, _) if is_pci || on_gpu.is_some() => {
            Case::possible(Fit::Leading)
        }
        (Completion::LOCAL_PROTECTION, _) => Case::possible(Fit::Unusual),
        // The peer's adapter may have met it.
        (Completion::REMOTE_OPERATION, _) => Case::possible(Fit::Plausible),
        _ => return Verdict::Unknown,
    };
    case.facts(isolated.map(|(_, fact)| fact)).fails()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(Cause::PciIsolation, evidence);
    remedies.push(Remedy::admin(
        "setpci -s BRIDGE ECAP_ACS+0x6.w=0000",
        "turns ACS off until the next boot, for each bridge above a GPU; not in a virtual machine",
    ));
    let pass_through = Remedy::admin(
        "boot with iommu=pt, or turn ACS and VT-d off in the BIOS",
        "devices are no longer isolated from each other",
    );
    remedies.push(pass_through.takes(Takes::Reboot));
    remedies
}
