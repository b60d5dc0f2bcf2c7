//! The tables of a ConnectX-3, which its real driver fills. Two processes keep buffers in UCX's
//! registration cache, as the ranks of a long job do.

use pintop_lab::{
    Scratch,
    advice::{Diagnosis, Job},
};

/// The job also notes when it is first warned.
fn two_ranks(buffers: &str) -> String {
    let warning = "--warn-after 6 --on-warning 'echo $(date +%s.%N) $PINTOP_CAUSE >>warned'";
    // With fork protection, so many separate buffers would use up the mappings first.
    format!("UCX_IB_FORK_INIT=n mpirun -n 2 pintop run --out out {warning} -- cached {buffers}")
}

fn was_warned_in_the_first_quarter(lab: &Scratch, diagnosis: &Diagnosis) {
    let warnings = lab.read("warned");
    let (time, cause) = warnings.lines().next().unwrap().split_once(' ').unwrap();
    let started = diagnosis.report["started"].as_f64().unwrap();
    let life = diagnosis.report["first_failure"]["time"].as_f64().unwrap() - started;
    let warned = time.parse::<f64>().unwrap() - started;
    println!("warned after {warned:.0} s of {life:.0} s");
    assert_eq!(diagnosis.finding()["cause"], cause);
    assert!(warned < life / 4.0);
}

fn fills_the_translation_table(lab: Scratch, buffers: &str) {
    let job = Job {
        site: "",
        script: &two_ranks(buffers),
    };
    let diagnosis = job.fails_of(&lab, "mtt", "likely");
    was_warned_in_the_first_quarter(&lab, &diagnosis);
    assert!(diagnosis.stderr.contains("of 4,194,304 entries"));
    assert!(diagnosis.stderr.contains("send_from (cached.c:"));
    job.finishes_with_each_remedy(&lab, &diagnosis);

    let option = diagnosis.remedies("admin")[0]["action"].as_str().unwrap();
    let parameters = option.strip_prefix("options mlx4_core ").unwrap();
    lab.ok(&format!("use_adapters mlx4 {parameters}"));
    assert_eq!(job.run(&lab).status, 0, "`{option}` did not help");
}

#[test]
fn the_real_driver_refuses_a_region_once_its_translation_table_is_full() {
    let job = Job {
        site: "",
        script: "UCX_IB_FORK_INIT=n RUN cached 1200 8196",
    };
    let diagnosis = job.fails_of(&Scratch::on("mlx4"), "mtt", "likely");
    assert!(diagnosis.stderr.contains("of 4,194,304 entries"));
}

#[test]
#[ignore = "replayed"]
fn large_buffers_fill_the_translation_table() {
    // 2,049 pages take 4,096 entries, so a remedy that ignores the rounding fails.
    fills_the_translation_table(Scratch::recorded("mlx4"), "600 8196 70000");
}

#[test]
#[ignore = "registers 500,000 regions"]
fn small_buffers_fill_the_translation_table() {
    fills_the_translation_table(Scratch::on("mlx4"), "80000 128 1000");
}

#[test]
#[ignore = "registers a million regions"]
fn small_buffers_fill_the_table_of_regions() {
    // The translation table of a node with 64 GiB of RAM.
    let lab = Scratch::on("mlx4 log_mtts_per_seg=6");
    let job = Job {
        site: "",
        script: &two_ranks("280000 128"),
    };
    let diagnosis = job.fails_of(&lab, "max-mr", "confirmed");
    was_warned_in_the_first_quarter(&lab, &diagnosis);
    assert_eq!(lab.firmware("peak")["mlx4_0"]["mr"], 524_272);
    for part in ["of 524,272 on the device", "rank 0 holds", "rank 1 holds"] {
        assert!(diagnosis.stderr.contains(part), "{part}");
    }
    assert!(!diagnosis.stderr.contains("no longer holds"));
    job.finishes_with_each_remedy(&lab, &diagnosis);
}

#[test]
#[ignore = "makes 260,000 queue pairs"]
fn queue_pairs_fill_their_table() {
    let job = Job {
        site: "",
        script: "RUN exhaust qps 300000",
    };
    let diagnosis = job.fails_of(&Scratch::on("mlx4"), "max-qp", "confirmed");
    assert!(diagnosis.stderr.contains("of 163,768"));
}
