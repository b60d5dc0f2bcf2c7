//! Scripts that must do the same with `pintop run` as without it.

use std::{
    fs,
    process::{Command, Output},
};

use crate::{Job, PINTOP, commands, eventually, hazards, stand_in, stderr, stdout};

pub fn shell(job: &Job, script: &str) -> Output {
    Command::new("timeout")
        .args(["-s", "KILL", "60", "bash", "-c", script])
        .current_dir(job.0.path())
        .env_clear()
        .envs([
            ("PATH", std::env::var("PATH").unwrap()),
            ("COMMANDS", commands()),
            ("HAZARDS", hazards("hazards", &[])),
        ])
        .env("STAND_IN", stand_in())
        .output()
        .unwrap()
}

/// Runs the script with `RUN` as nothing and as `pintop run`, and returns the traced job.
fn same_as_bare(script: &str) -> (Job, Output) {
    let bare = shell(&Job::new(), &script.replace("RUN", ""));
    assert!(bare.status.success() && !bare.stdout.is_empty(), "{bare:?}");
    let job = Job::new();
    let traced = shell(
        &job,
        &script.replace("RUN", &format!("{PINTOP} run --out records --")),
    );
    assert_eq!(
        (traced.status, stdout(&traced)),
        (bare.status, stdout(&bare)),
        "{traced:?}"
    );
    assert!(!stderr(&traced).contains("ld.so"), "{traced:?}");
    (job, traced)
}

#[test]
fn a_pipe_ends_when_the_command_closes_it() {
    same_as_bare("mkfifo f; RUN sh -c 'echo a; exec >&-; read x <f' | { cat; echo b >f; }");
    same_as_bare(
        "mkfifo f; RUN sh -c 'echo a; exec >&- 2>&-; read x <f' 2>&1 | { cat; echo b >f; }",
    );
    same_as_bare("mkfifo f; { yes; echo b >f; } | RUN sh -c 'exec <&-; read x <f; echo $x'");
    same_as_bare(
        "mkfifo f; RUN sh -c 'echo a >&7; exec 7>&-; read x <f' 7>&1 >/dev/null | { cat; echo b >f; }",
    );
}

#[test]
fn a_tight_limit_on_address_space_costs_at_most_the_tracing() {
    // From the least under which this build of pintop can start at all.
    let starts = |kib: &u32| {
        shell(
            &Job::new(),
            &format!("ulimit -v {kib}; {PINTOP} run --help"),
        )
        .status
        .success()
    };
    let least = (10_000..200_000).step_by(2000).find(starts).unwrap();
    for kib in [least + 1000, least + 6000, least + 12_000] {
        same_as_bare(&format!(
            "ulimit -v {kib}; LD_PRELOAD=$STAND_IN RUN $COMMANDS hold 20000 >/dev/null; echo $?"
        ));
    }
}

#[test]
fn a_seccomp_filter_that_kills_on_process_vm_readv_changes_nothing_and_call_sites_are_kept() {
    let (job, _) =
        same_as_bare("SECCOMP=1 LD_PRELOAD=$STAND_IN RUN $COMMANDS pairs 3 >/dev/null; echo $?");
    assert!(job.report()["sites"].to_string().contains("\"pairs\""));
}

#[test]
fn the_verbs_ioctl_with_a_bad_pointer_on_another_descriptor_gives_its_own_error() {
    same_as_bare("RUN $COMMANDS foreign");
}

#[test]
fn a_command_that_stops_itself_gives_an_interactive_shell_its_prompt_back() {
    for signal in ["TSTP", "STOP"] {
        let job = format!(
            "RUN sh -c 'kill -{signal} \\$\\$; echo resumed'; echo stopped; fg; echo status \\$?"
        );
        let (_, traced) = same_as_bare(&format!(
            "echo \"set -m; {job}\" >job; script -qec 'bash job' /dev/null </dev/null | grep -E '^(stopped|resumed|status)'"
        ));
        assert_eq!(stdout(&traced), "stopped\r\nresumed\r\nstatus 0\r\n");
    }
}

