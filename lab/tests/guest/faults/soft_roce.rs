//! On Soft-RoCE, in one host.

use pintop_lab::Scratch;

use super::job::{Fault, Job, MPI, PROVIDERS, assert_first, without};

const LINK_UP: &str =
    "ip link set eth0 up; await 'ip -6 address show eth0 -tentative | grep -q fe80'";

/// `rxe1`, on a network of its own.
fn second_rail(lab: &Scratch) -> Fault<'_> {
    let add =
        "ip link add eth1 type dummy; ip address add 198.51.100.1/24 dev eth1; ip link set eth1 up
               rdma link add rxe1 type rxe netdev eth1; chmod 666 /dev/infiniband/*";
    Fault::new(
        lab,
        add,
        "rdma link delete rxe1; ip link delete eth1; ip link set eth0 arp off",
    )
}

#[test]
#[ignore = "replayed"]
fn a_dead_port_is_the_cause_only_of_a_job_that_needs_it() {
    let lab = Scratch::recorded("rxe");
    let _rail = second_rail(&lab);
    lab.ok("ip link set eth1 down");
    assert!(Job::is_fine(&lab, MPI).used_rdma());
    let needs_it = "export UCX_NET_DEVICES=rxe1:1";
    let job = Job::fails_of(&lab, "link-down", &format!("{needs_it}; {MPI}"));
    assert_eq!(job.advice(), "export UCX_NET_DEVICES=rxe0:1");
    Job::fails_of(&lab, "link-down", "as RUN ib_write_bw -d rxe1");
}

#[test]
#[ignore = "replayed"]
fn a_link_that_is_lost_under_a_job() {
    let lab = Scratch::recorded("rxe");
    let _fault = Fault::new(&lab, "true", LINK_UP);
    let job = "as env UCX_RC_TIMEOUT=50ms UCX_RC_RETRY_COUNT=3 timeout 15 mpirun -n 2 RUN blocks 50 32 100 &
               await 'rdma resource | grep -qE \" mr [2-9][0-9] \"'
               ip link set eth0 down; wait $!";
    Job::fails_of(&lab, "link-down", job);
}

#[test]
#[ignore = "replayed"]
fn a_gid_index_that_the_port_lacks() {
    let lab = Scratch::recorded("rxe");
    // UCX 1.13 stalls on Soft-RoCE's IPv4 address, which is the one to advise.
    let mpi = "use_mpi openmpi5; as timeout 30 mpirun -n 2 RUN blocks.openmpi5 2 32";
    let job = Job::fails_of(
        &lab,
        "addressing",
        &format!("export UCX_IB_GID_INDEX=7; {mpi}"),
    );
    Job::is_fine(&lab, &format!("{}; {mpi}", job.advice()));
    let perftest =
        "as ib_write_bw -d rxe0 -x 0 -n 5 >/dev/null 2>&1 & await 'ss -ltn | grep -q :18515'
                    as RUN ib_write_bw -d rxe0 -x 7 -n 5 127.0.0.1";
    Job::fails_of(&lab, "addressing", perftest);
}

#[test]
fn a_device_name_from_another_cluster() {
    let lab = Scratch::recorded("rxe");
    let job = Job::fails_of(
        &lab,
        "no-device",
        &format!("export UCX_NET_DEVICES=mlx5_0:1; {MPI}"),
    );
    Job::is_fine(&lab, &format!("{}; {MPI}", job.advice()));
}

#[test]
#[ignore = "replayed"]
fn ranks_on_two_rails_with_no_route_between_them() {
    let lab = Scratch::recorded("rxe");
    let _rail = second_rail(&lab);
    let job = "ip link set eth0 arp on; ip link set eth1 arp on
               as timeout 30 mpirun -n 1 env UCX_NET_DEVICES=rxe0:1 RUN blocks 2 32 : \
                                     -n 1 env UCX_NET_DEVICES=rxe1:1 RUN blocks 2 32";
    let job = Job::fails_of(&lab, "addressing", job);
    assert_eq!(job.report["first_failure"]["call"], "ibv_create_ah");
    assert_ne!(job.report["network"]["used_rdma"], true);
}

#[test]
#[ignore = "replayed"]
fn a_device_file_that_the_user_may_not_open() {
    let lab = Scratch::recorded("rxe");
    let _fault = Fault::new(
        &lab,
        "chmod 600 /dev/infiniband/uverbs*",
        "chmod 666 /dev/infiniband/*",
    );
    Job::fails_of(&lab, "device-access", "as RUN ib_write_bw -d rxe0");
    let job = Job::fails_of(&lab, "device-access", MPI);
    Job::is_fine(&lab, &format!("{}; as RUN exhaust regions 1", job.advice()));
}

#[test]
#[ignore = "replayed"]
fn a_container_without_the_device_files_or_without_the_provider() {
    let lab = Scratch::recorded("rxe");
    for (directory, cause) in [
        ("/dev/infiniband", "device-access"),
        (PROVIDERS, "provider"),
    ] {
        for job in [MPI, "as RUN ib_write_bw -d rxe0"] {
            Job::fails_of(&lab, cause, &without(directory, job));
        }
    }
}

#[test]
#[ignore = "replayed"]
fn a_program_that_fails_by_itself_gets_no_cause_even_beside_a_dead_port() {
    let lab = Scratch::recorded("rxe");
    let _rail = second_rail(&lab);
    let crash = "ip link set eth1 down; as timeout 30 mpirun -n 2 RUN exchange all never &
                 await '[[ $(grep -c ^pid log) == 2 ]]'
                 kill -SEGV $(grep -m 1 -o '^pid [0-9]*' log | cut -c 5-); wait $!";
    let job = Job::run(&lab, crash);
    assert!(job.causes().is_empty() && !job.ran.stdout.contains("in use"));
    assert_eq!(job.report["silent_death"]["ending"]["signal"], 11);
    assert_eq!(job.report["first_to_fail"]["echoes"][0]["count"], 1);
    assert!(Job::run(&lab, "as RUN sh -c 'exit 3'").causes().is_empty());
}

/// rxe1 gets an MTU of 4096, and rxe2 one of 1024.
pub const UNEQUAL_PORTS: &str = "ip link add va type veth peer name vb; ip link set va mtu 9000 up; ip link set vb up
               await '[[ $(ip -6 address show -tentative | grep -A1 -E \" v[ab]@\" | grep -c fe80) == 2 ]]'
               rdma link add rxe1 type rxe netdev va; rdma link add rxe2 type rxe netdev vb; chmod 666 /dev/infiniband/*";
pub const REMOVE_PORTS: &str = "rdma link delete rxe1; rdma link delete rxe2; ip link delete va";

#[test]
#[ignore = "replayed"]
fn ranks_that_connect_with_different_mtus() {
    let lab = Scratch::recorded("rxe");
    let _fault = Fault::new(&lab, UNEQUAL_PORTS, REMOVE_PORTS);
    let pair = |mtu: u32| {
        format!(
            "export PMI_SIZE=2; run='timeout 10 RUN ibv_rc_pingpong -g 0 -s 16384 -n 5'
             PMI_RANK=0 as $run -d rxe2 -m 1024 & await 'ss -ltn | grep -q :18515'
             PMI_RANK=1 as $run -d rxe1 -m {mtu} 127.0.0.1 && wait $! || ! pkill -P $(pgrep -nx timeout)"
        )
    };
    let job = Job::run(&lab, &pair(4096));
    assert_first(&job.report, "error", "addressing");
    assert!(job.ran.stdout.contains("error[addressing]"));
    Job::is_fine(&lab, &pair(1024));
}

#[test]
fn of_two_ranks_the_second_is_only_an_echo_if_one_is_killed_while_they_poll() {
    let lab = Scratch::recorded("rxe");
    let pair = "export PMI_SIZE=2; run='RUN ibv_rc_pingpong -g 0 -n 100000000'
        PMI_RANK=0 as $run & await 'ss -ltn | grep -q :18515'
        PMI_RANK=1 as $run 127.0.0.1 & client=$!
        await '[[ $(rdma resource show qp | grep -c \"type RC state RTS\") == 2 ]]'
        kill -KILL $(pgrep -ox ibv_rc_pingpong); await 'grep -q SIGKILL log'
        pkill -ABRT -x ibv_rc_pingpong; wait $client";
    let job = Job::run(&lab, pair);
    assert_first(&job.report, "error", "peer-died");
    assert_eq!(job.report["first_to_fail"]["rank"], 0);
}
