//! Runs the binary, and compares what it printed with a file in `expected/`.

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

use expect_test::expect_file;
use serde::Serialize;

/// One test for each `name: "arguments"`, compared with `expected/name.txt`.
macro_rules! text {
    ($($name:ident: $arguments:literal,)*) => {$(
        #[test]
        fn $name() {
            harness::compare_text_of(stringify!($name), $arguments);
        }
    )*};
}

/// The same, and the command's `--json` is compared with `expected/name.json`.
macro_rules! text_and_json {
    ($($name:ident: $arguments:literal,)*) => {$(
        #[test]
        fn $name() {
            harness::compare_text_of(stringify!($name), $arguments);
            harness::compare_json_of(stringify!($name), $arguments);
        }
    )*};
}

pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/snapshots")
        .join(relative)
}

pub fn pintop(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_pintop"))
        .args(shlex::split(arguments).expect("balanced quotes"))
        .current_dir(path("inputs"))
        .env_clear()
        .output()
        .unwrap()
}

pub fn compare_text_of(name: &str, arguments: &str) {
    let output = pintop(arguments);
    let mut text = format!("$ pintop {arguments}\n");
    text += str::from_utf8(&output.stdout).unwrap();
    if !output.stderr.is_empty() {
        text += "--- stderr\n";
        text += str::from_utf8(&output.stderr).unwrap();
    }
    text += &format!("--- {}\n", output.status);
    compare_text(name, &text);
}

pub fn compare_json_of(name: &str, arguments: &str) {
    let output = pintop(&format!("{arguments} --json"));
    let answer: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    compare_json(name, &answer);
}

/// Colours are left out.
pub fn compare_text(name: &str, text: &str) {
    let plain = anstream::adapter::strip_str(text).to_string();
    expect_file![path(&format!("expected/{name}.txt"))].assert_eq(&plain);
}

/// One field a line and in order of name, so that a diff shows only what changed.
pub fn compare_json(name: &str, answer: &impl Serialize) {
    let mut value = serde_json::to_value(answer).unwrap();
    value.sort_all_objects();
    expect_file![path(&format!("expected/{name}.json"))].assert_eq(&format!("{value:#}\n"));
}
