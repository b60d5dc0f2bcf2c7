//! The tracer counts what the kernel counts, and leaves real jobs unharmed.

use pintop_lab::Scratch;
use serde_json::{Value, json};

/// The guest starts without random addresses, which unwinding and the library must not rely on.
fn randomised(lab: Scratch) -> Scratch {
    std::fs::write("/proc/sys/kernel/randomize_va_space", "2").unwrap();
    lab
}

fn report(lab: &Scratch) -> Value {
    lab.run("pintop report out --json").json()
}

#[test]
fn counts_and_bytes_equal_the_kernels_in_every_encoding_on_both_kernels() {
    for preload in ["", "/run/lab/bin/no-ioctl.so"] {
        let lab = randomised(Scratch::new());
        let kernel = lab.ok(&format!(
            "mkfifo in; rdma -j resource >before
             as env LD_PRELOAD={preload} pintop run --out out -- census <in >pid & exec 9>in; await 'test -s pid'
             rdma -j resource >during; awk '/VmPin/ {{ print $2 * 1024 }}' /proc/$(cat pid)/status; exec 9>&-; wait"
        ));
        let totals = |file| serde_json::from_str::<Value>(&lab.read(file)).unwrap()[0].clone();
        let report = report(&lab);
        let process = &report["processes"][0];
        for object in ["mr", "qp", "cq", "srq"] {
            let counted = totals("during")[object].as_u64().unwrap()
                - totals("before")[object].as_u64().unwrap();
            assert_eq!(process[format!("peak_{object}_count")], counted, "{object}");
        }
        assert_eq!(
            process["peak_pinned_bytes"],
            kernel.trim().parse::<u64>().unwrap()
        );
        assert_eq!(process["untraced_bytes"], 0);
    }
}

#[test]
fn healthy_mpi_jobs_print_one_line_and_have_no_finding_while_they_poll() {
    let jobs = [
        ("", "blocks 20 64"),
        ("openmpi5", "blocks.openmpi5 20 64"),
        ("intel", "IMB-MPI1 alltoallv -msglog 0:4 -iter 2"),
    ];
    for (mpi, job) in jobs {
        let lab = randomised(Scratch::new());
        let ran = lab.run(&format!(
            "[ -z '{mpi}' ] || use_mpi {mpi}; as mpirun -n 2 pintop run --out out -- {job}"
        ));
        assert_eq!((ran.status, ran.stderr.matches("pintop: ").count()), (0, 1));
        lab.ok("pintop report out");
        let report = report(&lab);
        assert_eq!(
            [
                &report["findings"],
                &report["first_failure"],
                &report["state"]
            ],
            [&json!([]), &json!(null), &json!("finished")]
        );
        assert_eq!(
            [
                &report["processes"][1]["rank"],
                &report["processes"][1]["untraced_bytes"]
            ],
            [1, 0]
        );
    }
}

#[test]
fn an_address_sanitizer_binary_runs_and_is_traced() {
    let lab = randomised(Scratch::new());
    lab.ok("as pintop run --out out -- exhaust-asan regions 50");
    assert_eq!(report(&lab)["processes"][0]["peak_mr_count"], 50);
}

#[test]
fn a_static_binary_gets_samples_only_and_is_told_so() {
    let lab = randomised(Scratch::new());
    let ran = lab.run("as pintop run --out out -- signals-static done");
    assert!(ran.status == 0 && ran.stdout.contains("done") && ran.stderr.contains("samples only"));
    assert_eq!(report(&lab)["processes"][0]["peak_mr_count"], json!(null));
}

