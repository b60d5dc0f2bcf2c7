//! The advice that takes another job or another network than the usual.

use pintop_lab::Scratch;
use serde_json::Value;

use super::job;
use crate::{faults::job::Fault, hosts::Hosts};

/// The first remedy for that cause which names the variable.
fn remedy<'a>(answer: &'a Value, cause: &str, variable: &str) -> &'a str {
    let mut findings = answer["findings"].as_array().unwrap().iter();
    let finding = findings.find(|it| it["cause"] == cause).expect(cause);
    let remedies = finding["remedies"].as_array().unwrap().iter();
    let mut actions = remedies.map(|it| it["action"].as_str().unwrap());
    actions.find(|it| it.contains(variable)).expect(variable)
}

#[test]
#[ignore = "replayed"]
fn each_way_to_need_fewer_queue_pairs_cures_the_job_that_it_is_for() {
    let hosts = Hosts::on_connectx(2);
    let _quota = Fault::new(&hosts.lab, "firmware set qp=+14", "firmware reset");
    for (setting, arguments, variable) in [
        (":", "-c 3", "NCCL_COMM_SPLIT_SHARE_RESOURCES"),
        (
            "export NCCL_NCHANNELS_PER_NET_PEER=8 NCCL_MIN_P2P_NCHANNELS=8",
            "-x",
            "NCCL_NCHANNELS_PER_NET_PEER",
        ),
        ("export NCCL_MIN_NCHANNELS=8", "", "NCCL_MIN_NCHANNELS"),
    ] {
        let script = |advice| format!("{} -k 4 {arguments}", job(&format!("{setting}; {advice}")));
        let failed = hosts.fails_of("max-qp", &script(":"));
        assert!(!failed.ran.stdout.contains("no call stack"));
        hosts.is_fine(&script(remedy(&failed.report, "max-qp", variable)));
    }
}

#[test]
#[ignore = "replayed"]
fn a_refused_dma_buf_is_each_ranks_own_failure_and_is_done_without() {
    let hosts = Hosts::on_connectx(2);
    let failed = hosts.is_cured("gpu-memory", "export STANDIN_GPUDIRECT=dma-buf");
    assert_eq!(failed.advice(), "export NCCL_DMABUF_ENABLE=0");
    assert_eq!(failed.causes(), ["gpu-memory"]);
}

#[test]
#[ignore = "replayed"]
fn an_interface_that_leads_nowhere_is_passed_over() {
    let hosts = Hosts::on_connectx(2);
    // NCCL prefers a name that begins with `ib`.
    hosts.lab.ok("for i in 1 2; do
        ip -n n$i link add ib0 up type veth peer unplugged; ip -n n$i link set unplugged up
        ip -n n$i address add 10.9.$i.1/24 dev ib0
    done");
    // Rank 0 waits for ever.
    let script = |advice| job(advice).replace("RUN", "timeout 20 RUN");
    let failed = hosts.fails_of("bootstrap", &script(":"));
    assert_eq!(failed.advice(), "export NCCL_SOCKET_IFNAME=eth0");
    assert!(hosts.is_fine(&script(failed.advice())).used_rdma());
}

#[test]
#[ignore = "replayed"]
fn a_ring_that_crosses_rails_which_are_apart_is_kept_on_one() {
    let hosts = Hosts::apart(Scratch::recorded("mlx5 adapters=4"), 2);
    let apart = "firmware mlx5_2 set pkey=0x8002; firmware mlx5_3 set pkey=0x8002";
    let _rails = Fault::new(&hosts.lab, apart, "firmware reset");
    let script = |advice| {
        let setting =
            format!("pair_gpus_with_adapters; export PER_HOST=2 NCCL_CROSS_NIC=1; {advice}");
        format!("{} -k 4 -t 5", job(&setting))
    };
    assert_ne!(hosts.run(&script(":")).ran.status, 0);
    // Status 12 alone proves nothing, so the report sends the user to the test of pairs.
    let report = hosts.lab.pintop("report out --log log --json").json();
    let best = &report["findings"][0];
    assert_eq!(
        [&best["cause"], &best["confidence"]],
        ["addressing", "possible"]
    );
    assert!(best["decide"].as_str().unwrap().contains("--pairs"));
    let checked = hosts
        .lab
        .run(&format!(
            "NCCL_CROSS_NIC=1 {} --json",
            hosts.test_of_pairs()
        ))
        .json();
    let advice = remedy(&checked, "addressing", "NCCL_CROSS_NIC");
    assert_eq!(advice, best["remedies"][0]["action"]);
    hosts.is_fine(&script(advice));
}