#[test]
fn a_process_that_outlives_the_command_starts_programs_without_a_word_from_the_loader() {
    same_as_bare("mkfifo f; { RUN sh -c '(read x <f; /bin/echo late) &'; echo >f; } | cat");
}

#[test]
fn a_launcher_that_copies_its_environment_to_other_nodes_does_not_copy_the_library() {
    let (_, traced) = same_as_bare(
        "cp $(which env) srun; LD_PRELOAD=$STAND_IN RUN ./srun | grep -E '^(LD_PRELOAD|PINTOP)'",
    );
    assert!(stderr(&traced).contains("srun pintop run"), "{traced:?}");
}

#[test]
fn a_wrapper_that_sets_or_clears_the_environment_does_not_end_the_tracing() {
    for wrapper in [
        "env LD_PRELOAD=$STAND_IN",
        "env -i LD_PRELOAD=$STAND_IN",
        "bash -c 'export LD_PRELOAD=$STAND_IN; \"$@\"; true' wrapper",
        "./mpirun LD_PRELOAD=$STAND_IN",
    ] {
        let (job, _) = same_as_bare(&format!(
            "cp $(which env) mpirun; RUN {wrapper} $COMMANDS hold 5 >/dev/null; echo $?"
        ));
        assert_eq!(
            job.report()["processes"][0]["peak_mr_count"],
            5,
            "{wrapper}"
        );
    }
}

#[test]
fn a_forked_child_is_counted_apart_from_its_parent() {
    let (job, _) = same_as_bare("LD_PRELOAD=$STAND_IN RUN $COMMANDS forked 4 >/dev/null; echo $?");
    let report = job.report();
    let processes = report["processes"].as_array().unwrap().iter();
    let mut counts: Vec<_> = processes
        .map(|it| it["peak_mr_count"].as_u64().unwrap())
        .collect();
    counts.sort_unstable();
    assert_eq!(counts, [1, 4]);
}

#[test]
fn ranks_that_run_together_share_one_file_and_one_diagnosis() {
    let job = Job::new();
    let output = shell(&job, &format!(
        "mkfifo go; exec 9<>go; export LD_PRELOAD=$STAND_IN PMI_SIZE=6
         for rank in 0 1 2 3 4 5; do
           PMI_RANK=$rank {PINTOP} run --out records -- sh -c 'echo >>ready; read x <&9; exec $COMMANDS firmware-limit' &
         done
         until test \"$(cat ready 2>/dev/null | wc -l)\" = 6; do sleep .05; done; seq 6 >&9; wait"
    ));
    assert_eq!(
        stderr(&output).matches("error[max-qp]").count(),
        1,
        "{output:?}"
    );
    eventually("all ranks", || {
        job.report()["processes"].as_array().unwrap().len() == 6
    });
    assert_eq!(job.record_files().len(), 1);
}

#[test]
fn the_directory_may_be_named_after_the_job_and_the_user() {
    let job = Job::new();
    let output = shell(
        &job,
        &format!("SLURM_JOB_ID=77 {PINTOP} run --out '%u/%j-%%j-%x' -- true; ls $(id -un)"),
    );
    assert_eq!(stdout(&output), "77-%j-%x\n");
    assert_eq!(fs::read_dir(job.0.path()).unwrap().count(), 1);
}

#[test]
fn a_ranks_signal_to_its_own_group_does_not_reach_the_launcher() {
    same_as_bare(
        "cp $(which bash) orted
         ./orted -c 'trap \"echo launcher\" USR1; setsid RUN sh -c \"trap : USR1; kill -USR1 0; sleep 1\"; echo $?'",
    );
}

