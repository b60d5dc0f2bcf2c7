//! Records and snapshots that a release wrote, in the lab. Every later one must read all that is in
//! them.

use std::process::Command;

use pintop_record::{NodeRecord, Record};
use serde_json::Value;

/// The exit status and the answer, for a file beside this one.
fn answer(command: &str, file: &str) -> (Option<i32>, String) {
    let file = format!("{}/tests/released/{file}", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(env!("CARGO_BIN_EXE_pintop"))
        .args([command, &file])
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

/// Later releases may add fields, and may not lose or change one.
fn assert_kept(written: &Value, read: &Value, path: &str) {
    match (written, read) {
        (Value::Object(written), Value::Object(read)) => {
            for (name, value) in written {
                let path = format!("{path}.{name}");
                assert_kept(
                    value,
                    read.get(name).unwrap_or_else(|| panic!("{path} was lost")),
                    &path,
                );
            }
        }
        (Value::Array(written), Value::Array(read)) if written.len() == read.len() => {
            written
                .iter()
                .zip(read)
                .for_each(|(written, read)| assert_kept(written, read, path));
        }
        _ => assert_eq!(written, read, "{path}"),
    }
}

#[test]
fn a_snapshot_of_the_first_format_opens_whole() {
    for line in [
        include_str!("snapshot-1.json"),
        include_str!("snapshot-1-faults.json"),
    ] {
        let read = pintop_record::snapshot::parse(line.as_bytes())
            .unwrap()
            .remove(0);
        assert_kept(
            &serde_json::from_str(line).unwrap(),
            &serde_json::to_value(read).unwrap(),
            "",
        );
    }
}

#[test]
fn the_faults_in_a_snapshot_of_the_first_format_are_still_found() {
    let (status, text) = answer("check", "snapshot-1-faults.json");
    let parts = [
        "error[memlock]",
        "job.sh:1",
        "error[probe]",
        "warning[left-behind]",
    ];
    assert!(
        status == Some(1) && parts.iter().all(|part| text.contains(part)),
        "{text}"
    );
}

fn lines(text: &str) -> Value {
    let each = text.lines();
    each.map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect()
}

#[test]
fn a_record_of_the_first_format_opens_whole() {
    let written = include_str!("record-1.pintop");
    let read = String::from_utf8(Record::parse(written).unwrap().to_bytes().unwrap()).unwrap();
    assert_kept(&lines(written), &lines(&read), "");
}

#[test]
fn a_record_of_the_second_format_opens_whole() {
    let written = include_str!("record-2.pintop");
    let read = String::from_utf8(NodeRecord::parse(written).unwrap().to_bytes().unwrap()).unwrap();
    // The node's header is written anew, by the release that reads it.
    let body = |text: &str| lines(text.split_once('\n').unwrap().1);
    assert_kept(&body(written), &body(&read), "");
}

#[test]
fn the_failure_in_a_record_of_each_format_is_still_diagnosed() {
    for file in ["record-1.pintop", "record-2.pintop"] {
        let (status, text) = answer("report", file);
        assert!(
            status == Some(1)
                && text.starts_with("error[rdma-cgroup]")
                && text.contains("(blocks.c:18)"),
            "{text}"
        );
    }
}
