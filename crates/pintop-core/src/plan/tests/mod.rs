use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    Cause,
    drivers::{self, Queue},
    evidence::{Device, Object, ReadFrom, Rlimit},
    figure::{Cap, Figure},
    finding::{Confidence, Severity, Who},
    model::{Amounts, Buffers, Calculation, MOST_NODES, Pattern},
    stacks::{StackId, needs, openib::XRC_QUEUES},
    units::Bytes,
};

fn on(driver: &str) -> Evidence {
    Evidence {
        device: Some(Device {
            name: driver.into(),
            ..Device::default()
        }),
        ..Evidence::default()
    }
}

fn with_parameters(mut site: Evidence, parameters: &[(&str, &str)]) -> Evidence {
    let pairs = parameters
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()));
    site.device.as_mut().unwrap().parameters.extend(pairs);
    site
}

fn job(stack: &str, nodes: u64, ppn: u64) -> Job {
    Job::new(stack.parse().unwrap(), nodes, ppn, Pattern::AllToAll)
}

fn node(job: &Job, driver: &str) -> Amounts {
    needs(job, &on(driver)).unwrap().per_node
}

fn term(job: &Job, driver: &str, start: &str) -> Amounts {
    let terms = needs(job, &on(driver)).unwrap().arithmetic;
    terms
        .iter()
        .find(|term| term.what.starts_with(start))
        .unwrap_or_else(|| panic!("{start}: {terms:#?}"))
        .amounts
}

fn planned(job: &Job, site: &Evidence) -> Plan {
    plan(job, site, None).unwrap()
}

fn errors(plan: &Plan) -> Vec<Cause> {
    plan.findings
        .iter()
        .filter(|f| f.severity == Severity::Error)
        .map(|f| f.cause)
        .collect()
}

fn titles(plan: &Plan) -> Vec<&str> {
    plan.alternatives
        .iter()
        .map(|alternative| alternative.title.as_str())
        .collect()
}

fn alternative<'a>(plan: &'a Plan, title: &str) -> &'a Alternative {
    plan.alternatives
        .iter()
        .find(|one| one.title == title)
        .unwrap_or_else(|| panic!("{title}: {:?}", titles(plan)))
}

fn mib(amounts: Amounts) -> f64 {
    amounts.pinned_bytes.unwrap().0 as f64 / f64::from(1 << 20)
}

mod gpus;
mod projections;
mod published;
mod rows;

#[test]
fn an_alternative_is_offered_only_where_the_version_and_the_card_have_it() {
    let offers = |stack, settings, driver, title| {
        titles(&planned(&job(stack, 512, 32).with(settings), &on(driver))).contains(&title)
    };
    assert!(offers("openib@1.6.5", "", "mlx4", "XRC") && offers("openib@2.1.1", "", "mlx5", "XRC"));
    assert!(
        !offers("openib@2.0.4", "", "mlx4", "XRC") && !offers("openib@1.6.5", "", "mthca", "XRC")
    );
    assert!(
        offers("ucx@1.18", "UCX_TLS=rc,sm", "mlx5", "DC")
            && !offers("ucx@1.18", "UCX_TLS=rc,sm", "mlx4", "DC")
    );
    assert!(
        offers("mvapich2@2.3", "MV2_USE_UD_HYBRID=0", "mlx4", "UD")
            && !offers("mvapich2@1.4", "", "mlx4", "UD")
    );
    assert!(offers("openib@4.1", "", "hfi1", "PSM2") && !offers("openib@4.1", "", "mlx5", "PSM2"));
    let mainline = with_parameters(
        on("mlx4"),
        &[("log_mtts_per_seg", "0"), ("num_vfs", "0"), ("msi_x", "1")],
    );
    assert!(!titles(&planned(&job("openib", 512, 32), &mainline)).contains(&"larger tables"));
}

#[test]
fn the_largest_job_fits_and_one_more_node_does_not() {
    for (job, driver) in [
        (job("ucx", 9, 64).with("UCX_TLS=rc,sm"), "mlx5"),
        (job("nccl", 5000, 8), "mlx4"),
    ] {
        let largest = planned(&job, &on(driver)).largest.unwrap();
        let at = |nodes| {
            errors(&planned(
                &Job {
                    nodes,
                    ..job.clone()
                },
                &on(driver),
            ))
        };
        assert_eq!(at(largest.nodes), []);
        assert!(at(largest.nodes + 1).contains(&largest.cause.unwrap()));
    }
    assert_eq!(
        planned(&job("ucx", 64, 64), &on("mlx5"))
            .largest
            .unwrap()
            .cause,
        None
    );
}

