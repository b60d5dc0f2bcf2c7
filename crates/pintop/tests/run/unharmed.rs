//! The job runs as it would have without us.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use pintop_core::{evidence::Evidence, figure::Bound};
use pintop_record::NodeRecord;
use rustix::process::{Signal, kill_process};

use crate::{
    Job, PINTOP, collector_of, commands, eventually,
    running::{Running, state},
    stderr, stdout,
};

#[test]
fn input_output_and_exit_status_pass_through_and_a_healthy_job_gets_one_line() {
    let job = Job::new();
    let script =
        format!("printf 'a\\0b' | {PINTOP} run -- sh -c 'cat; cat <&7; echo e >&2' 7<<E\npmi\nE");
    let output = Command::new("sh")
        .args(["-c", &script])
        .current_dir(job.0.path())
        .output()
        .unwrap();
    assert_eq!(stdout(&output), "a\0bpmi\n");
    assert!(
        stderr(&output).starts_with("e\npintop: ") && stderr(&output).lines().count() == 2,
        "{output:?}"
    );
    assert_eq!(
        job.run(&["sh", "-c", "exit 42"])
            .output()
            .unwrap()
            .status
            .code(),
        Some(42)
    );
    assert_eq!(
        job.run(&["./absent"]).output().unwrap().status.code(),
        Some(127)
    );
}

#[test]
fn killing_or_stopping_the_collector_at_any_moment_never_changes_how_a_job_ends() {
    std::thread::scope(|scope| {
        for round in 0..8 {
            scope.spawn(move || {
                let job = Job::new();
                let script = format!(
                    "read go; {0} threads 300; {0} retries 50; exit 7",
                    commands()
                );
                let mut running = Running::start(job.run_on_stand_in(&["sh", "-c", &script]));
                let collector = collector_of(&job);
                running.proceed();
                std::thread::sleep(std::time::Duration::from_millis(round * round));
                let stops = round % 2 == 0;
                let _ = kill_process(collector, if stops { Signal::STOP } else { Signal::KILL });
                let status = running.child.wait().unwrap();
                if stops {
                    let _ = kill_process(collector, Signal::CONT);
                }
                assert_eq!(
                    (status.code(), running.lines.by_ref().count()),
                    (Some(7), 2)
                );
            });
        }
    });
}

/// Has the program do its work while its collector is stopped, and then lets the collector go on.
fn with_the_collector_stopped(job: &Job, work: &str, amount: &str) -> Running {
    let mut command = job.run_on_stand_in(&[&commands(), work, amount]);
    command.env("AWAIT", "1");
    let mut running = Running::start(command);
    running.line();
    let collector = collector_of(job);
    kill_process(collector, Signal::STOP).unwrap();
    eventually("the collector stops", || state(collector) == 'T');
    running.proceed();
    running.line();
    kill_process(collector, Signal::CONT).unwrap();
    running
}

#[test]
fn a_stopped_collector_costs_one_wait_and_turns_counts_into_lower_bounds() {
    let job = Job::new();
    let mut running = with_the_collector_stopped(&job, "hold", "50000");
    running.proceed();
    assert!(running.child.wait().unwrap().success());
    assert_eq!(job.report()["processes"][0]["lower_bound"], true);
}

#[test]
fn a_stopped_collector_is_not_waited_for_by_each_new_process() {
    let job = Job::new();
    // If each paid even one wait, `timeout` would end the shell first.
    let script = format!(
        "read go; for n in $(seq 100); do {} hold 1 >/dev/null; done",
        commands()
    );
    let mut running = Running::start(job.run_on_stand_in(&["timeout", "150", "sh", "-c", &script]));
    let collector = collector_of(&job);
    kill_process(collector, Signal::STOP).unwrap();
    running.proceed();
    let status = running.child.wait().unwrap();
    kill_process(collector, Signal::CONT).unwrap();
    assert!(status.success());
}

#[test]
fn a_collector_that_comes_to_a_failed_call_after_it_has_returned_reads_only_lower_bounds() {
    let job = Job::new();
    let _running = with_the_collector_stopped(&job, "retries", "1");
    let incident = || {
        NodeRecord::load(job.record_files().first()?)
            .unwrap()
            .ranks
            .pop()?
            .incidents
            .pop()
    };
    eventually("the failure is recorded", || incident().is_some());
    let Evidence { process, node, .. } = incident().unwrap().evidence;
    assert_eq!(
        [
            process.descriptors.unwrap().bound,
            node.memory.used.unwrap().bound
        ],
        [Bound::AtLeast; 2]
    );
}

#[test]
fn cancelled_threads_stale_descriptors_and_bad_pointers_do_no_harm() {
    for case in [["cancel", "0"], ["stale", "48"]] {
        let job = Job::new();
        // The stand-in's `write` is no cancellation point, so that case goes to the real kernel.
        let mut command = job.run_on_stand_in(&[&commands(), case[0], case[1]]);
        let output = if case[0] == "cancel" {
            command.env_remove("LD_PRELOAD")
        } else {
            &mut command
        }
        .output()
        .unwrap();
        assert!(output.status.success(), "{case:?}: {output:?}");
        assert_eq!(job.report()["processes"][0]["peak_mr_count"], 0);
    }
}

