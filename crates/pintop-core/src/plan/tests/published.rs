//! Figures that others have published, and the arithmetic of real failures.

use super::*;

#[test]
fn open_mpi_1_3_at_2048_ranks_needs_65280_qps_a_node_and_4080_with_xrc() {
    let job = job("openib@1.3", 256, 8);
    let plan = planned(&job, &on("mlx4"));
    assert_eq!(
        plan.needs.sum(Object::Qp, &job),
        "8 ranks x (2,040 peers x 4 RC QPs) = 65,280 QPs a node"
    );
    assert_eq!(alternative(&plan, "XRC").per_node.qp_count, 4080);
    assert_eq!(alternative(&plan, "two queues").per_node.qp_count, 32_640);
    assert_eq!(
        (errors(&plan), plan.fits),
        (vec![], Some(true)),
        "a table of 2^17 is half used"
    );

    let small = planned(&job, &on("mthca"));
    let qps = small
        .findings
        .iter()
        .find(|finding| finding.cause == Cause::MaxQp)
        .unwrap();
    assert_eq!(
        qps.severity,
        Severity::Warning,
        "at the limit of a table of 2^16, not over it"
    );
}

#[test]
fn its_pools_and_queues_take_what_the_sources_give() {
    let job = job("openib@1.3", 256, 8);
    let pool = term(&job, "mlx4", "P queue").times(8);
    assert_eq!(pool.mr_count / 100, 1326);
    // 777 MiB of buffers, in steps of 6 KiB that are each charged two pages.
    assert_eq!((mib(pool) * 0.75).round(), 777.0);
    let queues = term(&job, "mlx4", "2,040 peers");
    assert_eq!(
        (queues.pinned_bytes, queues.mtt_entries),
        (Some(Bytes::kib(168 * 2040)), Some(11 * 8 * 2040))
    );
    assert_eq!((mib(queues.times(8)) / 102.4).round(), 26.0);
}

#[test]
fn shared_queues_grow_fourfold_in_open_mpi_1_6_5() {
    for (stack, expected) in [("openib@1.6.4", 19.5), ("openib@1.6.5", 78.2)] {
        let terms = needs(
            &job(stack, 2, 1).with("OMPI_MCA_btl_openib_enable_srq_resize=0"),
            &on("qib"),
        )
        .unwrap()
        .arithmetic;
        let shared: f64 = terms
            .iter()
            .filter(|term| term.what.starts_with("shared queue"))
            .map(|term| mib(term.amounts))
            .sum();
        assert!(
            (1.0..1.05).contains(&(shared / expected)),
            "{stack}: {shared}"
        );
    }
    assert_eq!(node(&job("openib@1.6.5", 1905, 1), "mlx4").qp_count, 7616);
}

#[test]
fn qibs_table_holds_256_ranks_of_openib_and_psm_suits_it() {
    let qps = [8, 16, 17, 32].map(|nodes| node(&job("openib@1.10", nodes, 16), "qib").qp_count);
    assert_eq!(qps, [7168, 15_360, 16_384, 31_744]);
    assert_eq!(
        node(
            &job("openib@1.10", 16, 16).with("OMPI_MCA_btl=openib,self"),
            "qib"
        )
        .qp_count,
        16_320
    );
    let plan = planned(&job("openib@1.10", 32, 16), &on("qib"));
    assert_eq!(
        (plan.needs.per_node.srq_count, plan.largest.unwrap().ranks),
        (48, 256)
    );
    assert_eq!(errors(&plan)[0], Cause::MaxQp);
    assert_eq!(
        (titles(&plan)[0], plan.alternatives[0].per_node.qp_count),
        ("PSM", 0)
    );
    let tables = alternative(&plan, "larger tables");
    assert!(
        tables.fits == Some(true)
            && tables.remedy.who == Who::Admin
            && tables
                .remedy
                .action
                .to_string()
                .contains("ib_qib max_qps=65536")
    );
}

