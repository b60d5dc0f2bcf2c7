//! `pintop check` on what the lab cannot provide: other launchers' process trees, other cards, many
//! nodes.

mod fleet;
mod launchers;
mod links;
mod machine;
mod nodes;
mod origins;
mod page;
mod pairs;
#[path = "../../../pintop-node/tests/common/proc_files.rs"]
mod proc_files;
mod speeds;
mod survey;

use std::process::Command;

use pintop_core::evidence::Snapshot;

/// Written by `pintop check --save` in the lab. Every later release must open it, so it never
/// changes.
const FORMAT_1: &str = include_str!("../released/snapshot-1.json");

fn node(host: &str) -> Snapshot {
    let mut snapshot = pintop_record::snapshot::parse(FORMAT_1.as_bytes())
        .unwrap()
        .remove(0);
    snapshot.node.host = Some(host.into());
    snapshot
}

/// The exit status, stdout and stderr.
fn check(arguments: &[&str]) -> (i32, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_pintop"))
        .arg("check")
        .args(arguments)
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}
