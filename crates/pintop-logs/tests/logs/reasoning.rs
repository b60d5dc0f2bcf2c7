//! What an answer says beyond its cause.

use pintop_core::{
    Cause,
    evidence::{Device, Evidence, Object, ReadFrom, Rlimit},
    figure::{Cap, Figure},
    finding::{Confidence, Finding},
    judge::log::{Explanation, Relation},
    units::Bytes,
};
use pintop_logs::Given;

use crate::{explain, gist, sample, samples, with};

fn says(finding: &Finding, text: &str) -> bool {
    finding.notes().iter().any(|note| note.text.contains(text))
}

fn ruled_out(account: &Explanation) -> Vec<Cause> {
    account
        .diagnosis
        .ruled_out
        .iter()
        .map(|out| out.cause)
        .collect()
}

#[test]
fn a_full_region_table_comes_with_its_arithmetic_and_what_does_not_fit() {
    let account = explain(sample("two ranks of one node"));
    let best = &account.diagnosis.findings[0];
    assert!(says(best, "524,272 x 64 KiB = 32 GiB") && says(best, "same instant"));
    assert!(
        says(best, "log:3: ibv_reg_mr(address=0x2aac00001000"),
        "the earliest by its clock"
    );
    assert_eq!(ruled_out(&account), [Cause::Memlock, Cause::Mtt]);
}

#[test]
fn ucx_before_it_stated_the_limit_does_not_rule_memlock_out() {
    assert_eq!(
        ruled_out(&explain(
            sample("two ranks of one node").replace("[16", "[15")
        )),
        [Cause::Mtt]
    );
}

#[test]
fn remedies_fit_the_version() {
    let log = sample("two ranks of one node");
    let remedy =
        |account: Explanation| account.diagnosis.findings[0].remedies[0].action.to_string();
    assert_eq!(remedy(explain(log)), "export UCX_IB_REG_METHODS=direct");
    assert!(
        remedy(explain(format!("module load ucx/1.12.1\n{log}")))
            .starts_with("export UCX_IB_RCACHE_MAX_REGIONS=")
    );
    let given = Given {
        stack: Some("ucx@1.18".parse().unwrap()),
        ppn: Some(2),
        ..Given::default()
    };
    assert_eq!(
        remedy(with(&given, log)),
        "export UCX_RCACHE_MAX_REGIONS=190000"
    );
}

#[test]
fn resets_follow_from_the_failed_queue_pair_and_the_jobs_size_gives_the_sum() {
    let given = Given {
        nodes: Some(256),
        ppn: Some(8),
        ..Given::default()
    };
    let account = with(&given, sample("follow-on first"));
    let errors: Vec<_> = account
        .errors
        .iter()
        .map(|seen| (seen.bearing, seen.first.line))
        .collect();
    assert_eq!(
        errors,
        [
            (Relation::Cause, 2),
            (Relation::FollowOn, 1),
            (Relation::FollowOn, 3)
        ]
    );
    let best = &account.diagnosis.findings[0];
    assert!(
        says(best, "= 65,280 QPs a node")
            && best.decide.as_ref().unwrap().to_string().contains("max_qp")
    );
    assert_eq!(account.evidence.who(), "rank 700 on cn88");
}

#[test]
fn the_launchers_count_is_of_ranks_and_its_host_is_not_theirs() {
    let account = explain(sample("only the help topic"));
    assert!(says(
        &account.diagnosis.findings[0],
        "at least 300 processes"
    ));
    assert_eq!(account.evidence.node.host, None);
}

#[test]
fn verbs_on_a_card_that_is_built_for_psm_get_a_warning() {
    let account = explain(sample("qib's table"));
    assert!(says(&account.diagnosis.findings[0], "16,384"));
    assert!(
        account
            .diagnosis
            .findings
            .iter()
            .any(|f| f.cause == Cause::WrongTransport && f.summary().contains("PSM"))
    );
}

#[test]
fn one_failing_host_among_many_is_pointed_out() {
    let peers: String = (1..5)
        .map(|n| format!("[cn{n}:900:0:900] ib_mlx5_log.c:1 Transport retry count exceeded\n"))
        .collect();
    let account = explain(peers + sample("UCX asks for more"));
    assert!(says(
        &account.diagnosis.findings[0],
        "all on gpu17 of the 5 hosts"
    ));
}

#[test]
fn only_a_ranks_own_limit_rules_memlock_out() {
    let out = |pasted: &str| {
        ruled_out(&explain(format!("{}\n{pasted}", sample("nobody has seen"))))
            .contains(&Cause::Memlock)
    };
    assert!(
        out("$ mpirun -n 2 sh -c 'ulimit -l'\nunlimited\n")
            && out("7: max locked memory (kbytes, -l) unlimited")
    );
    assert!(
        !out("$ mpirun -n 2 ./app\n$ ulimit -l\nunlimited\n") && !out("* soft memlock unlimited")
    );
}

