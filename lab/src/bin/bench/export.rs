//! A scrape beside `ps`, and the exporter's memory over many.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use pintop_lab::measure::{Spread, row, seconds};

pub fn host() {
    let arguments = ["export", "--listen", "0", "--cache", "0"];
    let mut exporter = Command::new("pintop")
        .args(arguments)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let said = BufReader::new(exporter.stderr.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let connect = || TcpStream::connect(said.split('/').nth(2).unwrap()).unwrap();
    let scrape = || {
        let (mut stream, mut answer) = (connect(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("pintop_build_info"));
    };
    let scrapes = |count| -> Spread { (0..count).map(|_| seconds(scrape) * 1000.0).collect() };
    let resident = || -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", exporter.id())).unwrap();
        status
            .split("VmRSS:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };

    scrapes(100);
    let (before, time, after) = (resident(), scrapes(10_000), resident());
    let figure = format!("{before} KiB, then {after} KiB");
    row(
        "`export`'s resident memory over 10,000 scrapes, each reading the node",
        figure,
        "flat",
        after <= before + 256,
    );

    let ps = || {
        assert!(
            Command::new("pintop")
                .args(["ps", "--json"])
                .output()
                .unwrap()
                .status
                .success()
        )
    };
    let ps: Spread = (0..101).map(|_| seconds(ps) * 1000.0).collect();
    let figure = format!(
        "{time:.1} ms; {:.2} x `pintop ps --json`",
        time.median / ps.median
    );
    row(
        "A scrape of this node",
        figure,
        "no slower than `ps`",
        time.median <= ps.median,
    );

    let stalled: Vec<TcpStream> = (0..500).map(|_| connect()).collect();
    // All but the newest have been closed.
    stalled
        .iter()
        .for_each(|mut stream| _ = stream.write_all(b"GET /met"));
    let crowded = scrapes(101);
    let figure = format!(
        "{crowded:.1} ms; {:.2} x without them",
        crowded.median / time.median
    );
    row(
        "A scrape while 500 clients stall in mid-request",
        figure,
        "2x",
        crowded.median <= 2.0 * time.median,
    );
    exporter.kill().and_then(|()| exporter.wait()).unwrap();
}
