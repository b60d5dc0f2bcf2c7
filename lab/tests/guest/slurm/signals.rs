//! A traced rank gets each of Slurm's signals as a bare one does.

use super::Cluster;

const MODES: [&str; 3] = ["bare", "run", "site"];

fn signals_arrive_as_they_do_bare(tracking: &str) {
    let cluster = Cluster::new(&format!("start_site {tracking}"));
    let submit = |flags, script| MODES.map(|mode| cluster.submit(mode, flags, script));
    let of_step = submit("-t 1 --signal=USR1@30", "srun $RUN dying signals");
    let of_script = submit("-t 1 --signal=B:USR1@30", "exec $RUN dying signals");
    let by_hand = submit("-t 10", "srun $RUN dying signals");
    let have = |jobs: &[String], signal: &str| {
        let each = jobs
            .iter()
            .map(|job| format!("grep -qs '^{signal}' signals.{job}.0"));
        format!(
            "until {}; do nap; nap; nap; done",
            each.collect::<Vec<_>>().join(" && ")
        )
    };
    let (list, timed) = (
        by_hand.join(" "),
        [of_step.clone(), of_script.clone()].concat(),
    );
    let steps = [
        format!(
            "for job in {list}; do await \"test -e signals.$job.0\"; scancel -s USR2 $job; done"
        ),
        have(&by_hand, "USR2"),
        format!("scontrol suspend {}", by_hand.join(",")),
        have(&by_hand, "TSTP"),
        // Slurm waits a moment before it freezes a job, and holds back a resume until then.
        format!("scontrol resume {}", by_hand.join(",")),
        have(&by_hand, "CONT"),
        format!("scancel {list}"),
        have(&timed, "USR1"),
        format!(
            "for job in {}; do scontrol update job=$job EndTime=now+1; done",
            timed.join(" ")
        ),
        "await_jobs".into(),
    ];
    cluster.ok(&steps.join("\n"));

    for (jobs, expected) in [
        (&of_step, "USR1 TERM"),
        (&of_script, "USR1 TERM"),
        (&by_hand, "USR2 TSTP TERM"),
    ] {
        for (mode, job) in MODES.iter().zip(jobs) {
            // Whether the CONT just before TERM is seen depends on which the rank takes first.
            let heard = cluster.0.read(&format!("signals.{job}.0"));
            let heard: Vec<&str> = heard.lines().filter(|it| *it != "CONT").collect();
            assert_eq!(heard.join(" "), expected, "{mode}");
        }
    }
    for (jobs, state, status) in [
        (&of_step, "time-limit", "failed"),
        (&by_hand, "cancelled", "ended-from-outside"),
    ] {
        for job in &jobs[1..] {
            let report = cluster.run(&format!("as pintop report --job {job} --json"));
            let answer = report.json();
            assert_eq!(
                [&answer["scheduler_state"], &answer["state"]],
                [state, status]
            );
            assert_eq!(report.status, 1);
        }
    }
    let failed = cluster.run("as pintop jobs --failed --json").json();
    assert_eq!(failed["jobs"].as_array().unwrap().len(), 4);
}

#[test]
fn checkpoint_cancel_suspend_and_time_limit_arrive_as_they_do_bare() {
    signals_arrive_as_they_do_bare("");
}

#[test]
#[ignore = "stress"]
fn they_do_so_too_where_slurm_tracks_processes_by_their_parents() {
    signals_arrive_as_they_do_bare("ProctrackType=proctrack/linuxproc");
}
