use super::*;
use crate::{
    evidence::{CallKind, Device, Errno, Failure, Port, Processor, RdmaCgroup, ReadFrom, Rlimit},
    figure::Gauge,
    judge,
};

fn device(name: &str, state: &str) -> Device {
    let port = Port {
        state: state.into(),
        ..Port::default()
    };
    Device {
        name: name.into(),
        ports: vec![port],
        ..Device::default()
    }
}

/// One of two ranks on a node, with a memlock limit in MiB.
fn rank(stack: &str, device_name: &str, memlock: Option<u64>) -> Evidence {
    let mut evidence = Evidence {
        device: Some(device(device_name, "ACTIVE")),
        ..Evidence::default()
    };
    let limit = Cap::measured(memlock.map(Bytes::mib));
    evidence.process.memlock = Some(Rlimit {
        soft: limit,
        hard: Some(limit),
        read_from: ReadFrom::Rank,
    });
    evidence.process.stacks = vec![stack.parse().unwrap()];
    evidence.node.ranks = Some(2);
    evidence
}

fn with(mut evidence: Evidence, name: &str, value: &str) -> Evidence {
    evidence.process.settings.insert(name.into(), value.into());
    evidence
}

fn set(devices: impl Into<Vec<Evidence>>) -> Vec<String> {
    let settings = fit(devices.into()).settings.into_iter();
    settings
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}

fn cache_mib(devices: impl Into<Vec<Evidence>>) -> u64 {
    let size = &fit(devices.into()).settings["UCX_RCACHE_MAX_SIZE"];
    size.trim_end_matches('M').parse().unwrap()
}

/// The settings that are advised after a registration of this size failed at the memlock limit.
fn advice(mut evidence: Evidence, length: Bytes) -> Vec<Remedy> {
    let mut failure = Failure {
        makes: CallKind::Region,
        errno: Some(Errno::ENOMEM),
        ..Failure::default()
    };
    failure.request.length = Some(length);
    evidence.failure = Some(failure);
    evidence.process.pinned = evidence
        .process
        .memlock
        .and_then(|limit| limit.soft.finite())
        .map(crate::figure::Figure::measured);
    let finding = judge(&evidence).findings.remove(0);
    assert_eq!(finding.cause, Cause::Memlock);
    finding
        .remedies
        .iter()
        .filter(|remedy| !remedy.action.variables().is_empty())
        .cloned()
        .collect()
}

#[test]
fn each_version_gets_its_own_names_and_each_rank_its_share() {
    assert_eq!(
        set([rank("ucx@1.13", "mlx4_0", Some(400))]),
        [
            "UCX_IB_RCACHE_MAX_REGIONS=190000",
            "UCX_IB_RCACHE_MAX_SIZE=317M"
        ]
    );
    assert_eq!(
        set([rank("ucx@1.22", "mlx4_0", None)]),
        ["UCX_RCACHE_MAX_REGIONS=190000"]
    );
}

#[test]
fn a_buffer_that_is_registered_more_often_gets_a_smaller_cache() {
    let on = |name| rank("ucx@1.22", name, Some(4000));
    let mut on_amd = on("mlx5_0");
    on_amd.node.processor = Some(Processor {
        vendor: Processor::AMD,
        family: 0x19,
        model: 0x11,
    });
    let one = cache_mib([on("mlx5_0")]);
    for twice in [
        cache_mib([on("mlx5_0"), on("mlx5_1")]),
        cache_mib([with(on("mlx5_0"), "UCX_IB_PCI_RELAXED_ORDERING", "on")]),
        cache_mib([on_amd.clone()]),
    ] {
        assert!(
            (one * 45 / 100..one / 2).contains(&twice),
            "{twice} against {one}"
        );
    }
    assert_eq!(
        cache_mib([with(on_amd, "UCX_IB_PCI_RELAXED_ORDERING", "no")]),
        one
    );
    assert_eq!(
        cache_mib(["mlx5_0", "mlx5_1"].map(|name| with(on(name), "UCX_NET_DEVICES", "mlx5_1:1"))),
        one
    );
}

