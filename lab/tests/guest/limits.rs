//! The right cause comes first, for limits that the kernel really enforces on an ordinary user.

use pintop_lab::{Ran, Scratch};
use serde_json::Value;

struct Failed {
    ran: Ran,
    report: Value,
}

/// Runs a job that must fail, and checks that the job's stderr and the report both give this cause
/// first.
fn fails_of(cause: &str, confidence: &str, script: &str) -> Failed {
    let lab = Scratch::recorded("rxe");
    let script = script.replace("RUN", "pintop run --out out --");
    // `report` waits for the collector, which may have more to say once the job has gone.
    let ran = lab.run(&format!(
        "({script}); status=$?; pintop report out >/dev/null; exit $status"
    ));
    assert!(ran.status != 0 && lab.pintop("report out").status == 1);
    let headlines: Vec<&str> = ran
        .stderr
        .lines()
        .filter(|line| line.starts_with("pintop: "))
        .collect();
    assert_eq!(headlines.len(), 1, "one diagnosis for the node");
    assert!(
        headlines[0].starts_with(&format!("pintop: error[{cause}]"))
            && headlines[0].ends_with(&format!("({confidence})"))
    );

    let report = lab.pintop("report out --json").json();
    let best = &report["findings"][0];
    assert_eq!(
        [&best["cause"], &best["confidence"], &best["severity"]],
        [cause, confidence, "error"]
    );
    assert!(!best["remedies"].as_array().unwrap().is_empty());
    Failed { ran, report }
}

#[test]
fn memlock_with_the_line_that_holds_the_memory_on_both_kernels() {
    let failed = fails_of(
        "memlock",
        "confirmed",
        "ulimit -l 1024; as RUN exhaust regions 100 128",
    );
    assert!(
        failed
            .ran
            .stderr
            .contains("1 MiB pinned + 128 KiB requested, limit 1 MiB")
    );
    assert!(
        failed
            .ran
            .stderr
            .contains("8 x 128 KiB (anonymous)  keep_regions (exhaust.c:14)")
    );
    assert_eq!(
        [
            &failed.report["first_failure"]["call"],
            &failed.report["first_failure"]["errno"]
        ],
        ["ibv_reg_mr", "ENOMEM"]
    );
}

#[test]
fn memlock_through_plain_write_commands_with_the_users_own_preload_kept() {
    let script =
        "ulimit -l 1024; as env LD_PRELOAD=/run/lab/bin/no-ioctl.so RUN exhaust regions 100 128";
    let traced = "strace -u tester -f -y -e trace=ioctl,write -o calls env LD_PRELOAD=/run/lab/bin/no-ioctl.so pintop run -- exhaust regions 3";
    let calls = Scratch::new().ok(&format!("{traced} && grep uverbs calls"));
    assert!(calls.contains(" write(") && !calls.contains(" ioctl("));
    assert!(
        fails_of("memlock", "confirmed", script)
            .ran
            .stderr
            .contains("keep_regions (exhaust.c:14)")
    );
}

#[test]
fn memlock_when_verbs_are_loaded_with_dlopen() {
    assert!(
        fails_of("memlock", "confirmed", "ulimit -l 4096; as RUN dlverbs")
            .ran
            .stderr
            .contains("main (dlverbs.c:")
    );
}

#[test]
fn memlock_as_root_of_a_user_namespace() {
    let failed = fails_of(
        "memlock",
        "confirmed",
        "ulimit -l 1024; as unshare -r RUN exhaust regions 100 128",
    );
    assert!(failed.ran.stderr.contains("user namespace"));
}

#[test]
fn the_rdma_cgroup_for_regions_queue_pairs_and_contexts() {
    for (limit, what) in [
        ("hca_object=100", "regions 200"),
        ("hca_object=100", "qps 200"),
        ("hca_handle=3", "contexts"),
    ] {
        fails_of(
            "rdma-cgroup",
            "confirmed",
            &format!("in_cgroup rdma.max 'rxe0 {limit}'; as RUN exhaust {what}"),
        );
    }
}

#[test]
fn mappings_for_regions_and_queue_pairs() {
    for (job, verb) in [
        (
            "env RDMAV_FORK_SAFE=1 RUN exhaust regions 2000",
            "ibv_reg_mr",
        ),
        ("RUN exhaust qps 2000", "ibv_create_qp"),
    ] {
        let script = format!(
            "trap 'sysctl -qw vm.max_map_count=65530' EXIT; sysctl -qw vm.max_map_count=1000; as {job}"
        );
        assert!(
            fails_of("max-map-count", "likely", &script)
                .ran
                .stderr
                .contains(&format!(") > {verb}\n"))
        );
    }
}

#[test]
fn open_files_for_channels_and_contexts() {
    // With one descriptor left, libibverbs fails to list the devices, and no command reaches the
    // kernel.
    for (limit, what, confidence) in [
        (40, "channels", "confirmed"),
        (40, "contexts", "confirmed"),
        (41, "contexts", "likely"),
    ] {
        fails_of(
            "nofile",
            confidence,
            &format!("ulimit -Sn {limit}; as RUN exhaust {what}"),
        );
    }
}

#[test]
#[ignore = "replayed"]
fn the_devices_mr_table_filled_by_two_ranks_and_another_job() {
    let script =
        "as env HOLD=1 SLURM_JOB_ID=77 exhaust one-buffer 60000 >other & await 'grep -q holding other'
                  as env HOLD=1 mpirun -n 2 RUN exhaust one-buffer 300000";
    let stderr = fails_of("max-mr", "confirmed", script).ran.stderr;
    for part in [
        "rank 0 holds",
        "rank 1 holds",
        "(exhaust of tester, job 77) holds at most 60,000",
        "of 524,287",
    ] {
        assert!(stderr.contains(part), "{part}");
    }
    Scratch::recorded("rxe").ok("await '! pgrep exhaust && rdma resource | grep -q \"mr 0 \"'");
}