#[test]
fn mlx4s_mr_table_holds_52_gb_of_128_kib_buffers_once_but_not_twice_nor_72() {
    let site = with_parameters(
        on("mlx4"),
        &[("log_num_mtt", "26"), ("log_mtts_per_seg", "3")],
    );
    let with = |stack, ppn, buffers: &str| {
        planned(
            &Job {
                buffers: buffers.parse().ok(),
                ..job(stack, 9, ppn)
            },
            &site,
        )
    };
    let one = with("ucx@1.6.1", 1, "52GB/128KiB");
    let buffers = one.needs.arithmetic.last().unwrap().amounts;
    assert_eq!(
        (buffers.mr_count, buffers.mtt_entries),
        (396_729, Some(396_729 * 64))
    );
    assert_eq!(
        (buffers.pinned_bytes, errors(&one)),
        (Some(Bytes(396_729 * 33 * 4096)), vec![])
    );
    assert_eq!(errors(&with("ucx@1.6.1", 1, "72GB/128KiB")), [Cause::MaxMr]);

    let two = with("ucx@1.6.1", 2, "52GB/128KiB");
    assert_eq!(errors(&two), [Cause::MaxMr]);
    assert_eq!(
        alternative(&two, "a smaller cache")
            .remedy
            .action
            .to_string(),
        "export UCX_IB_REG_METHODS=direct"
    );
    assert!(
        two.alternatives
            .iter()
            .all(|alternative| alternative.fits == Some(true)),
        "{:?}",
        titles(&two)
    );
    let newer = with("ucx@1.18", 2, "52GB/128KiB");
    assert!(
        alternative(&newer, "a smaller cache")
            .remedy
            .action
            .to_string()
            .starts_with("export UCX_RCACHE_MAX_REGIONS=")
    );
}

#[test]
fn a_translation_table_of_the_old_size_fills_at_16_gib_of_such_buffers() {
    let site = with_parameters(
        on("mlx4"),
        &[("log_num_mtt", "20"), ("log_mtts_per_seg", "3")],
    );
    let with = |buffers: &str| {
        planned(
            &Job {
                buffers: buffers.parse().ok(),
                ..job("ucx@1.6.1", 2, 1)
            },
            &site,
        )
    };
    assert_eq!(
        (errors(&with("15G/128K")), errors(&with("16G/128K"))),
        (vec![], vec![Cause::Mtt])
    );
    assert!(alternative(&with("16G/128K"), "larger tables").fits == Some(true));
}

#[test]
fn mvapich2_1_4_pins_a_few_mib_a_rank() {
    let pinned = mib(needs(&job("mvapich2@1.4", 1, 8), &on("qib"))
        .unwrap()
        .per_rank);
    assert!((4.5..6.0).contains(&pinned), "{pinned}");
    for nodes in [64, 4096] {
        assert!((130..=200).contains(&(node(&job("mvapich2@2.3", nodes, 8), "mlx5").qp_count / 8)));
    }
}

/// github.com/openucx/ucx, pull request 733 and issue 9902; the exact lengths are tested beside the
/// formula.
#[test]
fn ucx_pools_have_their_published_sizes() {
    let pages = |length: u64| Some(Bytes(length.next_multiple_of(4096)));
    let pool = |stack, name| term(&job(stack, 2, 1), "mlx4", name).pinned_bytes;
    assert_eq!(pool("ucx@1.2", "rc_verbs receives"), pages(37_193_392));
    assert_eq!(pool("ucx@1.2", "ud_verbs receives"), pages(19_033_456));
    assert_eq!(pool("ucx@1.2", "ud_verbs sends"), pages(4_259_952));
    assert_eq!(pool("ucx@1.16", "rc_verbs receives"), pages(39_845_864));
}

/// github.com/openucx/ucx, issues 2112 and 3097.
#[test]
fn ucx_rc_qps_grow_with_ranks_a_node_times_ranks() {
    let rc = |nodes, ppn| job("ucx@1.3", nodes, ppn).with("UCX_TLS=rc,sm");
    assert_eq!(
        term(&rc(119, 32), "mlx5", "3,776 remote peers").qp_count * 32,
        120_832
    );
    let fits = |job| planned(&Job { ports: 2, ..job }, &on("mlx5")).fits;
    assert_eq!(
        (fits(rc(119, 32)), fits(rc(119, 16))),
        (Some(false), Some(true))
    );
    assert_eq!(errors(&planned(&rc(200, 36), &on("mlx5"))), [Cause::MaxQp]);
    assert_eq!(errors(&planned(&rc(200, 18), &on("mlx5"))), []);
}

