//! Each fault is named, and its advice is followed.

use serde_json::Value;

use super::job;
use crate::{
    faults::{
        job::{Fault, assert_first},
        soft_roce::{REMOVE_PORTS, UNEQUAL_PORTS},
    },
    hosts::Hosts,
};

/// What `explain` makes of NCCL's own lines, which are in the file `own`.
fn explained(hosts: &Hosts) -> Value {
    let ran = hosts.lab.pintop("explain own --json");
    assert_eq!(ran.status, 1);
    ran.json()
}

/// NCCL prints only the call and its errno, which several causes share.
fn assert_among_the_candidates(hosts: &Hosts, cause: &str) {
    let answer = explained(hosts);
    let mut findings = answer["findings"].as_array().unwrap().iter();
    assert!(findings.clone().any(|it| it["cause"] == cause));
    assert!(findings.all(|it| it["cause"] == cause || it["confidence"] == "possible"));
}

#[test]
#[ignore = "replayed"]
fn memlock_is_met_with_smaller_buffers_in_two_versions_and_by_fit() {
    let hosts = Hosts::on_connectx(2);
    hosts.is_cured("memlock", "use_nccl 2.27.7; ulimit -l 16384");
    assert_among_the_candidates(&hosts, "memlock");
    let fitted = job("ulimit -l 4096").replace("RUN", "pintop run --out out --fit --");
    let fitted = hosts.run(&fitted).ran;
    assert!(fitted.status == 0 && fitted.stdout.contains("--fit: set NCCL_MAX_NCHANNELS=1"));
}

#[test]
#[ignore = "replayed"]
fn a_full_table_of_queue_pairs_is_met_with_fewer_of_them() {
    let hosts = Hosts::on_connectx(2);
    let _quota = Fault::new(&hosts.lab, "firmware set qp=+4", "firmware reset");
    let failed = hosts.is_cured("max-qp", ":");
    assert_eq!(failed.advice(), "export NCCL_MAX_NCHANNELS=1");
    assert_among_the_candidates(&hosts, "max-qp");
    let failed = hosts.is_cured(
        "max-qp",
        "export NCCL_MAX_NCHANNELS=1 NCCL_IB_QPS_PER_CONNECTION=4",
    );
    assert_eq!(failed.advice(), "export NCCL_IB_QPS_PER_CONNECTION=1");
}

#[test]
#[ignore = "replayed"]
fn a_wrong_gid_index_is_taken_back_wherever_it_was_set() {
    let hosts = Hosts::on_soft_roce();
    let failed = hosts.is_cured("addressing", "export NCCL_IB_GID_INDEX=7");
    assert_eq!(failed.advice(), "unset NCCL_IB_GID_INDEX");
    assert_first(&explained(&hosts), "error", "addressing");

    let failed = hosts.is_cured("addressing", "echo NCCL_IB_GID_INDEX=7 >/etc/nccl.conf");
    assert_eq!(failed.advice(), "export NCCL_IB_GID_INDEX=-1");
    assert!(
        failed
            .ran
            .stdout
            .contains("NCCL_IB_GID_INDEX=7, in /etc/nccl.conf")
    );
    let checked = hosts.lab.run("unset UCX_IB_GID_INDEX; as pintop check");
    assert!(checked.status == 1 && checked.stdout.contains("in /etc/nccl.conf"));
}

#[test]
#[ignore = "replayed"]
fn a_port_that_dies_under_the_job_or_was_dead_before_it() {
    let hosts = Hosts::on_connectx(2);
    let _port = Fault::new(&hosts.lab, ":", "firmware reset");
    let dying = r#"{ await '[ $(grep -c "Init COMPLETE" log) = 2 ]'; sleep 1; firmware mlx5_1 port down; } &
        use_nccl; export NCCL_DEBUG=INFO; ranks RUN allreduce -n 300 -k 4 -p 200 -t 20"#;
    let failed = hosts.run(dying);
    assert_ne!(failed.ran.status, 0);
    assert_first(&failed.report, "error", "link-down");
    hosts.lab.ok("grep -v '^pintop: \\|^  ' log >own");
    assert_first(&explained(&hosts), "error", "link-down");

    hosts.fails_of(
        "link-down",
        &job("firmware mlx5_0 port down; export NCCL_NET=IB"),
    );
}