#[test]
fn ucx_leaves_rc_in_large_jobs_unless_it_has_no_choice() {
    let transport = |nodes, settings, driver| {
        needs(&job("ucx@1.18", nodes, 8).with(settings), &on(driver))
            .unwrap()
            .transport
    };
    assert_eq!(
        [
            transport(32, "", "mlx5"),
            transport(33, "", "mlx5"),
            transport(33, "", "mlx4")
        ],
        ["rc", "dc", "ud"]
    );
    assert_eq!(
        [
            transport(33, "UCX_TLS=rc", "mlx5"),
            transport(33, "UCX_TLS=^dc", "mlx5")
        ],
        ["rc", "ud"]
    );
    assert_eq!(transport(33, "UCX_RC_MAX_NUM_EPS=inf", "mlx5"), "rc");
}

#[test]
fn a_cache_bound_counts_only_under_the_name_that_the_version_reads() {
    let regions = |stack, settings| {
        let job = job(stack, 2, 1).with(settings);
        node(
            &Job {
                buffers: "1G/1M".parse().ok(),
                ..job.clone()
            },
            "mlx5",
        )
        .mr_count
            - node(&job, "mlx5").mr_count
    };
    assert_eq!(
        [
            regions("ucx@1.13", "UCX_IB_RCACHE_MAX_REGIONS=16"),
            regions("ucx@1.13", "UCX_RCACHE_MAX_REGIONS=16")
        ],
        [9, 1024],
        "until 1.16 the bound also counts seven chunks of UCX's own pools"
    );
    assert!(
        regions("ucx@1.14", "UCX_RCACHE_ENABLE=n") < regions("ucx@1.12", "UCX_RCACHE_ENABLE=n")
    );
    assert_eq!(
        [
            regions("ucx@1.22", "UCX_IB_RCACHE_MAX_REGIONS=9"),
            regions("ucx@1.22", "UCX_RCACHE_MAX_SIZE=9M")
        ],
        [1024, 9]
    );
}

#[test]
fn tables_are_shared_only_by_the_ranks_of_one_adapter() {
    let job = job("nccl@2.27", 700, 8);
    assert_eq!(errors(&planned(&job, &on("mlx5"))), [Cause::MaxQp]);
    assert_eq!(
        errors(&planned(&Job { adapters: 8, ..job }, &on("mlx5"))),
        []
    );
}

#[test]
fn ucx_ranks_open_every_adapter_unless_each_is_given_its_own() {
    let job = Job {
        adapters: 4,
        ..job("ucx@1.22", 64, 8).with("UCX_TLS=rc,sm")
    };
    let qps = |job: &Job| {
        let needs = needs(job, &on("mlx5")).unwrap();
        [needs.per_rank.qp_count, needs.per_adapter.qp_count]
    };
    // 512 ranks on each of two rails, and two UD QPs on each adapter.
    assert_eq!(qps(&job), [2 * 512 + 4 * 2, 8 * 514]);
    assert_eq!(qps(&job.with("UCX_NET_DEVICES=mlx5_0:1")), [514, 2 * 514]);
}

#[test]
fn memory_that_is_registered_twice_counts_twice_for_memlock_and_once_for_ram() {
    let used = |settings| {
        let job = Job {
            buffers: "64G/1G".parse().ok(),
            ..job("ucx@1.22", 2, 1).with(settings)
        };
        let limits = planned(&job, &on("mlx5")).limits;
        [Cause::Memlock, Cause::HostOom].map(|cause| {
            let limit = limits.iter().find(|limit| limit.cause == cause).unwrap();
            limit.reading.gauge.used.unwrap().value >> 30
        })
    };
    assert_eq!(
        [used(""), used("UCX_IB_PCI_RELAXED_ORDERING=on")],
        [[64, 64], [128, 64]]
    );
}

