//! RDMA devices as sysfs shows them.

use pintop_core::{
    drivers,
    evidence::{Device, Object, PerObject, Port},
    figure::Figure,
};

use crate::{netlink::Netlink, root::Root};

const CLASS: &str = "/sys/class/infiniband";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortState {
    pub device: String,
    pub port: u32,
    /// Such as `ACTIVE` or `DOWN`.
    pub state: String,
}

impl Root {
    pub fn device_names(&self) -> Vec<String> {
        self.names(CLASS)
    }

    /// Without its maxima, which [`crate::verbs`] asks for, or its totals, which [`count`] does.
    pub fn device(&self, name: &str) -> Device {
        let line = |file: &str| {
            self.line(&format!("{CLASS}/{name}/{file}"))
                .filter(|text| !text.is_empty())
        };
        let module = self.link(&format!("{CLASS}/{name}/device/driver"));
        let module = module.as_deref().and_then(|path| path.rsplit('/').next());
        // A software device has a network card's driver, and any name that its admin chose.
        let driver = line("node_desc")
            .filter(|desc| desc == "rxe")
            .as_deref()
            .and_then(drivers::find);
        let driver = driver
            .or(drivers::find(name))
            .or(module.and_then(drivers::find));
        let ports = self
            .names(&format!("{CLASS}/{name}/ports"))
            .into_iter()
            .filter_map(|number| {
                let text = |file| line(&format!("ports/{number}/{file}")).unwrap_or_default();
                let state = text("state").rsplit(' ').next()?.to_owned();
                Some(Port {
                    number: number.parse().ok()?,
                    state,
                    link_layer: text("link_layer"),
                    rate: text("rate"),
                    physical_state: text("phys_state")
                        .split_once(": ")
                        .map(|(_, name)| name.to_owned()),
                    ..Port::default()
                })
            });
        let parameters = driver
            .iter()
            .flat_map(|driver| driver.modules)
            .flat_map(|module| {
                let directory = format!("/sys/module/{module}/parameters");
                let names = self.names(&directory).into_iter();
                names.filter_map(move |key| {
                    Some((key.clone(), self.line(&format!("{directory}/{key}"))?))
                })
            });
        Device {
            name: name.to_owned(),
            driver: driver
                .map(|driver| driver.name)
                .or(module)
                .map(str::to_owned),
            firmware: line("fw_ver"),
            board: line("board_id").or_else(|| line("hca_type")),
            ports: ports.collect(),
            local_cpus: line("device/local_cpulist").map(Into::into),
            parameters: parameters.collect(),
            ..Device::default()
        }
    }

    /// Every port's state. It reads one file a port, so it may be polled.
    pub fn port_states(&self) -> Vec<PortState> {
        let of_device = |device: String| {
            let numbers = self.names(&format!("{CLASS}/{device}/ports")).into_iter();
            numbers.filter_map(move |number| {
                let line = self.line(&format!("{CLASS}/{device}/ports/{number}/state"))?;
                Some(PortState {
                    device: device.clone(),
                    port: number.parse().ok()?,
                    state: line.rsplit(' ').next()?.to_owned(),
                })
            })
        };
        self.device_names()
            .into_iter()
            .flat_map(of_device)
            .collect()
    }

    /// The device behind a uverbs character device.
    pub fn device_of(&self, major: u32, minor: u32) -> Option<String> {
        self.line(&format!("/sys/dev/char/{major}:{minor}/ibdev"))
    }
}

/// The objects of all processes and the kernel on one device; unknown before Linux 4.16.
pub fn count(netlink: &Netlink, device: &Device) -> PerObject<Option<Figure>> {
    let totals = netlink
        .index_of(&device.name)
        .and_then(|index| netlink.totals(index).ok())
        .unwrap_or_default();
    PerObject::from_fn(|object| {
        Some(total(
            device,
            object,
            *totals.get(crate::netlink::table_name(object))?,
        ))
    })
}

/// Netlink's count, which is a lower bound where programs can make objects through DEVX.
pub(crate) fn total(device: &Device, object: Object, count: u64) -> Figure {
    let hides =
        device.driver().is_some_and(|driver| driver.hides_objects) && object != Object::Context;
    if hides {
        Figure::measured(count).at_least()
    } else {
        Figure::measured(count)
    }
}
