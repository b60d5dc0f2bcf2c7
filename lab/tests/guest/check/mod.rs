//! `pintop check` on a real kernel, and through real daemons. The hosts n1, n2 and n3 are UTS
//! namespaces.

mod connectx;
mod node;
mod pairs;
mod slurm;
mod speeds;
mod ssh;

use pintop_lab::Scratch;
use serde_json::Value;

const HOSTS: &str = r#"
    grep -q n1 /etc/hosts || for i in 1 2 3 4; do echo "127.0.1.$i n$i"; done >>/etc/hosts
    on() { unshare --uts sh -c 'hostname $0; exec "$@"' "$@"; }
"#;

/// The answer of a `pintop check --json` that must end with this status.
fn answer(lab: &Scratch, script: &str, status: i32) -> Value {
    let ran = lab.run(script);
    assert_eq!(ran.status, status, "{}", ran.stderr);
    ran.json()
}

fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
}

/// The notes of a finding or a problem, as one text.
fn notes(finding: &Value) -> String {
    finding["evidence"]
        .as_array()
        .unwrap()
        .iter()
        .map(|note| format!("{}\n", text(&note["text"])))
        .collect()
}

fn origin<'a>(answer: &'a Value, host: &str) -> &'a str {
    text(
        &answer["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|node| node["host"] == host)
            .unwrap()["memlock_origin"],
    )
}

/// Puts a remedy's line where the remedy says: "in place of FILE:LINE", or "in FILE".
fn apply(remedy: &Value) {
    let (action, cost) = (text(&remedy["action"]), text(&remedy["cost"]));
    let place = cost
        .split([' ', ';', ','])
        .find(|word| word.starts_with('/'))
        .unwrap();
    let (file, line) = place.split_once(':').map_or((place, None), |(file, line)| {
        (file, line.parse::<usize>().ok())
    });
    let old = std::fs::read_to_string(file).unwrap_or_default();
    let mut lines: Vec<&str> = old.lines().collect();
    match line {
        Some(number) => lines[number - 1] = action,
        None => lines.push(action),
    }
    std::fs::write(file, lines.join("\n") + "\n").unwrap();
}