#[test]
fn an_alternative_that_cannot_be_enough_is_not_offered() {
    let under = |mib| {
        let mut site = on("mlx5");
        let soft = Cap::measured(Some(Bytes::mib(mib)));
        site.process.memlock = Some(Rlimit {
            soft,
            hard: None,
            read_from: ReadFrom::Rank,
        });
        planned(&job("ucx@1.13", 4, 8), &site)
    };
    assert_eq!(titles(&under(2)), ["no memlock limit"]);
    assert!(alternative(&under(16), "smaller pools").fits == Some(true));
}

#[test]
fn the_budget_is_what_user_buffers_may_take() {
    let mut site = on("mlx4");
    site.process.memlock = Some(Rlimit {
        soft: Cap::measured(Some(Bytes::gib(1))),
        hard: None,
        read_from: ReadFrom::Rank,
    });
    let job = job("ucx@1.18", 4, 16);
    let Rooms {
        regions: Some(regions),
        bytes: Some(bytes),
    } = planned(&job, &site).budget
    else {
        panic!()
    };
    assert_eq!((regions.cause, bytes.cause), (Cause::MaxMr, Cause::Memlock));
    let with = |count, each: Bytes| {
        errors(&planned(
            &Job {
                buffers: Some(Buffers {
                    total: each.times(count),
                    each,
                }),
                ..job.clone()
            },
            &site,
        ))
    };
    assert_eq!(
        (
            with(regions.amount - 1, Bytes(64)),
            with(regions.amount + 1, Bytes(64))
        ),
        (vec![], vec![Cause::MaxMr])
    );
    assert_eq!(
        (
            with(1, Bytes(bytes.amount - 8192)),
            with(1, Bytes(bytes.amount))
        ),
        (vec![], vec![Cause::Memlock])
    );
}

#[test]
fn psm2_shares_contexts_by_itself_up_to_eight_ranks_each() {
    let mut site = on("hfi1");
    site.device.as_mut().unwrap().max.context = Some(Figure::quoted(16));
    let contexts = |ppn, settings| {
        planned(&job("psm", 8, ppn).with(settings), &site)
            .needs
            .per_node
            .context_count
    };
    assert_eq!(
        [contexts(12, ""), contexts(64, ""), contexts(256, "")],
        [12, 16, 32]
    );
    let unshared = planned(&job("psm", 8, 24).with("PSM2_SHAREDCONTEXTS=0"), &site);
    assert_eq!(
        (errors(&unshared), unshared.needs.per_node.pinned_bytes),
        (vec![Cause::HwContexts], None)
    );
    assert!(alternative(&unshared, "2 ranks a context").fits == Some(true));
}

#[test]
fn a_translation_table_of_unknown_size_is_listed_as_unknown() {
    let plan = planned(&job("ucx", 2, 2), &on("mlx4"));
    let table = plan
        .limits
        .iter()
        .find(|limit| limit.cause == Cause::Mtt)
        .unwrap()
        .reading
        .gauge;
    assert_eq!(
        (table.used.map(|used| used.value), table.cap),
        (plan.needs.per_node.mtt_entries, None)
    );
}

#[test]
fn with_no_known_limit_there_is_no_verdict() {
    let plan = planned(&job("libfabric", 64, 96), &on("efa"));
    assert_eq!(
        (plan.fits, plan.largest, plan.needs.per_node.qp_count),
        (None, None, 96)
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_size_with_any_settings_gives_needs_or_a_refusal(
        id in proptest::sample::select(StackId::ALL),
        nodes in prop_oneof![0..4u64, Just(MOST_NODES), any::<u64>()],
        ppn in prop_oneof![0..4u64, Just(4096)],
        values in proptest::collection::vec(proptest::sample::select(&["0", "1", "1G", "1G", "inf", "", "", ""][..]), 32),
    ) {
        let names = id.model().reads.iter().map(|name| name.replace("_*X", "_RC_RX").replace('*', "RC"));
        let settings = names.zip(values).filter(|(_, value)| !value.is_empty());
        let base = Job { ports: 64, buffers: "9P/1".parse().ok(), ..job(id.name(), nodes, ppn) };
        for driver in drivers::ALL {
            // Each setting is kept only if it is accepted, so that one refusal does not hide the others.
            let mut job = base.clone();
            for (name, value) in settings.clone() {
                let next = job.clone().with(&format!("{name}={value}"));
                if let Ok(needs) = needs(&next, &on(driver.name)) {
                    prop_assert!(needs.per_node.qp_count >= needs.per_adapter.qp_count);
                    job = next;
                }
            }
        }
    }
}
