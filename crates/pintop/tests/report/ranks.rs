//! Which rank failed first, and what is made of the others.

use std::fs;

use pintop_core::evidence::Ending;
use serde_json::json;

use crate::site::{Rank, START, Site, each};

const SEGV: Ending = Ending::Signal(11);
const ABORT: Ending = Ending::Signal(6);
const TERM: Ending = Ending::Signal(15);

#[test]
fn a_crash_is_said_plainly_with_no_cause_and_no_gauges() {
    let site = Site::of([
        Rank::ended(0, "a", TERM, 21.0),
        Rank::ended(1, "a", SEGV, 20.0),
        Rank::ended(2, "b", TERM, 21.0),
    ]);
    let report = site.json("report --job 1");
    assert_eq!(report["findings"], json!([]));
    assert_eq!(report["first_to_fail"]["rank"], 1);
    assert_eq!(each(&report["first_to_fail"]["echoes"], "ranks"), "0,2");
    let said = site.pintop("report --job 1");
    assert!(said.status == 1 && said.text.starts_with("rank 1 on a was killed by SIGSEGV"));
    assert!(!said.text.contains("in use") && !said.text.contains("Peak"));
}

#[test]
fn a_connection_that_fails_after_its_peer_has_died_is_only_an_echo() {
    let site = Site::of([
        Rank::ended(0, "a", ABORT, 31.0).unable_to_connect(30.0),
        Rank::ended(1, "b", SEGV, 20.0),
    ]);
    let report = site.json("report --job 1");
    assert_eq!(each(&report["findings"], "cause"), "peer-died");
    assert_eq!(each(&report["findings"], "confidence"), "likely");
    assert!(
        site.pintop("report --job 1 --brief")
            .text
            .contains("rank 1 on b was killed by SIGSEGV")
    );
    assert_eq!(each(&site.json("jobs")["jobs"], "cause"), "null");
}

#[test]
fn a_connection_that_fails_while_its_peer_lives_is_the_cause() {
    let site = Site::of([
        Rank::ended(0, "a", ABORT, 31.0).unable_to_connect(10.0),
        Rank::ended(1, "b", Ending::Exit(1), 32.0).unable_to_connect(31.5),
    ]);
    let findings = &site.json("report --job 1")["findings"];
    assert_eq!(
        (&findings[0]["cause"], &findings[0]["ranks"]),
        (&json!("addressing"), &json!("0-1"))
    );
    assert_eq!(each(&site.json("jobs")["jobs"], "cause"), "addressing");
}

#[test]
fn an_echo_comes_after_the_cause_that_it_echoes() {
    let site = Site::of([
        Rank::ended(0, "a", ABORT, 71.0).unable_to_connect(70.0),
        Rank::out_of_cgroup(1, "b"),
    ]);
    let report = site.json("report --job 1");
    assert_eq!(each(&report["findings"], "cause"), "rdma-cgroup peer-died");
    assert_eq!(report["first_failure"]["rank"], 1);
    assert_eq!(each(&site.json("jobs")["jobs"], "cause"), "rdma-cgroup");
}

#[test]
fn ranks_that_all_exit_alike_are_not_called_each_others_echo() {
    let exit = |rank| Rank::ended(rank, "a", Ending::Exit(2), f64::from(5 + rank));
    let report = Site::of((0..3).map(exit)).json("report --job 1");
    assert_eq!(
        (&report["findings"], &report["first_to_fail"]["echoes"]),
        (&json!([]), &json!([]))
    );
}

#[test]
fn an_order_that_only_two_nodes_clocks_show_is_doubted() {
    let site = Site::of([
        Rank::ended(0, "a", ABORT, 20.01),
        Rank::ended(1, "b", SEGV, 20.0),
    ]);
    assert_eq!(
        each(&site.json("report --job 1")["findings"], "confidence"),
        "possible"
    );
}

#[test]
fn a_retried_call_is_dated_by_its_first_try() {
    let mut rank = Rank::out_of_cgroup(0, "a");
    rank.0.incidents[0].first = START + 3.0;
    let site = Site::of([rank]);
    assert_eq!(
        site.json("report --job 1")["first_failure"]["time"],
        START + 3.0
    );
    assert!(
        site.pintop("report --job 1")
            .text
            .contains("failed in rank 0 after 3")
    );
}

#[test]
fn a_record_that_is_cut_off_after_its_exit_status_is_a_failure_of_unknown_cause() {
    let site = Site::new();
    let bytes = Rank::out_of_cgroup(0, "a").0.to_bytes().unwrap();
    fs::write(site.job("1").join("a.pintop"), &bytes[..1000]).unwrap();
    let said = site.pintop("report --job 1 --brief");
    assert!(
        said.status == 1
            && said
                .text
                .contains("was killed by SIGABRT; its record is damaged or cut off")
    );
    assert_eq!(
        site.json("report --job 1")["network"]["used_rdma"],
        json!(null)
    );
}

#[test]
fn a_job_that_finished_near_a_limit_is_warned_from_nine_tenths() {
    for (objects, causes) in [(539, ""), (540, "rdma-cgroup")] {
        let site = Site::of([
            Rank::finished(0, "a"),
            Rank::finished(1, "a").peaking_at(objects),
        ]);
        assert_eq!(
            each(&site.json("report --job 1")["findings"], "cause"),
            causes
        );
        let said = site.pintop("report --job 1 --brief");
        assert_eq!(
            (said.status, said.text.contains("came close")),
            (0, objects == 540)
        );
    }
}

