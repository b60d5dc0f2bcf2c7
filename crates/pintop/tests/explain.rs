//! `pintop explain`, as a user runs it.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

const MANUAL: &str = include_str!("../../../docs/explain.md");

/// The status, stdout and stderr, with these files in the working directory and the first on
/// standard input.
fn explain(files: &[(&str, &[u8])], arguments: &str) -> (i32, String, String) {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_pintop"));
    command
        .arg("explain")
        .args(arguments.split_whitespace())
        .current_dir(&directory);
    let output = command
        .stdin(fs::File::open(directory.path().join(files[0].0)).unwrap())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

/// The manual's log, the arguments that it is explained with, and the answer.
fn example() -> (&'static [u8], &'static str, &'static str) {
    let block = MANUAL
        .split_once("```console\n$ cat job.out\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    let (log, rest) = block.split_once("$ pintop explain ").unwrap();
    let (arguments, answer) = rest.split_once('\n').unwrap();
    (log.as_bytes(), arguments, answer)
}

#[test]
fn the_manuals_example_is_what_the_command_prints() {
    let (log, arguments, answer) = example();
    assert_eq!(
        explain(&[("job.out", log)], arguments),
        (1, answer.to_owned(), String::new())
    );
}

#[test]
fn an_answer_fits_a_screen_and_verbose_has_the_rest() {
    let log = b"[cn88][[5120,1],700][btl_openib_connect_oob.c:463:qp_create_one] error creating qp errno says Cannot allocate memory\n";
    let [short, full] = ["log", "-v log"].map(|arguments| explain(&[("log", log)], arguments).1);
    assert!(
        short.lines().count() <= 24 && short.matches("\n  next ").count() == 1,
        "{short}"
    );
    assert!(
        !short.contains("host-oom") && !short.contains("docker"),
        "{short}"
    );
    assert!(
        full.contains("host-oom") && full.contains("Errors in the log"),
        "{full}"
    );
}

#[test]
fn an_unknown_error_is_quoted_as_text_with_status_1() {
    let log = b"gpu4:100:200 [1] graph/rings.cc:50 NCCL WARN ring 2 \x1b]0;title\x07has no end\n";
    let (status, stdout, _) = explain(&[("log", log)], "log");
    assert!(
        status == 1 && stdout.contains("log:1: ring 2 has no end\n"),
        "{stdout}"
    );
}

#[test]
fn scripts_get_the_promised_fields_from_standard_input() {
    let answer: Value =
        serde_json::from_str(&explain(&[("log", example().0)], "--json").1).unwrap();
    let failure = ["call", "errno", "host", "rank"].map(|field| &answer["first_failure"][field]);
    assert_eq!(
        json!([answer["schema"], failure]),
        json!([1, ["ibv_reg_mr", "ENOMEM", "cn41", 5]])
    );
    let best = &answer["findings"][0];
    assert_eq!(
        [&best["cause"], &best["severity"], &best["confidence"]],
        ["memlock", "error", "confirmed"]
    );
    assert!(
        best["summary"].is_string() && best["evidence"].is_array() && best["remedies"].is_array()
    );
}

#[test]
fn a_directory_gives_ranks_by_its_names_and_its_core_dump_is_named_as_unread() {
    let error = b"ibv_create_qp: Cannot allocate memory\n";
    let files: [(&str, &[u8]); 3] = [
        ("out/1/rank.07/stderr", error),
        ("out/1/rank.08/stderr", error),
        ("out/core", b"\x7fELF Too many open files"),
    ];
    let (status, stdout, _) = explain(&files, "out out/1/rank.07/stderr --json");
    let errors = &serde_json::from_str::<Value>(&stdout).unwrap()["errors"];
    assert_eq!(
        (status, &errors[0]["ranks"], &errors[0]["count"], &errors[1]),
        (1, &json!([7, 8]), &json!(2), &Value::Null)
    );
    assert!(stdout.contains("out/core is a program or a core dump"));
}

#[test]
fn a_snapshot_supplies_the_device() {
    let snapshot =
        fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/snapshot-1.json"))
            .unwrap();
    let files: [(&str, &[u8]); 2] = [
        ("log", b"ibv_create_cq(cqe=99999) failed: Invalid argument"),
        ("node.json", &snapshot),
    ];
    assert!(explain(&files, "log").1.starts_with("cannot tell"));
    assert!(
        explain(&files, "log --snapshot node.json")
            .1
            .starts_with("error[queue-size]")
    );
}

#[test]
fn a_log_with_no_error_ends_with_status_0() {
    let (status, stdout, _) = explain(&[("log", b"step 1\nstep 2\n")], "log");
    assert!(status == 0 && stdout.starts_with("cannot tell") && stdout.contains("pintop run"));
}

#[test]
fn unread_input_is_named_in_the_answer_and_never_gives_status_0() {
    let files: [(&str, &[u8]); 2] = [("job/out", b"step 1\n"), ("job/err.xz", b"\xfd7zXZ\0")];
    let (status, stdout, _) = explain(&files, "job");
    assert!(
        status == 2 && stdout.contains("cannot read job/err.xz"),
        "{stdout}"
    );
}

#[test]
fn the_setting_words_the_remedy() {
    let (_, stdout, _) = explain(&[("log", example().0)], "--setting docker");
    assert!(
        stdout.contains("docker run --ulimit memlock=-1") && !stdout.contains("systemd"),
        "{stdout}"
    );
}

#[test]
fn bad_input_is_named() {
    let files: [(&str, &[u8]); 4] = [
        ("empty", b""),
        ("log.xz", b"\xfd7zXZ\0"),
        ("record", include_bytes!("released/record-1.pintop")),
        ("node", include_bytes!("released/snapshot-1.json")),
    ];
    let cases = [
        ("", "no text"),
        ("absent", "cannot read absent"),
        ("log.xz", "cannot read log.xz"),
        ("--setting cloud", "kubernetes"),
        ("record", "pintop report"),
        ("node", "--snapshot"),
        ("--device eth0", "mlx5"),
        ("--snapshot log.xz", "log.xz"),
    ];
    for (arguments, says) in cases {
        let (status, stdout, stderr) = explain(&files, arguments);
        assert!(
            status == 2 && stdout.is_empty() && stderr.contains(says),
            "{arguments}: {stderr}"
        );
    }
}

#[test]
fn a_log_cannot_drive_the_terminal_or_slip_into_a_command() {
    let log = b"ibv_create_qp \x1b]0;x\x07 on mlx5_0;reboot failed: Cannot allocate memory \x1b[2J";
    let (_, stdout, _) = explain(&[("a\x1b[2Jb", log)], "-v .");
    assert!(
        stdout.contains("-d mlx5_0 |") && !stdout.contains(['\x1b', '\x07']),
        "{stdout}"
    );
}
