//! Signals reach the job, and end it, as they would without us.

use std::{os::unix::process::ExitStatusExt, process::Command};

use rustix::process::{Signal, kill_process, kill_process_group};

use crate::{
    Job, PINTOP, eventually, program,
    running::{Running, state},
    stdout,
};

#[test]
fn the_signal_mask_ignored_signals_and_descriptors_are_those_of_the_launcher() {
    let (job, signals) = (Job::new(), program("signals", "signals", &[]));
    for launcher in [
        "env",
        "env --ignore-signal=PIPE,CHLD,HUP --block-signal=USR1,CHLD",
    ] {
        let inherited = |wrapper: &str| {
            let script = format!(
                "{launcher} {wrapper} {} end; {launcher} {wrapper} grep Pnd /proc/self/status; {wrapper} sh -c 'ls /proc/$$/fd; test -e /proc/$$/fd/0 || echo closed' <&-",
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
fn each_signal_arrives_once_whether_the_rank_or_its_whole_group_gets_it() {
    let job = Job::new();
    let (mut running, _) = Running::signals(&job);
    for signal in [Signal::INT, Signal::USR1, Signal::HUP] {
        for send in [kill_process, kill_process_group] {
            send(running.pid(), signal).unwrap();
            assert_eq!(running.line(), signal.as_raw().to_string());
            // A second copy would come before this one.
            kill_process(running.pid(), Signal::USR2).unwrap();
            assert_eq!(running.line(), Signal::USR2.as_raw().to_string());
        }
    }
    kill_process(running.pid(), Signal::TERM).unwrap();
    assert_eq!(running.child.wait().unwrap().signal(), Some(15));
}

#[test]
fn the_rank_is_the_process_that_its_launcher_started_and_stops_and_continues_as_such() {
    let job = Job::new();
    let (mut running, rank) = Running::signals(&job);
    assert_eq!(rank, running.pid());
    for (send, stop) in [kill_process, kill_process_group]
        .into_iter()
        .zip([Signal::STOP, Signal::TSTP])
    {
        send(rank, stop).unwrap();
        eventually("it stops", || state(rank) == 'T');
        send(rank, Signal::CONT).unwrap();
        assert_eq!(running.line(), Signal::CONT.as_raw().to_string());
    }
    kill_process(rank, Signal::STOP).unwrap();
    eventually("it stops", || state(rank) == 'T');
    kill_process(rank, Signal::KILL).unwrap();
    assert_eq!(running.child.wait().unwrap().signal(), Some(9));
    assert_eq!(job.report()["silent_death"]["ending"]["signal"], 9);
}

#[test]
fn a_signal_to_pintops_own_process_reaches_neither_the_rank_nor_the_tracing() {
    let job = Job::new();
    let (mut running, rank) = Running::signals(&job);
    for signal in [Signal::USR1, Signal::TERM] {
        kill_process(crate::collector_of(&job), signal).unwrap();
    }
    kill_process(rank, Signal::USR2).unwrap();
    assert_eq!(running.line(), Signal::USR2.as_raw().to_string());
    kill_process(rank, Signal::TERM).unwrap();
    running.child.wait().unwrap();
    assert_eq!(job.report()["processes"][0]["ending"]["signal"], 15);
}

#[test]
fn a_sigterm_to_the_group_in_the_first_milliseconds_is_never_lost() {
    for round in 0..45 {
        let job = Job::new();
        let mut running = Running::start(job.run(&["sleep", "60"]));
        std::thread::sleep(std::time::Duration::from_micros(round * 250));
        kill_process_group(running.pid(), Signal::TERM).unwrap();
        assert_eq!(running.child.wait().unwrap().signal(), Some(15));
    }
}
