use super::*;

/// A run that used what the formulas give for `pattern`, and so many regions of 1 MiB more.
fn run(job: Job, pattern: Pattern, regions: u64) -> Run {
    let own = Amounts {
        mr_count: regions,
        pinned_bytes: Some(Bytes::mib(regions)),
        ..Amounts::default()
    };
    let peak = needs(
        &Job {
            pattern,
            ..job.clone()
        },
        &on("mlx5"),
    )
    .unwrap()
    .per_rank
    .plus(own);
    Run {
        name: job.to_string(),
        job,
        peak,
        site: on("mlx5"),
    }
}

fn project(runs: impl IntoIterator<Item = Run>, nodes: u64, driver: &str) -> Plan {
    let projection = Projection::new(runs.into_iter().collect(), None).unwrap();
    plan(
        &Job {
            nodes,
            ..projection.largest_run().job.clone()
        },
        &on(driver),
        Some(&projection),
    )
    .unwrap()
}

fn rc(nodes: u64) -> Job {
    job("ucx@1.18", nodes, 4).with("UCX_TLS=rc,sm")
}

#[test]
fn the_runs_give_the_pattern() {
    for pattern in [
        Pattern::AllToAll,
        Pattern::Neighbours(6),
        Pattern::Collectives,
    ] {
        let plan = project(
            [8, 16].map(|nodes| run(rc(nodes), pattern, 0)),
            1000,
            "mlx5",
        );
        assert_eq!(
            (plan.job.pattern, plan.needs.per_node),
            (
                pattern,
                node(
                    &Job {
                        pattern,
                        ..rc(1000)
                    },
                    "mlx5"
                )
            )
        );
    }
}

#[test]
fn runs_too_small_to_tell_patterns_apart_give_a_range_that_spans_them() {
    let small = |nodes| Job {
        ppn: 1,
        ..rc(nodes)
    };
    let plan = project(
        [2, 4].map(|nodes| run(small(nodes), Pattern::Neighbours(26), 0)),
        1000,
        "mlx5",
    );
    let (range, truth) = (
        plan.range.unwrap(),
        node(
            &Job {
                pattern: Pattern::Neighbours(26),
                ..small(1000)
            },
            "mlx5",
        ),
    );
    assert_eq!(
        (plan.job.pattern, range.per_node_high),
        (Pattern::AllToAll, plan.needs.per_node)
    );
    assert!((range.per_node_low.qp_count..range.per_node_high.qp_count).contains(&truth.qp_count));
}

#[test]
fn buffers_for_each_peer_are_carried_on_and_a_cache_bound_is_offered_for_them() {
    let each_peer = |nodes| run(rc(nodes), Pattern::AllToAll, 50 * (4 * nodes - 1));
    let plan = project([2, 4].map(each_peer), 1000, "mlx5");
    assert_eq!(plan.needs.per_rank, each_peer(1000).peak);
    let older = project([2, 4].map(each_peer), 1000, "mlx4");
    assert_eq!(errors(&older), [Cause::MaxMr]);
    assert!(alternative(&older, "a smaller cache").fits == Some(true));
}

#[test]
fn growth_that_the_pattern_does_not_explain_is_a_warning_at_the_top_of_the_range() {
    let runs = [8, 16].map(|nodes| run(rc(nodes), Pattern::Neighbours(6), 200 * nodes));
    let plan = project(runs, 1000, "mlx4");
    let [finding] = &plan.findings[..] else {
        panic!("{:?}", plan.findings)
    };
    assert_eq!(
        (finding.cause, finding.confidence, plan.fits),
        (Cause::MaxMr, Confidence::Possible, Some(true))
    );
}

#[test]
fn a_pool_that_had_not_yet_filled_is_no_trend() {
    let [mut smaller, larger] = [2, 4].map(|nodes| run(rc(nodes), Pattern::AllToAll, 0));
    smaller.peak.pinned_bytes = smaller
        .peak
        .pinned_bytes
        .map(|bytes| bytes - Bytes::mib(10));
    assert_eq!(
        project([smaller, larger], 1000, "mlx5").needs.per_node,
        node(&rc(1000), "mlx5")
    );
}

#[test]
fn queues_that_a_stack_makes_only_to_try_the_device_are_in_the_high_figure_alone() {
    let cqs_a_rank = |peak| {
        let mut runs = [2, 4].map(|nodes| run(job("libfabric", nodes, 4), Pattern::AllToAll, 0));
        runs.iter_mut().for_each(|run| run.peak.cq_count = peak);
        let plan = project(runs, 1000, "mlx5");
        (
            plan.needs.per_rank.cq_count,
            plan.range.unwrap().per_rank_high.cq_count,
        )
    };
    assert_eq!([2, 3].map(cqs_a_rank), [(1, 2), (3, 3)]);
}

#[test]
fn a_program_with_no_known_stack_is_projected_from_its_runs_alone() {
    let traced = |nodes: u64, qp_count| {
        let job = Job {
            stack: None,
            ..job("ucx", nodes, 1)
        };
        Run {
            peak: Amounts {
                qp_count,
                ..Amounts::default()
            },
            ..run(job, Pattern::AllToAll, 0)
        }
    };
    assert_eq!(
        project([traced(2, 3), traced(4, 7)], 1000, "mlx5")
            .needs
            .per_rank
            .qp_count,
        1999
    );
    assert_eq!(
        project([traced(8, 6), traced(16, 6)], 1000, "mlx5")
            .needs
            .per_rank
            .qp_count,
        6
    );
}

#[test]
fn runs_of_different_stacks_are_refused() {
    let runs = [rc(2), job("nccl", 4, 4)].map(|job| run(job, Pattern::AllToAll, 0));
    assert!(
        Projection::new(runs.into(), None)
            .unwrap_err()
            .0
            .contains("one stack")
    );
}
