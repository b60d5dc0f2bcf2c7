//! `jobs`, and `report --job`.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::site::{Rank, Site, each};

const DAY: f64 = 86_400.0;

fn site() -> Site {
    let site = Site::new();
    site.add("10", [Rank::finished(0, "a"), Rank::out_of_cgroup(1, "b")]);
    site.add("11", [Rank::finished(0, "a").peaking_at(570).later_by(DAY)]);
    site.add("12", [Rank::finished(0, "a").later_by(2.0 * DAY)]);
    site
}

#[test]
fn jobs_are_chosen_by_period_user_cause_and_nearness() {
    let site = site();
    for (flags, jobs) in [
        ("", "12 11 10"),
        ("--since 2026-03-02", "12 11"),
        ("--since '2026-03-01 00:02' --until 2026-03-03", "11"),
        ("--since 1h", ""),
        ("--failed", "10"),
        ("--cause rdma-cgroup", "11 10"),
        ("--near 96%", "10"),
        ("--near 0.9 --sort share", "10 11"),
        ("--user 4000000", ""),
    ] {
        let listed = site.json(&format!("jobs {flags}"));
        assert_eq!(each(&listed["jobs"], "job"), jobs, "{flags}");
    }
}

#[test]
fn the_list_says_which_limit_to_raise_and_agrees_with_report() {
    let site = site();
    let listed = site.json("jobs");
    let fields = ["limit", "failed", "near", "latest_job"];
    assert_eq!(
        fields.map(|it| each(&listed["limits"], it)),
        ["rdma-cgroup", "1", "1", "11"]
    );
    for job in listed["jobs"].as_array().unwrap() {
        let report = site.json(&format!("report --job {}", job["job"]));
        assert_eq!(job["state"], report["state"]);
        assert_eq!(job["cause"], report["findings"][0]["cause"]);
    }
    assert!(site.pintop("jobs").text.contains("1 of 3 jobs failed"));
}

#[test]
fn links_pipes_and_rubbish_in_a_spool_are_not_followed_and_stop_nothing() {
    let site = site();
    let real = fs::read_dir(site.job("10"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    symlink(site.job("10"), site.job("10").with_file_name("linked")).unwrap();
    symlink(real, site.job("holds-a-link").join("a.pintop")).unwrap();
    let mut pipe = Command::new("mkfifo");
    assert!(
        pipe.arg(site.job("12").join("pipe.pintop"))
            .status()
            .unwrap()
            .success()
    );
    fs::write(site.job("rubbish").join("a.pintop"), "\x1b]0;x\x07").unwrap();
    let listed = &site.json("jobs")["jobs"];
    assert_eq!(each(listed, "job"), "12 11 10 rubbish");
    assert_eq!(each(listed, "failed"), "false false true null");
    for (job, status) in [
        ("linked", 2),
        ("holds-a-link", 2),
        ("rubbish", 2),
        ("12", 0),
    ] {
        assert_eq!(site.pintop(&format!("report --job {job}")).status, status);
    }
}

#[test]
fn a_job_that_its_owner_traced_is_found_in_the_working_directory() {
    let site = Site::new();
    let missing = site.pintop("report --job 7[1].head");
    assert!(missing.status == 2 && missing.text.contains("no records of job 7[1].head"));
    let own = site.path().join("pintop-7-1-.head");
    Rank::out_of_cgroup(0, "a").0.save(&own).unwrap();
    assert_eq!(site.pintop("report --job 7[1].head").status, 1);
}

#[test]
fn pruning_takes_an_age_with_a_unit_and_spares_newer_jobs() {
    let site = site();
    assert_eq!(site.pintop("jobs --prune 30").status, 2);
    let old = fs::File::open(site.job("10")).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(
        site.pintop("jobs --prune 30d").text,
        "removed the records of 1 job\n"
    );
    assert_eq!(each(&site.json("jobs")["jobs"], "job"), "12 11");
}
