use std::{fs, io::Write};

use pintop_core::evidence::Snapshot;
use pintop_core::{
    figure::{Cap, Gauge},
    units::Bytes,
};
use tempfile::NamedTempFile;

use crate::{FORMAT_1, check, node};

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn saved(snapshots: &[Snapshot]) -> NamedTempFile {
    file(
        &snapshots
            .iter()
            .map(|snapshot| pintop_record::snapshot::to_line(snapshot) + "\n")
            .collect::<String>(),
    )
}

fn name(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn cluster(nodes: usize) -> Vec<Snapshot> {
    let first = node("");
    let numbered = |number| {
        let mut snapshot = first.clone();
        snapshot.node.host = Some(format!("node{number:03}"));
        snapshot.node.memory = Gauge::measured(
            Bytes::gib(4),
            Some(Bytes::gib(256) - Bytes::mib(number as u64)),
        );
        snapshot
    };
    (0..nodes).map(numbered).collect()
}

fn limit(snapshot: &mut Snapshot, kib: u64) {
    snapshot.process.memlock.as_mut().unwrap().soft = Cap::measured(Some(Bytes::kib(kib)));
}

#[test]
fn the_first_format_opens_however_it_was_saved() {
    let (status, clean, _) = check(&[name(&file(FORMAT_1))]);
    assert_eq!(
        (status, clean.lines().next().unwrap()),
        (0, "node01 is fit for RDMA jobs")
    );
    assert_eq!(node("a").evidence()[0].device_name(), Some("rxe0"));
    let mut value: serde_json::Value = serde_json::from_str(FORMAT_1).unwrap();
    value["of_a_later_release"] = 1.into();
    let pretty = serde_json::to_string_pretty(&value).unwrap();
    for text in [
        format!("\u{feff}{}", pretty.replace('\n', "\r\n")),
        format!("\n[{pretty}]\n\n"),
    ] {
        assert_eq!(check(&[name(&file(&text))]).1, clean);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let newer = FORMAT_1.replace("\"pintop_snapshot\":1", "\"pintop_snapshot\":2");
    let an_answer = check(&["--json", name(&file(FORMAT_1))]).1;
    for (text, cause) in [
        ("", "not a snapshot"),
        ("slurmstepd: error", "not a snapshot"),
        (&an_answer, "not a snapshot"),
        (&FORMAT_1[..500], "cut off at line 1"),
        (
            &format!("{FORMAT_1}oops"),
            "damaged: expected value at line 2",
        ),
        (&format!("{FORMAT_1}{newer}"), "format 2"),
    ] {
        let file = file(text);
        let (status, _, said) = check(&[name(&file)]);
        assert!(
            status == 2 && said.contains(name(&file)) && said.contains(cause),
            "{cause}: {said}"
        );
    }
    let huge = file("{");
    huge.as_file().set_len(2 << 30).unwrap();
    assert!(check(&[name(&huge)]).2.contains("larger than 1 GiB"));
}

#[test]
fn the_odd_nodes_stand_out_and_other_hardware_is_not_odd() {
    let mut nodes = cluster(200);
    [17, 148]
        .into_iter()
        .for_each(|index| limit(&mut nodes[index], 64));
    nodes[5].adapters[0].device.firmware = Some("1.0".into());
    nodes[6].node.memory = Gauge::measured(Bytes::gib(4), Some(Bytes::gib(240)));
    nodes[7].adapters.clear();
    for (index, snapshot) in nodes
        .iter_mut()
        .enumerate()
        .filter(|(index, _)| *index > 7 || *index < 5)
    {
        snapshot.adapters[0].device.firmware = Some("2.0".into());
        if index >= 190 {
            (snapshot.cpu, snapshot.node.kernel) = (Some("Other".into()), Some("5.4".into()));
        }
    }
    let file = saved(&nodes);
    let (status, text, _) = check(&[name(&file)]);
    assert_eq!(status, 1);
    for said in [
        "195 of 200 nodes fit, and alike within each type; node[017,148] memlock 64 KiB; node007 no-device;",
        "error[memlock]: ranks on node[017,148] may lock only 64 KiB",
        "warning[firmware]: firmware of rxe0 is 1.0 on node005, and 2.0 on 187 other nodes",
        "warning[ram]: RAM is 240 GiB on node006, and 256 GiB on 189 other nodes",
    ] {
        assert!(text.contains(said), "`{said}` is not in:\n{text}");
    }
    assert!(!text.contains("[kernel]"), "{text}");
    let (status, text, _) = check(&[
        name(&file),
        "--ignore",
        "memlock,no-device",
        "--ignore",
        "ram",
    ]);
    assert!(
        status == 0 && text.starts_with("199 of 200") && text.contains("[firmware]"),
        "{text}"
    );
}

#[test]
fn small_pools_are_warned_of_and_fail_no_node() {
    let mut nodes = cluster(3);
    nodes[0].node.shm = Gauge::measured(Bytes(0), Some(Bytes::mib(64)));
    nodes[1].node.huge_pages.as_mut().unwrap().total = 512;
    let device = &mut nodes[2].adapters[0].device;
    (device.driver, device.caps.max_mr_size) = (Some("efa".into()), Some(Bytes::gib(96)));
    for (snapshot, id) in nodes.chunks(1).zip(["shm", "hugepages", "nic-page-limit"]) {
        let (status, text, _) = check(&[name(&saved(snapshot))]);
        assert!(
            status == 0 && text.contains(&format!("warning[{id}]")),
            "{text}"
        );
    }
}

#[test]
fn a_difference_from_the_known_good_node_is_an_error_even_if_all_share_it() {
    let mut nodes = cluster(4);
    let good = saved(&nodes.split_off(3));
    assert_eq!(check(&[name(&saved(&nodes)), "--expect", name(&good)]).0, 0);
    nodes
        .iter_mut()
        .for_each(|snapshot| snapshot.node.kernel = Some("4.18".into()));
    let (status, text, _) = check(&[name(&saved(&nodes)), "--expect", name(&good)]);
    assert!(
        status == 1 && text.contains("error[kernel]: kernel is 4.18 on node[000-002]"),
        "{text}"
    );
    let (_, text, _) = check(&[name(&saved(&nodes[..1])), name(&saved(&cluster(1)))]);
    assert!(
        text.contains("warning[kernel]"),
        "one node before and after: {text}"
    );
}

#[test]
fn however_much_is_wrong_the_answer_fits_a_screen_and_cannot_drive_it() {
    let mut nodes = cluster(120);
    for (index, snapshot) in nodes.iter_mut().enumerate() {
        snapshot.node.kernel = Some(format!("\x1b[2J{}", index % 30));
        snapshot.cpu = Some(format!("model {}", index % 7));
        if index % 3 == 0 {
            limit(snapshot, index as u64);
        }
    }
    let file = saved(&nodes);
    let ((_, short, _), (_, all, _)) = (check(&[name(&file)]), check(&[name(&file), "--all"]));
    assert!(
        short.lines().count() <= 45 && !short.contains('\x1b'),
        "{short}"
    );
    assert_eq!(all.matches("error[memlock]").count(), 40);
}

#[test]
fn a_launch_that_reaches_no_node_keeps_the_earlier_file() {
    let earlier = file(FORMAT_1);
    let (status, text, _) = check(&["--via", "no-such-launcher -N 4", "--save", name(&earlier)]);
    assert!(
        status == 2 && text.contains("no-such-launcher exited with status 127"),
        "{text}"
    );
    assert_eq!(fs::read_to_string(earlier.path()).unwrap(), FORMAT_1);
}

#[test]
fn saving_replaces_a_snapshot_and_no_other_file() {
    let (log, old) = (file("my log"), file(FORMAT_1));
    let (status, _, stderr) = check(&[name(&old), "--save", name(&log)]);
    assert!(
        status == 2 && stderr.contains("would overwrite"),
        "{stderr}"
    );
    assert_eq!(std::fs::read_to_string(name(&log)).unwrap(), "my log");
    log.as_file().set_len(2 << 30).unwrap();
    assert!(
        check(&[name(&old), "--save", name(&log)])
            .2
            .contains("would overwrite")
    );
    assert_eq!(check(&[name(&old), "--save", name(&old)]).0, 0);
}

#[test]
fn a_small_dev_shm_is_a_warning_until_it_is_full() {
    for (used, status) in [(1, 0), (64, 1)] {
        let mut snapshot = node("n1");
        snapshot.node.shm = Gauge::measured(Bytes::mib(used), Some(Bytes::mib(64)));
        let (got, stdout, _) = check(&[name(&saved(&[snapshot]))]);
        assert!(got == status && stdout.contains("[shm]"), "{stdout}");
    }
}

#[test]
fn a_limit_that_no_launcher_set_comes_with_that_caveat() {
    for (rank, has_caveat) in [(None, true), (Some(0), false)] {
        let mut snapshot = node("n1");
        snapshot.process.rank = rank;
        snapshot.process.ipc_lock = None;
        snapshot.process.memlock.as_mut().unwrap().soft = Cap::measured(Some(Bytes::mib(8)));
        let stdout = check(&[name(&saved(&[snapshot]))]).1;
        assert_eq!(
            stdout.contains("started as this check was"),
            has_caveat,
            "{stdout}"
        );
    }
}