#[test]
fn a_signal_that_slurm_sends_to_the_batch_script_alone_arrives() {
    same_as_bare(
        "cp $(which bash) slurmstepd; echo 'trap \"echo got; exit\" USR1; touch ready; while sleep .1; do :; done' >job
         ./slurmstepd -c 'RUN sh job & until test -e ready; do sleep .05; done; kill -USR1 $!; wait'",
    );
}

#[test]
fn a_command_that_becomes_a_static_program_has_unknown_counts_however_short_it_is() {
    let program = crate::program("signals", "signals-static", &["-static"]);
    let (job, _) = same_as_bare(&format!(
        "RUN sh -c 'exec {} done' | tail -1",
        program.display()
    ));
    assert!(job.report()["caveats"].to_string().contains("samples only"));
    assert!(job.report()["processes"][0]["peak_mr_count"].is_null());
}

#[test]
fn a_command_that_leaves_its_process_group_reads_the_terminal_and_dies_with_its_job() {
    same_as_bare(
        "echo \"set -m; RUN timeout 20 head -1 >got\" >job; echo typed | script -qec 'bash job' /dev/null >/dev/null; cat got",
    );
    same_as_bare(
        "set -m; RUN timeout 50 sh -c 'touch ready; exec sleep 50' & until test -e ready; do sleep .01; done
         kill -TERM -- -$!; wait $!; echo $?",
    );
}

#[test]
fn the_signal_for_a_parents_death_and_the_value_of_a_queued_signal_are_the_commands() {
    let (_, traced) = same_as_bare("$HAZARDS orphan-signal RUN $HAZARDS show-orphan-signal");
    assert_eq!(stdout(&traced), "10\n");
    let (_, traced) = same_as_bare(
        "RUN $HAZARDS await-value & until test -e ready; do sleep .01; done; env kill -q 42 -s USR1 $!; wait",
    );
    assert_eq!(stdout(&traced), "42\n");
}

#[test]
fn a_command_that_adopts_orphans_and_waits_for_them_all_is_traced_and_never_meets_the_collector() {
    let (job, _) = same_as_bare("$HAZARDS subreaper RUN $HAZARDS reap-all");
    assert_eq!(job.report()["state"], "finished");
}

#[test]
fn a_program_that_forbids_sockets_and_starts_another_is_not_killed() {
    same_as_bare("RUN $HAZARDS no-sockets $HAZARDS");
}

#[test]
fn a_program_with_its_own_sanitizer_options_starts_whatever_the_environment_has() {
    let program = hazards("hazards-asan", &["-fsanitize=address"]);
    same_as_bare(&format!(
        "RUN {program}; RUN env ASAN_OPTIONS=verbosity=0 {program}"
    ));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_gets_no_word_from_its_loader() {
    let program = hazards("hazards-32", &["-m32"]);
    same_as_bare(&format!(
        "cp {program} .; PATH=$PATH:.; RUN hazards-32; RUN env hazards-32; RUN sh -c hazards-32"
    ));
}

#[test]
fn a_process_with_no_descriptor_to_spare_for_its_ring_runs_and_has_unknown_counts() {
    let (job, _) = same_as_bare(
        "LD_PRELOAD=$STAND_IN RUN sh -c 'ulimit -n 4; exec $COMMANDS hold 5' >/dev/null; echo $?",
    );
    assert!(job.report()["processes"][0]["peak_mr_count"].is_null());
}

#[test]
fn a_message_takes_its_place_among_the_jobs_own_in_a_file() {
    let job = Job::new();
    let script = format!(
        "export LD_PRELOAD=$STAND_IN; {PINTOP} run -- sh -c 'echo before; $COMMANDS firmware-limit; echo after' >log 2>&1"
    );
    shell(&job, &script);
    let log = fs::read_to_string(job.0.path().join("log")).unwrap();
    assert!(
        log.starts_with("before\n\npintop: error[max-qp]") && log.contains("\n\nafter\n"),
        "{log}"
    );
}
