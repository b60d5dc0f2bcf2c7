//! The node's network as one process sees it: through its own root directory, network namespace and
//! environment. Nothing here loads libibverbs or takes a context on a device.

mod access;
mod gids;
mod interfaces;
mod pci;
mod pci_links;
mod providers;

use std::cell::OnceCell;

use pintop_core::evidence::{Access, DataDirect, Device, Fabric};

use self::providers::Providers;
use crate::{process::Proc, root::Root};

impl Proc<'_> {
    /// If the process has gone or is another user's, this describes pintop's own view, and leaves
    /// each device's `access` unknown.
    pub fn fabric(&self) -> Fabric {
        let mut fabric = self.fabric_without_devices();
        let reader = DeviceReader::new(*self);
        fabric.devices = reader
            .names()
            .iter()
            .map(|name| reader.read(name))
            .collect();
        fabric.has_libibverbs = reader.has_libibverbs();
        fabric
    }

    pub(crate) fn fabric_without_devices(&self) -> Fabric {
        let view = self.own_root().unwrap_or_else(|| self.root.clone());
        Fabric {
            adapters_without_device: pci::adapters_without_device(&view),
            slingshot: view.names("/sys/class/cxi"),
            interfaces: interfaces::read(*self, &view),
            ..Fabric::default()
        }
    }
}

/// Reads one device at a time, for a caller that has to say which one hung.
pub(crate) struct DeviceReader<'a> {
    process: Proc<'a>,
    view: Root,
    /// `None` if `view` is not the process's own.
    providers: Option<Providers>,
    data_direct: OnceCell<Option<DataDirect>>,
}

impl<'a> DeviceReader<'a> {
    pub fn new(process: Proc<'a>) -> Self {
        let own = process.own_root();
        Self {
            process,
            providers: own.as_ref().map(|view| Providers::read(process, view)),
            view: own.unwrap_or_else(|| process.root.clone()),
            data_direct: OnceCell::new(),
        }
    }

    pub fn names(&self) -> Vec<String> {
        access::for_programs(&self.view)
    }

    pub fn has_libibverbs(&self) -> Option<bool> {
        self.providers.as_ref().map(Providers::has_libibverbs)
    }

    pub fn read(&self, name: &str) -> Device {
        let mut device = self.view.device(name);
        for port in &mut device.ports {
            gids::add(&self.view, name, port);
        }
        let data_direct = self
            .data_direct
            .get_or_init(|| pci::data_direct(&self.view));
        device.isolation = pci::isolation(&self.view, name, *data_direct);
        device.access = self.providers.as_ref().map(|providers| {
            match access::to_file(self.process, &self.view, name) {
                Access::Usable if providers.lack(&device) => Access::NoProvider,
                access => access,
            }
        });
        device
    }
}