#[test]
fn whether_a_job_used_rdma_is_yes_no_or_unknown() {
    let used = |change: fn(&mut Option<pintop_core::evidence::Traffic>)| {
        let mut rank = Rank::finished(0, "a");
        change(&mut rank.0.processes[0].last.process.traffic);
        Site::of([rank]).json("report --job 1")["network"]["used_rdma"].clone()
    };
    assert_eq!(used(|_| {}), true);
    assert_eq!(used(|traffic| *traffic = Some(Default::default())), false);
    assert_eq!(used(|traffic| *traffic = None), json!(null));
}

#[test]
fn a_job_says_the_same_from_a_file_for_each_node_as_from_one_for_each_rank() {
    let ranks = || {
        (0..70).map(|rank| match rank {
            41 => Rank::out_of_cgroup(rank, "n2"),
            _ => Rank::ended(rank, &format!("n{}", rank / 20), TERM, 61.0),
        })
    };
    let site = Site::of(ranks());
    ranks().for_each(|rank| rank.0.save(&site.job("2")).unwrap());
    let [by_node, by_rank] = ["1", "2"].map(|job| site.json(&format!("report --job {job}")));
    assert_eq!(by_node["sites"][0]["processes"], 70);
    for field in [
        "findings",
        "first_to_fail",
        "processes",
        "sites",
        "sizes",
        "network",
    ] {
        assert_eq!(by_node[field], by_rank[field], "{field}");
    }
}

#[test]
fn unequal_mtus_are_blamed_only_for_a_failure_or_a_hang_and_only_if_no_rank_negotiates() {
    for (ending, mtus, causes) in [
        (Ending::Exit(1), &[4096][..], "addressing"),
        (TERM, &[4096], "addressing"),
        (Ending::Exit(1), &[1024], ""),
        (Ending::Exit(1), &[1024, 4096], ""),
        (Ending::Exit(0), &[4096], ""),
        (SEGV, &[4096], ""),
    ] {
        let rank = |number, host, mtus: &[u32]| {
            let mut rank = Rank::ended(number, host, ending, 9.0);
            let traffic = rank.0.processes[0].last.process.traffic.as_mut();
            traffic.unwrap().mtus.extend(mtus);
            rank
        };
        let report = Site::of([rank(0, "a", &[1024]), rank(1, "b", mtus)]).json("report --job 1");
        assert_eq!(
            each(&report["findings"], "cause"),
            causes,
            "{ending} {mtus:?}"
        );
    }
}

fn retries_exceeded(host: &str, pid: u32) -> String {
    format!(
        "[{host}:{pid:<5}:0:{pid}] rc_verbs_iface.c:128  send completion with error: transport retry \
         counter exceeded [qpn 0x12 wrid 0x3 vendor_err 0x81]\n"
    )
}

#[test]
fn a_failed_transfer_in_the_log_is_weighed_by_who_was_alive() {
    for (peer, first_cause) in [(TERM, "addressing"), (SEGV, "peer-died")] {
        let after = if peer == SEGV { 10.0 } else { 31.0 };
        let mut ranks = [
            Rank::ended(0, "a", ABORT, 30.0),
            Rank::ended(1, "b", peer, after),
        ];
        for rank in &mut ranks {
            rank.0.processes[0].last.job.ranks = Some(2);
        }
        let site = Site::of(ranks);
        fs::write(site.path().join("log"), retries_exceeded("a", 1000)).unwrap();
        let causes = each(&site.json("report --job 1 --log log")["findings"], "cause");
        assert!(causes.starts_with(first_cause), "{causes}");
        assert_eq!(causes.contains("peer-died"), peer == SEGV);
        assert_eq!(
            site.pintop("report --job 1").text.contains("--log FILE"),
            peer == TERM
        );
    }
}

#[test]
fn the_log_of_another_job_is_not_used() {
    let site = Site::of([Rank::ended(0, "a", ABORT, 30.0)]);
    fs::write(site.path().join("log"), retries_exceeded("node9", 77)).unwrap();
    let report = site.json("report --job 1 --log log");
    assert_eq!(report["findings"], json!([]));
    assert!(
        report["caveats"][0]
            .as_str()
            .unwrap()
            .starts_with("the log was not used")
    );
    assert_eq!(site.pintop("report --job 1 --log misspelt").status, 2);
}

#[test]
fn a_job_that_fails_in_many_ways_fits_a_screen_and_keeps_its_remedy() {
    let rank = |rank: u32| {
        let host = format!("n{rank}");
        match rank % 16 {
            0 => Rank::out_of_cgroup(rank, &host),
            1 => Rank::ended(rank, &host, Ending::ABORT, 62.0).unable_to_connect(61.0),
            status => Rank::ended(rank, &host, Ending::Exit(status as _), 63.0),
        }
    };
    let site = Site::of((0..256).map(rank));
    for name in 0..9 {
        std::fs::write(site.job("1").join(format!("core.{name}")), "x").unwrap();
    }
    let [short, whole] = ["", " -v"].map(|it| site.pintop(&format!("report --job 1{it}")).text);
    assert!(short.lines().count() <= 24, "{short}");
    assert!(short.contains("UCX_IB_RCACHE_MAX_REGIONS") && short.contains("left out"));
    assert!(
        whole.contains("core.7") && whole.contains("Peaks by rank"),
        "{whole}"
    );
}
