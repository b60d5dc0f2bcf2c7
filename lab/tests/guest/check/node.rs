use pintop_lab::Scratch;
use serde_json::json;

use super::{answer, notes, origin, text};

#[test]
fn a_sound_node_passes_its_loopback_test_and_leaves_nothing_behind_on_both_kernels() {
    let lab = Scratch::new();
    let before = lab.ok("rdma resource");
    let checked = answer(&lab, "as pintop check --json --save node.json", 0);
    assert_eq!(
        (&checked["findings"], &checked["problems"]),
        (&json!([]), &json!([]))
    );
    let adapter = &checked["snapshot"]["adapters"][0];
    assert_eq!(
        adapter["loopbacks"],
        json!([{"port": 1, "result": "passed"}])
    );
    let max_qp = lab.ok("ibv_devinfo -v | awk '$1 == \"max_qp:\" { print $2 }'");
    assert_eq!(
        adapter["device"]["max"]["qp"]["value"].to_string(),
        max_qp.trim()
    );
    assert_eq!(lab.ok("rdma resource"), before);
    assert_eq!(
        answer(&lab, "pintop check --json node.json", 0)["snapshot"],
        checked["snapshot"]
    );
    assert!(
        lab.ok("as pintop check --expect node.json")
            .starts_with("node01 is fit for RDMA jobs\n")
    );
    let lowered = answer(
        &lab,
        "ulimit -n 500; as pintop check --json --expect node.json",
        1,
    );
    assert_eq!(lowered["differences"][0]["check"], "nofile");
}

#[test]
fn a_scripts_ulimit_is_found_for_itself_and_for_a_running_rank() {
    let lab = Scratch::new();
    lab.ok(r"printf '%s\n' '# a job' 'ulimit -l 64' '$@' 'exit $?' >job.sh");
    let checked = answer(&lab, "as bash job.sh pintop check --json", 1);
    assert_eq!(origin(&checked, "node01"), "shell");
    assert!(notes(&checked["findings"][0]).contains("job.sh:2\n"));
    answer(
        &lab,
        "as bash job.sh pintop check --json --ignore memlock",
        0,
    );
    let rank =
        "as bash job.sh squatter >pid & await '[ -s pid ]'; as pintop check --json --pid $(<pid)";
    assert!(notes(&answer(&lab, rank, 1)["findings"][0]).contains("job.sh:2\n"));
}

#[test]
fn the_probe_names_the_limit_that_stopped_it_and_spares_the_memory() {
    let lab = Scratch::new();
    let probe = |answer: &serde_json::Value| answer["snapshot"]["adapters"][0]["probe"].clone();
    assert_eq!(
        probe(&answer(&lab, "as pintop check --json", 0)),
        json!(null)
    );
    assert_eq!(
        probe(&answer(&lab, "as pintop check --json --probe 100M", 0))["registered"],
        100 << 20
    );

    let capped = answer(
        &lab,
        "ulimit -l 102404; as pintop check --json --probe 1G",
        1,
    );
    assert_eq!(probe(&capped)["registered"], 102_404 << 10);
    assert_eq!(
        (
            text(&capped["findings"][0]["cause"]),
            text(&capped["findings"][0]["confidence"])
        ),
        ("memlock", "confirmed")
    );

    let kills = || lab.ok("grep oom_kill /proc/vmstat");
    let before = kills();
    let in_cgroup = answer(
        &lab,
        "in_cgroup memory.max 200M; as pintop check --json --probe 1T",
        0,
    );
    assert_eq!(
        probe(&in_cgroup)["stop"],
        json!({"spared": "the job's memory cgroup"})
    );
    assert!((100 << 20..200 << 20).contains(&probe(&in_cgroup)["registered"].as_u64().unwrap()));
    assert_eq!(kills(), before);
}

#[test]
#[ignore = "fills the guest's memory"]
fn the_probe_spares_the_nodes_memory() {
    let lab = Scratch::new();
    let kills = || lab.ok("grep oom_kill /proc/vmstat");
    let before = kills();
    let checked = answer(&lab, "as pintop check --json --probe 1T", 0);
    assert_eq!(
        checked["snapshot"]["adapters"][0]["probe"]["stop"],
        json!({"spared": "the node's RAM"})
    );
    assert_eq!(kills(), before);
}

