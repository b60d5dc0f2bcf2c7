//! `pintop export` on this machine, which need have no RDMA device.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    process::{Child, Command, Output, Stdio},
};

const PINTOP: &str = env!("CARGO_BIN_EXE_pintop");

struct Exporter {
    child: Child,
    address: String,
}

impl Exporter {
    fn start(arguments: &[&str]) -> Self {
        let mut command = Command::new(PINTOP);
        let mut child = command
            .args(["export", "--listen", "0"])
            .args(arguments)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let said = BufReader::new(child.stderr.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Self {
            child,
            address: said.split('/').nth(2).unwrap().to_owned(),
        }
    }

    fn scrape(&self) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream
            .write_all(b"GET /metrics HTTP/1.1\r\nHost: here\r\n\r\n")
            .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200 OK\r\n"), "{answer}");
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    fn heap_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status
            .split("RssAnon:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn export(arguments: &[&str]) -> Output {
    Command::new("sh")
        .args(["-c", "umask 077; exec \"$@\"", "sh", PINTOP, "export"])
        .args(arguments)
        .output()
        .unwrap()
}

fn refusal(arguments: &[&str]) -> String {
    let output = export(arguments);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_bare_port_is_on_loopback_and_a_taken_or_unclear_one_is_refused_by_name() {
    let exporter = Exporter::start(&[]);
    assert!(exporter.address.starts_with("127.0.0.1:"));
    assert!(
        exporter
            .scrape()
            .contains(r#"pintop_limit_capacity{limit="host-oom",scope="node",unit="bytes"} "#)
    );
    assert!(
        refusal(&["--listen", &exporter.address])
            .contains(&format!("cannot listen on {}", exporter.address))
    );
    assert!(refusal(&["--listen", ":9746"]).contains("0.0.0.0:9746 for every interface"));
}

#[test]
fn memory_is_flat_over_ten_thousand_scrapes() {
    let exporter = Exporter::start(&["--cache", "20ms"]);
    let after = |scrapes| {
        (0..scrapes).for_each(|_| drop(exporter.scrape()));
        exporter.heap_kib()
    };
    let (early, late) = (after(500), after(10_000));
    assert!(late <= early + 256, "from {early} KiB to {late} KiB");
}

#[test]
fn a_text_file_is_replaced_whole_through_a_link_and_others_can_read_it() {
    let directory = tempfile::tempdir().unwrap();
    let [file, link] = ["pintop.prom", "link.prom"].map(|name| directory.path().join(name));
    let write = |path: &std::path::Path| {
        assert!(
            export(&["--textfile", path.to_str().unwrap()])
                .status
                .success()
        );
        file.metadata().unwrap()
    };
    let first = write(&file);
    assert_eq!(first.mode() & 0o777, 0o644);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    let second = write(&link);
    assert!(second.ino() != first.ino() && second.mode() & 0o777 == 0o640 && link.is_symlink());
    assert!(
        fs::read_to_string(&file)
            .unwrap()
            .contains("pintop_build_info{version=")
    );
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
}

#[test]
fn a_text_file_that_cannot_be_written_is_an_error_that_says_why() {
    let directory = tempfile::tempdir().unwrap();
    let place = directory.path().to_str().unwrap();
    assert!(refusal(&["--textfile", place]).contains("not a regular file"));
    assert!(
        refusal(&["--textfile", &format!("{place}/no/such.prom")])
            .contains("such.prom: No such file")
    );
}
