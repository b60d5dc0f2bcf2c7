//! torchrun with Gloo on two hosts, where it takes a cgroup or Slurm. `lab/tests/torchrun.rs` has the rest.

use pintop_lab::Scratch;
use serde_json::json;

use crate::{faults::job::assert_first, hosts::Hosts};

const TRAIN: &str = "$LAB_CHECKOUT/lab/torch/train.py";

#[test]
#[ignore = "replayed"]
fn the_worker_that_is_oom_killed_is_named_first() {
    let hosts = Hosts::apart(Scratch::recorded("rxe"), 2);
    let job = hosts.run(&format!(
        "use_torch cpu; in_cgroup memory.max 2G
        on_hosts RUN torchrun --nnodes 2 --master-addr n1 {TRAIN} --loaders 1 --fault memory"
    ));
    assert_first(&job.report, "error", "host-oom");
    let first = &job.report["first_to_fail"];
    assert_eq!([&first["rank"], &first["host"]], [&json!(1), &json!("n2")]);
    let said = &job.ran.stdout;
    assert!(
        said.contains("pintop: error[host-oom]") && said.contains("rank 1 was killed by SIGKILL")
    );
}