#[test]
fn what_keeps_a_job_from_the_adapter_is_named() {
    let lab = Scratch::new();
    let problem = |script: &str, status| {
        let checked = answer(&lab, script, status);
        assert_eq!(checked["problems"].as_array().unwrap().len(), 1);
        (
            checked["problems"][0].clone(),
            checked["findings"][0].clone(),
        )
    };
    let (denied, _) = problem(
        "chmod 600 /dev/infiniband/uverbs0; as pintop check --json",
        1,
    );
    lab.ok(text(&denied["remedies"][0]["action"]));

    let (refused, finding) = problem(
        "in_cgroup rdma.max 'rxe0 hca_object=2'; as pintop check --json",
        1,
    );
    assert_eq!(
        (text(&refused["check"]), text(&finding["cause"])),
        ("loopback", "rdma-cgroup")
    );

    let state = |state| format!("await 'grep -q {state} /sys/class/infiniband/rxe0/ports/1/state'");
    let (down, up) = (state("DOWN"), state("ACTIVE"));
    let script = format!(
        "ip link set eth0 down; {down}; as pintop check --json; s=$?; ip link set eth0 up; {up}; exit $s"
    );
    assert_eq!(
        problem(&script, 1).0["summary"],
        "port 1 of rxe0 on node01 is not active"
    );

    let (ignored, _) = problem("UCX_RCACHE_MAX_REGIONS=500 as pintop check --json", 0);
    assert_eq!(
        ignored["remedies"][0]["action"],
        "export UCX_IB_RCACHE_MAX_REGIONS=500"
    );

    lab.ok("as setsid -f squatter >pid; await '[ -s pid ]'");
    let (left, _) = problem("as pintop check --json", 0);
    assert_eq!(
        notes(&left),
        format!("pid {} (squatter of tester)\n", lab.read("pid").trim())
    );
}

#[test]
fn the_jobs_settings_are_judged_and_a_spare_port_fails_no_node() {
    let lab = Scratch::new();
    let first = |script: &str, status| {
        answer(&lab, &format!("{script} pintop check --json"), status)["findings"][0].clone()
    };
    for (setting, cause) in [
        ("UCX_IB_GID_INDEX=7", "addressing"),
        ("UCX_NET_DEVICES=mlx5_0:1", "no-device"),
        ("NCCL_SOCKET_IFNAME=ib0", "bootstrap"),
    ] {
        let finding = first(&format!("as env {setting}"), 1);
        assert_eq!(finding["cause"], cause);
        let remedy = text(&finding["remedies"][0]["action"]);
        assert_eq!(
            first(&format!("export {setting}; {remedy}; as"), 0),
            json!(null)
        );
    }
    let without_provider =
        "unshare -m sh -c 'mount -t tmpfs none /etc/libibverbs.d; exec \"$@\"' -";
    assert_eq!(first(without_provider, 1)["cause"], "provider");

    lab.ok("ip link add spare type dummy; rdma link add rxe1 type rxe netdev spare; chmod 666 /dev/infiniband/*");
    let [unnamed, left_out] = ["as", "as env UCX_NET_DEVICES=rxe0:1"]
        .map(|start| lab.run(&format!("{start} pintop check")));
    lab.ok("rdma link delete rxe1; ip link delete spare");
    assert!(
        unnamed.status == 0
            && unnamed
                .stdout
                .contains("warning[link-down]: port 1 of rxe1")
    );
    assert!(left_out.stdout.starts_with("node01 is fit for RDMA jobs\n"));
    assert!(
        left_out.stdout.contains("MTU 1024") && left_out.stdout.contains("GID 0 (RoCE v2): fe80::")
    );
}

#[test]
fn a_node_that_hangs_says_where_and_one_without_rdma_is_calm() {
    let lab = Scratch::new();
    let hide = |what: &str, flags: &str| {
        format!("unshare -m bash -c '{what} && exec pintop check --json {flags}'")
    };
    let block = "mkfifo fifo && mount --bind fifo /sys/class/infiniband/rxe0/fw_ver";
    let hung = answer(&lab, &hide(block, "--timeout 10s"), 1);
    assert_eq!(
        hung["problems"][0]["summary"],
        "node01 hung in reading rxe0"
    );
    let bare = answer(
        &lab,
        &hide(
            "ulimit -l 64; mount -t tmpfs none /sys/class/infiniband",
            "",
        ),
        0,
    );
    assert_eq!(
        (&bare["findings"], &bare["problems"]),
        (&json!([]), &json!([]))
    );
}

#[test]
fn the_ucx_of_a_command_is_the_one_that_it_loads() {
    let lab = Scratch::new();
    let version = |prefix: &str| {
        lab.ok(&format!(
            "{prefix} ucx_info -v | grep -om1 '1\\.[0-9]*\\.[0-9]*'"
        ))
        .trim()
        .to_owned()
    };
    let installed = |command: &str| {
        let (root, environment) = (pintop_node::Root::live(), std::env::vars().collect());
        pintop_node::installed::installed_ucx(&root, Some(command.as_ref()), &environment)
            .unwrap()
            .to_string()
    };
    assert_eq!(installed("blocks"), version(""));
    assert_eq!(installed("blocks.openmpi5"), version("use_mpi openmpi5;"));
    assert_eq!(
        answer(&lab, "use_mpi openmpi5; pintop check --json", 0)["snapshot"]["ucx"],
        json!(null)
    );
}
