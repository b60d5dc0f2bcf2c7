//! NVIDIA's own NCCL on a stand-in GPU, between hosts.

mod faults;
mod plan;
mod remedies;
mod under_torch;

use pintop_lab::Scratch;
use serde_json::json;

use crate::{faults::job::Job, hosts::Hosts};

/// The script of a job that first runs `setting`. PyTorch's users see NCCL's warnings too.
fn job(setting: &str) -> String {
    format!("use_nccl; export NCCL_DEBUG=WARN; {setting}; ranks RUN allreduce -n 2 -t 60")
}

impl Hosts {
    /// The job fails after `setting`, and runs once its first remedy has been added.
    fn is_cured(&self, cause: &str, setting: &str) -> Job {
        let failed = self.fails_of(cause, &job(setting));
        self.lab.ok("grep -v '^pintop: \\|^  ' log >own");
        let cured = self.run(&job(&format!("{setting}; {}", failed.advice())));
        assert_eq!(cured.ran.status, 0, "{}", failed.advice());
        assert!(cured.used_rdma() && !cured.ran.stdout.contains("pintop: error"));
        failed
    }
}

#[test]
fn a_healthy_job_has_no_finding_and_one_that_dies_of_memlock_is_cured() {
    let hosts = Hosts::apart(Scratch::on("mlx5 adapters=2"), 2);
    let healthy = hosts.is_fine(&job(":"));
    assert_eq!(
        healthy.report["network"]["ports"],
        json!(["mlx5_0:1", "mlx5_1:1"])
    );
    let text = hosts.lab.pintop("report out -v").stdout;
    assert!(text.contains("NCCL 2.28.9") && text.contains("NCCL's own thread"));

    let failed = hosts.is_cured("memlock", "ulimit -l 4096");
    assert!(failed.advice().contains("NCCL_BUFFSIZE"));
}
