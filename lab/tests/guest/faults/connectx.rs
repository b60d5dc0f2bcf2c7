//! On the modelled ConnectX, under the real mlx5 driver.

use pintop_lab::Scratch;

use super::job::{Fault, Job, MPI, without};

#[test]
#[ignore = "replayed"]
fn a_port_that_is_down_or_has_no_subnet_manager() {
    let lab = Scratch::recorded("mlx5 adapters=2");
    lab.ok("firmware mlx5_0 port down; firmware mlx5_1 port init");
    let job = Job::fails_of(&lab, "link-down", MPI);
    assert!(job.ran.stdout.contains("subnet manager"));
    lab.ok("firmware mlx5_1 port up");
    let job = Job::fails_of(
        &lab,
        "link-down",
        &format!("export UCX_NET_DEVICES=mlx5_0:1; {MPI}"),
    );
    let job = Job::is_fine(&lab, &format!("{}; {MPI}", job.advice()));
    assert_eq!(
        job.report["network"]["ports"],
        serde_json::json!(["mlx5_1:1"])
    );
}

#[test]
#[ignore = "replayed"]
fn a_container_without_the_device_files() {
    let lab = Scratch::recorded("mlx5 adapters=2");
    Job::fails_of(&lab, "device-access", &without("/dev/infiniband", MPI));
}

#[test]
#[ignore = "replayed"]
fn a_failed_transfer_is_known_only_from_the_jobs_output() {
    let lab = Scratch::recorded("mlx5 adapters=2");
    let _fault = Fault::new(&lab, "firmware mlx5_1 port isolated", "firmware reset");
    let job = "as ibv_rc_pingpong -d mlx5_0 -n 5 >/dev/null 2>&1 & await 'ss -ltn | grep -q :18515'
               as RUN ibv_rc_pingpong -d mlx5_1 -n 5 127.0.0.1";
    let job = Job::run(&lab, job);
    assert!(job.ran.status != 0 && job.causes().is_empty());
    assert!(
        lab.pintop("report out --log log")
            .stdout
            .contains("[addressing]")
    );
    let joined = lab.pintop("report out --log log --json").json();
    // Status 12 alone proves nothing.
    let best = &joined["findings"][0];
    assert_eq!(
        [&best["cause"], &best["confidence"]],
        ["addressing", "possible"]
    );
    assert!(best["decide"].as_str().unwrap().contains("--pairs"));
}