#[test]
fn a_limit_that_was_raised_since_is_not_blamed() {
    let log = format!(
        "$ ulimit -l\n64\n$ ulimit -l unlimited\n{}",
        sample("nobody has seen")
    );
    assert!(
        explain(log)
            .diagnosis
            .findings
            .iter()
            .all(|finding| finding.confidence == Confidence::Possible)
    );
}

#[test]
fn a_snapshot_gives_limits_and_never_use() {
    let mut device = Device {
        name: "mlx5_0".into(),
        ..Device::default()
    };
    (device.max[Object::Qp], device.used[Object::Qp]) =
        (Some(Figure::measured(4096)), Some(Figure::measured(2)));
    let mut seen = Evidence {
        device: Some(device),
        ..Evidence::default()
    };
    seen.process.memlock = Some(Rlimit {
        soft: Cap::Unlimited,
        hard: None,
        read_from: ReadFrom::Rank,
    });
    seen.process.rank = Some(0);
    seen.process.pinned = Some(Figure::measured(Bytes(0)));
    for (host, rules_out) in [("cn88.cluster", true), ("cn1", false)] {
        seen.node.host = Some(host.into());
        let given = Given {
            nodes: Some(64),
            ppn: Some(16),
            snapshots: vec![seen.clone()],
            ..Given::default()
        };
        let account = with(&given, sample("follow-on first"));
        assert_eq!(gist(&account), "max-qp likely ibv_create_qp ENOMEM");
        assert_eq!(ruled_out(&account).contains(&Cause::Memlock), rules_out);
    }
}

#[test]
fn with_no_cause_it_says_what_was_seen_and_what_to_run() {
    let silent =
        explain("* hard memlock unlimited\n* soft memlock unlimited\nmpirun_rsh -np 4 ./app\n");
    assert!(
        silent
            .conclusion
            .unwrap()
            .to_string()
            .starts_with("cannot tell")
            && silent.next[0].purpose.contains("reaches the ranks")
    );
    assert!(
        explain(sample("the GPU is full"))
            .conclusion
            .unwrap()
            .to_string()
            .contains("GPU's own memory")
    );
}

#[test]
fn a_job_that_uses_psm_is_not_told_to_use_psm() {
    let findings = explain("hfi_userinit: assign_context command failed: Device or resource busy")
        .diagnosis
        .findings;
    assert_eq!(
        findings
            .iter()
            .map(|finding| finding.cause.id())
            .collect::<Vec<_>>(),
        ["hw-contexts"]
    );
}

#[test]
fn only_a_setting_of_one_stack_names_the_stack() {
    let stack = |launch| {
        let account = explain(format!("$ {launch} ./app\n{}", sample("nobody has seen")));
        account
            .evidence
            .process
            .stacks
            .first()
            .map(|stack| stack.id.name())
    };
    assert_eq!(
        stack("mpirun --mca mtl psm2 --mca btl ^openib --mca mpi_leave_pinned 0"),
        None
    );
    assert_eq!(
        stack("mpirun --mca btl_openib_use_eager_rdma 0"),
        Some("openib")
    );
    assert_eq!(
        stack("UCX_DC_MLX5_NUM_DCI=4 mpirun --mca mtl ^ofi"),
        Some("ucx")
    );
}

#[test]
fn with_the_jobs_size_only_remedies_that_fit_it_are_given() {
    let given = |nodes| Given {
        nodes: Some(nodes),
        ppn: Some(16),
        device: Some("qib0".into()),
        ..Given::default()
    };
    let log = "[cn1][[1,1],700][connect/btl_openib_connect_oob.c:463:qp_create_one] error creating qp errno says Cannot allocate memory";
    let account = with(&given(64), log);
    let remedies = &account.diagnosis.findings[0].remedies;
    assert!(
        remedies[0].action.to_string().contains("mtl=psm")
            && !remedies
                .iter()
                .any(|remedy| remedy.action.to_string().contains("S,12288"))
    );
    assert!(
        with(&given(2), log)
            .notes
            .iter()
            .any(|note| note.text.contains("the log has rank 700"))
    );
}

#[test]
fn the_next_steps_use_a_launcher_that_can_run_them() {
    let first = |log| explain(log).next.remove(0).action.to_string();
    assert_eq!(first("$ srun -n 8 ./app"), "srun pintop check");
    assert_eq!(
        first("$ mpirun_rsh -np 8 -hostfile hosts ./app"),
        "mpirun pintop check"
    );
}

#[test]
fn what_a_job_may_need_does_not_outrank_a_memlock_that_stops_any_job() {
    let given = Given {
        nodes: Some(256),
        ppn: Some(64),
        device: Some("mlx5".into()),
        ..Given::default()
    };
    let error =
        "[cn1:9:0] rc_iface.c:8 UCX ERROR mlx5_0: ibv_create_qp() failed: Cannot allocate memory";
    let advice = " : Please set max locked memory (ulimit -l) to 'unlimited' (current: 64 kbytes)";
    assert!(gist(&with(&given, error)).starts_with("max-qp likely"));
    assert!(gist(&with(&given, format!("{error}{advice}"))).starts_with("memlock likely"));
}

