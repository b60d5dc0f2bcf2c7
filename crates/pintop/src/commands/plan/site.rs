//! The device, node and limits that a job is planned for.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    str::FromStr,
};

use anyhow::{Context, Result, bail, ensure};
use pintop_core::{
    drivers::{self, Driver},
    evidence::{Device, Evidence, Object, ReadFrom, Rlimit, retain_usable},
    figure::{Cap, Figure},
    launch::{Environment, Identity},
    model::Job,
    plan,
    stacks::Version,
    units::{Bytes, Pid, counted},
};
use pintop_node::{Root, installed::installed_ucx, verbs};

use super::assignment::Assignment;
use crate::output;

/// One for each device of each node; never empty.
pub struct Sites {
    all: Vec<Evidence>,
    /// The UCX that is installed there.
    pub ucx: Option<Version>,
    /// The limit is a snapshot's, and no launcher is known to have set it.
    has_a_shells_memlock: bool,
}

/// What `--limit` gives.
#[derive(Clone, Copy)]
pub enum Limit {
    Memlock(Cap<Bytes>),
    Ram(Bytes),
    Table(Object, u64),
    DoorbellPages(u64),
}

impl FromStr for Limit {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> Result<Self> {
        let Assignment { name, value } = text.parse()?;
        let size = || {
            let size: Bytes = value.parse()?;
            ensure!(
                !value.trim().ends_with(char::is_numeric) || size.0 == 0,
                "give a unit, as in 64MiB; `ulimit -l` counts KiB"
            );
            Ok(size)
        };
        let count = || {
            let most = value
                .trim()
                .replace(',', "")
                .parse()
                .ok()
                .filter(|most| *most > 0);
            most.with_context(|| format!("`{value}` is not a count above 0"))
        };
        Ok(match name.replace('_', "-").as_str() {
            "memlock" if value == "unlimited" => Self::Memlock(Cap::Unlimited),
            "memlock" => Self::Memlock(Cap::Limit(Figure::quoted(size()?))),
            "ram" => Self::Ram(size()?),
            "max-mr" => Self::Table(Object::Mr, count()?),
            "max-qp" => Self::Table(Object::Qp, count()?),
            "max-cq" => Self::Table(Object::Cq, count()?),
            "max-srq" => Self::Table(Object::Srq, count()?),
            "hw-contexts" => Self::Table(Object::Context, count()?),
            "doorbell-pages" => Self::DoorbellPages(count()?),
            _ => bail!(
                "the limits are memlock, ram, max-mr, max-qp, max-cq, max-srq, hw-contexts and doorbell-pages"
            ),
        })
    }
}

impl Sites {
    pub fn of(site: Evidence) -> Self {
        Self::active(vec![site], None)
    }

