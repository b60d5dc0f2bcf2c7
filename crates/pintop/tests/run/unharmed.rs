//! The job runs as it would have without us.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, ChildStdout, Command, Stdio},
};

use pintop_core::{evidence::Evidence, figure::Bound};
use pintop_record::NodeRecord;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{Job, PINTOP, collector_of, commands, eventually, program, stderr, stdout};

/// A job in a process group of its own, which is killed when the test ends.
struct Running {
    parent: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(mut command: Command) -> Self {
        let mut parent = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self {
            lines: BufReader::new(parent.stdout.take().unwrap()).lines(),
            parent,
        }
    }

    /// The program `signals`, and its pid.
    fn signals(job: &Job) -> (Self, Pid) {
        let mut running =
            Self::start(job.run(&[program("signals", "signals", &[]).to_str().unwrap()]));
        running.line();
        let rank = Pid::from_raw(running.line().parse().unwrap()).unwrap();
        (running, rank)
    }

    fn line(&mut self) -> String {
        self.lines.next().unwrap().unwrap()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.parent)
    }

    fn proceed(&mut self) {
        self.parent
            .stdin
            .as_ref()
            .unwrap()
            .write_all(b"\n")
            .unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.parent.try_wait(), Ok(None)) {
            let _ = kill_process_group(self.pid(), Signal::KILL);
            let _ = self.parent.wait();
        }
    }
}

fn state(pid: Pid) -> char {
    let stat =
        fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).unwrap_or_default();
    stat.rsplit(") ")
        .next()
        .and_then(|rest| rest.chars().next())
        .unwrap_or('Z')
}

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
fn a_fatal_signal_is_the_parents_too_without_a_core_file_and_gets_an_account() {
    let output = Job::new()
        .run(&["sh", "-c", "ulimit -c 0; kill -SEGV $$"])
        .output()
        .unwrap();
    assert_eq!(
        (output.status.signal(), output.status.core_dumped()),
        (Some(11), false)
    );
    assert!(
        stderr(&output).contains("was killed by SIGSEGV, with no failed RDMA call"),
        "{output:?}"
    );
}

#[test]
fn the_signal_mask_ignored_signals_and_descriptors_are_those_of_the_launcher() {
    let (job, signals) = (Job::new(), program("signals", "signals", &[]));
    for launcher in [
        "env",
        "env --ignore-signal=PIPE,CHLD,HUP --block-signal=USR1",
    ] {
        let inherited = |wrapper: &str| {
            let script = format!(
                "{launcher} {wrapper} {} end; {wrapper} sh -c 'ls /proc/$$/fd; test -e /proc/$$/fd/0 || echo closed' <&-",
                signals.display()
            );
            stdout(
                &Command::new("sh")
                    .args(["-c", &script])
                    .current_dir(job.0.path())
                    .output()
                    .unwrap(),
            )
        };
        assert_eq!(inherited(&format!("{PINTOP} run --")), inherited(""));
        assert!(inherited("").ends_with("closed\n"));
    }
}

#[test]
fn each_signal_arrives_once_whether_the_parent_or_the_whole_group_gets_it() {
    let job = Job::new();
    let (mut running, _) = Running::signals(&job);
    for signal in [Signal::INT, Signal::USR1, Signal::HUP] {
        for send in [kill_process, kill_process_group] {
            send(running.pid(), signal).unwrap();
            assert_eq!(running.line(), signal.as_raw().to_string());
            // The parent takes signals in order, so a second copy would come before this one.
            kill_process(running.pid(), Signal::USR2).unwrap();
            assert_eq!(running.line(), Signal::USR2.as_raw().to_string());
        }
    }
    kill_process(running.pid(), Signal::TERM).unwrap();
    assert_eq!(running.parent.wait().unwrap().signal(), Some(15));
}

