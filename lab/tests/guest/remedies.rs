//! Each remedy that pintop offers a user makes the job finish, and none is offered that cannot.

use pintop_lab::{Scratch, advice::Job};

fn is_cured(cause: &str, site: &str, script: &str) -> Vec<String> {
    let (lab, job) = (Scratch::new(), Job { site, script });
    let diagnosis = job.fails_of(&lab, cause, "confirmed");
    job.finishes_with_each_remedy(&lab, &diagnosis)
}

fn needs_an_admin(site: &str, script: &str) {
    let diagnosis = Job { site, script }.fails_of(&Scratch::new(), "memlock", "confirmed");
    assert!(diagnosis.remedies("user").is_empty() && !diagnosis.remedies("admin").is_empty());
    assert!(diagnosis.stderr.contains("only ask an admin"));
}

const LOW_SOFT_LIMIT: &str = "ulimit -Sl 64; ulimit -Hl 4096";

#[test]
fn a_soft_memlock_is_raised_to_the_hard_one() {
    is_cured("memlock", LOW_SOFT_LIMIT, "RUN exhaust regions 20 128");
}

#[test]
fn a_script_that_lowers_memlock_loses_that_line() {
    is_cured("memlock", "", "ulimit -l 1024\nRUN exhaust regions 20 128");
}

#[test]
fn a_script_that_raises_memlock_too_little_raises_it_further() {
    let script = "ulimit -l 1024\nRUN exhaust regions 20 128";
    is_cured("memlock", LOW_SOFT_LIMIT, script);
}

#[test]
fn a_script_that_asks_for_all_it_may_have_is_left_alone() {
    needs_an_admin(LOW_SOFT_LIMIT, "ulimit -l 4096\nRUN exhaust regions 40 128");
}

#[test]
fn a_hard_memlock_below_the_need_is_not_offered() {
    needs_an_admin(LOW_SOFT_LIMIT, "RUN exhaust regions 1 8192");
}

#[test]
fn a_soft_limit_on_open_files_is_raised() {
    let site = "ulimit -Sn 40; ulimit -Hn 4096";
    is_cured("nofile", site, "RUN exhaust channels 100");
}

#[test]
fn the_holders_of_a_failure_are_the_ranks_of_the_reports_table() {
    // Rank 1 fails just after rank 0 has registered its last region.
    let job = Job {
        site: "in_cgroup rdma.max 'rxe0 hca_object=40'",
        script: "export PMI_SIZE=2; mkfifo said
            HOLD=1 PMI_RANK=0 RUN exhaust regions 21 >said &
            read -r <said; PMI_RANK=1 RUN exhaust regions 100; kill $!; wait; false",
    };
    let diagnosis = job.fails_of(&Scratch::new(), "rdma-cgroup", "confirmed");
    let ranks = diagnosis.report["processes"].as_array().unwrap();
    assert_eq!(ranks.len(), 2);
    for rank in ranks {
        let holds = format!("rank {} holds {} MRs", rank["rank"], rank["peak_mr_count"]);
        assert!(diagnosis.stderr.contains(&holds), "{holds}");
        assert!(diagnosis.finding().to_string().contains(&holds), "{holds}");
    }
}
