use super::*;

/// `ps` against iproute2 and /proc, and the two ways of `maps` against each other, on two resting
/// ranks.
fn agrees_on(launch: &str) {
    let lab = Scratch::new();
    lab.ok(&format!(
        "({launch}; echo $? >status) >log 2>&1 &
         until [[ -e resting.0 && -e resting.1 || -s status ]]; do nap; done; cat log; as pintop ps"
    ));
    let ps = json(&lab, "as pintop ps --sort rank");
    let (job, totals) = (&ps["jobs"][0], &lab.run("rdma -j resource").json()[0]);
    assert_eq!(
        (list(&ps["jobs"]).len(), &job["kind"], &job["process_count"]),
        (1, &"launcher".into(), &2.into())
    );
    let mut dumps = Vec::new();
    for table in ["mr", "qp", "cq", "srq"] {
        let field = format!("{table}_count");
        let [device, kernel, job] =
            [&ps["devices"][0], &ps["kernel"], job].map(|part| part[&field].as_u64().unwrap());
        assert_eq!(
            (totals[table].as_u64(), device),
            (Some(device), kernel + job),
            "{table}"
        );
        dumps.push((field, lab.ok(&format!("rdma resource show {table}"))));
    }
    for (rank, process) in list(&ps["processes"]).iter().enumerate() {
        let pid = &process["pid"];
        assert_eq!(
            (&process["rank"], &process["user"]),
            (&rank.into(), &"tester".into())
        );
        let pinned: u64 = lab
            .ok(&format!("awk '/^VmPin/ {{ print $2 }}' /proc/{pid}/status"))
            .trim()
            .parse()
            .unwrap();
        assert!(pinned > 0 && process["pinned_bytes"] == pinned * 1024);
        let threads = lab.ok(&format!("ls /proc/{pid}/task"));
        for (field, dump) in &dumps {
            let is_its = |line: &&str| {
                threads
                    .lines()
                    .any(|thread| line.contains(&format!(" pid {thread} ")))
            };
            assert_eq!(
                process[field],
                dump.lines().filter(is_its).count(),
                "{field}"
            );
        }
        let [read, paused] =
            ["", "--pause"].map(|how| json(&lab, &format!("as pintop maps {pid} {how}")));
        assert_eq!(
            [&read["source"], &paused["source"], &read["check"]["status"]],
            ["memory", "pause", "adds-up"]
        );
        assert_eq!(addresses(&read), addresses(&paused));
        assert_eq!(process["mr_count"], addresses(&read).len());
    }
    finish(&lab);
}

#[test]
fn agrees_with_the_kernel_on_open_mpi_on_both_kernels() {
    agrees_on("as mpirun -n 2 resting");
}

#[test]
#[ignore = "stress"]
fn agrees_with_the_kernel_on_intel_mpi() {
    agrees_on("use_mpi intel; as mpirun -n 2 resting.mpich");
}

#[test]
fn jobs_are_filtered_and_sorted_and_a_near_limit_is_warned_of() {
    let lab = Scratch::new();
    let near = start(
        &lab,
        "ulimit -l 4096; as SLURM_JOB_ID=77 regions plain 1000",
    );
    let other = Scratch::new();
    let large = start(&other, "PBS_JOBID=5.head regions plain 6000");
    let pids = |arguments: &str| -> Vec<u64> {
        let ps = json(&lab, &format!("pintop ps {arguments}"));
        list(&ps["processes"])
            .iter()
            .map(|process| process["pid"].as_u64().unwrap())
            .collect()
    };
    assert_eq!(
        [pids(""), pids("--sort limit")],
        [[large, near], [near, large]]
    );
    assert_eq!(
        [
            pids("--job 77"),
            pids("--user root"),
            pids(&format!("--pid {near},1"))
        ],
        [[near], [large], [near]]
    );

    let ps = json(&lab, "as pintop ps --sort pid");
    let [first, second] = list(&ps["processes"]) else {
        panic!()
    };
    assert_eq!(
        (&first["nearest_limit"]["cause"], &first["job"]),
        (&"memlock".into(), &"77".into())
    );
    assert_eq!(
        (&first["mr_count"], &second["mr_count"]),
        (&1000.into(), &6000.into())
    );
    let text = lab.ok("as pintop ps");
    assert!(
        [
            "warning[memlock]",
            "memlock 98%",
            "slurm 77",
            "Pinned is a charge"
        ]
        .iter()
        .all(|part| text.contains(part))
    );
    end(&lab, near);
    end(&other, large);
}

