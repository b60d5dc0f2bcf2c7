//! Each kind of hang, on two hosts under Slurm. The ranks poll, so the guest's clock is real.

use pintop_lab::Ran;
use serde_json::{Value, json};

use super::{blocked_in_a_read, gist, line};
use crate::slurm::Cluster;

const START: &str = "start_controller 2; on n1 slurmd -N n1; on n2 slurmd -N n2; idle 2";
const READY: &str = "until [[ -e ready.0 && -e ready.1 ]]; do nap; nap; nap; done";

struct Hosts(Cluster);

impl Drop for Hosts {
    fn drop(&mut self) {
        self.0
            .run("scancel -u tester; await_jobs; sysctl -qw kernel.perf_event_paranoid=3");
    }
}

impl Hosts {
    fn new() -> Self {
        Self(Cluster::new(START))
    }

    /// Ends the job before, and returns the new one's id once the script `ready` has ended.
    fn start(&self, script: &str, ready: &str) -> String {
        self.0.ok("scancel -u tester; await_jobs; rm -f ready.*");
        let job = self.0.submit("bare", "-N2 --mem=2500M", script);
        self.0
            .ok(&ready.replace("OUTPUT", &format!("slurm-{job}.out")));
        job
    }

    fn stuck(&self, job: &str, paranoid: u32) -> Ran {
        let stuck = format!("as pintop stuck --job {job} --timeout 2m --json");
        self.0.run(&format!(
            "sysctl -qw kernel.perf_event_paranoid={paranoid}; {stuck}"
        ))
    }

    fn finds(&self, job: &str, expected: &Value) {
        for paranoid in [2, 4] {
            assert_eq!(gist(&self.stuck(job, paranoid)), *expected, "at {paranoid}");
        }
    }
}

fn reducing(ranks: &[u32]) -> Value {
    json!([ranks, line("REDUCE"), "MPI_Allreduce"])
}

#[test]
#[ignore = "stress"]
fn hangs_of_mpi_are_named_with_their_ranks_and_lines_while_they_poll() {
    let hosts = Hosts::new();
    let barrier = json!([[1], line("BARRIER"), "MPI_Barrier"]);
    let receiving = json!([1, "deadlock", [[[0, 1], line("RECEIVE"), "MPI_Recv"]]]);
    for (how, expected) in [
        (
            "loop",
            json!([
                0,
                "rank-behind",
                [[[1], line("LOOP"), null], reducing(&[0])]
            ]),
        ),
        ("read", blocked_in_a_read()),
        (
            "barrier",
            json!([1, "collective-mismatch", [reducing(&[0]), barrier]]),
        ),
        ("receive", receiving.clone()),
        ("return", json!([0, null, [reducing(&[0, 1])]])),
    ] {
        hosts.finds(
            &hosts.start(&format!("srun --mpi=pmix hanging {how}"), READY),
            &expected,
        );
    }
    let mvapich =
        "source $LAB_CHECKOUT/lab/vm/prelude.sh; use_mpi mvapich; mpiexec -n 2 hanging.mpich";
    hosts.finds(
        &hosts.start(&format!("{mvapich} read"), READY),
        &blocked_in_a_read(),
    );
    hosts.finds(
        &hosts.start(&format!("{mvapich} receive"), READY),
        &receiving,
    );
}

