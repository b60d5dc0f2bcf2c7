//! Reads what `run --fit` needs to know of the node and of the command.

use std::ffi::OsStr;

use pintop_core::{
    evidence::{Evidence, Holder},
    fit::{Fit, fit},
    launch::{Environment, Identity},
    stacks::{Stack, StackId},
    torchrun::Torchrun,
    units::Pid,
};
use pintop_node::{Root, devices, installed, netlink::Netlink};

pub fn for_command(
    program: &OsStr,
    environment: &Environment,
    identity: &Identity,
    torchrun: Option<&Torchrun>,
) -> Fit {
    let root = Root::live();
    let us = root.process(Pid(std::process::id()));
    let mut base = Evidence {
        node: root.node(),
        process: us.evidence().unwrap_or_default(),
        ..Evidence::default()
    };
    us.add_settings_from_files(&mut base.process);
    // PyTorch loads NCCL only once it runs.
    let is_of_torch = torchrun.is_some() || environment.contains_key("TORCHELASTIC_RUN_ID");
    base.process.stacks = vec![match is_of_torch {
        true => Stack {
            id: StackId::Nccl,
            version: None,
        },
        false => installed::stack(&root, program, environment),
    }];
    // Where the launcher does not say, or is itself the command, every processor may get a rank.
    let most = root.processors();
    (base.node.ranks, base.job.ranks) = match torchrun {
        Some(torchrun) => {
            let workers = torchrun.workers_per_node().unwrap_or(most);
            let all = u64::from(workers) * u64::from(torchrun.nodes());
            (Some(workers), Some(all))
        }
        None => (
            (identity.local_ranks).or(Some(most.min(identity.ranks.unwrap_or(u32::MAX)))),
            identity.ranks.map(u64::from),
        ),
    };
    let names = root.device_names();
    let netlink = (!names.is_empty()).then(|| Netlink::open().ok()).flatten();
    // The drivers' usual sizes will do: asking takes a context, which every rank would want at
    // once.
    let on_device = |name: &String| {
        let device = root.device(name);
        let taken = netlink.as_ref().map(|netlink| Holder {
            objects: devices::count(netlink, &device),
            ..Holder::default()
        });
        Evidence {
            device: Some(device),
            holders: taken.into_iter().collect(),
            ..base.clone()
        }
    };
    fit(if names.is_empty() {
        vec![base.clone()]
    } else {
        names.iter().map(on_device).collect()
    })
}