#[test]
fn a_line_cut_off_within_ucxs_advice_does_not_rule_memlock_out() {
    let whole = sample("UCX asks for more");
    let cut = whole.split_once("to 'unl").unwrap().0;
    assert!(!ruled_out(&explain(cut)).contains(&Cause::Memlock));
}

#[test]
fn a_fault_of_another_kind_leaves_the_question_open_and_debugging_output_is_no_cause() {
    let late = explain(
        "slurmstepd: error: *** JOB 7 ON cn1 CANCELLED AT 2024-01-01T00:00:00 DUE TO TIME LIMIT ***",
    );
    assert!(
        late.conclusion
            .unwrap()
            .to_string()
            .contains("the log shows no")
            && late.next.is_empty()
    );
    let line = "[cn1:9:0] sys.c:9 UCX LEVEL shmget(size=2097152 flags=0xfb0) for x failed: Operation not permitted";
    let has_cause = |level| {
        explain(line.replace("LEVEL", level))
            .errors
            .iter()
            .any(|seen| seen.bearing == Relation::Cause)
    };
    assert!(has_cause("ERROR") && !has_cause("DEBUG"));
}

#[test]
fn a_quote_has_whole_words_and_nothing_of_the_next_message() {
    let quote = |about| explain(sample(about)).errors.remove(0).first.text;
    assert_eq!(
        quote("a function's name"),
        "socketTryAccept: Accept failed: Too many open files"
    );
    assert_eq!(
        quote("the date on the next line"),
        "store: ibv_create_cq failed"
    );
    let long = explain(format!("{} store: ibv_create_cq failed", "x".repeat(150)));
    assert_eq!(long.errors[0].first.text, "store: ibv_create_cq failed");
}

#[test]
fn a_summary_is_as_sure_as_its_finding() {
    for sample in samples() {
        for finding in explain(sample.text).diagnosis.findings {
            let hedges = finding.summary().contains(" may ") && finding.cause != Cause::Memlock;
            assert!(
                !hedges || finding.confidence == Confidence::Possible,
                "{}",
                finding.summary()
            );
            assert!(
                !finding.summary().contains(" ran out")
                    || finding.confidence > Confidence::Possible,
                "{}",
                finding.summary()
            );
        }
    }
}

#[test]
fn remedies_heed_what_the_log_shows_of_the_node_and_the_library() {
    let remedies = |log: &str| -> String {
        explain(log).diagnosis.findings[0]
            .remedies
            .iter()
            .map(|remedy| remedy.action.to_string() + "\n")
            .collect()
    };
    let nccl = |call| format!("cn7:4100:4190 [1] misc/ibvwrap.cc:200 NCCL WARN Call to {call}\n");
    let refused = nccl("ibv_reg_mr failed with error Bad address");
    let by_the_module =
        "nvidia-peermem nv_mem_get_pages:300 ERROR error -12 while calling nvidia_p2p_get_pages()";
    assert!(
        remedies(&refused).contains("modprobe")
            && !remedies(&(refused + by_the_module)).contains("modprobe")
    );
    let on_efa =
        remedies(&(nccl("ibv_create_qp failed with error Operation not supported") + "rdmap0s6"));
    assert!(on_efa.contains("aws-ofi-nccl") && !on_efa.contains("OMPI"));
}

#[test]
fn devx_calls_show_the_card_to_be_mlx5() {
    let account = explain(
        "[cn3:88:0] ib_mlx5_dv.c:180 UCX ERROR mlx5dv_devx_obj_create(QP) failed, syndrome 0x1c: Remote I/O error",
    );
    assert_eq!(
        account.evidence.driver().map(|driver| driver.name),
        Some("mlx5")
    );
}

#[test]
fn a_remedy_is_for_the_library_and_the_queue_that_failed() {
    let remedy = |log: &str, cause| {
        let findings = explain(log).diagnosis.findings;
        findings
            .iter()
            .find(|finding| finding.cause == cause)
            .unwrap()
            .remedies[0]
            .action
            .to_string()
            .clone()
    };
    assert!(remedy(sample("the first PSM"), Cause::HwContexts).contains(" PSM_RANKS_PER_CONTEXT"));
    assert!(remedy("Abort: Failed to create qp for rank 7", Cause::QueueSize).contains("SEND_WQE"));
}

#[test]
fn the_verdict_names_what_is_no_limit() {
    for (log, words) in [
        (sample("the adapter has died"), "firmware stopped working"),
        (
            "error polling LP CQ with status RECEIVER NOT READY RETRY EXCEEDED ERROR",
            "no receive posted",
        ),
        (
            "For the libfabric EFA provider to work safely when fork() is called",
            "RDMAV_FORK_SAFE",
        ),
    ] {
        let verdict = explain(log).conclusion.unwrap().to_string();
        assert!(verdict.contains(words), "{verdict}");
    }
}

#[test]
fn intel_mpis_prefix_gives_the_rank_and_the_host() {
    let account =
        explain("[900:cn57][dapl_conn_rc.c:500] error(0x30000): could not create DAPL endpoint");
    assert_eq!(account.evidence.who(), "rank 900 on cn57");
}
