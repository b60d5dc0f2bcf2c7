//! Directories, compressed files and archives. `packed/make.sh` made the files in `packed/`.

use std::{
    fs,
    io::{self, Cursor, Read},
    os::unix::fs::symlink,
};

use pintop_core::{judge, judge::log::Conclusion, log::Log};
use pintop_logs::Logs;
use tar::{EntryType, Header};
use zip::{CompressionMethod, write::SimpleFileOptions};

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
        assert_eq!(
            judge(&log).conclusion,
            Some(Conclusion::PartlyUnread),
            "{name}"
        );
        assert!(log.unread[0].why.contains(why), "{:?}", log.unread);
    }
}

/// Why nothing came of this input, and how much of it was taken in first.
fn refusal(start: Vec<u8>, endless: u8) -> (String, u64) {
    let mut rest = io::repeat(endless).take(1 << 30);
    let mut logs = Logs::default();
    logs.read("archive", Cursor::new(start).chain(&mut rest));
    (logs.unread()[0].to_string(), (1 << 30) - rest.limit())
}

fn tar_header(kind: EntryType, size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

#[test]
fn a_huge_tar_header_is_refused_before_it_is_read() {
    for kind in [
        EntryType::GNULongName,
        EntryType::GNULongLink,
        EntryType::XHeader,
    ] {
        let after_a_member = [tar_header(EntryType::Regular, 512), vec![b'.'; 512]].concat();
        for before in [Vec::new(), after_a_member] {
            let (why, taken) = refusal([before, tar_header(kind, 1 << 30)].concat(), b'a');
            assert!(why.contains("header of more than 1 MB"), "{why}");
            assert!(taken < 2_000_000, "{taken}");
        }
    }
}

#[test]
fn a_large_member_that_is_passed_over_does_not_count_as_a_header() {
    let mut archive = tar::Builder::new(Vec::new());
    let core = [&b"\x7fELF"[..], &vec![0; 3_000_000]].concat();
    for (name, data) in [("core", &core[..]), ("out", b"ibv_reg_mr failed\n")] {
        let mut header = Header::new_gnu();
        header.set_size(data.len() as u64);
        archive
            .append_data(&mut header, name.repeat(100), data)
            .unwrap();
    }
    let log = crate::read(archive.into_inner().unwrap());
    assert_eq!((call(&log), log.unread.len()), (Some("ibv_reg_mr"), 1));
}

#[test]
fn archives_whose_names_are_huge_in_all_are_refused() {
    const MEMBERS: u16 = 1100;
    let name = |number| format!("{number:04}{}", "a".repeat(60_000));
    let mut tar = Vec::new();
    for number in 0..MEMBERS {
        tar.extend(tar_header(EntryType::GNULongName, 60_004));
        tar.extend(name(number).as_bytes());
        tar.resize(tar.len().next_multiple_of(512), 0);
        tar.extend(tar_header(EntryType::Regular, 0));
    }
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for number in 0..MEMBERS {
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(name(number), stored).unwrap();
    }
    for archive in [tar, zip.finish().unwrap().into_inner()] {
        let unread = crate::read(archive).unread;
        assert!(unread[0].why.contains("64 MB of file names"));
    }
}

#[test]
fn links_in_a_directory_are_followed_and_no_file_counts_twice() {
    let top = tempfile::tempdir().unwrap();
    let at = |name| top.path().join(name);
    for (directory, text) in [
        ("job", "step 1"),
        ("ranks", "ibv_reg_mr failed"),
        ("other", "Bus error"),
    ] {
        fs::create_dir(at(directory)).unwrap();
        fs::write(at(directory).join("out"), text).unwrap();
    }
    for (link, target) in [
        ("job/latest", "../ranks"),
        ("job/ranks", "../ranks"),
        ("job/up", ".."),
        ("ranks/back", "../job"),
    ] {
        symlink(target, at(link)).unwrap();
    }
    let log = pintop_logs::read(&[at("job")]).unwrap();
    assert_eq!(call(&log), Some("ibv_reg_mr"));
    assert_eq!((log.files.len(), &log.unread[..]), (2, &[][..]));

    symlink("../gone", at("job/broken")).unwrap();
    let log = pintop_logs::read(&[at("job")]).unwrap();
    assert!(log.unread[0].file.ends_with("broken"));
}