/// Each host gets a Soft-RoCE device, with a cable between them.
const CABLE: &str = r#"
    modprobe -d "$LAB_KERNEL" -a ip6table_filter iptable_filter xt_tcpudp
    ip link add nic1 type veth peer name nic2
    for i in 1 2; do
      sysctl -qw net.ipv6.conf.nic$i.accept_dad=0; ip link set nic$i up; rdma link add roce_n$i type rxe netdev nic$i
    done
    for i in 1 2; do await "grep -q ACTIVE /sys/class/infiniband/roce_n$i/ports/1/state"; done
    chmod 666 /dev/infiniband/*"#;

#[test]
#[ignore = "stress"]
fn a_firewall_that_drops_the_traffic_is_blamed_on_the_network_while_they_poll() {
    let hosts = Hosts::new();
    hosts.0.ok(CABLE);
    // With UCX's own timeout the job fails within 9 s. This one is NCCL's.
    let over_roce = r#"UCX_RC_TIMEOUT=4s srun --mpi=pmix sh -c "UCX_NET_DEVICES=roce_\$SLURMD_NODENAME:1 exec hanging return""#;
    let over_tcp = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_port_min_v4=21000 srun --mpi=pmix hanging return";
    for (script, firewall, rule) in [
        (over_roce, "ip6tables-legacy", "-p udp --dport 4791"),
        (over_tcp, "iptables-legacy", "-p tcp --dport 21000:21100"),
    ] {
        let job = hosts.start(script, READY);
        hosts.0.ok(&format!("{firewall} -A INPUT {rule} -j DROP"));
        let ran = hosts.stuck(&job, 4);
        hosts.0.ok(&format!("{firewall} -F"));
        assert_eq!(gist(&ran), json!([1, "addressing", [reducing(&[0, 1])]]));
        assert_eq!(ran.json()["findings"][0]["confidence"], "likely");
        assert!(ran.stdout.contains(if script == over_tcp {
            "gets no answer"
        } else {
            "have not arrived"
        }));
    }
    hosts
        .0
        .ok("for i in 1 2; do rdma link delete roce_n$i; done; ip link delete nic1");
}

#[test]
#[ignore = "stress"]
fn a_silent_node_is_named_and_stuck_after_speaks_for_both_hosts_while_they_poll() {
    let hosts = Hosts::new();
    let run =
        r#"srun --mpi=pmix pintop run --stuck-after 5s --on-error "touch hook" -- hanging loop"#;
    let job = hosts.start(run, "await 'test -e hook'");
    let said = hosts.0.ok(&format!("cat slurm-{job}.out"));
    assert!(
        said.contains("for rank 1 (likely)") && said.contains(&line("LOOP")),
        "{said}"
    );

    let ran = hosts.0.run(&format!(
        "kill -STOP $(</run/slurm/n2.pid); as pintop stuck --job {job} --json; status=$?
        kill -CONT $(</run/slurm/n2.pid); exit $status"
    ));
    assert_eq!(ran.json()["absent"][0]["hosts"], json!(["n2"]));
    assert_eq!(
        gist(&ran),
        json!([1, "rank-behind", [[[1], null, null], reducing(&[0])]])
    );
}

/// Rank 1 leaves an all-reduce out, and sleeps.
const SKIPS: &str = r#"
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group(sys.argv[1])
tensor = torch.ones(65536).to(sys.argv[2])
dist.all_reduce(tensor); tensor.cpu()
open(f"ready.{dist.get_rank()}", "w").close()
if dist.get_rank() == 1: time.sleep(3000)
dist.all_reduce(tensor); tensor.cpu()
"#;
const LIBRARIES: &str = "source $LAB_CHECKOUT/lab/vm/hosts.sh";

fn torchrun(hosts: &Hosts, before: &str, arguments: &str) -> String {
    std::fs::write(hosts.0.0.path("skips.py"), SKIPS).unwrap();
    let torchrun = "torchrun --nnodes 2 --node-rank \\$SLURM_NODEID --master-addr 192.0.2.1";
    let script =
        format!(r#"{LIBRARIES}; {before}; srun sh -c "exec {torchrun} skips.py {arguments}""#);
    let ready =
        "until [[ -e ready.0 && -e ready.1 || ! $(squeue -h) ]]; do sleep 5; done; cat OUTPUT";
    hosts.start(&script, ready)
}

#[test]
#[ignore = "stress"]
fn a_worker_of_torchrun_that_skips_a_collective_is_named_while_they_poll() {
    let hosts = Hosts::new();
    let job = torchrun(&hosts, "use_torch cpu", "gloo cpu");
    let groups = json!([
        [[1], "skips.py:7", "clock_nanosleep"],
        [[0], "skips.py:8", "all_reduce"]
    ]);
    hosts.finds(&job, &json!([1, "rank-behind", groups]));
}

#[test]
#[ignore = "stress"]
fn nccl_says_which_rank_has_skipped_a_collective_while_they_poll() {
    let hosts = Hosts::new();
    hosts.0.ok(&format!("{LIBRARIES}; use_nccl"));
    // The older one answers only in text.
    for version in ["2.28.9", "2.27.7"] {
        let rank = r#"RANK=\$SLURM_PROCID LOCAL_RANK=0 WORLD_SIZE=2 ID_FILE=id.\$SLURM_JOB_ID"#;
        let script = format!(
            r#"{LIBRARIES}; use_nccl {version}; srun sh -c "{rank} exec allreduce -f skip -s 3000""#
        );
        let job = hosts.start(&script, "await 'grep -qs sums OUTPUT'");
        let ran = hosts.stuck(&job, 4);
        let (found, evidence) = (
            gist(&ran),
            ran.json()["findings"][0]["evidence"].to_string(),
        );
        assert_eq!(
            json!([found[0], found[1], found[2][0][0]]),
            json!([1, "rank-behind", [1]])
        );
        assert!(
            evidence.contains("rank 1 launched 4 AllReduce")
                && evidence.contains("wait_for (allreduce.c")
        );
    }
    hosts.0.ok("rm /dev/nvidiactl");
}

#[test]
#[ignore = "stress"]
fn so_does_nccl_for_a_worker_of_torchrun_while_they_poll() {
    let hosts = Hosts::new();
    hosts.0.ok(&format!("{LIBRARIES}; use_nccl"));
    let job = torchrun(
        &hosts,
        "use_nccl; use_torch cuda; export LD_PRELOAD=libcuda.so.1",
        "nccl cuda",
    );
    let found = gist(&hosts.stuck(&job, 4));
    hosts.0.ok("rm /dev/nvidiactl");
    let (late, waiting) = (&found[2][0], &found[2][1]);
    assert_eq!(
        json!([found[0], found[1], late[0], late[1], waiting[1]]),
        json!([1, "rank-behind", [1], "skips.py:7", "skips.py:8"])
    );
}