#[test]
fn children_are_followed_through_shells_closed_descriptors_and_another_pintop() {
    let job = Job::new();
    let close_all = "for fd in $(seq 3 1000); do eval \"exec $fd>&-\"; done";
    let script = format!(
        "{0} hold 3; ({close_all}; exec {0} hold 5); {PINTOP} run --out inner -- {0} hold 7",
        commands()
    );
    assert!(
        job.run_on_stand_in(&["bash", "-c", &script])
            .output()
            .unwrap()
            .status
            .success()
    );
    let counts = |report: serde_json::Value| {
        let mut counts: Vec<_> = report["processes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|p| p["peak_mr_count"].as_u64().unwrap())
            .collect();
        counts.sort_unstable();
        counts
    };
    assert_eq!(counts(job.report()), [3, 5]);
    assert_eq!(
        counts(
            serde_json::from_slice(
                &job.pintop(&["report", "inner", "--json"])
                    .output()
                    .unwrap()
                    .stdout
            )
            .unwrap()
        ),
        [7]
    );
}

#[test]
fn the_library_is_the_users_own_and_needs_no_versioned_symbol() {
    let job = Job::new();
    let script =
        "library=${LD_PRELOAD%%:*}; cp $library copy.so; test $(stat -c %a ${library%/*}) = 700";
    assert!(
        job.run(&["sh", "-c", script])
            .output()
            .unwrap()
            .status
            .success()
    );
    let library = fs::read(job.0.path().join("copy.so")).unwrap();
    let needs_versions = library.windows(14).any(|name| name == b".gnu.version_r");
    assert!(library.starts_with(b"\x7fELF") && !needs_versions);
}

#[test]
fn a_coroutine_whose_stack_ends_at_a_guard_page_is_traced() {
    let job = Job::new();
    assert!(
        job.run_on_stand_in(&[&commands(), "coroutine"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        job.report()["sites"][0]["stack"]
            .to_string()
            .matches("one_region")
            .count(),
        1
    );
}

#[test]
fn a_signal_to_its_parent_reaches_the_launcher_and_a_tiny_file_size_limit_only_stops_the_tracing() {
    let job = Job::new();
    let shell = |script: &str| {
        Command::new("sh")
            .args(["-c", &script.replace("RUN", &format!("{PINTOP} run --"))])
            .current_dir(job.0.path())
            .output()
            .unwrap()
    };
    let output = shell(
        "trap 'echo got; touch seen' USR1; RUN sh -c 'kill -USR1 $PPID; until test -e seen; do sleep .05; done' & wait; wait $!",
    );
    assert_eq!(
        (output.status.code(), stdout(&output).as_str()),
        (Some(0), "got\n")
    );
    let output = shell("ulimit -f 100; RUN echo ran");
    assert!(
        stdout(&output) == "ran\n" && stderr(&output).contains("running untraced"),
        "{output:?}"
    );
}

#[test]
fn a_file_system_that_hangs_neither_stalls_each_failed_call_nor_loses_the_diagnosis() {
    let job = Job::new();
    let mut command = job.run_on_stand_in(&[&commands(), "retries", "1000"]);
    let said = job.0.path().join("stderr");
    let mut child = command
        .env("AWAIT", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(fs::File::create(&said).unwrap())
        .spawn()
        .unwrap();
    eventually("a record", || job.record_files().len() == 1);
    fs::write(job.0.path().join("hang"), "").unwrap();
    child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(
        BufReader::new(child.stdout.as_mut().unwrap())
            .lines()
            .take(2)
            .count(),
        2
    );
    eventually("the diagnosis", || {
        fs::read_to_string(&said)
            .unwrap()
            .contains("ibv_reg_mr of 4 KiB failed")
    });
    // The exit waits a second for the record, and not for good.
    drop(child.stdin.take());
    child.wait().unwrap();
    kill_process(collector_of(&job), Signal::KILL).unwrap();
}

#[test]
fn a_wrapper_that_hands_over_to_an_untraced_program_is_not_taken_for_traced() {
    let job = Job::new();
    let mut command = job.pintop(&[
        "run",
        "--warn-after",
        "1",
        "--",
        "env",
        "-u",
        "LD_PRELOAD",
        "PINTOP_COLLECTOR=",
        "cat",
    ]);
    let said = job.0.path().join("stderr");
    let mut child = command
        .stdin(Stdio::piped())
        .stderr(fs::File::create(&said).unwrap())
        .spawn()
        .unwrap();
    eventually("word of it", || {
        fs::read_to_string(&said).unwrap().contains("samples only")
    });
    drop(child.stdin.take());
    child.wait().unwrap();
}