#[test]
fn a_signal_to_the_parents_children_does_not_swallow_the_next_one_to_the_parent() {
    let job = Job::new();
    let (mut running, _) = Running::signals(&job);
    let parent = running.pid().as_raw_pid();
    let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
    for child in children.split_whitespace() {
        kill_process(Pid::from_raw(child.parse().unwrap()).unwrap(), Signal::USR1).unwrap();
    }
    assert_eq!(running.line(), Signal::USR1.as_raw().to_string());
    // The parent has dealt with that one by the time that it passes this one on.
    for signal in [Signal::USR2, Signal::HUP, Signal::USR1] {
        kill_process(running.pid(), signal).unwrap();
        assert_eq!(running.line(), signal.as_raw().to_string());
    }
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
                let status = running.parent.wait().unwrap();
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

#[test]
fn the_witness_does_not_answer_to_our_name_or_arguments() {
    let job = Job::new();
    let (running, rank) = Running::signals(&job);
    let root = pintop_node::Root::live();
    let id = |pid: Pid| pintop_core::units::Pid(pid.as_raw_pid() as u32);
    let is_witness = |pid: &_| {
        *pid != id(rank)
            && root
                .process(*pid)
                .status()
                .is_ok_and(|status| status.parent == id(running.pid()))
    };
    let witness = root.process(root.pids().into_iter().filter(is_witness).min().unwrap());
    eventually("its own name", || {
        ["comm", "cmdline"].iter().all(|file| {
            witness.text(file).unwrap().trim_end_matches(['\0', '\n']) == "signal-witness"
        })
    });
}

#[test]
fn the_parent_stops_and_continues_with_the_job_and_with_a_rank_alone() {
    let job = Job::new();
    let (mut running, rank) = Running::signals(&job);
    for send in [kill_process, kill_process_group] {
        send(running.pid(), Signal::TSTP).unwrap();
        eventually("both stop", || {
            (state(running.pid()), state(rank)) == ('T', 'T')
        });
        send(running.pid(), Signal::CONT).unwrap();
        assert_eq!(running.line(), Signal::CONT.as_raw().to_string());
        kill_process(running.pid(), Signal::WINCH).unwrap();
        kill_process(running.pid(), Signal::USR2).unwrap();
        assert_eq!(running.line(), Signal::USR2.as_raw().to_string());
    }
    kill_process(rank, Signal::STOP).unwrap();
    eventually("the parent stops too", || state(running.pid()) == 'T');
    kill_process(rank, Signal::CONT).unwrap();
    assert_eq!(running.line(), Signal::CONT.as_raw().to_string());
    eventually("the parent goes on", || state(running.pid()) != 'T');
    kill_process(rank, Signal::STOP).unwrap();
    eventually("the rank stops", || state(rank) == 'T');
    kill_process(rank, Signal::KILL).unwrap();
    assert_eq!(running.parent.wait().unwrap().signal(), Some(9));
    assert_eq!(job.report()["silent_death"]["ending"]["signal"], 9);
}

#[test]
fn killing_the_parent_or_both_ends_the_rank_and_is_never_called_oom() {
    for send in [kill_process, kill_process_group] {
        let job = Job::new();
        let (mut running, rank) = Running::signals(&job);
        eventually("a record", || !job.record_files().is_empty());
        assert_eq!(job.report()["state"], "open");
        send(running.pid(), Signal::KILL).unwrap();
        running.parent.wait().unwrap();
        eventually("the rank dies", || state(rank) == 'Z');
        eventually("the collector notices", || job.report()["state"] != "open");
        let report = job.report();
        assert_eq!(
            (
                report["state"].as_str(),
                report["findings"].as_array().unwrap().len()
            ),
            (Some("ended-from-outside"), 0)
        );
    }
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
    assert!(running.parent.wait().unwrap().success());
    assert_eq!(job.report()["processes"][0]["lower_bound"], true);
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
    assert!(library.starts_with(b"\x7fELF") && !library.windows(6).any(|bytes| bytes == b"GLIBC_"));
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
    let mut parent = command
        .env("AWAIT", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(fs::File::create(&said).unwrap())
        .spawn()
        .unwrap();
    eventually("a record", || job.record_files().len() == 1);
    let draft = job.records().join(format!(
        ".{}.new",
        job.record_files()[0].file_name().unwrap().display()
    ));
    eventually("a draft that blocks", || {
        rustix::fs::mkfifoat(rustix::fs::CWD, &draft, rustix::fs::Mode::RWXU).is_ok()
    });
    parent.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(
        BufReader::new(parent.stdout.as_mut().unwrap())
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
    drop(parent.stdin.take());
    parent.wait().unwrap();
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
    let mut parent = command
        .stdin(Stdio::piped())
        .stderr(fs::File::create(&said).unwrap())
        .spawn()
        .unwrap();
    eventually("word of it", || {
        fs::read_to_string(&said).unwrap().contains("samples only")
    });
    drop(parent.stdin.take());
    parent.wait().unwrap();
}
