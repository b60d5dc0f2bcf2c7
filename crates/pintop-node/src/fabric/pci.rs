//! What the PCI bus shows: adapters with no RDMA device, the IOMMU, and ACS.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use pintop_core::evidence::{DataDirect, Iommu, Isolation};

use crate::root::Root;

pub const DEVICES: &str = "/sys/bus/pci/devices";
/// The classes of InfiniBand cards, as network controllers and as serial bus controllers.
const INFINIBAND: [&str; 2] = ["0x020700", "0x0c0600"];

// From rdma-core 61's `kernel-boot/rdma_topo`.
const MELLANOX: &str = "0x15b3";
const NVIDIA: &str = "0x10de";
const DMA_FUNCTION: &str = "0x2100";
const DISPLAY_CONTROLLER: &str = "0x03";

// From <linux/pci_regs.h>.
const FIRST_EXTENDED_CAPABILITY: u64 = 0x100;
const EXTENDED_CAPABILITY_ACS: u32 = 0x0d;
/// PCI_ACS_RR and PCI_ACS_CR, which send peer-to-peer requests and completions up to the processor.
const ACS_REDIRECTS: u32 = 0x04 | 0x08;
/// As many as fit in the configuration space; ends a list that loops.
const MOST_CAPABILITIES: usize = 480;

pub fn adapters_without_device(view: &Root) -> Vec<String> {
    let lacks_device = |address: &String| {
        let file = |name: &str| format!("{DEVICES}/{address}/{name}");
        let is_for_a_guest = || {
            view.link(&file("driver"))
                .is_some_and(|driver| driver.ends_with("vfio-pci"))
        };
        view.line(&file("class"))
            .is_some_and(|class| INFINIBAND.contains(&class.as_str()))
            && view.names(&file("infiniband")).is_empty()
            && !is_for_a_guest()
    };
    view.names(DEVICES)
        .into_iter()
        .filter(lacks_device)
        .collect()
}

/// The last name in the link to what an RDMA device belongs to: its PCI address, if it has one.
pub fn address_of(view: &Root, device: &str) -> Option<String> {
    let card = view.link(&format!("/sys/class/infiniband/{device}/device"))?;
    Some(card.rsplit('/').next()?.to_owned())
}

/// The nearest first. `None` if there is no such address on the PCI bus.
pub fn bridges_above(view: &Root, address: &str) -> Option<Vec<String>> {
    // Such as ../../../devices/pci0000:00/0000:00:01.0/0000:3b:00.0, through each bridge.
    let place = view.link(&format!("{DEVICES}/{address}"))?;
    let bridges = place
        .rsplit('/')
        .skip(1)
        .take_while(|name| !name.starts_with("pci") && name.contains(':'));
    Some(bridges.map(str::to_owned).collect())
}

/// `None` for a device that is not on the PCI bus.
pub fn isolation(view: &Root, device: &str, data_direct: Option<DataDirect>) -> Option<Isolation> {
    let address = &address_of(view, device)?;
    let each: Vec<Option<bool>> = bridges_above(view, address)?
        .iter()
        .map(|bridge| redirects(&view.path(&format!("{DEVICES}/{bridge}/config"))))
        .collect();
    let is_known = each.contains(&Some(true)) || !each.contains(&None);
    Some(Isolation {
        iommu: iommu(view, address),
        // A virtual machine often shows no bridge, whatever its host has.
        acs: (is_known && !each.is_empty()).then(|| each.contains(&Some(true))),
        data_direct,
    })
}

/// The test of `rdma_topo check` that needs no root.
pub fn data_direct(view: &Root) -> Option<DataDirect> {
    let (mut of_dma, mut of_gpus) = (Vec::new(), Vec::new());
    for address in view.names(DEVICES) {
        let file = |name: &str| format!("{DEVICES}/{address}/{name}");
        let has = |name, start| {
            view.line(&file(name))
                .is_some_and(|it| it.starts_with(start))
        };
        let groups = match view.line(&file("vendor")).as_deref() {
            Some(MELLANOX) if has("device", DMA_FUNCTION) => &mut of_dma,
            Some(NVIDIA) if has("class", DISPLAY_CONTROLLER) => &mut of_gpus,
            _ => continue,
        };
        let group = view.link(&file("iommu_group"));
        groups.push(group.and_then(|it| Some(it.rsplit('/').next()?.to_owned())));
    }
    let is_set_up = of_dma.iter().all(|it| it.is_some() && of_gpus.contains(it));
    (!of_dma.is_empty()).then_some(match is_set_up {
        true => DataDirect::SetUp,
        false => DataDirect::NotSetUp,
    })
}

fn iommu(view: &Root, address: &str) -> Option<Iommu> {
    let group = format!("{DEVICES}/{address}/iommu_group");
    if view.link(&group).is_none() {
        return Some(Iommu::Off);
    }
    match view.line(&format!("{group}/type")).as_deref() {
        Some("identity") => Some(Iommu::Passthrough),
        Some("DMA" | "DMA-FQ") => Some(Iommu::Translating),
        Some(_) => None,
        // Kernels before 4.19 have no such file.
        None => {
            let is_passthrough = |word| ["iommu=pt", "iommu.passthrough=1"].contains(&word);
            view.line("/proc/cmdline")?
                .split(' ')
                .any(is_passthrough)
                .then_some(Iommu::Passthrough)
        }
    }
}

/// `None` unless we are root: for others, the file ends after 64 bytes. Only the capabilities'
/// headers are read, since reading an undefined register can upset a device.
fn redirects(configuration: &Path) -> Option<bool> {
    let file = File::open(configuration).ok()?;
    let register = |offset: u64| {
        let mut bytes = [0; 4];
        file.read_exact_at(&mut bytes, offset).ok()?;
        Some(u32::from_le_bytes(bytes))
    };
    let mut offset = FIRST_EXTENDED_CAPABILITY;
    for _ in 0..MOST_CAPABILITIES {
        let header = register(offset)?;
        if header & 0xffff == EXTENDED_CAPABILITY_ACS {
            return Some(register(offset + 4)? >> 16 & ACS_REDIRECTS != 0);
        }
        offset = u64::from(header >> 20 & 0xffc);
        if offset < FIRST_EXTENDED_CAPABILITY {
            break;
        }
    }
    Some(false)
}
