//! `pintop plan`, as a user runs it.

use std::process::Command;

use serde_json::Value;

/// The status, stdout and stderr.
fn plan(arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pintop"));
    let output = command
        .arg("plan")
        .args(arguments.split_whitespace())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn json(arguments: &str) -> Value {
    let (_, stdout, stderr) = plan(&format!("{arguments} --json"));
    serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{stderr}"))
}

#[test]
fn the_manuals_example_is_what_the_command_prints() {
    let manual = include_str!("../../../docs/plan.md");
    let example = manual
        .split_once("```console\n$ pintop plan ")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let (arguments, expected) = example.split_once('\n').unwrap();
    assert_eq!(plan(arguments), (1, expected.to_owned(), String::new()));
}

#[test]
fn scripts_get_the_promised_fields() {
    let answer = json(
        "--stack ucx@1.13 --device rxe --nodes 1 --ppn 8 --pattern all-to-all --set UCX_TLS=rc,self",
    );
    let node = [
        "qp_count",
        "cq_count",
        "srq_count",
        "mr_count",
        "pinned_bytes",
    ]
    .map(|key| answer["per_node"][key].as_u64());
    assert_eq!(node, [72, 32, 8, 40, 8 * 57_492 * 1024].map(Some));
    assert_eq!(
        (&answer["schema"], &answer["findings"], &answer["fits"]),
        (&1.into(), &Value::Array(vec![]), &true.into())
    );

    let finding = &json("--stack openib@1.10 --device qib --nodes 32 --ppn 16")["findings"][0];
    assert_eq!(
        [
            &finding["cause"],
            &finding["severity"],
            &finding["confidence"]
        ],
        ["max-qp", "error", "likely"]
    );
    assert!(
        ["evidence", "remedies"]
            .iter()
            .all(|key| !finding[key].as_array().unwrap().is_empty())
    );
}

#[test]
fn stacks_and_cards_go_by_the_names_that_users_know() {
    for (stack, card, expected) in [
        ("openmpi@5", "connectx-7", "UCX 1.22 (rc) on mlx5"),
        ("OpenMPI@1.6.5", "ConnectX-3", "openib 1.6.5 (RC) on mlx4"),
        ("openmpi@4.1", "omni-path", "PSM2 on hfi1"),
        ("openmpi", "efa", "libfabric 2.3 (efa) on efa"),
        ("hpcx@2.19", "ConnectX-6_Dx", "UCX 1.22 (rc) on mlx5"),
        ("rccl@2.21", "cx7", "NCCL 2.21 (RC) on mlx5"),
    ] {
        let (_, stdout, stderr) = plan(&format!(
            "--stack {stack} --device {card} --nodes 2 --ppn 2"
        ));
        assert!(
            stdout
                .lines()
                .next()
                .is_some_and(|line| line.ends_with(expected)),
            "{stack}: {stdout}{stderr}"
        );
    }
    let qps = |card| {
        json(&format!(
            "--stack ucx --device {card} --nodes 8 --ppn 8 --set UCX_TLS=rc_x,sm"
        ))["per_rank"]["qp_count"]
            .clone()
    };
    assert_eq!(
        [qps("connectx-6"), qps("connectx-7")],
        [65, 129],
        "NDR takes two QPs a peer"
    );
}

#[test]
fn a_warning_alone_exits_with_0() {
    let (status, stdout, _) =
        plan("--stack openib@1.3 --device mlx4 --nodes 256 --ppn 8 --limit max-qp=65,460");
    assert!(
        status == 0 && stdout.contains("warning[max-qp]"),
        "{stdout}"
    );
}

#[test]
fn limits_and_parameters_that_the_user_knows_are_applied() {
    let cause = |more: &str| {
        json(&format!(
            "--stack ucx@1.18 --device mlx4 --nodes 4 --ppn 8 {more}"
        ))["findings"][0]["cause"]
            .clone()
    };
    assert_eq!(cause(""), Value::Null);
    assert_eq!(cause("--limit memlock=64MiB"), "memlock");
    assert_eq!(cause("--limit ram=256M"), "host-oom");
    assert_eq!(
        cause("--param log_num_mtt=15 --param log_mtts_per_seg=0"),
        "mtt"
    );
}

#[test]
fn a_setting_is_taken_as_mpirun_takes_it_and_an_unknown_one_is_pointed_out() {
    let job = "--stack openib@1.3 --device mlx4 --nodes 256 --ppn 8";
    assert_eq!(
        json(&format!(
            "{job} --set btl_openib_receive_queues=X,65536,256,128,32"
        ))["per_node"]["qp_count"],
        4080
    );
    let (status, _, stderr) = plan(&format!("{job} --set UCX_TLS=rc"));
    assert!(
        status == 0 && stderr.contains("UCX_TLS is not in the formulas"),
        "{stderr}"
    );
    let stderr = plan(&format!(
        "{job} --param log_num_mp=20 --param log_num_mtt=24"
    ))
    .2;
    assert!(
        stderr.contains("log_num_mp is not") && !stderr.contains("log_num_mtt"),
        "{stderr}"
    );
}

#[test]
fn of_a_snapshots_nodes_the_tightest_decides() {
    let node = |host: &str, qps: u64| {
        let device = serde_json::json!({"name": "mlx5_0", "max": {"qp": {"value": qps, "basis": "measured"}}});
        serde_json::json!({"pintop_snapshot": 1, "node": {"host": host}, "adapters": [{"device": device}]})
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        format!(
            "{}\n{}\n{}\n",
            node("a", 262_144),
            node("b\x1b[2J", 4096),
            node("c", 262_144)
        ),
    )
    .unwrap();
    let (status, stdout, _) = plan(&format!(
        "--stack ucx --nodes 8 --ppn 32 --device {}",
        file.path().display()
    ));
    assert!(
        status == 1 && stdout.contains("mlx5_0 on b\\u{1b}[2J, the tightest of 3"),
        "{stdout}"
    );
}

#[test]
fn what_cannot_be_planned_is_refused_with_the_reason() {
    let cases = [
        ("--stack lam --device mlx5", "intel-mpi"),
        ("--stack ucx --device mlx5.json", "not a driver"),
        ("--stack ucx --device Cargo.toml", "not a snapshot"),
        (
            "--stack ucx --device mlx4 --set UCX_TLS=dc",
            "no transport that mlx4 has",
        ),
        (
            "--stack ucx --device mlx4 --set UCX_RC_TX_QUEUE_LEN=many",
            "not a number",
        ),
        ("--stack ucx --device mlx4 --set UCX_TLS", "NAME=VALUE"),
        ("--stack ucx --device mlx4 --pattern ring", "neighbours:K"),
        (
            "--stack ucx --device mlx4 --buffers 128KiB/52GB",
            "in that order",
        ),
        (
            "--stack ucx --device mlx4 --limit memlock=65536",
            "give a unit",
        ),
        ("--stack ucx --device mlx4 --ports 0", "1 to 64"),
        ("--stack openib@5.0 --device mlx4", "5.0 has none"),
        (
            "--stack openib@3.1 --device mlx4 --set btl_openib_receive_queues=X,65536,256",
            "has no XRC",
        ),
        (
            "--stack openib --device mlx4 --set btl_openib_receive_queues=P,128",
            "not a queue",
        ),
        ("--stack openib --device efa", "efa has no RC"),
        ("--stack psm --device mlx5", "PSM needs qib"),
        ("--from nowhere", "cannot read nowhere"),
        ("--from Cargo.toml", "no record"),
        (
            "--from tests/released/record-1.pintop",
            "died of rdma-cgroup",
        ),
        ("--stack ucx@4.1 --device mlx5", "not Open MPI's"),
        ("--stack ucx --device connectx-77", "a card such as"),
        (
            "--stack nvshmem --device mlx4 --set NVSHMEM_IB_ENABLE_IBGDA=1",
            "mlx4 has no GPU-initiated",
        ),
    ];
    for (arguments, reason) in cases {
        let (status, stdout, stderr) = plan(&format!("{arguments} --nodes 2 --ppn 2"));
        assert!(
            status == 2 && stdout.is_empty() && stderr.contains(reason),
            "{arguments}: {stderr}"
        );
    }
}

#[test]
fn a_snapshots_low_memlock_gets_the_remedy_for_its_origin() {
    let stdout =
        plan("--stack ucx --nodes 4 --ppn 4 --device tests/released/snapshot-1-faults.json").1;
    assert!(
        stdout.starts_with("Does not fit") && stdout.contains("job.sh:1"),
        "{stdout}"
    );
    assert!(stdout.contains("ranks may get another limit"), "{stdout}");
}

#[test]
fn a_need_that_is_unknown_is_not_said_to_fit() {
    let stdout = plan("--stack psm2 --device hfi1 --nodes 2 --ppn 2 --limit hw-contexts=8 --limit memlock=1GiB --limit ram=1GiB").1;
    assert!(
        stdout.starts_with("Fits the known limits") && stdout.contains("memlock, ram"),
        "{stdout}"
    );
}