#[test]
fn hidepid_leaves_the_objects_and_hides_the_rest() {
    let lab = Scratch::new();
    let pid = start(&lab, "regions plain 10");
    for level in [1, 2] {
        let hidden = |command: &str| {
            lab.run(&format!(
                "export -f as; unshare -m bash -c 'mount -t proc -o hidepid={level} proc /proc; as pintop {command}'"
            ))
        };
        let ps = hidden("ps --json").json();
        let process = &ps["processes"][0];
        assert_eq!(
            (&process["pid"], &process["mr_count"]),
            (&pid.into(), &10.into())
        );
        assert!(process["pinned_bytes"].is_null() && ps["processes_hidden"] == true);
        let text = hidden("ps").stdout;
        assert!(text.contains("hidepid") && text.contains("whose memory is hidden from you"));
        let maps = hidden(&format!("maps {pid}"));
        assert!(maps.status == 2 && maps.stderr.contains("hidepid"));
    }
    end(&lab, pid);
}

#[test]
fn processes_and_devices_may_vanish_at_any_moment() {
    let lab = Scratch::new();
    let ran = lab.run(
        "until [[ -e stop ]]; do timeout 0.4 regions plain 200; done &
         ip link add eth1 type dummy; ip link set eth1 up
         until [[ -e stop ]]; do rdma link add zzz0 type rxe netdev eth1; sleep 0.2; rdma link delete zzz0; done &
         for _ in {1..6}; do
           pintop ps --json >/dev/null || echo ps failed
           pintop maps $(pgrep -nx regions || echo 99999) >/dev/null 2>>errors; (($? <= 2)) || echo maps failed
         done
         touch stop; wait; ip link delete eth1",
    );
    assert_eq!((ran.status, ran.stdout.as_str()), (0, ""));
    let ordinary = |line: &str| {
        ["no process", "exited"]
            .iter()
            .any(|words| line.contains(words))
    };
    assert!(
        lab.read("errors").lines().all(ordinary),
        "{}",
        lab.read("errors")
    );
}

#[test]
fn with_no_rdma_other_pins_still_show_and_a_name_cannot_drive_the_terminal() {
    let lab = Scratch::new();
    let pid = start(
        &lab,
        r#"cp "$(which regions)" $'a\e]0;x\a\e[2J'; ./$'a\e]0;x\a\e[2J' others"#,
    );
    let text = lab.ok(&format!(
        "CLICOLOR_FORCE=1 unshare -m sh -c 'mount -t tmpfs none /sys/class/infiniband; pintop ps; pintop maps {pid}'"
    ));
    let parts = [
        "no RDMA device",
        "512 KiB pinned in 1 io_uring buffer, and 576 KiB locked",
        "adds up",
        r"a\u{1b}]0;x",
    ];
    assert!(parts.iter().all(|part| text.contains(part)));
    assert!(!text.contains("\x1b]") && !text.contains("\x1b[2J") && !text.contains('\x07'));
    end(&lab, pid);
}

#[test]
fn a_traced_jobs_devx_queues_are_counted_as_the_firmware_counts_them() {
    let lab = Scratch::on("mlx5");
    let held = |kind: &str| lab.firmware("held")["mlx5_0"][kind].as_u64().unwrap_or(0);
    lab.ok("(UCX_TLS=rc_x,self as mpirun -n 2 pintop run --out records -- resting; echo $? >status) >log 2>&1 &
            until [[ -e resting.0 && -e resting.1 || -s status ]]; do nap; done; cat log; as pintop ps");
    let during = ["qp", "cq"].map(held);
    let job = json(&lab, "as pintop ps")["jobs"][0].clone();
    let metrics = lab.ok("as pintop export --textfile -");
    let by_the_kernel = lab.run("rdma -j resource").json()[0]["qp"].as_u64();
    finish(&lab);

    let made = [during[0] - held("qp"), during[1] - held("cq")];
    assert_eq!(
        ["qp_count", "cq_count"].map(|name| job[name].as_u64().unwrap()),
        made
    );
    assert_eq!(job["bounds"].to_string(), "{}");
    assert!(by_the_kernel < Some(made[0]), "netlink leaves some out");
    assert!(
        job["registrations"].as_u64() > Some(40)
            && job["registration_seconds"].as_f64() > Some(0.0)
    );
    for sample in [
        format!(r#"object="qp"}} {}"#, made[0]),
        format!(r#"user="tester"}} {}"#, job["registrations"]),
    ] {
        assert!(
            metrics
                .lines()
                .any(|line| line.starts_with("pintop_job_") && line.ends_with(&sample)),
            "{sample}"
        );
    }
}
