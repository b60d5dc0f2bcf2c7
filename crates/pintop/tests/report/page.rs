//! `pintop report --html` on the record of a rank that failed in the lab. `lab/browser` tests what
//! the page does.

use std::{
    fs,
    process::{Command, Output},
};

use pintop_core::Cause;
use pintop_record::{
    Record,
    job::{Detail, Directory, Sources, Summary},
};
use tempfile::TempDir;

const FAILED: &str = include_str!("../released/record-1.pintop");

fn directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.pintop"), FAILED).unwrap();
    directory
}

/// Its exit status, stdout and stderr.
fn report(directory: &TempDir, flags: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pintop"));
    let Output {
        status,
        stdout,
        stderr,
    } = command
        .args(["report", "."])
        .args(flags)
        .current_dir(directory)
        .output()
        .unwrap();
    (
        status.code().unwrap(),
        String::from_utf8(stdout).unwrap(),
        String::from_utf8(stderr).unwrap(),
    )
}

#[test]
fn a_page_changes_neither_the_answer_nor_the_next_report_of_its_directory() {
    let directory = directory();
    let plain = report(&directory, &[]);
    assert!(
        plain.0 == 1 && plain.1.starts_with("error[rdma-cgroup]"),
        "{plain:?}"
    );
    assert_eq!(report(&directory, &["--html", "page.html"]), plain);
    assert_eq!(report(&directory, &[]), plain);
    let page = fs::read_to_string(directory.path().join("page.html")).unwrap();
    assert_eq!(report(&directory, &["--html", "-"]).1, page);
    assert!(page.contains("<code class=\"action\">export UCX_IB_RCACHE_MAX_REGIONS="));
}

#[test]
fn a_page_that_would_replace_a_record_or_cannot_be_written_is_refused() {
    let directory = directory();
    for (flags, why) in [
        (&["--html", "a.pintop"][..], "a.pintop is a record"),
        (&["--html", "."], "not a regular file"),
        (
            &["--html", "no/page.html"],
            "cannot write no/page.html: No such file",
        ),
        (&["--html", "-", "--json"], "takes standard output"),
    ] {
        let (status, _, said) = report(&directory, flags);
        assert!(status == 2 && said.contains(why), "{flags:?}: {said}");
    }
    assert_eq!(
        fs::read_to_string(directory.path().join("a.pintop")).unwrap(),
        FAILED
    );
}

#[test]
fn the_page_names_the_files_that_were_skipped_and_reports_the_rest() {
    let directory = directory();
    let rank = Record::parse(FAILED).unwrap().header.identity.rank.unwrap();
    let of_rank =
        |other: u32| FAILED.replace(&format!("\"rank\":{rank}"), &format!("\"rank\":{other}"));
    for (name, text) in [
        (
            "newer",
            FAILED.replacen("\"version\":1", "\"version\":99", 1),
        ),
        (
            "damaged",
            of_rank(8).replacen("\"incident\":", "\"incident\"#", 1),
        ),
        ("cut", of_rank(9)[..FAILED.len() - 900].into()),
        ("<b>", "not a record".into()),
    ] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let (status, page, _) = report(&directory, &["--html", "-"]);
    for said in [
        "newer: it has format version 99",
        "damaged: line 2 is",
        "cut: it is cut off",
        "&#60;b&#62;: it is not",
    ] {
        assert!(page.contains(said), "{said}");
    }
    assert!(status == 1 && page.contains("error[rdma-cgroup]"));
}

#[test]
fn figures_that_no_job_could_have_still_make_a_page() {
    let directory = directory();
    for (number, time) in [(u64::MAX, 1e300), (0, -1e300), (1 << 63, 0.0)] {
        let mut record = Record::parse(FAILED).unwrap();
        (record.header.started, record.header.updated) = (time, -time);
        let process = &mut record.processes[0];
        process
            .sites
            .iter_mut()
            .for_each(|site| (site.peak.count, site.peak.bytes.0) = (number, number));
        process
            .sizes
            .iter_mut()
            .for_each(|class| (class.up_to.0, class.peak_count) = (number, number));
        for series in &mut process.timeline {
            series.points = vec![(time, number); 3];
            series
                .peak
                .gauge
                .used
                .iter_mut()
                .for_each(|used| used.value = number);
        }
        record.processes.push(record.processes[0].clone());
        fs::write(
            directory.path().join("a.pintop"),
            record.to_bytes().unwrap(),
        )
        .unwrap();
        let (status, page, said) = report(&directory, &["--html", "-"]);
        assert!(
            status == 1 && page.trim_end().ends_with("</html>"),
            "{said}"
        );
    }
}

#[test]
fn a_shared_line_has_what_each_rank_read_at_its_failure_whichever_rank_it_is_drawn_from() {
    for (sooner, later) in [("a", "b"), ("b", "a")] {
        let directory = tempfile::tempdir().unwrap();
        let mut record = Record::parse(FAILED).unwrap();
        let mut failures = Vec::new();
        for (rank, name) in [(0, later), (1, sooner)] {
            record.header.identity.rank = Some(rank);
            let incident = &mut record.incidents[0];
            incident.last -= 0.25;
            failures.push((incident.last, 600));
            fs::write(directory.path().join(name), record.to_bytes().unwrap()).unwrap();
        }
        let mut detail = Detail::default();
        let found = Directory::read(directory.path()).unwrap();
        Summary::of(&found.runs[0], Sources::default(), Some(&mut detail));
        let shared = &detail.nodes["node01"].shared;
        let line = &shared
            .iter()
            .find(|series| series.cause == Cause::RdmaCgroup)
            .unwrap()
            .points;
        assert!(
            failures.iter().all(|failure| line.contains(failure)),
            "{failures:?} in {line:?}"
        );
        assert!(line.is_sorted_by_key(|(time, _)| *time));
    }
}

#[test]
fn advice_in_words_is_no_command_and_shows_no_backticks() {
    let directory = directory();
    let memlock = "tests/snapshots/inputs/records/memlock/node01-206-1798533419041.pintop";
    fs::copy(memlock, directory.path().join("a.pintop")).unwrap();
    let page = report(&directory, &["--html", "-"]).1;
    let markup = page.lines().skip_while(|it| *it != "<main>");
    let markup: String = markup.take_while(|it| *it != "</main>").collect();
    assert!(markup.contains("<p class=\"action\">take out the <code>ulimit -l</code></p>"));
    assert!(!markup.contains('`'), "{markup}");
}