#[test]
fn a_cgroups_share_first_pays_for_the_librarys_queues() {
    let regions = |name: &str| {
        let mut evidence = with(rank("ucx@1.22", name, None), "UCX_TLS", "rc,sm,self");
        let objects = Gauge::measured(0, Some(200));
        evidence.process.rdma_cgroups = Some(vec![RdmaCgroup {
            device: name.into(),
            objects,
            ..RdmaCgroup::default()
        }]);
        fit(vec![evidence]).settings["UCX_RCACHE_MAX_REGIONS"]
            .parse::<u64>()
            .unwrap()
    };
    // DEVX adds a umem to each queue, and a second set of interfaces.
    assert_eq!([regions("mlx4_0"), regions("mlx5_0")], [63, 48]);
}

#[test]
fn it_sets_what_the_diagnosis_advises() {
    for (stack, memlock) in [
        ("ucx@1.13", 400),
        ("ucx@1.22", 400),
        ("ucx@1.13", 8),
        ("ucx@1.22", 40),
    ] {
        let evidence = rank(stack, "mlx4_0", Some(memlock));
        let advised = advice(evidence.clone(), Bytes::kib(512)).remove(0).action;
        let settings = fit(vec![evidence]).settings;
        assert!(!advised.variables().is_empty());
        for (name, value) in advised.variables() {
            assert_eq!(&settings[name], value, "{stack} under {memlock} MiB");
        }
    }
}

#[test]
fn a_traced_rank_that_opened_two_adapters_is_advised_what_fit_sets_for_them() {
    let on = |name| rank("ucx@1.22", name, Some(4000));
    let mut traced = on("mlx5_0");
    traced.process.traffic.get_or_insert_default().opened = vec!["mlx5_0".into(), "mlx5_1".into()];
    let advised = advice(traced, Bytes::mib(1)).remove(0).action;
    let mib = cache_mib([on("mlx5_0"), on("mlx5_1")]);
    assert_eq!(advised.variables()[0].1, format!("{mib}M"));
}

#[test]
fn an_unknown_version_is_advised_what_each_version_would_be() {
    let advised = |stack| {
        advice(rank(stack, "mlx5_0", Some(400)), Bytes::kib(512))
            .remove(0)
            .action
    };
    let each = [
        advised("ucx@1.22").variables(),
        advised("ucx@1.13").variables(),
    ]
    .concat();
    assert_eq!(advised("ucx").variables(), each);
}

#[test]
fn advice_that_is_in_force_or_cannot_be_enough_is_not_given() {
    let evidence = rank("ucx@1.22", "mlx4_0", Some(8));
    let mut followed = evidence.clone();
    let first = advice(evidence, Bytes::kib(512)).remove(0);
    followed
        .process
        .settings
        .extend(first.action.variables().iter().cloned());
    let second = advice(followed, Bytes::kib(512));
    assert!(
        second
            .iter()
            .flat_map(|it| it.action.variables())
            .all(|it| !first.action.variables().contains(it)),
        "{second:?}"
    );
    assert_eq!(
        advice(rank("ucx@1.22", "mlx4_0", Some(400)), Bytes::mib(500)),
        []
    );
    assert_eq!(
        advice(rank("ucx@1.22", "mlx4_0", Some(1)), Bytes::kib(512)),
        []
    );
}

#[test]
fn on_efa_the_providers_own_bound_is_advised() {
    let advised = advice(rank("libfabric@2.1", "efa_0", Some(400)), Bytes::mib(1))
        .remove(0)
        .action;
    assert_eq!(advised.variables()[0].0, "FI_EFA_MR_MAX_CACHED_SIZE");
}

#[test]
fn nothing_is_set_for_an_unknown_or_old_version_or_over_the_users_own() {
    let on = |stack| rank(stack, "mlx4_0", None);
    let own = |value| with(on("ucx@1.22"), "UCX_RCACHE_MAX_REGIONS", value);
    for evidence in [on("ucx"), on("ucx@1.6"), own("7"), own("9000000")] {
        assert_eq!(set([evidence]), [""; 0]);
    }
}

#[test]
fn a_device_that_is_down_or_not_chosen_does_not_tighten_the_bound() {
    let bound = |state: &str, list: &str| {
        let first = with(rank("ucx@1.22", "mlx4_0", None), "UCX_NET_DEVICES", list);
        let second = Evidence {
            device: Some(device("qib0", state)),
            ..first.clone()
        };
        fit(vec![first, second]).settings["UCX_RCACHE_MAX_REGIONS"].clone()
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
    let fit = fit(vec![rank("ucx@1.13", "mlx4_0", Some(1))]);
    assert_eq!(fit.memlock, None);
    assert!(
        fit.lines[0].starts_with("no setting is enough for memlock"),
        "{fit:?}"
    );
}
