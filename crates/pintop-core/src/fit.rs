//! What `run --fit` sets before a command starts, from the budgets that the limits' rules give.

use crate::{
    Cause,
    evidence::{Evidence, IpcLock, retain_usable},
    figure::Cap,
    rules::{max_map_count, max_mr, memlock, mtt, rdma_cgroup},
    stacks::{Budget, Setting, Stack, TIGHT_CACHE},
    units::{Bytes, counted},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// The soft limit to raise memlock to.
    pub memlock: Option<Cap<Bytes>>,
    pub settings: Vec<Setting>,
    /// What was set and what that may cost, and what was not and why.
    pub lines: Vec<String>,
}

/// `devices` has the evidence for each device, with the stacks that are installed. It is never
/// empty.
pub fn fit(mut devices: Vec<Evidence>) -> Fit {
    retain_usable(&mut devices);
    let mut fit = Fit::default();
    let limit = devices[0]
        .process
        .memlock
        .filter(|_| devices[0].process.ipc_lock != Some(IpcLock::Held));
    if let Some((soft, hard)) = limit
        .and_then(|limit| Some((limit.soft, limit.hard?)))
        .filter(|(soft, hard)| hard.exceeds(*soft))
    {
        fit.memlock = Some(hard);
        fit.lines.push(format!(
            "raised the soft memlock limit from {soft} to {hard}"
        ));
        devices
            .iter_mut()
            .flat_map(|evidence| &mut evidence.process.memlock)
            .for_each(|limit| limit.soft = hard);
    }
    let evidence = &devices[0];
    if evidence.device.is_none() {
        fit.lines
            .push("set no cache bound: this node has no RDMA device".into());
    } else if evidence
        .process
        .stacks
        .iter()
        .all(|stack| stack.version.is_none())
    {
        fit.lines
            .push("set no cache bound: cannot tell which UCX this command uses, if any".into());
    } else {
        evidence
            .process
            .stacks
            .iter()
            .for_each(|stack| bound(*stack, &devices, &mut fit));
    }
    if !fit.settings.is_empty() {
        fit.lines.push(TIGHT_CACHE.into());
    }
    fit
}

