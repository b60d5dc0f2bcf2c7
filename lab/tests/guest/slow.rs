//! Jobs that finish, but slowly.

use pintop_lab::Scratch;

use crate::{
    faults::job::{Fault, Job, assert_first},
    hosts::Hosts,
};

#[test]
#[ignore = "replayed"]
fn two_ranks_on_one_core_are_named_but_not_too_many_for_the_node_while_they_poll() {
    let lab = Scratch::recorded("rxe");
    let spin = |options: &str| {
        format!("as mpirun {options} RUN bash -c 'while ((SECONDS < 9)); do :; done'")
    };
    let slow = Job::run(&lab, &spin("-n 2 --cpu-list 0 --bind-to cpu-list"));
    assert_first(&slow.report, "warning", "cpu-binding");
    let said = &slow.ran.stdout;
    assert!(said.contains("CPU 0, with rank ") && said.contains("idle       CPU 1"));
    assert_eq!(said.matches("pintop: warning").count(), 1);
    assert_eq!(slow.advice(), "mpirun --bind-to none ...");
    Job::is_fine(&lab, &spin("-n 2 --bind-to none"));
    let with_a_quota = format!(
        "in_cgroup cpu.max '30000 100000'; {}",
        spin("-n 1 --bind-to core")
    );
    Job::is_fine(&lab, &with_a_quota);
    Job::is_fine(&lab, &spin("-n 4 --bind-to core:overload-allowed"));
}

/// n1 has rxe1 and n2 has rxe2, on the two ends of a cable.
const CABLE: &str = r#"
    ip link add va type veth peer name vb; sysctl -qw net.ipv6.conf.v{a,b}.accept_dad=0
    ip link set va up; ip link set vb up; modprobe -d "$LAB_KERNEL" sch_netem
    await '[[ $(ip -6 address | grep -A1 -E " v[ab]@" | grep -c fe80) == 2 ]]'
    rdma link add rxe1 type rxe netdev va; rdma link add rxe2 type rxe netdev vb; chmod 666 /dev/infiniband/*"#;

#[test]
#[ignore = "replayed"]
fn a_host_that_drops_one_packet_in_a_hundred_is_named() {
    let hosts = Hosts::on_soft_roce();
    let _cable = Fault::new(&hosts.lab, CABLE, crate::faults::soft_roce::REMOVE_PORTS);
    // By default NCCL waits 4 s for each lost packet that no other follows, and polls meanwhile.
    let job = "use_nccl; ranks sh -c 'export NCCL_IB_TIMEOUT=13 NCCL_IB_HCA==rxe$((RANK + 1)); exec RUN allreduce -n 25 -p 200'";
    hosts.is_fine(job);
    assert!(
        hosts
            .lab
            .pintop("report out -v")
            .stdout
            .contains("rxe2:1 on n2")
    );

    let slow = hosts.run(&format!("tc qdisc add dev vb root netem loss 1%; {job}"));
    assert_first(&slow.report, "warning", "packet-loss");
    assert!(slow.ran.status == 0 && slow.ran.stdout.contains("warning[packet-loss]"));
    // With only two hosts, the counters show the direction but not which end is at fault.
    assert!(
        slow.ran
            .stdout
            .contains("packets that port 1 of rxe2 on n2 sent were lost")
    );
    assert_eq!(slow.advice(), "run without n[1-2]");
}

#[test]
#[ignore = "replayed"]
fn nccl_without_gpudirect_is_told_why() {
    let hosts = Hosts::on_connectx(2);
    let job = |setting: &str| format!("use_nccl; {setting}; ranks RUN allreduce -n 2 -k 4 -p 1000");
    for (setting, advice) in [
        ("export NCCL_NET_GDR_LEVEL=LOC", "unset NCCL_NET_GDR_LEVEL"),
        ("unset NCCL_NET_GDR_LEVEL", "export NCCL_NET_GDR_LEVEL=SYS"),
    ] {
        let slow = hosts.run(&job(setting));
        assert_first(&slow.report, "warning", "gpudirect-off");
        assert_eq!(slow.advice(), advice);
    }
    hosts.is_fine(&job("export NCCL_NET_GDR_LEVEL=SYS"));
}

#[test]
#[ignore = "twenty jobs"]
fn ten_healthy_runs_of_lammps_and_of_nccl_get_no_warning_on_a_busy_node() {
    let hosts = Hosts::on_soft_roce();
    let busy = "bash -c 'while :; do for ((i = 0; i < 500; i++)); do :; done; read -rt 0.1 <>/run/lab/silent; done' &";
    hosts.lab.ok(busy);
    for _ in 0..10 {
        hosts.is_fine("use_nccl; ranks RUN allreduce -n 12 -k 32 -p 400");
        let melt = "lmp -log none -screen none -in $LAB_CHECKOUT/lab/programs/melt.lammps";
        Job::is_fine(&hosts.lab, &format!("as $IDLY mpirun -n 2 RUN {melt}"));
    }
}

#[test]
#[ignore = "replayed"]
fn a_ports_throughput_is_shown_beside_its_line_rate() {
    let hosts = Hosts::on_connectx(2);
    let job = hosts.is_fine("use_nccl; ranks RUN allreduce -n 30 -k 64 -p 200");
    let ports = job.report["network"]["port_activity"].as_array().unwrap();
    assert_eq!(ports.len(), 2);
    for port in ports {
        // A rank sends its 64 KiB in each round, and the readings miss the first and the last rounds.
        let rounds = port["sent_bytes"].as_u64().unwrap() >> 16;
        assert!(
            (10..=31).contains(&rounds) && port["gbit_per_second"] == 100.0,
            "{port}"
        );
    }
    assert!(
        hosts
            .lab
            .pintop("report out")
            .stdout
            .contains("<1% of its 100 Gb/s (mlx5_")
    );
}
