//! Records, and what `report` makes of them.

use std::fs;

use pintop_record::NodeRecord;
use serde_json::json;

use crate::{Job, commands, stderr, stdout};

fn launch(job: &Job, ranks: &[u32], size: u32, program: &[&str]) {
    for rank in ranks {
        let mut command = job.run_on_stand_in(program);
        command
            .env("PMI_RANK", rank.to_string())
            .env("PMI_SIZE", size.to_string())
            .env("MY_TOKEN", "hunter2")
            .output()
            .unwrap();
    }
}

#[test]
fn a_second_run_neither_overwrites_the_first_nor_mixes_with_it() {
    let job = Job::new();
    launch(&job, &[0, 1, 2], 3, &[&commands(), "firmware-limit"]);
    launch(&job, &[0, 2], 3, &[&commands(), "hold", "2"]);
    let report = job.report();
    assert_eq!(
        (&report["run"], &report["state"], &report["missing_ranks"]),
        (&json!(2), &json!("finished"), &json!([1]))
    );
    let first = job
        .pintop(&["report", "records", "--run", "1", "--brief"])
        .output()
        .unwrap();
    assert_eq!(
        (first.status.code(), stdout(&first).lines().count()),
        (Some(1), 1)
    );
    assert!(stdout(&first).contains("error[max-qp]"), "{first:?}");
    assert_eq!(
        job.pintop(&["report", "records", "--run", "3"])
            .output()
            .unwrap()
            .status
            .code(),
        Some(2)
    );
}

#[test]
fn a_command_that_cannot_start_is_a_run_of_its_own() {
    let job = Job::new();
    launch(&job, &[0], 1, &[&commands(), "hold", "2"]);
    launch(&job, &[0], 1, &["./misspelt"]);
    let output = job
        .pintop(&["report", "records", "--brief"])
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1) && stdout(&output).contains("exited with status 127"),
        "{output:?}"
    );
}

#[test]
fn the_default_directory_is_named_after_the_job_whatever_its_id_holds() {
    let job = Job::new();
    job.pintop(&["run", "--", "true"])
        .env("PBS_JOBID", "../12[3].head")
        .output()
        .unwrap();
    assert!(job.0.path().join("pintop-..-12-3-.head").is_dir());
}

#[test]
fn a_record_holds_no_arguments_or_foreign_variables_and_opens_when_cut_off_anywhere() {
    let job = Job::new();
    launch(
        &job,
        &[0],
        1,
        &[&commands(), "firmware-limit", "0", "hunter2"],
    );
    let text = fs::read_to_string(&job.record_files()[0]).unwrap();
    assert!(!text.contains("hunter2"));
    let whole = NodeRecord::parse(&text).unwrap();
    let ends: Vec<usize> = text.match_indices('\n').map(|(end, _)| end).collect();
    for cut in (0..text.len() - 1).step_by(61).chain(
        ends[..ends.len() - 1]
            .iter()
            .flat_map(|end| [end - 1, *end, end + 1]),
    ) {
        match NodeRecord::parse(&text[..cut]) {
            Ok(part) => {
                assert!(
                    part.ranks.iter().all(|rank| rank.is_cut_off)
                        && (cut < ends[2] || part.ranks[0].incidents == whole.ranks[0].incidents),
                    "{cut}"
                )
            }
            Err(_) => assert!(cut < ends[1], "{cut}"),
        }
    }
    assert_eq!(
        NodeRecord::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(),
        whole
    );
}

#[test]
fn damaged_cut_off_foreign_and_newer_files_are_named_and_the_rest_is_reported() {
    let job = Job::new();
    launch(&job, &[0, 1, 2, 3], 4, &[&commands(), "hold", "2"]);
    let changes: [fn(String) -> String; 3] = [
        |text| text.replace("\"version\":2", "\"version\":99"),
        |text| text.replace("\"peaks\":", "\"peaks\"#"),
        |text| text[..text.find("\n{\"points\"").unwrap() + 3].into(),
    ];
    for (file, change) in job.record_files().iter().zip(changes) {
        fs::write(file, change(fs::read_to_string(file).unwrap())).unwrap();
    }
    fs::write(job.records().join("core"), b"\x7fELF\xff").unwrap();
    let whole = fs::read_to_string(&job.record_files()[3]).unwrap();
    let first_line = whole.split_inclusive('\n').next().unwrap();
    fs::write(job.records().join("only-its-header"), first_line).unwrap();
    let report = job.report();
    let reasons: String = report["skipped"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["reason"].to_string())
        .collect();
    for reason in [
        "format version 99",
        "line 3 is damaged",
        "its whole lines were used",
        "not a pintop record",
        "cut off before its first rank",
    ] {
        assert!(reasons.contains(reason), "{reasons}");
    }
    assert_eq!(report["processes"].as_array().unwrap().len(), 2);
}

#[test]
fn a_directory_without_records_is_an_error_that_says_so() {
    let output = Job::new().pintop(&["report", "."]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("has no record of `pintop run`"));
}

#[test]
fn a_hostile_command_name_cannot_drive_the_terminal() {
    let job = Job::new();
    std::os::unix::fs::symlink(commands(), job.0.path().join("a\x1b]0;x\x07")).unwrap();
    job.run_on_stand_in(&["./a\x1b]0;x\x07", "firmware-limit"])
        .output()
        .unwrap();
    let text = stdout(
        &job.pintop(&["report", "records"])
            .env("CLICOLOR_FORCE", "1")
            .output()
            .unwrap(),
    );
    assert!(
        text.contains("a\\u{1b}]0;x") && !text.contains("\x1b]") && !text.contains('\x07'),
        "{text}"
    );
}

#[test]
fn a_job_whose_failed_rank_has_a_damaged_record_is_not_said_to_have_finished() {
    let job = Job::new();
    launch(&job, &[0], 1, &[&commands(), "firmware-limit"]);
    let file = &job.record_files()[0];
    fs::write(
        file,
        fs::read_to_string(file)
            .unwrap()
            .replace("\"evidence\":", "\"evidence\"#"),
    )
    .unwrap();
    let output = job
        .pintop(&["report", "records", "--brief"])
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1) && stdout(&output).contains("is damaged"),
        "{output:?}"
    );
}

#[test]
fn a_command_that_ends_at_once_is_one_process() {
    for _ in 0..30 {
        let job = Job::new();
        assert!(job.run(&["true"]).output().unwrap().status.success());
        assert_eq!(job.report()["processes"].as_array().unwrap().len(), 1);
    }
}
