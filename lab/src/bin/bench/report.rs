//! `report` on the records of large jobs and `jobs` on a large spool, in /dev/shm so that no disk is measured.

use std::{fs, path::Path, process::Command};

use pintop_lab::measure::{Spread, row, seconds};

/// Seconds, and the most megabytes of memory.
fn report(records: &Path, flags: &[&str], runs: usize) -> (Spread, f64) {
    let mut megabytes = 0f64;
    let once = |_| {
        seconds(|| {
            let mut command = Command::new("time");
            let output = command
                .args(["-qf", "%M", "pintop", "report"])
                .arg(records)
                .args(flags)
                .output()
                .unwrap();
            assert!(
                output.stdout.starts_with(b"error[rdma-cgroup]"),
                "{output:?}"
            );
            let kib: f64 = String::from_utf8_lossy(&output.stderr)
                .trim()
                .parse()
                .unwrap();
            megabytes = megabytes.max(kib * 1024.0 / 1e6);
        })
    };
    ((0..runs).map(once).collect(), megabytes)
}

fn generate(nodes: u32, each: u32) -> tempfile::TempDir {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut command = Command::new("many-records");
    assert!(
        command
            .arg(directory.path())
            .args([nodes, each].map(|n| n.to_string()))
            .status()
            .unwrap()
            .success()
    );
    directory
}

fn page(records: &Path, shape: &str) {
    let file = records.join("page.html");
    let (time, memory) = report(records, &["--html", file.to_str().unwrap()], 1);
    let size = file.metadata().unwrap().len() as f64 / 1e6;
    let figure = format!(
        "{size:.1} MB; written in {:.1} s with {memory:.0} MB",
        time.median
    );
    row(
        &format!("The page for 10,000 ranks, {shape}"),
        figure,
        "under 5 MB",
        size < 5.0,
    );
}

pub fn jobs() {
    let spool = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut fill = Command::new("many-records");
    assert!(
        fill.arg("--spool")
            .arg(spool.path())
            .arg("100000")
            .status()
            .unwrap()
            .success()
    );
    let list = |_| {
        seconds(|| {
            let mut command = Command::new("pintop");
            let output = command
                .arg("jobs")
                .env("PINTOP_SPOOL", spool.path())
                .output()
                .unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            assert!(text.contains("10,000 of 100,000 jobs failed"), "{text}");
        })
    };
    let time: Spread = (0..3).map(list).collect();
    let mut heads = Command::new("sh");
    heads.args(["-c", "find . -type f -exec head -qn 1 {} + >/dev/null"]);
    let peer = seconds(|| assert!(heads.current_dir(&spool).status().unwrap().success()));
    let figure = format!(
        "{time:.2} s; {:.2} x `find` with `head -n 1`",
        time.median / peer
    );
    row(
        "`jobs` on 100,000 jobs",
        figure,
        "under 2 s",
        time.median < 2.0,
    );
}

pub fn host() {
    let records = generate(625, 16);
    let files = fs::read_dir(records.path())
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len());
    let size = files.sum::<u64>() as f64 / 1e6;
    let (time, memory) = report(records.path(), &[], 3);
    let mut jq = Command::new("sh");
    jq.args(["-c", "jq empty *.pintop"])
        .current_dir(records.path());
    let parse = seconds(|| assert!(jq.status().unwrap().success()));
    let figure = format!(
        "{time:.2} s, {memory:.0} MB; {:.2} x `jq empty` on the files",
        time.median / parse
    );
    let what = format!("`report` on 10,000 ranks ({size:.0} MB of records)");
    row(
        &what,
        figure,
        "under 1 s and 500 MB",
        time.median < 1.0 && memory < 500.0,
    );
    page(records.path(), "16 on a node");
    drop(records);
    page(generate(10_000, 1).path(), "one on a node");

    let (long, much) = report(generate(6250, 16).path(), &[], 3);
    let ratios = [long.median / time.median, much / memory];
    let figure = format!(
        "{:.1} s, {much:.0} MB; {:.1} x and {:.1} x those of 10,000",
        long.median, ratios[0], ratios[1]
    );
    row(
        "`report` on 100,000 ranks",
        figure,
        "linear: 12x",
        ratios.iter().all(|ratio| *ratio <= 12.0),
    );
}