fn bound(stack: Stack, devices: &[Evidence], fit: &mut Fit) {
    let Some(version) = stack.version else { return };
    let evidence = &devices[0];
    let is_limited = evidence.process.ipc_lock != Some(IpcLock::Held)
        && evidence
            .process
            .memlock
            .is_some_and(|limit| limit.soft.finite().is_some());
    if is_limited && memlock::budget(evidence).is_none() {
        fit.lines.push(format!("nothing that it can set helps with memlock, which is too low for {stack}'s own buffers; see `pintop check`"));
    }
    let protects_forks = max_map_count::applies(stack, evidence);
    let budgets = devices.iter().flat_map(|evidence| {
        [
            (Cause::MaxMr, max_mr::budget(evidence)),
            (Cause::RdmaCgroup, rdma_cgroup::budget(evidence)),
            (
                Cause::MaxMapCount,
                max_map_count::budget(evidence).filter(|_| protects_forks),
            ),
            (Cause::Memlock, memlock::budget(evidence)),
            (Cause::Mtt, mtt::budget(evidence)),
        ]
    });
    let (mut regions, mut bytes): (Vec<_>, Vec<_>) = budgets
        .filter_map(|(cause, budget)| Some((cause, budget?)))
        .partition(|(_, budget)| matches!(budget, Budget::Regions(_)));
    let amount = |(_, budget): &(Cause, Budget)| match budget {
        Budget::Regions(most) => *most,
        Budget::Bytes(most) => most.0,
    };
    regions.sort_by_key(amount);
    bytes.sort_by_key(amount);
    for (cause, budget) in [regions.first(), bytes.first()]
        .into_iter()
        .flatten()
        .copied()
    {
        let is_shared = cause.rule().scope != crate::rules::Scope::Process;
        let among = if is_shared {
            format!(", shared by {}", counted(evidence.local_ranks(), "rank"))
        } else {
            String::new()
        };
        fit.lines
            .push(match (stack.id.library().cache_bound)(version, budget) {
                Some(setting) if evidence.process.settings.contains_key(setting.name) => {
                    format!("left your {} alone", setting.name)
                }
                Some(setting) => {
                    let line = format!(
                        "set {}={} for {stack}, to stay within {cause}{among}",
                        setting.name, setting.value
                    );
                    fit.settings.push(setting);
                    line
                }
                None => format!(
                    "set nothing for {cause}: {stack} has no such bound, or already keeps within it"
                ),
            });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::{Device, Port, ReadFrom, Rlimit};

    fn node(stack: &str, soft: u64, hard: Option<u64>) -> Evidence {
        let mut evidence = Evidence {
            device: Some(Device {
                name: "mlx4_0".into(),
                ..Device::default()
            }),
            ..Evidence::default()
        };
        let cap = |mib: Option<u64>| Cap::measured(mib.map(Bytes::mib));
        evidence.process.memlock = Some(Rlimit {
            soft: cap(Some(soft)),
            hard: Some(cap(hard)),
            read_from: ReadFrom::Rank,
        });
        evidence.process.stacks = vec![stack.parse().unwrap()];
        evidence.node.ranks = Some(2);
        evidence
    }

    fn set(evidence: Evidence) -> Vec<String> {
        fit(vec![evidence])
            .settings
            .iter()
            .map(|setting| format!("{}={}", setting.name, setting.value))
            .collect()
    }

    #[test]
    fn each_version_gets_its_own_names_and_each_rank_its_share() {
        assert_eq!(
            set(node("ucx@1.13", 1, Some(400))),
            [
                "UCX_IB_RCACHE_MAX_REGIONS=190000",
                "UCX_IB_RCACHE_MAX_SIZE=300M"
            ]
        );
        assert_eq!(
            set(node("ucx@1.22", 1, None)),
            ["UCX_RCACHE_MAX_REGIONS=190000"]
        );
    }

    #[test]
    fn a_cache_that_does_not_count_the_librarys_pools_leaves_room_for_them() {
        let mib = |stack| {
            let size = set(node(stack, 1, Some(200))).pop().unwrap();
            size.split_once("MAX_SIZE=")
                .unwrap()
                .1
                .trim_end_matches('M')
                .parse::<u64>()
                .unwrap()
        };
        assert_eq!(mib("ucx@1.13"), 150);
        assert!((50..130).contains(&mib("ucx@1.22")));
    }

    #[test]
    fn nothing_is_set_for_an_unknown_or_old_version_or_over_the_users_own() {
        let mut own = node("ucx@1.22", 1, None);
        own.process
            .settings
            .insert("UCX_RCACHE_MAX_REGIONS".into(), "7".into());
        for evidence in [node("ucx", 1, None), node("ucx@1.6", 1, None), own] {
            assert_eq!(set(evidence), [""; 0]);
        }
    }

    #[test]
    fn a_device_that_is_down_or_not_chosen_does_not_tighten_the_bound() {
        let bound = |state: &str, list: &str| {
            let devices = [("mlx4_0", "ACTIVE"), ("qib0", state)].map(|(name, state)| {
                let mut evidence = node("ucx@1.22", 1, None);
                let ports = vec![Port {
                    state: state.into(),
                    ..Port::default()
                }];
                evidence.device = Some(Device {
                    name: name.into(),
                    ports,
                    ..Device::default()
                });
                evidence
                    .process
                    .settings
                    .insert("UCX_NET_DEVICES".into(), list.into());
                evidence
            });
            fit(devices.into()).settings.remove(0).value
        };
        assert_eq!(
            [
                bound("ACTIVE", "all"),
                bound("DOWN", "all"),
                bound("ACTIVE", "mlx4_0:1,eth0")
            ],
            ["24000", "190000", "190000"]
        );
    }

    #[test]
    fn a_hopeless_limit_is_said_to_be() {
        let fit = fit(vec![node("ucx@1.13", 8, Some(8))]);
        assert_eq!(fit.memlock, None);
        assert!(
            fit.lines
                .iter()
                .any(|line| line.starts_with("nothing that it can set helps with memlock")),
            "{fit:?}"
        );
    }
}
