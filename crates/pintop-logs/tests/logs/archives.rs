//! Compressed files and archives, which `packed/make.sh` made.

use pintop_core::{judge, judge::log::Verdict, log::Log};

fn read(name: &str) -> Log {
    let path = format!("{}/tests/logs/packed/{name}", env!("CARGO_MANIFEST_DIR"));
    pintop_logs::read(&[path]).unwrap()
}

fn call(log: &Log) -> Option<&str> {
    Some(&log.evidence.failure.as_ref()?.call)
}

#[test]
fn each_kind_of_packing_is_read_to_its_end() {
    let streams = ["gzip", "xz", "zstd", "bzip2"].map(|tool| format!("two-streams.{tool}"));
    let archives = ["job.tar.xz", "streamed.zip", "nested.zip"];
    for name in streams.iter().map(String::as_str).chain(archives) {
        let log = read(name);
        assert_eq!(
            (call(&log), &log.unread[..]),
            (Some("ibv_reg_mr"), &[][..]),
            "{name}"
        );
    }
}

#[test]
fn a_member_is_quoted_by_its_name_and_gives_its_rank() {
    let answer = judge(&read("job.tar.xz"));
    assert!(
        answer.errors[0]
            .first
            .file
            .ends_with("job.tar.xz/rank.7/stderr")
    );
    assert_eq!(answer.evidence.process.rank, Some(7));
}

#[test]
fn what_comes_before_the_damage_is_kept() {
    let log = read("cut.gz");
    assert_eq!(call(&log), Some("ibv_reg_mr"));
    assert!(log.unread[0].why.contains("only in part"));
}

#[test]
fn input_that_was_not_read_is_never_called_healthy() {
    for (name, why) in [
        ("cut.xz", "cannot read"),
        ("cut.zip", "cannot read"),
        ("encrypted.zip", "member"),
        ("data", "binary data"),
        ("deep.gz", "more than 6 times"),
    ] {
        let log = read(name);
        assert_eq!(judge(&log).verdict, Some(Verdict::PartlyUnread), "{name}");
        assert!(log.unread[0].why.contains(why), "{:?}", log.unread);
    }
}
