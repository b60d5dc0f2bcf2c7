//! `jobs` and `report` agree with Slurm on how a job ended. The time limit is in `signals`.

use serde_json::{Value, json};

use super::Cluster;

#[test]
fn a_segfault_an_oom_kill_and_mpi_abort_are_named_with_their_rank_and_host_in_both_modes() {
    let cluster = Cluster::new("start_site");
    let endings = [
        (
            "srun -K $RUN dying segfault",
            json!({"signal": 11}),
            Value::Null,
        ),
        (
            "srun -K --mem=100M $RUN dying oom",
            json!({"signal": 9}),
            json!("host-oom"),
        ),
        (
            "srun --mpi=pmix $RUN aborting",
            json!("mpi-abort"),
            Value::Null,
        ),
    ];
    let mut jobs = Vec::new();
    for (script, ending, cause) in &endings {
        for mode in ["run", "site"] {
            jobs.push((cluster.submit(mode, "-N2", script), ending, cause));
        }
        cluster.ok("await_jobs");
    }
    let states = cluster.ok("cat slurm-*.out >&2; squeue -h -t all -o %T");
    assert!(
        states
            .lines()
            .all(|it| ["FAILED", "OUT_OF_MEMORY"].contains(&it)),
        "{states}"
    );

    // The answers stay when Slurm has forgotten the jobs, and a site's when the output is gone too.
    let forget = "mkdir forgetful; ln -s /bin/false forgetful/squeue; rm slurm-{2,4,6}.out";
    for before in ["true", forget] {
        cluster.ok(before);
        let ask = |what: &str| {
            cluster.run(&format!(
                "PATH=$PWD/forgetful:$PATH; as pintop {what} --json"
            ))
        };
        let listed = ask("jobs --failed").json();
        for (job, ending, cause) in &jobs {
            let report = ask(&format!("report --job {job}"));
            let (answer, rows) = (report.json(), listed["jobs"].as_array().unwrap());
            let (first, row) = (
                &answer["first_to_fail"],
                rows.iter().find(|it| it["job"] == *job).unwrap(),
            );
            let expected = [&json!(1), &json!("n2"), *ending, *cause];
            assert_eq!(
                [&first["rank"], &first["host"], &first["ending"]],
                expected[..3],
                "{job}"
            );
            assert_eq!(
                [
                    &row["first_rank"],
                    &row["first_host"],
                    &row["ending"],
                    &row["cause"]
                ],
                expected,
                "{job}"
            );
            assert!(
                report.status == 1
                    && (cause.is_null() || answer["findings"][0]["cause"] == **cause)
            );
        }
    }
    cluster.run(
        "as pintop jobs; for job in 1 2 3 4 5 6; do as pintop report --job $job | head -n 12; done",
    );
}

#[test]
fn a_requeued_job_that_completes_is_a_success_and_an_array_task_is_found_by_its_name() {
    let cluster = Cluster::new("start_site AuthInfo=cred_expire=5");
    let script = "if [[ $SLURM_RESTART_COUNT ]]; then srun $RUN exhaust regions 2; else srun $RUN dying never; fi";
    let requeued = ["run", "site"].map(|mode| cluster.submit(mode, "", script));
    let arrays = ["run", "site"].map(|mode| {
        cluster.submit(
            mode,
            "-a 3,4",
            "srun $RUN exhaust regions $SLURM_ARRAY_TASK_ID",
        )
    });
    cluster.ok(&format!(
        "for job in {}; do await \"test -e ready.$job.0\"; scontrol requeue $job; done; await_jobs",
        requeued.join(" ")
    ));
    for job in requeued {
        let last = cluster.run(&format!("as pintop report --job {job} --json"));
        assert_eq!(
            (last.status, &last.json()["state"], &last.json()["run"]),
            (0, &json!("finished"), &json!(2))
        );
        let first = cluster.run(&format!("as pintop report --job {job} --run 1 --json"));
        assert_eq!(first.json()["scheduler_state"], "requeued");
    }
    for array in arrays {
        let report = cluster.run(&format!("as pintop report --job {array}_3 --json"));
        assert_eq!(report.json()["processes"][0]["peak_mr_count"], 3);
    }
    assert!(cluster.ok("as pintop jobs").contains("0 of 6 jobs failed;"));
}

#[test]
fn at_a_site_a_task_ends_as_slurm_saw_it_and_not_as_its_last_rdma_process_did() {
    let cluster = Cluster::new("start_site");
    let scripts = [
        r#"srun sh -c "exhaust regions 1; kill -SEGV \$\$""#,
        r#"srun sh -c "exhaust crash; exhaust regions 1""#,
        "srun exhaust regions 1; exit 3",
    ];
    let jobs = scripts.map(|script| cluster.submit("site", "", script));
    cluster.ok("await_jobs");
    let listed = cluster.run("as pintop jobs --json").json();
    let expected = [
        json!(["failed", {"signal": 11}]),
        json!(["finished", null]),
        json!(["failed", null]),
    ];
    for (job, expected) in jobs.iter().zip(expected) {
        let report = cluster
            .run(&format!("as pintop report --job {job} --json"))
            .json();
        let row = listed["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["job"] == *job)
            .unwrap();
        assert_eq!(
            json!([report["state"], report["first_to_fail"]["ending"]]),
            expected
        );
        assert_eq!(json!([row["state"], row["ending"]]), expected);
    }
}
