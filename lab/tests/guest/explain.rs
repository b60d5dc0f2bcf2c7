//! Real programs meet a known limit, and `explain` gets only what they printed.

use pintop_lab::Scratch;
use serde_json::Value;

/// UCX retries a failed pool for ever, and mpirun can hang, so such a job is left after its first
/// errors; it ends with the test.
const UNTIL_ERROR: &str = r#"until_error() {
  : >mpi.log; as timeout 60 "$@" >mpi.log 2>&1 &
  until (($(grep -c ERROR mpi.log) >= 20)) || ! kill -0 $! 2>/dev/null; do nap; done
  cat mpi.log; false
}"#;

/// Runs a script that must fail, and explains its output. Nothing but the truth may be `likely` or
/// `confirmed`.
fn explained(truth: &str, script: &str) -> Value {
    let scratch = Scratch::recorded("rxe");
    scratch.ok(&format!(
        "{UNTIL_ERROR}\n! ({script}) >job.log 2>&1; status=$?; head -n 30 job.log; exit $status"
    ));
    let ran = scratch.pintop("explain --json job.log");
    assert_eq!(ran.status, 1);
    assert_eq!(scratch.pintop("explain job.log").status, 1);
    let answer = ran.json();
    for finding in answer["findings"].as_array().unwrap() {
        assert!(
            finding["cause"] == truth || finding["confidence"] == "possible",
            "wrongly sure: {finding}"
        );
    }
    answer
}

/// The log singles the cause out.
fn names(truth: &str, script: &str) -> Value {
    let answer = explained(truth, script);
    assert_eq!(answer["findings"][0]["cause"], truth);
    assert_ne!(answer["findings"][0]["confidence"], "possible");
    answer
}

