//! Which device the job used, and its sizes.

use pintop_core::{
    evidence::{Evidence, Object},
    figure::Figure,
    finding::Note,
    stacks::message::{Fact, Role},
    text::abridged,
    units::{Bytes, count},
};

use super::{Gatherer, amount};
use crate::{reason::failure, tally::Group};

impl<'a> Gatherer<'a> {
    /// The one that the failure names, or else the job's settings, or else any line.
    pub(super) fn device_name(&self, first: Option<&'a Group>) -> Option<String> {
        let own = first.and_then(|first| {
            failure::companions(first, self.groups).find_map(|group| group.first.device.clone())
        });
        let mentioned = || {
            self.each()
                .find(|(fact, _)| *fact == Fact::Device)
                .map(|(_, group)| group.first.name.clone())
        };
        let driver = self.each().find_map(|(fact, group)| match fact {
            Fact::Driver(name) => Some(name),
            Fact::Parameter if group.first.name.starts_with("log_") => Some("mlx4"),
            _ => None,
        });
        let in_error = || {
            self.groups
                .iter()
                .filter(|group| !matches!(group.role(), Role::Fact(_)))
                .find_map(|group| group.first.device.clone())
        };
        match (own.or_else(in_error).or_else(mentioned), driver) {
            (Some(name), _) if !name.starts_with("rdmap") => Some(name),
            (Some(_), _) => Some("efa".into()),
            (None, driver) => driver.map(str::to_owned),
        }
    }

    /// What the driver's parameters, `ibv_devinfo -v` and `rdma resource` say of the device.
    pub(super) fn sizes(&mut self, evidence: &mut Evidence) {
        let name = evidence.device_name().map(str::to_owned);
        let about_it = |fact| {
            let of_it = |group: &&Group| {
                name.is_none() || group.first.device.is_none() || group.first.device == name
            };
            self.all(fact)
                .into_iter()
                .filter(of_it)
                .map(|group| &group.first)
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
        for seen in capabilities {
            let (value, caps) = (amount(&seen.value), &mut device.caps);
            match &*seen.name {
                "max_qp_wr" => caps.max_qp_wr = value,
                "max_sge" => caps.max_sge = value,
                "max_cqe" => caps.max_cqe = value,
                "max_srq_wr" => caps.max_srq_wr = value,
                "max_srq_sge" => caps.max_srq_sge = value,
                "max_mr_size" => caps.max_mr_size = value.map(Bytes),
                name if let Some(object) = name.strip_prefix("max_").and_then(object) => {
                    device.max[object] = value.map(Figure::quoted);
                    said.extend(value.map(|value| format!("{name} {}", count(value))));
                }
                _ => {}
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
