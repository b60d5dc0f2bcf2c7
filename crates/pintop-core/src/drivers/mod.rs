//! One table for each kernel driver: its capacities, its errnos, and the parameters that change
//! them.

mod driver;
mod rings;

pub use driver::{Driver, Mtt, Native};
pub use rings::Queue;

use crate::{
    evidence::{Device, Evidence, Object, Port},
    figure::{Cap, Gauge},
};

macro_rules! drivers {
    ($($module:ident),*) => {
        $(mod $module;)*
        pub static ALL: &[&Driver] = &[$(&$module::DRIVER),*];
    };
}

drivers!(mthca, mlx4, mlx5, qib, hfi1, efa, bnxt_re, irdma, rxe, siw);

/// Stands in where a plan is made for a device with no table here.
pub(crate) static UNKNOWN: Driver = Driver {
    name: "the adapter",
    has_xrc: true,
    ..Driver::PLAIN
};

/// By a driver's, a module's or a device's name: `mlx4`, `mlx4_core`, `mlx4_0`, `ib_qib`.
pub fn find(name: &str) -> Option<&'static Driver> {
    ALL.iter()
        .copied()
        .find(|driver| name.starts_with(driver.name) || driver.modules.contains(&name))
}

/// A usual device of the card that a user names, such as `ConnectX-6 Dx` or `omni-path`.
pub fn device_of_card(name: &str) -> Option<Device> {
    let plain = name.to_ascii_lowercase().replace(['-', '_', ' '], "");
    ALL.iter().find_map(|driver| {
        let is_it = |start: &&str| {
            plain
                .strip_prefix(start)
                .is_some_and(|rest| rest.chars().all(char::is_alphabetic))
        };
        let card = driver
            .cards
            .iter()
            .find(|card| card.names.iter().any(is_it))?;
        let port = |rate: &str| Port {
            rate: rate.into(),
            ..Port::default()
        };
        Some(Device {
            name: driver.name.into(),
            ports: card.rate.map(port).into_iter().collect(),
            ..Device::default()
        })
    })
}

impl Device {
    pub fn driver(&self) -> Option<&'static Driver> {
        self.driver
            .as_deref()
            .and_then(find)
            .or_else(|| find(&self.name))
    }

    /// A table's use against its advertised size, or else against the driver's usual one.
    pub fn table(&self, object: Object) -> Gauge {
        let max = self.max[object].or_else(|| self.driver()?.table_size(object, self));
        Gauge {
            used: self.used[object],
            cap: max.map(Cap::Limit),
        }
    }
}

impl Evidence {
    pub fn driver(&self) -> Option<&'static Driver> {
        self.device.as_ref()?.driver()
    }
}
