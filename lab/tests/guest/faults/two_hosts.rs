//! Jobs on `node01` and on `n2`, a host with its own name and IP network.

use pintop_lab::Scratch;
use serde_json::json;

use super::job::{Fault, Job, assert_first};

/// `enter` stands in for ssh: it is the one program that the user may run as root.
const SECOND_HOST: &str = r#"
    ip netns add n2; ip link add to-n2 type veth peer name eth0 netns n2
    ip address add 203.0.113.1/24 dev to-n2; ip link set to-n2 up
    ip -n n2 address add 203.0.113.2/24 dev eth0; ip -n n2 link set eth0 up; ip -n n2 link set lo up
    ip -n n2 route add default via 203.0.113.1
    touch uts; unshare --uts=uts hostname n2
    install -m 4750 -g tester "$(command -v nsenter)" enter
    printf '#!/bin/sh\nshift; exec %s --net=/run/netns/n2 --uts=%s -S 4242 -G 4242 sh -c "$*"\n' $PWD/enter $PWD/uts >ssh-n2
    chmod 755 ssh-n2; echo '203.0.113.2 n2' >>/etc/hosts"#;
const REMOVE: &str =
    "umount uts; ip link delete to-n2; ip netns delete n2; sed -i '/^203.0.113.2 /d' /etc/hosts";

const LAUNCHER: &str =
    "mpirun --mca plm_rsh_agent $PWD/ssh-n2 --mca oob_tcp_if_include 203.0.113.0/24";

fn mpi(hosts: &str) -> String {
    format!("as timeout 30 {LAUNCHER} -H {hosts} RUN blocks 20 128 50")
}

#[test]
#[ignore = "replayed"]
fn a_job_that_falls_back_to_tcp_between_hosts_is_told_why() {
    let lab = Scratch::recorded("mlx5 adapters=2");
    let _host = Fault::new(&lab, SECOND_HOST, REMOVE);
    let across = mpi("node01,n2");

    let job = Job::run(&lab, &format!("export UCX_TLS=tcp,self; {across}"));
    assert_first(&job.report, "warning", "tcp-fallback");
    assert!(
        job.ran.status == 0 && !job.used_rdma() && job.ran.stdout.contains("warning[tcp-fallback]")
    );
    assert_eq!(job.advice(), "mpirun ... env -u UCX_TLS ./app");
    Job::is_fine(
        &lab,
        &format!("export UCX_TLS=tcp,self; {}", mpi("node01:2")),
    );

    let _fault = Fault::new(
        &lab,
        "chmod 600 /dev/infiniband/uverbs*",
        "chmod 666 /dev/infiniband/*",
    );
    let job = Job::run(&lab, &format!("unset UCX_TLS; {across}"));
    assert_first(&job.report, "warning", "tcp-fallback");
    assert!(job.ran.stdout.contains("Permission denied"));
    assert!(Job::is_fine(&lab, &format!("{}; unset UCX_TLS; {across}", job.advice())).used_rdma());
}

#[test]
fn a_side_channel_that_nobody_answers() {
    let lab = Scratch::recorded("mlx5 adapters=2");
    let _host = Fault::new(&lab, SECOND_HOST, REMOVE);
    Job::fails_of(&lab, "bootstrap", "as RUN ib_write_bw -d mlx5_0 n2");
}

#[test]
fn through_mpirun_rails_that_are_not_wired_to_each_other_are_no_fault() {
    let lab = Scratch::on("mlx5 adapters=2");
    let _host = Fault::new(&lab, SECOND_HOST, REMOVE);
    let check = format!("as pintop check --json --via \"{LAUNCHER} -H node01,n2\" --pairs");
    let first_rail = || {
        let ran = lab.run(&check);
        assert_eq!(ran.status, 0);
        ran.json()["pairs"]["rails"][0].clone()
    };
    let rail = first_rail();
    assert_eq!(
        [&rail["connected"], &rail["reaches"]],
        [&json!(2), &json!(["mlx5_1:1"])]
    );

    // Both hosts see the same two adapters, so each rail still reaches itself.
    let _wiring = Fault::new(&lab, "firmware mlx5_1 port isolated", "firmware reset");
    let rail = first_rail();
    assert_eq!(
        [&rail["connected"], &rail["apart_from"]],
        [&json!(2), &json!(["mlx5_1:1"])]
    );
}
