//! Answers that fit the screen.

use std::{fs, io::Write, process::Stdio};

use crate::{Job, commands, eventually, stand_in, stderr, stdout};

/// What each of two ranks prints, when both have started and fail one after the other. A setting of
/// its own gives each a collector of its own, as another node would.
fn two_nodes_fail(job: &Job, out: &str) -> [String; 2] {
    let script = format!(
        "touch started-$PMI_RANK; read go; exec {} firmware-limit",
        commands()
    );
    let ranks = ["0", "1"].map(|rank| {
        let setting = format!("--warn-after=6{rank}");
        let mut command = job.pintop(&["run", &setting, "--out", out, "--", "sh", "-c", &script]);
        command.envs([
            ("PMI_RANK", rank),
            ("PMI_SIZE", "2"),
            ("MPI_LOCALNRANKS", "1"),
        ]);
        command.env("LD_PRELOAD", stand_in());
        let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let started = job.0.path().join(format!("started-{rank}"));
        eventually("the rank's start", || fs::remove_file(&started).is_ok());
        child.unwrap()
    });
    ranks.map(|mut rank| {
        rank.stdin.take().unwrap().write_all(b"\n").unwrap();
        stderr(&rank.wait_with_output().unwrap())
    })
}

#[test]
fn of_nodes_with_one_fault_the_first_explains_it_and_the_others_take_a_line() {
    let job = Job::new();
    for _launch in 0..2 {
        let [first, second] = two_nodes_fail(&job, "records");
        assert!(
            first.contains("error[max-qp]") && first.contains("whole job"),
            "{first}"
        );
        assert!(second.starts_with("pintop: error[max-qp]"), "{second}");
        assert_eq!(second.lines().count(), 1, "{second}");
    }
    assert_eq!(job.report()["skipped"], serde_json::json!([]));
}

#[test]
fn nodes_that_cannot_write_the_directory_each_explain_the_fault() {
    let job = Job::new();
    fs::write(job.0.path().join("file"), "").unwrap();
    for said in two_nodes_fail(&job, "file/records") {
        assert!(
            said.contains("error[max-qp]") && said.contains("\n  call "),
            "{said}"
        );
    }
}

#[test]
fn report_without_a_directory_opens_the_newest_records() {
    let job = Job::new();
    let report = || job.pintop(&["report"]).output().unwrap();
    assert!(report().status.code() == Some(2) && stderr(&report()).contains("no records here"));
    for (out, program) in [("b", "true"), ("a", "false"), ("c", "env")] {
        job.pintop(&["run", "--out", out, "--", program])
            .output()
            .unwrap();
        fs::create_dir(job.0.path().join(format!("newer-than-{out}"))).unwrap();
        let output = report();
        assert!(
            stdout(&output).contains(&format!("command    {program}:")),
            "{output:?}"
        );
        assert!(stderr(&output).ends_with(&format!(" in {out}\n")));
    }
}
