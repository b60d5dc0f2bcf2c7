//! One hang on two hosts, while it lasts and the morning after.

use super::{blocked_in_a_read, gist};
use crate::slurm::Cluster;

fn is_named_before_and_after_its_time_limit(mode: &str) {
    let cluster = Cluster::new("start_site");
    let job = cluster.submit(mode, "-N2 -t 10", "srun --mpi=pmix $RUN hanging read");
    cluster.ok("await 'test -e ready.0 -a -e ready.1'");
    let live = cluster.run(&format!("as pintop stuck --job {job} --for 3s --json"));
    assert_eq!(gist(&live), blocked_in_a_read());
    assert_eq!(live.json()["groups"][0]["hosts"], "n2");

    cluster.ok(&format!(
        "scontrol update job={job} EndTime=now+1; await_jobs"
    ));
    let report = cluster.run(&format!(
        "as pintop report --job {job} >&2; as pintop report --job {job} --json"
    ));
    assert_eq!(gist(&report), blocked_in_a_read());
    assert!(!report.stderr.contains("gdb -p"), "the ranks are gone");
    assert_eq!(report.json()["scheduler_state"], "time-limit");
}

#[test]
fn a_late_rank_is_named_before_and_after_the_time_limit_at_a_site() {
    is_named_before_and_after_its_time_limit("site");
}

#[test]
#[ignore = "stress"]
fn and_so_it_is_under_run() {
    is_named_before_and_after_its_time_limit("run");
}
