//! What `lab/vm/arm.sh` runs, beside the host's tests of `run`.

use pintop_lab::{Scratch, advice::Job};

#[test]
fn an_mpi_job_that_dies_of_memlock_is_diagnosed_down_to_its_line_and_cured() {
    let (lab, job) = (
        Scratch::new(),
        Job {
            site: "ulimit -Sl 131072",
            script: "mpirun -n 2 RUN blocks 40 2048",
        },
    );
    let diagnosis = job.fails_of(&lab, "memlock", "confirmed");
    assert!(diagnosis.stderr.contains("send_blocks (blocks.c:"));
    job.finishes_with_each_remedy(&lab, &diagnosis);
}

#[test]
fn a_stack_goes_on_past_a_signed_return_address() {
    let lab = Scratch::new();
    lab.ok("grep -qw paca /proc/cpuinfo && as pintop run --out out -- signed");
    let report = lab.pintop("report out --json").stdout;
    for function in ["inner", "outer", "main"] {
        assert!(report.contains(&format!("\"function\":\"{function}\"")));
    }
}

#[test]
fn maps_finds_each_region_from_memory_and_with_a_pause() {
    crate::inspect::maps::exact_after_churn("", 3000);
}