#[test]
#[ignore = "replayed"]
fn a_fallback_to_sockets_is_warned_of() {
    let hosts = Hosts::on_connectx(2);
    for setting in [
        "export NCCL_IB_HCA=mlx5_9",
        "echo NCCL_IB_DISABLE=1 >/etc/nccl.conf",
    ] {
        let slow = hosts.run(&job(setting));
        assert_first(&slow.report, "warning", "tcp-fallback");
        assert!(slow.ran.status == 0 && slow.ran.stdout.contains("warning[tcp-fallback]"));
        assert!(
            hosts
                .is_fine(&job(&format!("{setting}; {}", slow.advice())))
                .used_rdma()
        );
    }
}

#[test]
#[ignore = "replayed"]
fn gpu_memory_is_registered_or_else_staged_through_the_host() {
    let hosts = Hosts::on_connectx(2);
    hosts.is_fine(&job(":"));
    assert!(hosts.lab.pintop("report out -v").stdout.contains("(GPU)"));
    hosts.is_cured("gpu-memory", "export STANDIN_GPUDIRECT=refused");
}

#[test]
#[ignore = "replayed"]
fn a_rank_that_needs_no_adapter_is_no_fallback_and_a_small_dev_shm_is_done_without() {
    let hosts = Hosts::on_connectx(2);
    let healthy = hosts.is_fine(&job("PER_HOST=3"));
    assert_eq!(healthy.report["network"]["rdma_processes"], 4);
    let crowded = "export HOSTS=1 PER_HOST=2 NCCL_MIN_NCHANNELS=8";
    let _shm = Fault::new(
        &hosts.lab,
        "mount -t tmpfs -o size=100m none /dev/shm",
        "umount -l /dev/shm",
    );
    assert_ne!(hosts.run(&job(crowded)).ran.status, 0);
    let report = hosts.lab.pintop("report out --log log --json").json();
    assert_first(&report, "error", "shm");
    let advice = report["findings"][0]["remedies"][0]["action"]
        .as_str()
        .unwrap();
    assert!(
        report["findings"][0]["remedies"][0]["cost"]
            .to_string()
            .contains("nccl-*")
    );
    let cured = hosts.run(&job(&format!("{crowded}; rm /dev/shm/nccl-*; {advice}")));
    assert_eq!(cured.ran.status, 0);
}

#[test]
#[ignore = "replayed"]
fn ports_with_different_mtus_stop_nccl_2_28() {
    let hosts = Hosts::on_soft_roce();
    let _ports = Fault::new(&hosts.lab, UNEQUAL_PORTS, REMOVE_PORTS);
    let own_port = "sh -c 'export NCCL_IB_HCA==rxe$((RANK + 1)); exec RUN allreduce -n 2 -t 20'";
    let script = format!("use_nccl; export NCCL_DEBUG=WARN; ranks {own_port}");
    let failed = hosts.run(&script);
    assert_ne!(failed.ran.status, 0);
    assert_first(&failed.report, "error", "addressing");
    assert_eq!(failed.advice(), "run without n2");
}

#[test]
#[ignore = "two tests of two hosts"]
fn a_wrong_partition_fails_the_test_of_pairs_too() {
    let hosts = Hosts::apart(pintop_lab::Scratch::on("mlx5 adapters=2"), 2);
    let check = hosts.test_of_pairs();
    let status = |index| {
        hosts
            .lab
            .run(&format!("NCCL_IB_PKEY={index} {check}"))
            .status
    };
    assert_eq!([status(0), status(1)], [0, 1]);
}
