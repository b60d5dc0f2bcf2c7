//! `ps`, `maps` and `top`, as an ordinary user, on jobs that were started without pintop.

mod harmless;
pub mod maps;
mod ps;
mod top;

use pintop_lab::Scratch;
use serde_json::Value;

/// Starts a program that writes its pid to `ready`. When it ends, its status is written to
/// `status`.
fn start(lab: &Scratch, command: &str) -> u64 {
    let script = format!(
        "rm -f ready status stop registered; ({command}; echo $? >status) >>log 2>&1 &
         until [[ -s ready || -s status ]]; do nap; done; cat log >&2; cat ready"
    );
    lab.ok(&script).trim().parse().unwrap()
}

/// Kills it and waits until the kernel has freed its regions, which the next test would otherwise
/// see.
fn end(lab: &Scratch, pid: u64) {
    lab.ok(&format!(
        "kill -9 {pid}; until [[ -s status ]]; do nap; done"
    ));
}

/// Tells a program to finish, which it must do well.
fn finish(lab: &Scratch) {
    let status = lab.ok("touch stop; until [[ -s status ]]; do nap; done; cat log >&2; cat status");
    assert_eq!(status.trim(), "0", "{}", lab.read("log"));
}

fn json(lab: &Scratch, command: &str) -> Value {
    serde_json::from_str(&lab.ok(&format!("{command} --json"))).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The MRs of a `maps` answer, as lines like those of the file `registered`.
fn addresses(maps: &Value) -> Vec<String> {
    let regions = list(&maps["regions"])
        .iter()
        .filter(|region| region["kind"] == "mr");
    let line = |region: &Value| {
        format!(
            "{} {}",
            region["address"].as_str().unwrap(),
            region["length"]
        )
    };
    sorted(regions.map(line))
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}
