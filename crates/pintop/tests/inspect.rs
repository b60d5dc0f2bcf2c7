//! What `ps`, `top` and `maps` do on any machine. The lab has the tests that need a device.

use std::process::{Command, Output};

fn pintop(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_pintop"))
        .args(arguments)
        .output()
        .unwrap()
}

#[test]
fn a_process_that_pins_nothing_is_an_ordinary_answer() {
    let pid = std::process::id().to_string();
    for (arguments, list) in [
        (&["ps", "--json", "--pid", &pid][..], "processes"),
        (&["maps", "--json", &pid], "regions"),
    ] {
        let output = pintop(arguments);
        let answer: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), &answer["schema"]),
            (Some(0), &1.into())
        );
        assert_eq!(answer[list], serde_json::json!([]));
    }
    assert!(
        String::from_utf8_lossy(&pintop(&["maps", "--pause", &pid]).stdout)
            .ends_with("has nothing pinned\n")
    );
}

#[test]
fn what_cannot_be_done_ends_with_status_2_and_the_reason() {
    for (arguments, reason) in [
        (
            &["maps", "2147483647"][..],
            "there is no process with pid 2147483647",
        ),
        (&["maps", "0"], "invalid value"),
        (&["ps", "--sort", "colour"], "possible values"),
        (&["top"], "needs a terminal"),
        (&["top", "--interval", "0s"], "the least is 100ms"),
    ] {
        let output = pintop(arguments);
        assert_eq!(
            (output.status.code(), output.stdout.len()),
            (Some(2), 0),
            "{arguments:?}"
        );
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(reason),
            "{arguments:?}"
        );
    }
}