/// It cannot, and the cause is among the first three candidates.
fn suspects(truth: &str, script: &str) -> Value {
    let answer = explained(truth, script);
    let causes: Vec<&Value> = answer["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["cause"])
        .collect();
    assert!(
        causes.iter().take(3).any(|cause| *cause == truth),
        "{causes:?}"
    );
    answer
}

#[test]
#[ignore = "replayed"]
fn memlock_under_open_mpi_4_with_tagged_output() {
    let answer = names(
        "memlock",
        "ulimit -l 4096; until_error mpirun --tag-output --timestamp-output -n 2 blocks 4 128",
    );
    let failure = &answer["first_failure"];
    assert_eq!(
        [&failure["call"], &failure["errno"], &failure["host"]],
        ["ibv_reg_mr", "ENOMEM", "node01"]
    );
    assert!(failure["rank"].as_u64().is_some_and(|rank| rank < 2));
}

#[test]
#[ignore = "replayed"]
fn memlock_under_open_mpi_5() {
    names(
        "memlock",
        "use_mpi openmpi5; ulimit -l 1024; until_error mpirun --output tag -n 2 blocks.openmpi5 4 128",
    );
}

#[test]
#[ignore = "replayed"]
fn memlock_under_mvapich_and_hydra() {
    names(
        "memlock",
        "use_mpi mvapich; ulimit -l 1024; until_error mpirun -prepend-rank -n 2 blocks.mpich 4 128",
    );
}

#[test]
#[ignore = "replayed"]
fn memlock_under_intel_mpi() {
    let job = "use_mpi intel; ulimit -l 1024; FI_LOG_LEVEL=warn until_error mpirun -l -n 2 blocks.mpich 4 128";
    suspects("memlock", job);
}

#[test]
#[ignore = "replayed"]
fn memlock_with_no_errno_needs_the_pasted_limit() {
    let job = "ulimit -l 64; as timeout 60 ibv_rc_pingpong -s 1000000";
    suspects("memlock", job);
    names("memlock", &format!("{job}; ulimit -a; false"));
}

#[test]
#[ignore = "replayed"]
fn an_rdma_cgroup_under_ucx_is_not_taken_for_memlock() {
    let job = "in_cgroup rdma.max 'rxe0 hca_object=100'; until_error mpirun -n 2 blocks 200 128";
    let answer = names(
        "rdma-cgroup",
        &format!("{job}; cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/rdma.max; false"),
    );
    assert_eq!(answer["first_failure"]["errno"], "EAGAIN");
}

#[test]
#[ignore = "replayed"]
fn an_rdma_cgroup_is_a_candidate_from_an_unknown_programs_errno() {
    suspects(
        "rdma-cgroup",
        "in_cgroup rdma.max 'rxe0 hca_object=20'; as refused regions",
    );
}

#[test]
#[ignore = "replayed"]
fn fork_protection_out_of_mappings_is_a_candidate() {
    let job = "usual=$(sysctl -n vm.max_map_count); sysctl -qw vm.max_map_count=1000; RDMAV_FORK_SAFE=1 refused regions";
    let answer = suspects(
        "max-map-count",
        &format!("{job}; sysctl -qw vm.max_map_count=$usual; false"),
    );
    assert_eq!(answer["first_failure"]["call"], "ibv_reg_mr");
}

#[test]
#[ignore = "replayed"]
fn a_read_only_buffer() {
    assert_eq!(
        names("bad-address", "refused read-only")["first_failure"]["errno"],
        "EFAULT"
    );
}

#[test]
fn a_queue_past_the_devices_depth() {
    suspects("queue-size", "timeout 60 ibv_rc_pingpong -r 1000000");
}

#[test]
#[ignore = "replayed"]
fn no_descriptors_left_for_mpirun() {
    // After its one error, mpirun may spin for ever.
    let job = "as prlimit --nofile=28 mpirun -n 8 true >mpi.log 2>&1 &
               await \"grep -qs ERROR mpi.log || ! kill -0 $! 2>/dev/null\"; nap; cat mpi.log; false";
    names("nofile", job);
}

#[test]
#[ignore = "replayed"]
fn a_full_dev_shm() {
    let job = "mount -t tmpfs -o size=64k none /dev/shm; UCX_TLS=posix,self timeout 200 mpirun -n 2 blocks 4 128";
    names("shm", &format!("unshare -m bash -c '{job}'"));
}

#[test]
#[ignore = "replayed"]
fn an_oom_kill_from_the_kernels_log() {
    names(
        "host-oom",
        "dmesg -C; (in_cgroup memory.max 16M; as refused regions); dmesg; false",
    );
}

/// A name, and a script whose output looks alarming.
const HEALTHY: &[(&str, &str)] = &[
    (
        "ucx",
        "UCX_LOG_LEVEL=debug as mpirun -n 2 blocks 4 128; ibv_devinfo -v",
    ),
    (
        "tools",
        "ompi_info --all; ucx_info -f; ucx_info -d; ucx_info -b; ulimit -a; env; rdma link",
    ),
    (
        "verbose",
        "as mpirun --mca btl_base_verbose 100 --mca pml_base_verbose 100 --mca mtl_base_verbose 100 -n 2 blocks 4 128",
    ),
    (
        "openmpi5",
        "use_mpi openmpi5; UCX_LOG_LEVEL=debug as mpirun --output tag -n 2 blocks.openmpi5 4 128; ucx_info -f",
    ),
    (
        "intel",
        "use_mpi intel; I_MPI_DEBUG=30 FI_LOG_LEVEL=debug as mpirun -l -n 2 blocks.mpich 4 128",
    ),
    (
        "lammps",
        "printf 'lattice fcc 0.8\\nregion box block 0 3 0 3 0 3\\ncreate_box 1 box\\ncreate_atoms 1 box\\nmass 1 1\\npair_style lj/cut 2.5\\npair_coeff 1 1 1 1\\nfix 1 all nve\\nrun 20\\n' >melt; as mpirun -n 2 lmp -in melt -log none",
    ),
    (
        "script",
        "set -x; trap 'echo got SIGSEGV' SEGV; ulimit -l; as mpirun -n 2 pintop run -- blocks 4 128 >out; grep -c 'ibv_reg_mr failed' out || true",
    ),
];

#[test]
#[ignore = "replayed"]
fn the_output_of_healthy_jobs_raises_nothing() {
    let scratch = Scratch::recorded("rxe");
    for (name, script) in HEALTHY {
        scratch.ok(&format!("({script}) >{name}.log 2>&1; test -s {name}.log"));
        let ran = scratch.pintop(&format!("explain --json {name}.log"));
        assert_eq!(
            (ran.status, &ran.json()["findings"]),
            (0, &serde_json::json!([])),
            "{name}"
        );
        let has_facts = ran.stdout.contains("UCX 1.13") && ran.stdout.contains("max_qp 1,048,560");
        assert!(has_facts || *name != "ucx");
    }
}

#[test]
fn a_device_that_the_node_does_not_have() {
    names(
        "no-device",
        "UCX_NET_DEVICES=mlx5_7:1 until_error mpirun -n 2 blocks 4 128",
    );
}

#[test]
#[ignore = "replayed"]
fn a_device_file_that_may_not_be_opened_is_among_the_causes_of_its_line() {
    let job = "chmod 600 /dev/infiniband/uverbs*; as ib_write_bw; chmod 666 /dev/infiniband/uverbs*; false";
    suspects("device-access", job);
}

#[test]
fn pintops_own_verdict_in_a_jobs_log_is_used() {
    let job = "in_cgroup rdma.max 'rxe0 hca_object=20'; mkdir -m 777 records; as pintop run --out records -- refused regions";
    let answer = names("rdma-cgroup", job);
    assert_eq!(answer["findings"][0]["confidence"], "confirmed");
    assert!(
        answer["next"][0]
            .as_str()
            .unwrap()
            .starts_with("pintop report ")
    );
}