#[test]
fn a_read_only_or_unmapped_buffer() {
    assert!(
        fails_of("bad-address", "confirmed", "as RUN exhaust read-only")
            .ran
            .stderr
            .contains("read-only")
    );
    assert!(
        fails_of("bad-address", "confirmed", "as RUN exhaust unmapped")
            .ran
            .stderr
            .contains("not all mapped")
    );
}

#[test]
fn an_oversized_queue() {
    assert!(
        fails_of("queue-size", "confirmed", "as RUN exhaust deep-qp")
            .ran
            .stderr
            .contains("max_qp_wr is 1,048,576")
    );
    assert!(
        fails_of("queue-size", "confirmed", "as RUN exhaust deep-cq")
            .ran
            .stderr
            .contains("max_cqe is 32,767")
    );
}

#[test]
fn an_oom_kill_in_the_memory_cgroup_also_under_a_shell() {
    for job in [
        "exhaust regions 200 1024",
        "sh -c 'exhaust regions 200 1024; exit'",
    ] {
        assert_eq!(
            fails_of(
                "host-oom",
                "confirmed",
                &format!("in_cgroup memory.max 96M; as RUN {job}")
            )
            .ran
            .status,
            137
        );
    }
}

/// Slurm can kill the collector before its second save. Its word of an OOM kill then needs the limit.
#[test]
fn a_ranks_first_record_has_the_limit_of_its_memory_cgroup() {
    let record = Scratch::new().ok("in_cgroup memory.max 96M
        pintop run --out out -- sleep 60 & kill -9 $(collector_of out) $!; cat out/*.pintop");
    assert!(record.contains(&(96 << 20).to_string()), "{record}");
}

#[test]
#[ignore = "replayed"]
fn intel_mpis_alltoallv() {
    let script = "use_mpi intel; ulimit -l 30000; as timeout 200 mpirun -n 2 RUN IMB-MPI1 alltoallv -msglog 0:4 -iter 2";
    let stderr = fails_of("memlock", "confirmed", script).ran.stderr;
    assert!(
        stderr.contains("libfabric") && !stderr.contains("FI_OFI_RXM_USE_SRX"),
        "it has that pool already"
    );
}

#[test]
fn mpi_abort_under_hydra_which_kills_every_rank_at_once() {
    let failed = fails_of(
        "memlock",
        "confirmed",
        "use_mpi mvapich; ulimit -l 200000; as mpirun -n 2 RUN giving-up.mpich",
    );
    assert_eq!(failed.report["first_failure"]["rank"], 1);
}

#[test]
fn open_mpi_under_one_pintop_run() {
    let failed = fails_of(
        "rdma-cgroup",
        "confirmed",
        // One collector unwinds both ranks, whose libraries lie at different addresses.
        "trap 'sysctl -qw kernel.randomize_va_space=0' EXIT; sysctl -qw kernel.randomize_va_space=2
         in_cgroup rdma.max 'rxe0 hca_object=200'; as timeout 200 RUN mpirun -n 2 blocks 400 32",
    );
    assert_eq!(
        failed
            .ran
            .stderr
            .matches("(heap)  send_blocks (blocks.c:18) > MPI_Sendrecv > UCX")
            .count(),
        1
    );
    assert!(
        failed.ran.stderr.contains("rank 0 holds") && failed.ran.stderr.contains("rank 1 holds")
    );
    assert!(failed.ran.stderr.contains("UCX_IB_RCACHE_MAX_REGIONS="));
    assert_eq!(failed.report["processes"].as_array().unwrap().len(), 2);
}

#[test]
fn ranks_that_fail_together_get_one_diagnosis() {
    let script = "in_cgroup rdma.max 'rxe0 hca_object=150'
                  for rank in $(seq 0 11); do as env PMI_RANK=$rank PMI_SIZE=12 RUN exhaust regions 200 & done; wait; exit 1";
    assert_eq!(
        fails_of("rdma-cgroup", "confirmed", script).report["processes"]
            .as_array()
            .unwrap()
            .len(),
        12
    );
}

#[test]
fn survived_failures_are_a_warning_and_hide_no_later_fatal_one() {
    let lab = Scratch::new();
    let ran = lab.run("ulimit -l 1024; as pintop run --out out -- exhaust retry 3000 2048");
    assert!(
        ran.status == 0
            && ran.stderr.matches("[memlock]").count() == 1
            && ran.stderr.contains("only a warning")
    );
    let report = lab.run("pintop report out --json");
    assert_eq!(
        (report.status, &report.json()["findings"][0]["severity"]),
        (0, &"warning".into())
    );

    let ran = lab
        .run("ulimit -l 1024; as pintop run --out out -- exhaust retry-then-read-only 3000 2048");
    assert!(ran.stderr.contains("error[bad-address]"));
    assert_eq!(
        lab.run("pintop report out --json").json()["findings"][0]["cause"],
        "bad-address"
    );
}

#[test]
fn a_crash_gets_an_account_and_no_finding() {
    let lab = Scratch::new();
    let ran = lab
        .run("ulimit -l 4096; as pintop run --out out -- exhaust crash 40 64; pintop report out");
    assert!(
        ran.stderr.contains("was killed by SIGABRT") && ran.stderr.contains("2.5 MiB of 4 MiB")
    );
    assert_eq!(
        lab.run("pintop report out --json").json()["findings"],
        serde_json::json!([])
    );
}
