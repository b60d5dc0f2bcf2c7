//! Signals reach the job, and end it, as they would without us.

use std::{fs, os::unix::process::ExitStatusExt, process::Command};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{
    Job, PINTOP, eventually, program,
    running::{Running, state},
    stderr, stdout,
};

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
