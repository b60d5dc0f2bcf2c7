//! A job of several steps.

use pintop_core::evidence::Ending;

use crate::site::{Rank, Site};

fn steps() -> [Rank; 3] {
    [
        Rank::out_of_cgroup(0, "a").in_step(0, "solver"),
        Rank::ended(0, "a", Ending::Exit(1), 1.0).in_step(1, "plot"),
        Rank::finished(0, "a").in_step(2, "hostname"),
    ]
}

#[test]
fn a_later_step_that_finishes_does_not_hide_one_that_failed() {
    let site = Site::of(steps());
    let directory = site.job("1").display().to_string();
    let brief = site.pintop(&format!("report {directory} --brief"));
    assert!(
        brief.status == 1
            && brief
                .text
                .contains("solver (run 1 of 3): error[rdma-cgroup]")
    );
    assert_eq!(site.json("report --job 1")["run"], 1);
    let last = site.pintop(&format!("report {directory}"));
    assert!(last.status == 0 && last.text.contains("run 3 of 3; runs 1-2 did not finish"));
    let job = &site.json("jobs")["jobs"][0];
    assert_eq!([&job["command"], &job["cause"]], ["solver", "rdma-cgroup"]);
}

#[test]
fn outside_a_scheduler_a_failure_counts_until_its_program_is_run_again() {
    for (next, status) in [("hostname", 1), ("solver", 0)] {
        let mut steps = [
            Rank::out_of_cgroup(0, "a").in_step(0, "solver"),
            Rank::finished(0, "a").in_step(1, next),
        ];
        steps
            .iter_mut()
            .for_each(|it| it.0.header.identity.job = None);
        let site = Site::of(steps);
        let said = site.pintop(&format!("report {} --brief", site.job("1").display()));
        assert_eq!(said.status, status);
    }
}

#[test]
fn a_rank_whose_exit_nobody_saw_has_neither_finished_nor_been_killed() {
    let mut rank = Rank::finished(0, "a");
    (rank.0.header.ending, rank.0.header.ended_unseen) = (None, true);
    let site = Site::of([rank]);
    assert_eq!(site.json("report --job 1")["state"], "ended");
    assert_eq!(site.json("jobs")["jobs"][0]["state"], "ended");
}