#[test]
fn a_full_disk_an_unwritable_directory_and_noexec_temporary_space_cost_one_warning_at_most() {
    let full = "mkdir out; for place in out /tmp /dev/shm; do mount -t tmpfs -o size=4k,noexec,mode=1777 none $place; \
                head -c 4096 /dev/zero >$place/filler; done";
    for (setup, warnings) in [
        (full, 1),
        ("mkdir -m 755 out", 1),
        (
            "mount -t tmpfs -o noexec none /tmp; mount -o remount,bind,noexec /dev/shm",
            0,
        ),
    ] {
        let lab = randomised(Scratch::new());
        let job = "ulimit -l 1024; setpriv --reuid tester --regid tester --clear-groups pintop run --out out -- exhaust regions 100 128";
        let ran = lab.run(&format!("unshare -m bash -c '{setup}; {job}'"));
        assert_eq!(
            (
                ran.status,
                ran.stderr.matches("cannot write the record").count()
            ),
            (3, warnings)
        );
        assert!(ran.stderr.contains("error[memlock]"));
        assert_eq!(ran.stderr.contains("pintop report"), warnings == 0);
    }
}

#[test]
fn a_collector_starved_on_the_ranks_own_core_loses_no_object_or_says_so() {
    let lab = randomised(Scratch::new());
    lab.ok("mkfifo in
            as taskset -c 0 pintop run --out out -- sh -c 'read go; exec exhaust one-buffer 30000' <in & exec 9>in
            collector=$(collector_of out); chrt -a -i -p 0 $collector; echo >&9; wait $!
            await '! grep -qs collect /proc/$collector/cmdline'");
    let report = report(&lab);
    assert!(
        report["processes"][0]["peak_mr_count"] == 30000
            || report["processes"][0]["lower_bound"] == true
    );
}

#[test]
fn a_reading_taken_after_the_rank_has_released_its_regions_rules_nothing_out() {
    let lab = randomised(Scratch::new());
    lab.ok("ulimit -l 1024
            as env HOLD=1 pintop run --out out -- exhaust flush-later 1 128 >said 2>errors &
            await 'grep -q opened said'; collector=$(collector_of out); kill -STOP $collector; touch go
            await 'grep -q holding said'; kill -CONT $collector; await 'grep -q \"whole job\" errors'");
    let said = lab.read("errors");
    assert!(
        said.contains("error[memlock]") && said.contains("at least 1 MiB pinned"),
        "{said}"
    );
}

#[test]
fn a_job_runs_however_few_tasks_its_cgroup_has_left() {
    let lab = randomised(Scratch::new());
    for most in 1..=8 {
        let ran = lab.run(&format!(
            "in_cgroup pids.max {most}; exec pintop run --out out -- sh -c 'exit 7'"
        ));
        assert_eq!(ran.status, 7, "with {most} tasks");
    }
}

#[test]
fn a_job_that_needs_every_task_of_its_ulimit_still_gets_them() {
    let lab = randomised(Scratch::new());
    let job = "sh -c 'for n in 1 2 3 4 5 6 7; do sleep 2 & done; wait; echo all'";
    for wrapper in ["", "pintop run --out out --"] {
        let user = "setpriv --reuid 4243 --regid 4243 --clear-groups";
        assert_eq!(
            lab.ok(&format!("prlimit --nproc=8 {user} {wrapper} {job}")),
            "all\n"
        );
    }
}

#[test]
fn a_process_that_escapes_the_tracer_is_sampled_and_said_to_be() {
    let lab = randomised(Scratch::new());
    lab.ok("as env HOLD=1 pintop run --out out -- sh -c 'PINTOP_COLLECTOR= exhaust regions 10 128; true' >said 2>errors &
            await 'grep -q \"samples only\" errors'; await 'pintop report out --json | grep -q \"peak_pinned_bytes.: *[1-9]\"'");
    assert_eq!(report(&lab)["processes"][0]["peak_mr_count"], json!(null));
}

#[test]
fn devx_objects_are_counted_as_the_firmware_counts_them() {
    let lab = randomised(Scratch::on("mlx5"));
    // The kernel makes a queue of its own at the first registration.
    lab.ok("exhaust regions 1");
    let before = lab.firmware("held")["mlx5_0"].clone();
    lab.ok("(as mpirun -n 2 pintop run --out out -- resting) >log 2>&1 & await 'test -e resting.0 -a -e resting.1'");
    let during = lab.firmware("held")["mlx5_0"].clone();
    let mut counted = std::collections::BTreeMap::<&str, u64>::new();
    for pid in lab.ok("pgrep -x resting").lines() {
        let pid = pintop_core::units::Pid(pid.parse().unwrap());
        // A question waits half a second, which a busy guest can miss.
        let counts = (0..60).find_map(|_| pintop_trace::live::counts(pid));
        let counts = counts.unwrap();
        let held = counts.devices["mlx5_0"];
        let all = [
            ("qp", held.objects.qp),
            ("cq", held.objects.cq),
            ("mr", held.objects.mr),
            ("umem", held.umems),
            ("uar", held.doorbell_pages),
            ("pd", held.pds),
        ];
        all.into_iter()
            .for_each(|(name, count)| *counted.entry(name).or_default() += count);
    }
    let grown = |name: &str| during[name].as_u64().unwrap() - before[name].as_u64().unwrap_or(0);
    assert_eq!(
        counted,
        counted.keys().map(|name| (*name, grown(name))).collect()
    );
}

#[test]
fn another_user_can_reach_neither_the_library_nor_its_directory() {
    let lab = randomised(Scratch::new());
    lab.ok("other() { setpriv --reuid 65534 --regid 65534 --clear-groups \"$@\"; }
            rm -rf /dev/shm/pintop-4242; other mkdir -m 777 /dev/shm/pintop-4242; trap 'rm -rf /dev/shm/pintop-4242' EXIT
            as env HOLD=1 pintop run --out out -- sh -c 'echo $LD_PRELOAD; exec exhaust regions 40' >said & await 'grep -q holding said'
            as cat $(head -1 said) >/dev/null && ! other cat $(head -1 said) && test -z \"$(ls /dev/shm/pintop-4242)\"");
}

#[test]
fn one_collector_reads_the_devices_for_the_whole_node() {
    let lab = randomised(Scratch::new());
    let sockets = lab.ok(
        "for rank in $(seq 0 7); do as env HOLD=1 PMI_RANK=$rank PMI_SIZE=8 pintop run --warn-after 8 --out out -- exhaust regions 9 >>said & done
         await 'test $(grep -c holding said) = 8'
         strace -f -e trace=socket,openat -o calls -p $(collector_of out) 2>/dev/null &
         await 'test -s calls && test $(grep -c /limits calls) -ge 48'; kill $!
         grep -c NETLINK_RDMA calls; grep -c /limits calls",
    );
    let [readings, samples] =
        [0, 1].map(|line| sockets.lines().nth(line).unwrap().parse::<u32>().unwrap());
    assert!(
        readings >= 1 && readings * 4 <= samples,
        "{readings} readings for {samples} samples of 8 ranks"
    );
}

#[test]
fn a_process_in_a_pid_namespace_is_not_taken_for_the_hosts_process_of_that_number() {
    let ran = randomised(Scratch::new()).run("ulimit -l 1024; pintop run --out out -- unshare -pf setpriv --bounding-set -ipc_lock exhaust regions 100 128");
    assert!(ran.stderr.contains("error[memlock]") && ran.stderr.contains("(confirmed)"));
}

#[test]
fn a_cache_that_is_too_small_is_named_and_the_advice_ends_it() {
    advice_ends_re_registration("UCX_IB_RCACHE_MAX_REGIONS=4", "", "too small");
}

#[test]
#[ignore = "stress"]
fn a_cache_that_is_off_is_told_from_fresh_buffers_and_the_advice_ends_it() {
    advice_ends_re_registration("UCX_IB_REG_METHODS=direct", "", "turns the cache off");
    advice_ends_re_registration("MALLOC_MMAP_THRESHOLD_=65536", "fresh", "frees its buffers");
}

fn advice_ends_re_registration(setting: &str, words: &str, because: &str) {
    let lab = randomised(Scratch::on("mlx5"));
    let run = |settings: &str, words: &str| {
        let job = format!("mpirun -n 2 pintop run --out out -- rounds 8 30 4096 {words}");
        lab.ok(&format!("rm -rf out; {settings}; as {job}"));
        report(&lab)
    };
    let registrations = |report: &Value| report["processes"][0]["registrations"].as_u64().unwrap();
    let slow = run(&format!("export {setting}"), words);
    let finding = &slow["findings"][0];
    assert_eq!(finding["cause"], "re-registration");
    assert!(
        finding["evidence"].to_string().contains(because),
        "{finding}"
    );
    let advice = finding["remedies"][0]["action"].as_str().unwrap();
    let fast = run(&format!("export {setting}; {advice}"), words);
    assert_eq!(fast["findings"], json!([]));
    assert!(
        registrations(&slow) - registrations(&fast) >= 8 * 28,
        "{advice}"
    );
}

#[test]
fn as_process_1_of_a_container_the_command_reaps_its_orphans_and_never_meets_the_collector() {
    let lab = Scratch::new();
    for wrapper in ["", "pintop run --out out --"] {
        let reaped = lab.ok(&format!(
            "unshare -pf --mount-proc {wrapper} hazards reap-all"
        ));
        assert_eq!(reaped, "2\n");
    }
    assert_eq!(report(&lab)["state"], "finished");
}

#[test]
fn a_site_leaves_a_job_that_needs_every_task_of_its_cgroup_untraced() {
    let lab = Scratch::new();
    let records = lab.ok(
        "mkdir -m 1777 spool; pintop site library libpintop.so; export PINTOP_SPOOL=$PWD/spool
         for most in 20 200; do
           (in_cgroup pids.max $most; export SLURM_JOB_ID=$most PINTOP_COLLECTOR=\"tasks-$most /run/lab/bin/pintop\"
            LD_PRELOAD=$PWD/libpintop.so exec exhaust regions 3) || exit
         done; ls spool/0",
    );
    assert_eq!(records, "200\n");
}

/// These kernels keep no status for a process that has been reaped.
#[test]
fn a_fatal_signal_is_learnt_before_the_parent_reaps_the_rank_on_both_kernels() {
    let lab = Scratch::new();
    for (name, number) in [("SEGV", 11), ("KILL", 9), ("BUS", 7), ("TERM", 15)] {
        lab.ok(&format!(
            "rm -rf out said; HOLD=1 pintop run --out out -- exhaust regions 200 >said &
             await 'grep -q holding said'; kill -{name} $!; ! wait $!"
        ));
        assert_eq!(report(&lab)["processes"][0]["ending"]["signal"], number);
    }
}

#[test]
fn a_record_that_a_full_disk_has_stopped_says_until_when_it_holds() {
    let lab = Scratch::new();
    lab.ok("mkfifo go; mkdir out; mount -t tmpfs -o size=64k none out
            pintop run --out out -- sh -c 'read line <go; exhaust regions 50' &
            collector=$(collector_of out); ! cat /dev/zero >out/.filler; echo >go; wait $! || exit
            await '! grep -qs collect /proc/$collector/cmdline'");
    let (answer, text) = (report(&lab), lab.ok("pintop report out; umount out"));
    assert!(answer["state"] == "unknown" && answer["network"]["used_rdma"].is_null());
    assert!(text.starts_with("the record stops at") && !text.contains("pinned was"));
}

/// There `dlsym` gives a version of it that would hand the file to the shell.
#[test]
fn under_an_old_c_library_posix_spawn_still_refuses_a_file_that_is_no_program() {
    let lab = Scratch::new();
    for wrapper in ["", "pintop run --out out -- env"] {
        let ran = lab.run(&format!(
            "echo true >text; chmod +x text; old=$(echo $LAB_STACKS/glibc-2.17/*/sysroot/lib64)
             {wrapper} $old/ld-linux-x86-64.so.2 --library-path $old /run/lab/bin/spawning"
        ));
        assert!(ran.status == 127 && !ran.stderr.contains("error"));
    }
}
