//! The speed and width of the PCIe links above an adapter, and the processors near it.

use std::collections::BTreeSet;

use pintop_core::evidence::{PciLink, PciMode, PciPath};

use super::pci::{DEVICES, address_of, bridges_above};
use crate::root::Root;

impl Root {
    /// `None` for a virtual function, and where the adapter's own link cannot be seen.
    pub fn pci_path(&self, device: &str) -> Option<PciPath> {
        let address = address_of(self, device)?;
        let mut functions = bridges_above(self, &address)?;
        functions.insert(0, address);
        // A switch shows as two bridges, one for the link below it and one for the link above.
        let (ends, _) = functions.as_chunks();
        let links: Vec<PciLink> = ends.iter().map_while(|it| link(self, it)).collect();
        (!links.is_empty()).then(|| PciPath {
            links,
            slots: slots(self, device).max(1),
        })
    }

    /// The processors of the adapter's NUMA node; none if that is unknown.
    pub fn cpus_near(&self, device: &str) -> Vec<usize> {
        let file = format!("/sys/class/infiniband/{device}/device/local_cpulist");
        let run = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
        };
        let list = self.line(&file).unwrap_or_default();
        list.split(',').filter_map(run).flatten().collect()
    }
}

/// Both ends of a real link show the same state. A virtual machine makes its bridges up, and then
/// they seldom do.
fn link(view: &Root, [device, bridge]: &[String; 2]) -> Option<PciLink> {
    let now = mode(view, device, "current")?;
    (mode(view, bridge, "current")? == now).then(|| PciLink {
        device: device.clone(),
        bridge: bridge.clone(),
        now,
        device_most: mode(view, device, "max"),
        bridge_most: mode(view, bridge, "max"),
    })
}

/// A speed is `16.0 GT/s PCIe`, `8 GT/s` or `Unknown`. An unknown width is 0 or 255.
fn mode(view: &Root, address: &str, which: &str) -> Option<PciMode> {
    let file = |name| format!("{DEVICES}/{address}/{which}_link_{name}");
    let speed: f64 = view.line(&file("speed"))?.split(' ').next()?.parse().ok()?;
    let lanes = view.number(&file("width"))?;
    (1..=32).contains(&lanes).then_some(PciMode {
        megatransfers: (speed * 1e3) as u32,
        lanes: lanes as u16,
    })
}

/// A card's devices share a system image GUID, and those in one slot share a bus. Virtual functions
/// can spill over to further buses.
fn slots(view: &Root, device: &str) -> u32 {
    let file = |device: &str, name| format!("/sys/class/infiniband/{device}/{name}");
    let guid = |device: &str| view.line(&file(device, "sys_image_guid"));
    let own = guid(device);
    let mut of_the_card = view.device_names();
    of_the_card.retain(|it| {
        own.is_some() && guid(it) == own && view.link(&file(it, "device/physfn")).is_none()
    });
    let bus = |device: &String| Some(address_of(view, device)?.rsplit_once(':')?.0.to_owned());
    BTreeSet::from_iter(of_the_card.iter().filter_map(bus)).len() as u32
}