    pub fn find(name: &str) -> Result<Self> {
        let root = Root::live();
        let present = root.device_names();
        let drivers = || {
            drivers::ALL
                .iter()
                .map(|driver| driver.name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        // `mlx5`, `mlx5_core` or `mlx5_0`, but not `mlx5.json`.
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let driver = drivers::find(name).filter(|driver| {
            name == driver.name
                || driver.modules.contains(&name)
                || stem.trim_end_matches('_') == driver.name
        });
        let of_driver = driver.map(|driver| Device {
            name: driver.name.into(),
            ..Device::default()
        });
        if name == "local" {
            ensure!(
                !present.is_empty(),
                "this node has no RDMA device; give --device a driver ({}) or a snapshot",
                drivers()
            );
            Self::local(&root, &present)
        } else if present.iter().any(|device| device == name) {
            Self::local(&root, &[name.to_owned()])
        } else if let Some(device) = of_driver.or_else(|| drivers::device_of_card(name)) {
            if driver.is_some_and(|it| name != it.name && !it.modules.contains(&name)) {
                output::warn(&format!(
                    "this node has no {name}, so the plan has its driver's usual sizes"
                ));
            }
            Ok(Self::of(Evidence {
                device: Some(device),
                ..Evidence::default()
            }))
        } else if Path::new(name).exists() {
            let snapshots = pintop_record::snapshot::load(Path::new(name))?;
            let mut all: Vec<Evidence> = snapshots
                .iter()
                .flat_map(pintop_core::evidence::Snapshot::evidence)
                .filter(|site| site.device.is_some())
                .collect();
            ensure!(
                !all.is_empty(),
                "{name}: no node in this snapshot has an RDMA device"
            );
            let has_a_shells_memlock = !snapshots
                .iter()
                .all(|it| it.by_pid || it.process.is_of_a_launcher());
            // Root may have saved it, and ranks do not get root's exemption.
            all.iter_mut()
                .filter(|_| has_a_shells_memlock)
                .for_each(|site| site.process.ipc_lock = None);
            Ok(Self {
                has_a_shells_memlock,
                ..Self::active(all, snapshots.iter().find_map(|snapshot| snapshot.ucx))
            })
        } else {
            bail!(
                "`{name}` is not a driver ({}), a card such as connectx-7, a device of this node, or a file",
                drivers()
            )
        }
    }

    fn local(root: &Root, names: &[String]) -> Result<Self> {
        let environment: Environment = root.process(Pid(std::process::id())).environment()?;
        let mut process = root.process(Pid(std::process::id())).evidence()?;
        if Identity::from_environment(&environment).rank.is_none() {
            process
                .memlock
                .iter_mut()
                .for_each(|limit| limit.read_from = ReadFrom::Shell);
        }
        let each = names.iter().map(|name| {
            let mut device = root.device(name);
            // Where the device cannot be opened, its driver's usual sizes stand in, and are shown
            // as such.
            if let Ok(maxima) = verbs::Context::open(name).and_then(|context| context.maxima()) {
                (device.max, device.caps) = maxima;
            }
            Evidence {
                process: process.clone(),
                node: root.node(),
                device: Some(device),
                ..Evidence::default()
            }
        });
        Ok(Self::active(
            each.collect(),
            installed_ucx(root, None, &environment),
        ))
    }

    fn active(mut all: Vec<Evidence>, ucx: Option<Version>) -> Self {
        retain_usable(&mut all);
        Self {
            all,
            ucx,
            has_a_shells_memlock: false,
        }
    }

    pub fn driver(&self) -> Option<&'static Driver> {
        self.all[0].driver()
    }

    /// The most that any of the nodes has.
    pub fn adapters(&self) -> u64 {
        let mut counts = BTreeMap::new();
        for site in &self.all {
            *counts.entry(&site.node.host).or_default() += 1;
        }
        counts.into_values().max().unwrap_or(1)
    }

    pub fn amend(&mut self, parameters: &[Assignment], limits: &[Limit]) -> Result<()> {
        let mut unknown = BTreeSet::new();
        for site in &mut self.all {
            let device = site.device.get_or_insert_default();
            for Assignment { name, value } in parameters {
                ensure!(
                    value.parse::<u64>().is_ok(),
                    "--param {name}={value}: `{value}` is not a number"
                );
                if !device
                    .driver()
                    .is_some_and(|driver| driver.sized_by.contains(&name.as_str()))
                {
                    unknown.insert(name);
                }
                let before = device.clone();
                device.parameters.insert(name.clone(), value.clone());
                // What the device advertises now would hide what the parameter changes.
                let configured =
                    |object, device: &Device| (device.driver()?.configured)(object, device);
                for object in Object::ALL {
                    if configured(object, device) != configured(object, &before) {
                        device.max[object] = None;
                    }
                }
            }
            for limit in limits {
                match *limit {
                    Limit::Memlock(soft) => {
                        site.process.memlock = Some(Rlimit {
                            soft,
                            hard: None,
                            read_from: ReadFrom::Rank,
                        });
                        (site.process.ipc_lock, site.process.memlock_origin) = (None, None);
                        self.has_a_shells_memlock = false;
                    }
                    Limit::Ram(ram) => site.node.memory.cap = Some(Cap::Limit(Figure::quoted(ram))),
                    Limit::DoorbellPages(most) => {
                        device.doorbell_pages.cap = Some(Cap::Limit(Figure::quoted(most)))
                    }
                    Limit::Table(object, most) => device.max[object] = Some(Figure::quoted(most)),
                }
            }
        }
        for name in unknown {
            output::warn(&format!(
                "{name} is not a parameter that sizes this driver's tables, and changes nothing here"
            ));
        }
        Ok(())
    }

    /// The one that suits the job least, since a job fails where any of its ranks does.
    pub fn choose(&self, job: &Job, notes: &mut Vec<String>) -> &Evidence {
        let site = plan::tightest(job, &self.all).unwrap_or(&self.all[0]);
        if self.all.len() > 1 {
            notes.push(format!(
                "the limits are those of {}, the tightest of {}",
                site.which_device(),
                counted(self.all.len() as u64, "device")
            ));
        }
        if let Some(limit) = site
            .process
            .memlock
            .filter(|limit| limit.read_from != ReadFrom::Rank || self.has_a_shells_memlock)
        {
            notes.push(format!(
                "memlock was {} outside a job, and ranks may get another limit; see --limit",
                limit.soft
            ));
        }
        notes.push(
            "the job has the adapter to itself; IPoIB, Lustre and other jobs take from the same tables"
                .into(),
        );
        site
    }
}