/// github.com/openucx/ucx, issue 6264.
#[test]
fn a_cache_bound_must_be_divided_among_the_ranks() {
    let job = Job {
        buffers: "2G/4K".parse().ok(),
        ..job("ucx@1.11", 4, 128).with("UCX_IB_RCACHE_MAX_REGIONS=262144")
    };
    let plan = planned(&job, &on("mlx5"));
    assert_eq!(errors(&plan), [Cause::MaxMr]);
    assert!(alternative(&plan, "a smaller cache").per_rank.mr_count < (1 << 24) / 128);
}

/// github.com/NVIDIA/nccl, issue 1191.
#[test]
fn nccls_all_to_all_takes_two_cqs_a_peer_and_its_allreduce_does_not() {
    let job = job("nccl@2.20.3", 700, 8);
    let cqs = |end| term(&job, "mlx5", &format!("send/recv, {end}: 5,592 peers")).cq_count;
    assert_eq!(cqs("sending") + cqs("receiving"), 11_184);
    let rings = |nodes| {
        node(
            &Job {
                nodes,
                pattern: Pattern::Collectives,
                ..job.clone()
            },
            "mlx5",
        )
    };
    assert_eq!((rings(700), rings(700).cq_count), (rings(70), 192));
    let one_ring = job.with("NCCL_MAX_NCHANNELS=1 NCCL_ALGO=Ring");
    let ends = |version| {
        let job = Job {
            stack: self::job(version, 2, 8).stack,
            ..one_ring.clone()
        };
        term(&job, "qib", "Simple buffers").mr_count
    };
    assert_eq!(
        [ends("nccl@2.22"), ends("nccl@2.20")],
        [2, 8],
        "trees come on demand from 2.22"
    );
}

/// github.com/ofiwg/libfabric, discussion 6724.
#[test]
fn rxm_pins_buffer_size_times_depth_for_each_peer_unless_they_share_a_queue() {
    let pinned = |nodes, settings| mib(node(&job("libfabric", nodes, 1).with(settings), "rxe"));
    assert_eq!(((pinned(1601, "") - pinned(801, "")) / 800.0).round(), 2.0);
    assert_eq!(
        pinned(1601, "FI_OFI_RXM_USE_SRX=1"),
        pinned(2, "FI_OFI_RXM_USE_SRX=1")
    );
    assert_eq!(pinned(33, ""), pinned(33, "FI_OFI_RXM_USE_SRX=1"));
}

/// QLogic's manual IB6054601-00 D, table 2-1.
#[test]
fn psms_buffers_do_not_grow_with_the_job() {
    for nodes in [2, 2000] {
        let rank = needs(&job("psm", nodes, 16), &on("qib")).unwrap().per_rank;
        assert_eq!(
            (rank.pinned_bytes, rank.qp_count),
            (Some(Bytes(512 * 2172 + 4096 * 2176)), 0)
        );
    }
}

/// The X-SRQ paper's saving of up to a hundredfold.
#[test]
fn xrc_divides_the_qps_by_twice_the_ranks_of_a_node() {
    let rc = job("openib@1.6.5", 100, 50);
    let xrc = rc
        .clone()
        .with(&format!("OMPI_MCA_btl_openib_receive_queues={XRC_QUEUES}"));
    assert_eq!(
        node(&rc, "mlx4").qp_count,
        100 * node(&xrc, "mlx4").qp_count
    );
}

#[test]
fn on_mthca_each_queue_takes_a_region() {
    let (job, site) = (job("openib", 2, 1), on("mthca"));
    let calculation = Calculation::new(&job, &site, site.driver().unwrap(), None);
    assert_eq!(calculation.queue(Queue::Completion(1)).mr_count, 1);
}
