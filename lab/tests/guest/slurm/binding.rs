//! Ranks that Slurm has bound.

use super::Cluster;
use crate::faults::job::assert_first;

/// Slurm binds only on a node whose processors are as its configuration says.
const NODE: &str =
    "start_controller 1 TaskPlugin=task/affinity 'NodeName=n3 Port=7003 CPUs=2 RealMemory=6000'
    on n1 slurmd -N n1; on n3 slurmd -N n3; idle 2";

#[test]
#[ignore = "two jobs that keep a core busy"]
fn two_tasks_on_one_core_get_sruns_flag_while_they_poll() {
    let cluster = Cluster::new(NODE);
    let report_of = |srun: &str| {
        let spin = r#"bash -c "while ((SECONDS < 20)); do :; done""#;
        let job = cluster.submit(
            "run",
            "-w n3 -n 2",
            &format!("{srun} $RUN {spin}; touch $SLURM_JOB_ID"),
        );
        // Asking Slurm all the time would keep the other core busy.
        cluster.ok(&format!("await '[ -e {job} ]'; await_jobs"));
        cluster
            .run(&format!("as pintop report --job {job} --json"))
            .json()
    };
    let slow = report_of("srun --cpu-bind=map_cpu:0,0");
    assert_first(&slow, "warning", "cpu-binding");
    let advice = slow["findings"][0]["remedies"][0]["action"]
        .as_str()
        .unwrap();
    let cured = report_of(advice.strip_suffix(" ...").unwrap());
    assert_eq!(cured["findings"], serde_json::json!([]));
}
