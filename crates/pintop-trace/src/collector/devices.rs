//! The device-wide figures, read once for all ranks of the node.

use std::{collections::BTreeMap, time::Duration};

use pintop_core::{
    evidence::{Device, Node, Object, PerObject},
    figure::Figure,
};
use pintop_node::{Root, devices, netlink::Netlink, verbs};

use crate::{
    clock::monotonic,
    ledger::Holding,
    process::{DeviceNames, Traced},
};

#[derive(Default)]
pub struct Reading {
    /// When it was begun, on the monotonic clock, and how long it took.
    pub taken: Duration,
    pub cost: Duration,
    pub devices: BTreeMap<String, Device>,
    /// How many processes of the job hold anything.
    pub processes: u32,
}

impl Reading {
    /// Reads the devices that the job uses.
    pub fn renew<'a>(
        &mut self,
        opened: &DeviceNames,
        processes: impl Iterator<Item = &'a Traced>,
        node: &Node,
        after_failure: bool,
    ) {
        self.taken = monotonic();
        let mut job: BTreeMap<u32, Holding> = BTreeMap::new();
        self.processes = 0;
        for process in processes.filter(|it| !it.ledger.holdings.is_empty()) {
            self.processes += 1;
            for (rdev, holding) in &process.ledger.holdings {
                job.entry(*rdev).or_default().add(holding);
            }
        }
        let mut named = opened
            .iter()
            .filter(|(_, it)| !it.name.is_empty())
            .peekable();
        let netlink = named.peek().and_then(|_| Netlink::open().ok());
        for (rdev, own) in named {
            let held = job.remove(rdev).unwrap_or_default();
            let device = self
                .devices
                .entry(own.name.clone())
                .or_insert_with(|| own.clone());
            if after_failure {
                device.ports = Root::live().device(&own.name).ports;
            }
            if own.max.qp.is_some() {
                (device.max, device.caps) = (own.max, own.caps);
            }
            // Asking takes a context, which the job may still need while it starts.
            if device.max.qp.is_none()
                && (after_failure || held.objects.mr + held.objects.qp > 4096)
            {
                let maxima = verbs::Context::open(&own.name).and_then(|context| context.maxima());
                (device.max, device.caps) = maxima.unwrap_or_default();
            }
            let counted = netlink
                .as_ref()
                .map(|netlink| devices::count(netlink, device));
            add_use(device, counted.unwrap_or_default(), &held, node);
        }
        self.cost = monotonic() - self.taken;
    }
}

/// `counted` is the kernel's totals, and `held` what the job holds.
fn add_use(device: &mut Device, counted: PerObject<Option<Figure>>, held: &Holding, node: &Node) {
    device.used = PerObject::from_fn(|object| {
        let with_devx = counted[object].map(|figure| figure.map(|count| count + held.devx[object]));
        with_devx.or(Some(Figure::measured(held.objects[object]).at_least()))
    });
    let is_alone =
        counted[Object::Mr].is_some_and(|all| held.objects.mr + 64 >= all.value / 10 * 9);
    let mtt = device.driver().and_then(|driver| driver.mtt?(device, node));
    let entries = mtt.map(|mtt| Figure::modelled(held.mtt_entries(mtt)));
    // The driver maps pages that happen to be contiguous with fewer entries.
    device.mtt_entries = entries.map(|it| {
        if is_alone {
            it.at_most()
        } else {
            it.at_least()
        }
    });
    // The kernel and other jobs hold pages too, which nothing counts.
    let pages = Some(held.doorbell_pages).filter(|pages| *pages > 0);
    device.doorbell_pages.used = pages.map(|pages| Figure::measured(pages).at_least());
    device.registered = Some(Figure::measured(held.charged));
}
