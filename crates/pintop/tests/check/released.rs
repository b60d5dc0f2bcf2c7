//! Snapshots that a release wrote. Every later one must read all that is in them.

use pintop_node::checkup::Snapshot;
use serde_json::Value;

use crate::FORMAT_1;

/// From the lab too: a script's low limit, a probe that was refused, and a process left behind.
const WITH_FAULTS: &str = include_str!("../released/snapshot-1-faults.json");

/// Later releases may add fields, and may not lose or change one.
fn assert_kept(written: &Value, read: &Value, path: &str) {
    match (written, read) {
        (Value::Object(written), Value::Object(read)) => {
            for (name, value) in written {
                let path = format!("{path}.{name}");
                assert_kept(value, read.get(name).unwrap_or_else(|| panic!("{path} was lost")), &path);
            }
        }
        (Value::Array(written), Value::Array(read)) if written.len() == read.len() => {
            written.iter().zip(read).for_each(|(written, read)| assert_kept(written, read, path));
        }
        _ => assert_eq!(written, read, "{path}"),
    }
}

#[test]
fn a_snapshot_of_the_first_format_opens_whole() {
    for line in [FORMAT_1, WITH_FAULTS] {
        let read = Snapshot::parse(line.as_bytes()).unwrap().remove(0);
        assert_kept(&serde_json::from_str(line).unwrap(), &serde_json::to_value(read).unwrap(), "");
    }
}

#[test]
fn the_faults_in_a_snapshot_of_the_first_format_are_still_found() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/snapshot-1-faults.json");
    let (status, text, _) = crate::check(&[file]);
    let parts = ["error[memlock]", "job.sh:1", "error[probe]", "warning[left-behind]"];
    assert!(status == 1 && parts.iter().all(|part| text.contains(part)), "{text}");
}
