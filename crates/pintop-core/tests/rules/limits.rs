//! The rules of the limits.

use pintop_core::{
    Cause::{self, *},
    evidence::{Sign, Strength},
    finding::{Confidence::*, Severity},
    usage,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

#[test]
fn an_errno_alone_names_no_cause() {
    for makes in [
        "region",
        "umem",
        "queue-pair",
        "completion-queue",
        "shared-queue",
        "context",
        "endpoint",
    ] {
        for errno in ["ENOMEM", "EAGAIN", "EINVAL", "EFAULT"] {
            for device in ["", "mlx4_0", "mlx5_0", "rxe0"] {
                let findings = failed(makes, errno, device).judged().findings;
                assert!(
                    findings
                        .iter()
                        .all(|f| f.confidence == Possible && f.decide.is_some()),
                    "{makes} {errno} {device}"
                );
            }
        }
    }
}

#[test]
fn memlock_is_confirmed_to_the_page_and_ruled_out_with_room_to_spare() {
    let pinned = |bytes| region(MIB, "ENOMEM", "mlx5_0").pinned(measured(bytes), 64 * MIB);
    assert_eq!(pinned(63 * MIB + 4 * KIB).best(), (Memlock, Confirmed));
    assert_eq!(
        pinned(63 * MIB).of(Memlock),
        Some(Possible),
        "reaching the limit exactly is allowed"
    );
    assert!(pinned(8 * MIB).rules_out(Memlock));
}

#[test]
fn a_small_region_is_charged_a_whole_page_of_64_kib() {
    let seen = region(100, "ENOMEM", "mlx5_0")
        .with("failure.request.address", "0xfff0")
        .pinned(measured(960 * KIB), MIB);
    assert_eq!(
        seen.clone().with("node.page_size", 64 * KIB).best(),
        (Memlock, Confirmed)
    );
    assert_ne!(
        seen.with("node.page_size", 4 * KIB).of(Memlock),
        Some(Confirmed)
    );
}

#[test]
fn queues_count_against_memlock_only_where_the_driver_pins_them() {
    let full =
        |device| failed("completion-queue", "ENOMEM", device).pinned(measured(64 * KIB), 64 * KIB);
    assert_eq!(
        [full("mlx4_0").best(), full("mlx5_0").best()],
        [(Memlock, Confirmed); 2]
    );
    assert!(full("qib0").rules_out(Memlock) && full("rxe0").rules_out(Memlock));
}

#[test]
fn cap_ipc_lock_lifts_memlock_except_in_a_user_namespace() {
    let over = |lock: &str| {
        region(MIB, "ENOMEM", "mlx5_0")
            .pinned(measured(0), 64 * KIB)
            .with("process.ipc_lock", lock)
    };
    assert!(over("held").rules_out(Memlock));
    assert_eq!(over("void").best(), (Memlock, Confirmed));
    assert!(
        over("void").judged().findings[0]
            .notes()
            .iter()
            .any(|note| note.text.contains("user namespace"))
    );
}

#[test]
fn memlock_spares_on_demand_regions_and_gives_eperm_at_zero() {
    assert!(
        region(GIB, "ENOMEM", "mlx5_0")
            .pinned(measured(0), MIB)
            .with("failure.request.access", 65)
            .rules_out(Memlock)
    );
    assert_eq!(
        region(KIB, "EPERM", "mlx5_0").pinned(measured(0), 0).best(),
        (Memlock, Confirmed)
    );
}

#[test]
fn a_lower_bound_can_confirm_and_rules_nothing_out() {
    let seen = |used: fn(u64) -> Value| {
        let memory = json!({"used": used(GIB), "cap": {"limit": measured(64 * GIB)}});
        let seen = region(MIB, "ENOMEM", "mlx5_0")
            .pinned(used(MIB), 8 * GIB)
            .with("node.memory", memory);
        seen.with("process.mappings", used(100))
            .with("node.max_map_count", measured(65_530))
    };
    assert_eq!(seen(measured).judged().ruled_out.len(), 3);
    assert_eq!(seen(at_least).judged().ruled_out, []);
    assert_eq!(
        seen(at_least)
            .with("process.pinned", at_least(8 * GIB))
            .best(),
        (Memlock, Confirmed)
    );
}

#[test]
fn a_full_table_is_confirmed_only_against_the_devices_own_size() {
    let tables = [
        (MaxMr, "region", "mr"),
        (MaxQp, "queue-pair", "qp"),
        (MaxCq, "completion-queue", "cq"),
        (MaxSrq, "shared-queue", "srq"),
    ];
    for (cause, makes, object) in tables {
        let full = failed(makes, "ENOMEM", "mlx4_0")
            .with(&format!("device.used.{object}"), measured(600_000));
        assert_eq!(full.best(), (cause, Likely));
        assert_eq!(
            full.with(&format!("device.max.{object}"), measured(600_000))
                .best(),
            (cause, Confirmed)
        );
    }
}

#[test]
fn mlx5_firmware_may_refuse_far_below_its_maximum() {
    for errno in ["ENOMEM", "EAGAIN", "EREMOTEIO"] {
        let at = |used| {
            region(MIB, errno, "mlx5_0")
                .with("device.max.mr", measured(1 << 24))
                .with("device.used.mr", measured(used))
        };
        assert_eq!(at(1 << 23).best(), (MaxMr, Possible));
        assert!(
            at(1 << 23).judged().findings[0]
                .decide
                .as_ref()
                .unwrap()
                .to_string()
                .contains("last_failed")
        );
        assert!(!at(10).rules_out(MaxMr));
    }
}

#[test]
fn mlx4s_translation_table_is_modelled_and_so_never_confirmed() {
    let table = json!({"log_num_mtt": "20", "log_mtts_per_seg": "3"});
    let at = |device, used| {
        region(MIB, "ENOMEM", device)
            .with("device.parameters", table.clone())
            .with("device.mtt_entries", used)
    };
    assert_eq!(at("mlx4_0", modelled(1 << 23)).best(), (Mtt, Likely));
    assert!(at("mlx4_0", modelled(1 << 18)).rules_out(Mtt));
    assert!(!at("mlx4_0", at_least(1 << 18)).rules_out(Mtt));
    assert_eq!(at("mlx5_0", modelled(1 << 23)).of(Mtt), None);
}

#[test]
fn a_translation_table_covers_more_with_larger_pages() {
    let device =
        json!({"name": "mlx4_0", "parameters": {"log_num_mtt": "20", "log_mtts_per_seg": "3"}});
    let node = Seen(
        json!({"occasion": "check", "device": device, "node": {"memory": gauge(GIB, 256 * GIB)}}),
    );
    let findings = node
        .clone()
        .with("node.page_size", 4 * KIB)
        .judged()
        .findings;
    assert_eq!(
        (findings[0].cause, findings[0].severity),
        (Mtt, Severity::Warning)
    );
    assert_eq!(
        findings[0].remedies[0].action.to_string(),
        "options mlx4_core log_num_mtt=24 log_mtts_per_seg=3"
    );
    assert_eq!(node.with("node.page_size", 64 * KIB).of(Mtt), None);
}

#[test]
fn efa_caps_all_regions_together() {
    let at = |device| {
        region(GIB, "ENOMEM", device)
            .with("device.caps.max_mr_size", 96 * GIB)
            .with("device.registered", measured(95 * GIB))
    };
    assert_eq!(at("efa_0").best(), (NicPageLimit, Likely));
    assert_eq!(at("mlx5_0").of(NicPageLimit), None);
}

#[test]
fn gpu_memory_is_told_from_a_bad_host_address() {
    let in_memory = |kind: &str, permissions: &str| {
        let seen = region(MIB, "EFAULT", "mlx5_0").with("failure.request.access", 1);
        seen.with(
            "failure.request.memory",
            json!({"kind": kind, "permissions": permissions}),
        )
    };
    let gpus = json!({"vendor": "nvidia", "peer_memory": false});
    assert_eq!(in_memory("gpu", "rw-s").best(), (GpuMemory, Likely));
    assert_eq!(in_memory("gpu", "rw-s").of(BadAddress), None);
    assert_eq!(
        in_memory("anonymous", "---p")
            .with("node.gpus", gpus)
            .best(),
        (GpuMemory, Likely)
    );
    assert_eq!(
        in_memory("anonymous", "---p").best(),
        (BadAddress, Confirmed)
    );
    assert_eq!(in_memory("file", "r--p").best(), (BadAddress, Confirmed));
    assert_eq!(in_memory("file", "rw-s").best(), (BadAddress, Likely));
    assert_eq!(
        in_memory("gpu", "rw-s")
            .with("failure.errno", "ENOMEM")
            .of(GpuMemory),
        Some(Possible)
    );
}

#[test]
fn contexts_have_no_stated_maximum() {
    let open = |count| {
        failed("context", "ENOMEM", "mlx5_0")
            .with("device.used.context", measured(count))
            .best()
    };
    assert_eq!(
        [open(2), open(250)],
        [(HwContexts, Possible), (HwContexts, Likely)]
    );
}

#[test]
fn an_rdma_cgroup_that_peers_have_left_is_still_a_candidate() {
    let at = |used| {
        region(MIB, "EAGAIN", "rxe0")
            .with(
                "process.rdma_cgroups",
                json!([{"device": "rxe0", "objects": gauge(used, 400)}]),
            )
            .best()
    };
    assert_eq!(
        [at(400), at(200)],
        [(RdmaCgroup, Confirmed), (RdmaCgroup, Possible)]
    );
}

#[test]
fn mappings_that_are_extrapolated_are_at_most_likely() {
    let at = |used| {
        region(MIB, "EAGAIN", "rxe0")
            .with("process.mappings", used)
            .with("node.max_map_count", measured(1000))
            .best()
    };
    assert_eq!(
        [at(measured(1000)), at(modelled(1000))],
        [(MaxMapCount, Confirmed), (MaxMapCount, Likely)]
    );
}

#[test]
fn a_death_is_an_oom_kill_only_if_the_kernel_counted_one() {
    let ended = |ending, kills: u64| {
        Seen(
            json!({"ending": ending, "process": {"memory_cgroup": {"memory": gauge(MIB, GIB), "oom_kills": kills}}}),
        )
    };
    assert_eq!(ended(json!({"signal": 9}), 1).best(), (HostOom, Confirmed));
    assert!(ended(json!({"signal": 9}), 0).rules_out(HostOom));
    assert_eq!(ended(json!("from-outside"), 0).of(HostOom), None);
}

#[test]
fn descriptors_shared_memory_and_queue_depth() {
    assert_eq!(failed("context", "EMFILE", "").best(), (Nofile, Confirmed));
    assert_eq!(failed("shared-memory", "ENOSPC", "").best(), (Shm, Likely));
    let depth = |asked: u64| {
        failed("queue-pair", "EINVAL", "mlx5_0")
            .with("device.caps.max_qp_wr", 32_768)
            .with("failure.request.depth", asked)
    };
    assert_eq!(
        [depth(32_769).best(), depth(32_768).best()],
        [(QueueSize, Confirmed), (QueueSize, Possible)]
    );
}

#[test]
fn a_full_pool_of_huge_pages_and_a_misfit_transport_are_only_warnings() {
    let pool = Seen(
        json!({"occasion": "check", "node": {"huge_pages": {"size": 2 * MIB, "total": 8, "free": 0}}}),
    );
    let misfit = Seen(
        json!({"device": {"name": "mlx4_0"}, "process": {"settings": {"UCX_TLS": "dc,self"}}}),
    );
    assert_eq!(
        [pool.best().0, misfit.best().0],
        [Hugepages, WrongTransport]
    );
    assert!(!pool.judged().has_error() && !misfit.judged().has_error());
}

#[test]
fn a_failure_that_the_process_survived_is_a_warning() {
    let seen = region(MIB, "ENOMEM", "rxe0").pinned(measured(0), 64 * KIB);
    assert!(seen.judged().has_error() && !seen.with("failure.survived", true).judged().has_error());
}

fn sign(cause: Cause, strength: Strength) -> Value {
    json!(Sign {
        cause,
        strength,
        meaning: "a message".into(),
        quote: None,
        advisory: false
    })
}

#[test]
fn signs_yield_to_measurements_and_to_each_other() {
    let seen = region(MIB, "ENOMEM", "mlx5_0");
    let roomy = seen
        .clone()
        .pinned(measured(0), GIB)
        .with("signs", [sign(Memlock, Strength::Suggests)]);
    assert!(roomy.rules_out(Memlock));
    let full = seen
        .pinned(measured(GIB), GIB)
        .with("signs", [sign(Memlock, Strength::Excludes)]);
    assert_eq!(full.best(), (Memlock, Confirmed));
    let rivals = Seen(
        json!({"signs": [sign(Shm, Strength::Suggests), sign(Hugepages, Strength::Suggests)]}),
    );
    assert_eq!([rivals.of(Shm), rivals.of(Hugepages)], [Some(Possible); 2]);
}

/// One field of the evidence, with any value that its type allows.
fn field() -> impl Strategy<Value = (&'static str, Value)> {
    let one_of =
        |words: &'static str| prop::sample::select(words.split_whitespace().collect::<Vec<_>>());
    let number = || {
        prop_oneof![
            0..40u64,
            any::<u64>(),
            Just(u64::MAX),
            (0..64u32).prop_map(|log| 1 << log)
        ]
    };
    let figure = move || {
        (
            number(),
            one_of("measured quoted modelled"),
            one_of("exact at-least at-most"),
        )
            .prop_map(
                |(value, basis, bound)| json!({"value": value, "basis": basis, "bound": bound}),
            )
    };
    let gauge = move || {
        (figure(), figure())
            .prop_map(|(used, limit)| json!({"used": used, "cap": {"limit": limit}}))
    };
    let word = |path, words| (Just(path), one_of(words).prop_map(Value::from)).boxed();
    let figures = "process.pinned process.traced process.mappings process.descriptors process.objects.qp process.objects.mr \
        node.max_map_count device.max.mr device.max.qp device.used.mr device.used.qp device.mtt_entries device.registered";
    let numbers = "failure.request.length failure.request.depth failure.repeats node.page_size node.oom_kills device.caps.max_mr_size";
    let parameters = "device.parameters.log_num_mtt device.parameters.log_mtts_per_seg device.parameters.num_mtt device.parameters.max_qps";
    prop_oneof![
        word("occasion", "job log check plan"),
        word(
            "failure.makes",
            "region umem queue-pair completion-queue context endpoint shared-memory mapping"
        ),
        word(
            "failure.errno",
            "ENOMEM EAGAIN EINVAL EFAULT EPERM EMFILE ENOSPC"
        ),
        word("failure.request.address", "0x0 0xffffffffffffffff"),
        word("device.name", "mlx4_0 mlx5_0 mthca0 qib0 efa_0 rxe0 other"),
        (one_of(figures), figure()).boxed(),
        (one_of(numbers), number().prop_map(Value::from)).boxed(),
        (
            one_of(parameters),
            number().prop_map(|n| n.to_string().into())
        )
            .boxed(),
        (
            one_of("node.memory node.shm process.memory_cgroup.memory"),
            gauge()
        )
            .boxed(),
        (
            one_of("process.memlock process.nofile"),
            figure().prop_map(|soft| json!({"soft": {"limit": soft}, "vantage": "rank"}))
        )
            .boxed(),
        (
            Just("process.rdma_cgroups"),
            gauge().prop_map(|objects| json!([{"device": "mlx4_0", "objects": objects}]))
        )
            .boxed(),
        (
            Just("process.stacks"),
            one_of("ucx openib mvapich2 libfabric nccl")
                .prop_map(|id| json!([{"id": id, "version": "1.16"}]))
        )
            .boxed(),
        (
            Just("ending"),
            any::<i32>().prop_map(|signal| json!({"signal": signal % 12}))
        )
            .boxed(),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_evidence_is_judged_without_a_panic_or_a_contradiction(fields in prop::collection::vec(field(), 0..80)) {
        let seen = fields.into_iter().fold(Seen(json!({})), |seen, (path, value)| seen.with(path, value));
        usage(&seen.evidence());
        for finding in seen.judged().findings {
            prop_assert!(!seen.rules_out(finding.cause));
            prop_assert_eq!(finding.decide.is_some(), finding.confidence == Possible);
        }
    }
}
