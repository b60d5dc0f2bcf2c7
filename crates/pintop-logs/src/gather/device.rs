//! Which device the job used, and its sizes.

use std::collections::BTreeSet;

use pintop_core::{
    drivers,
    evidence::{Device, Evidence, Object},
    figure::Figure,
    finding::Note,
    log::{Printed, Sighting},
    stacks::message::Fact,
    text::abridged,
    units::{Bytes, count},
};

use super::facts::{Facts, amount};
use super::failure;

impl<'a> Facts<'a> {
    pub fn device(
        &self,
        first: Option<&'a Printed>,
        given: Option<String>,
        evidence: &mut Evidence,
    ) {
        let name = given.or_else(|| self.device_name(first));
        evidence.device = name.map(|name| match drivers::find(&name) {
            Some(driver) if driver.name == name => Device {
                driver: Some(name),
                ..Device::default()
            },
            _ => Device {
                name,
                ..Device::default()
            },
        });
    }

    /// The one that the failure names, or the only one that the log has. Of several, only their
    /// driver is known.
    fn device_name(&self, first: Option<&'a Printed>) -> Option<String> {
        let own = match first {
            Some(first) => failure::about_the_same_call(first, self.messages)
                .find_map(|it| it.first.device.clone()),
            None => (self.messages.iter().filter(|it| it.meaning().is_some()))
                .find_map(|it| it.first.device.clone()),
        };
        let all: BTreeSet<&String> = self
            .all(Fact::Device)
            .iter()
            .map(|it| &it.first.name)
            .collect();
        let only = all
            .first()
            .filter(|_| all.len() == 1)
            .map(|it| (*it).clone());
        let of_all: BTreeSet<_> = all
            .iter()
            .filter_map(|it| Some(drivers::find(it)?.name))
            .collect();
        let stated = self.each().find_map(|(fact, printed)| match fact {
            Fact::Driver(name) => Some(name),
            Fact::Parameter if printed.first.name.starts_with("log_") => Some("mlx4"),
            _ => None,
        });
        let driver = of_all
            .first()
            .copied()
            .filter(|_| of_all.len() == 1)
            .or(stated);
        match own.or(only) {
            Some(name) if name.starts_with("rdmap") => Some("efa".into()),
            name => name.or(driver.map(str::to_owned)),
        }
    }

    /// What the driver's parameters, `ibv_devinfo -v` and `rdma resource` say of the device.
    pub fn sizes(&mut self, evidence: &mut Evidence) {
        let name = evidence.device_name().map(str::to_owned);
        let about_it = |fact| {
            let of_it = |printed: &&Printed| {
                name.is_none() || printed.first.device.is_none() || printed.first.device == name
            };
            self.all(fact)
                .into_iter()
                .filter(of_it)
                .map(|printed| &printed.first)
                .collect::<Vec<_>>()
        };
        let (parameters, capabilities, resources) = (
            about_it(Fact::Parameter),
            about_it(Fact::Capability),
            about_it(Fact::Resources),
        );
        if evidence.device.is_none() && capabilities.is_empty() {
            return;
        }
        let device = evidence.device.get_or_insert_default();
        device.parameters.extend(
            parameters
                .iter()
                .map(|seen| (seen.name.clone(), seen.value.clone())),
        );
        let mut said: Vec<String> = parameters
            .iter()
            .map(|seen| format!("{}={}", seen.name, seen.value))
            .collect();
        // Where it is unknown which device failed, only what all have in common counts.
        let is_common = |seen: &&&Sighting| {
            let differs = |other: &&Sighting| {
                other.name == seen.name && other.device != seen.device && other.value != seen.value
            };
            !capabilities.iter().any(differs)
        };
        for seen in capabilities.iter().filter(is_common) {
            let (value, caps) = (amount(&seen.value), &mut device.caps);
            match &*seen.name {
                "max_qp_wr" => caps.max_qp_wr = value,
                "max_sge" => caps.max_sge = value,
                "max_cqe" => caps.max_cqe = value,
                "max_srq_wr" => caps.max_srq_wr = value,
                "max_srq_sge" => caps.max_srq_sge = value,
                "max_mr_size" => caps.max_mr_size = value.map(Bytes),
                name => {
                    if let Some(object) = name.strip_prefix("max_").and_then(object) {
                        device.max[object] = value.map(Figure::quoted);
                        said.extend(value.map(|value| format!("{name} {}", count(value))));
                    }
                }
            }
        }
        for seen in resources {
            let words: Vec<&str> = seen.value.split(' ').skip(1).collect();
            for (object, used) in words
                .chunks_exact(2)
                .filter_map(|pair| Some((object(pair[0])?, amount(pair[1])?)))
            {
                // It was read at some other moment than the failure's.
                let most = device.used[object].map_or(0, |known| known.value).max(used);
                device.used[object] = Some(Figure::quoted(most).at_least());
            }
        }
        said.dedup();
        let title = Some(device.name.clone())
            .filter(|name| !name.is_empty())
            .or(device.driver.clone());
        said.splice(..0, title);
        self.notes
            .push(Note::new("device", abridged(said, 6, ", ")));
    }
}

/// As `ibv_devinfo` and `rdma resource` abbreviate them.
fn object(name: &str) -> Option<Object> {
    Object::ALL
        .into_iter()
        .zip(["mr", "qp", "cq", "srq", "ctx"])
        .find(|(_, short)| *short == name)
        .map(|(object, _)| object)
}
