//! Looking at a job must not make it fail.

use super::*;

const TOP: &str = "as SHELL=/bin/sh tmux -S tmux -f /dev/null new -d -x 80 -y 24 'pintop top -i 1'
                   await 'as tmux -S tmux capture-pane -p | grep -q \" $program\"'
                   as tmux -S tmux send Down Enter";

#[test]
fn a_restless_program_sees_no_failed_call_and_loses_no_signal_on_both_kernels() {
    let lab = Scratch::new();
    let pid = start(&lab, "as nice -n 15 restless");
    let answers = lab.ok(&format!(
        "set -e; program=restless; {TOP}
         for _ in 1 2; do
           as pintop ps >/dev/null; as tmux -S tmux send r; as pintop maps {pid}
           for _ in 1 2; do as pintop maps {pid} --pause; done
         done
         as tmux -S tmux send q"
    ));
    assert!(answers.contains("asked while the process was paused"));
    finish(&lab);
}

#[test]
fn the_target_runs_on_if_maps_is_killed_while_it_is_held() {
    let lab = Scratch::new();
    let pid = start(&lab, "as nice -n 15 restless");
    // The test itself watches, being quicker than a shell, and kills a little later each time.
    let status = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let is_traced = || !status().contains("TracerPid:\t0\n");
    let mut caught = 0;
    for attempt in 0..200 {
        let mut maps = std::process::Command::new("pintop");
        let maps = maps
            .args(["maps", "--pause", &pid.to_string()])
            .stdout(std::process::Stdio::null());
        let mut maps = maps.spawn().unwrap();
        while !is_traced() && maps.try_wait().unwrap().is_none() {}
        std::thread::sleep(std::time::Duration::from_millis(attempt % 8 * 2));
        caught += u32::from(is_traced());
        maps.kill().unwrap();
        maps.wait().unwrap();
        assert!(!is_traced());
        if caught == 8 {
            break;
        }
    }
    assert_eq!(caught, 8);
    finish(&lab);
}

#[test]
fn a_thread_that_will_not_stop_ends_the_pause_with_no_query() {
    let lab = Scratch::new();
    let pid = start(&lab, "as nice -n 15 restless stuck");
    lab.ok(&format!("await '[[ $(pgrep -cP {pid}) == 2 ]]'"));
    let maps = json(&lab, &format!("as pintop maps {pid} --pause"));
    assert_eq!(maps["source"], "memory");
    assert!(
        maps["obstacles"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("did not stop")
    );
    assert_eq!(
        lab.ok(&format!(
            "grep -hs TracerPid /proc/{pid}/task/*/status | cut -f2 | sort -u"
        )),
        "0\n"
    );
    finish(&lab);
}

#[test]
fn only_pause_stops_the_process_and_for_200_queries_at_most() {
    let lab = Scratch::new();
    let pid = start(&lab, "as regions plain 500");
    lab.ok(&format!(
        "set -e; strace -fqqo quiet -e ptrace,kill,tgkill sh -c 'pintop maps {pid}; pintop ps'"
    ));
    assert!(!lab.read("quiet").contains("PTRACE") && !lab.read("quiet").contains("STOP"));
    // Each pause is one thread's whole life.
    let queries = lab.ok(&format!(
        "strace -ffqqo paused -e ptrace,ioctl pintop maps {pid} --pause >&2
         for thread in $(grep -l PTRACE_SEIZE paused.*); do grep -c '^ioctl.* = 0$' $thread; done | grep -vx 0 | sort -n"
    ));
    assert_eq!(queries, "100\n200\n200\n");
    // A job that its scheduler has suspended stays so.
    lab.ok(&format!(
        "kill -STOP {pid}; await 'grep -q \"T (stopped)\" /proc/{pid}/status'"
    ));
    assert_eq!(
        json(&lab, &format!("as pintop maps {pid} --pause"))["source"],
        "pause"
    );
    lab.ok(&format!(
        "await 'grep -q \"T (stopped)\" /proc/{pid}/status'"
    ));
    end(&lab, pid);
}

#[test]
fn a_scan_makes_no_page_resident_and_copies_none_that_a_fork_shares() {
    let lab = Scratch::new();
    let pid = start(&lab, "as regions forked 10");
    let memory = format!("grep -E '^(Anonymous|Pss_Anon)' /proc/{pid}/smaps_rollup");
    let before = lab.ok(&memory);
    assert_eq!(
        addresses(&json(&lab, &format!("as pintop maps {pid}"))).len(),
        10
    );
    assert_eq!(lab.ok(&memory), before);
    end(&lab, pid);
}

#[test]
fn a_busy_mpi_job_finishes_correctly() {
    let lab = Scratch::new();
    // So small a cache makes UCX deregister all the time.
    let answers = lab.ok(&format!(
        "(as UCX_IB_RCACHE_MAX_REGIONS=8 nice mpirun -n 2 resting busy; echo $? >status) >log 2>&1 &
         set -e; until [[ -e resting.0 && -e resting.1 || -s status ]]; do nap; done
         program=resting; {TOP}
         for rank in $(pgrep -x resting); do
           as pintop ps >/dev/null; as tmux -S tmux send r; as pintop maps $rank --pause; as pintop maps $rank
         done
         as tmux -S tmux send q"
    ));
    assert!(answers.contains("asked while the process was paused"));
    finish(&lab);
    assert_eq!(
        lab.read("log").matches("ERROR").count() + lab.read("log").matches("dereg").count(),
        0
    );
}
