//! How a rank ended, learnt without being its parent, and what is said where that is unknown.

use std::{fs, os::unix::process::ExitStatusExt};

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::{
    Job, PINTOP,
    as_bare::shell,
    collector_of, commands, eventually,
    running::{Running, state},
    stdout,
};

#[test]
fn a_fatal_signal_is_the_commands_own_and_is_told_on_stderr_and_in_the_report() {
    let job = Job::new();
    let said = job.0.path().join("stderr");
    let mut command = job.run_on_stand_in(&[&commands(), "segfault"]);
    let status = command.stderr(fs::File::create(&said).unwrap()).status();
    assert_eq!(status.unwrap().signal(), Some(11));
    let report = job.report();
    assert_eq!(report["silent_death"]["ending"], json!({"signal": 11}));
    // It may not have got as far as connecting.
    assert!(report["network"]["used_rdma"].is_null());
    let said = fs::read_to_string(said).unwrap();
    assert!(
        said.contains("was killed by SIGSEGV, with no failed RDMA call"),
        "{said}"
    );
}

#[test]
fn a_shell_that_passes_on_its_programs_crash_does_not_hide_it() {
    let job = Job::new();
    let script = format!("{} segfault; exit 1", commands());
    job.run_on_stand_in(&["sh", "-c", &script])
        .output()
        .unwrap();
    assert_eq!(
        job.report()["first_to_fail"]["ending"],
        json!({"signal": 11})
    );
}

#[test]
fn a_process_whose_failure_the_shell_got_past_is_not_taken_for_its_ending() {
    for earlier in ["fall-back 2", "segfault"] {
        let job = Job::new();
        let script = format!(
            "{0} {earlier}; sleep .05; {0} fall-back 7; exit",
            commands()
        );
        job.run_on_stand_in(&["sh", "-c", &script])
            .output()
            .unwrap();
        assert_eq!(job.report()["first_to_fail"]["ending"], json!({"exit": 7}));
    }
}

#[test]
fn a_kill_is_never_called_an_oom_kill_not_even_with_a_launchers_line_about_another_task() {
    for (signal, number) in [(Signal::KILL, 9), (Signal::SEGV, 11)] {
        let job = Job::new();
        let (mut running, rank) = Running::signals(&job);
        collector_of(&job);
        assert_eq!(job.report()["state"], "open");
        kill_process(rank, signal).unwrap();
        running.child.wait().unwrap();
        fs::write(
            job.0.path().join("log"),
            "srun: error: other: task 7: Killed\n",
        )
        .unwrap();
        for arguments in [
            &["report", "records", "--json"][..],
            &["report", "records", "--json", "--log", "log"],
        ] {
            let output = job.pintop(arguments).output().unwrap();
            let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(report["silent_death"]["ending"]["signal"], number);
            assert_eq!(report["findings"], json!([]));
        }
    }
}

#[test]
fn a_record_whose_collector_was_killed_is_unknown_and_says_until_when_it_holds() {
    let job = Job::new();
    let script = format!("read go; {} hold 5", commands());
    let mut running = Running::start(job.run_on_stand_in(&["sh", "-c", &script]));
    let collector = collector_of(&job);
    kill_process(collector, Signal::KILL).unwrap();
    eventually("the collector dies", || state(collector) == 'Z');
    running.proceed();
    assert!(running.child.wait().unwrap().success());
    let report = job.report();
    assert_eq!(
        [&report["state"], &report["processes"][0]["lower_bound"]],
        [&json!("unknown"), &json!(true)]
    );
    assert!(report["holds_until"].is_number() && report["network"]["used_rdma"].is_null());
    let text = job.pintop(&["report", "records"]).output().unwrap();
    assert!(
        text.status.success() && stdout(&text).starts_with("the record stops at"),
        "{text:?}"
    );
}

#[test]
fn a_child_that_outlives_its_shell_is_traced() {
    let job = Job::new();
    let script = format!(
        "mkfifo go; LD_PRELOAD=$STAND_IN {PINTOP} run --out records -- sh -c '(read x <go; $COMMANDS hold 5) >/dev/null 2>&1 &'"
    );
    shell(&job, &script);
    assert!(job.report()["network"]["used_rdma"].is_null());
    fs::write(job.0.path().join("go"), "\n").unwrap();
    eventually("its regions", || {
        job.report()["processes"][0]["peak_mr_count"] == 5
    });
}

#[test]
fn a_script_that_calls_a_launcher_is_not_said_to_have_used_no_rdma() {
    for (program, used_rdma) in [("srun", json!(null)), ("other", json!(false))] {
        let job = Job::new();
        let script = format!(
            "cp /bin/true {program}; {PINTOP} run --out records -- sh -c './{program}; true'"
        );
        shell(&job, &script);
        assert_eq!(job.report()["network"]["used_rdma"], used_rdma);
    }
}

#[test]
fn the_first_failure_stays_on_record_however_many_follow() {
    let job = Job::new();
    let script = format!(
        "{0} no-dmabuf; for n in $(seq 60); do {0} firmware-limit; done",
        commands()
    );
    job.run_on_stand_in(&["sh", "-c", &script])
        .output()
        .unwrap();
    assert_eq!(job.report()["first_failure"]["call"], "ibv_reg_dmabuf_mr");
}

#[test]
fn a_page_never_replaces_a_log_or_a_record() {
    let job = Job::new();
    job.run(&["true"]).output().unwrap();
    fs::write(job.0.path().join("log"), "<1> output\n").unwrap();
    fs::write(job.0.path().join("other"), "output\n").unwrap();
    let record = job.record_files()[0].display().to_string();
    for page in ["./log", "other", &record] {
        let before = fs::read(job.0.path().join(page)).unwrap();
        let mut command = job.pintop(&["report", "records", "--log", "log", "--html", page]);
        assert_eq!(command.output().unwrap().status.code(), Some(2));
        assert_eq!(fs::read(job.0.path().join(page)).unwrap(), before);
    }
}
