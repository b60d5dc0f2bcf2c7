//! Records that stop early, joined with what Slurm says in the job's output and in its accounts.

use std::{fs, os::unix::fs::PermissionsExt};

use pintop_core::evidence::Ending;
use serde_json::{Value, json};

use crate::site::{Rank, START, Site};

/// Job 1, whose ranks on the hosts a and b ended so; `None` where the collector was killed first.
fn job(endings: [Option<Ending>; 2]) -> Site {
    Site::of([(0, "a"), (1, "b")].map(|(number, host)| {
        let ending = endings[number as usize];
        let seen_until = if ending.is_some() { 60.0 } else { 30.0 };
        let mut rank = Rank::ended(number, host, Ending::Exit(0), seen_until).in_step(0, "solver");
        let header = &mut rank.0.header;
        header.ending = ending;
        (header.identity.scheduler, header.identity.job) = (Some("slurm".into()), Some("1".into()));
        rank.0.processes[0].last.process.memory_cgroup = Some(Default::default());
        rank
    }))
}

/// The report, with which `jobs` must agree.
fn answer(site: &Site) -> Value {
    let (report, listed) = (site.json("report --job 1"), site.json("jobs"));
    let (row, first) = (&listed["jobs"][0], &report["first_to_fail"]);
    assert_eq!(
        [
            &row["state"],
            &row["ending"],
            &row["first_rank"],
            &row["first_host"]
        ],
        [
            &report["state"],
            &first["ending"],
            &first["rank"],
            &first["host"]
        ]
    );
    report
}

#[test]
fn the_jobs_output_names_the_rank_whose_record_lacks_its_end() {
    let killed = "srun: error: a: task 0: Killed\n";
    let cases = [
        (
            Some(Ending::Exit(1)),
            "srun: error: b: task 1: Segmentation fault (core dumped)\n",
            json!({"signal": 11}),
        ),
        (
            None,
            "srun: error: b: task 1: Out Of Memory\n",
            json!({"signal": 9}),
        ),
        (
            None,
            "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD\n",
            json!("mpi-abort"),
        ),
    ];
    for (other, line, ending) in cases {
        let site = job([other, None]);
        fs::write(site.path().join("slurm-1.out"), format!("{line}{killed}")).unwrap();
        let report = answer(&site);
        let first = &report["first_to_fail"];
        assert_eq!(
            [&first["rank"], &first["host"], &first["ending"]],
            [&json!(1), &json!("b"), &ending]
        );
        assert_eq!(
            report["findings"][0]["cause"] == "host-oom",
            line.contains("Memory")
        );
        assert_eq!(report["holds_until"], START + 30.0);
    }
}

#[test]
fn with_no_word_from_slurm_such_a_job_is_unknown() {
    let site = job([Some(Ending::Exit(0)), None]);
    assert_eq!(answer(&site)["state"], "unknown");
    assert!(site.json("jobs")["jobs"][0]["failed"].is_null());
}

fn with_accounts(site: Site, lines: &str) -> Site {
    let sacct = site.path().join("sacct");
    fs::write(&sacct, format!("#!/bin/sh\necho '{lines}'\n")).unwrap();
    fs::set_permissions(sacct, fs::Permissions::from_mode(0o755)).unwrap();
    site
}

#[test]
fn the_accounts_tell_a_time_limit_and_a_step_that_completed() {
    let (start, end) = (START as u64, START as u64 + 60);
    // Some runtimes exit with an error of their own on SIGTERM.
    for ending in [None, Some(Ending::KILL), Some(Ending::Exit(1))] {
        let report = answer(&with_accounts(
            job([ending; 2]),
            &format!("1|TIMEOUT|{start}|{end}"),
        ));
        assert_eq!(
            [&report["state"], &report["scheduler_state"]],
            ["failed", "time-limit"]
        );
        assert!(report["first_to_fail"].is_null());
    }
    let completed = format!("1|COMPLETED|{start}|{end}\n1.0|COMPLETED|{start}|{end}");
    assert_eq!(
        answer(&with_accounts(job([None; 2]), &completed))["state"],
        "finished"
    );
}

#[test]
fn a_job_of_that_number_at_another_time_is_another_job() {
    let later = START as u64 + 86_400;
    let site = with_accounts(job([None; 2]), &format!("1|TIMEOUT|{later}|{}", later + 60));
    assert_eq!(answer(&site)["state"], "unknown");
}

#[test]
fn a_line_of_another_step_ends_neither_a_step_that_runs_nor_one_that_ran_out_of_time() {
    let (start, end) = (START as u64, START as u64 + 60);
    let in_second_step = || {
        let mut rank = Rank::finished(0, "a").in_step(1, "solver").later_by(-100.0);
        let header = &mut rank.0.header;
        header.ending = None;
        (header.identity.scheduler, header.identity.job) = (Some("slurm".into()), Some("1".into()));
        let site = Site::of([rank]);
        fs::write(
            site.path().join("slurm-1.out"),
            "srun: error: a: task 0: Segmentation fault\n",
        )
        .unwrap();
        site
    };
    let timed_out = answer(&with_accounts(
        in_second_step(),
        &format!("1|TIMEOUT|{start}|{end}"),
    ));
    assert!(timed_out["first_to_fail"].is_null() && timed_out["scheduler_state"] == "time-limit");

    let site = with_accounts(
        in_second_step(),
        &format!("1|RUNNING|{start}|{end}|None|0|\n1.1"),
    );
    fs::rename(site.path().join("sacct"), site.path().join("squeue")).unwrap();
    assert_eq!(answer(&site)["state"], "open");
}
