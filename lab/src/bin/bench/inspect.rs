//! `ps` and `maps`: beside `rdma resource` in the lab, and beside procps and a plain read on the
//! host.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use pintop_core::units::{Pid, count};
use pintop_lab::measure::{Spread, row, seconds};
use pintop_node::{
    Root,
    regions::{memory::Memory, records, smaps::Areas},
};

/// A child that ends with this.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn regions(mode: &str, count: u64) -> Running {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new("regions");
    let mut child = Running(
        command
            .args([mode, &count.to_string()])
            .current_dir(&directory)
            .spawn()
            .unwrap(),
    );
    while fs::metadata(directory.path().join("ready")).map_or(0, |file| file.len()) == 0 {
        assert!(child.0.try_wait().unwrap().is_none(), "regions failed");
        sleep(Duration::from_millis(50));
    }
    child
}

fn timed(runs: usize, command: &str) -> Spread {
    let words: Vec<&str> = command.split(' ').collect();
    let run = || {
        assert!(
            Command::new(words[0])
                .args(&words[1..])
                .stdout(Stdio::null())
                .status()
                .unwrap()
                .success()
        )
    };
    (0..runs).map(|_| seconds(run)).collect()
}

pub fn host() {
    scan();
    let sleepers: Vec<_> = (0..2000)
        .map(|_| Running(Command::new("sleep").arg("600").spawn().unwrap()))
        .collect();
    let (ours, procps) = (timed(21, "pintop ps"), timed(5, "ps -e"));
    let figure = format!(
        "{ours} s; `ps -e` takes {:.1}x as long",
        procps.median / ours.median
    );
    row(
        &format!("`ps` among {} processes", count(sleepers.len() as u64)),
        figure,
        "under 0.05 s",
        ours.median < 0.05,
    );
}

/// Half of the memory is random numbers and half pointers, and an eighth is shared with a child.
fn scan() {
    let (target, root) = (regions("filled", 1024), Root::live());
    let process = root.process(Pid(target.0.id()));
    let (areas, resident) = (Areas::read(process).unwrap(), || {
        process.status().unwrap().resident.unwrap()
    });
    let (memory, before) = (Memory::open(process, &areas).unwrap(), resident());
    let gigabytes = memory.resident.0 as f64 / 1e9;
    let search = || drop(records::find(&memory, &[], &mut |_, _| Ok(())).unwrap());
    let rate: Spread = (0..7).map(|_| gigabytes / seconds(search)).collect();
    let grown = resident() - before;

    let filled = areas.0.iter().max_by_key(|area| area.anonymous).unwrap();
    let (file, mut buffer) = (File::open(process.file("mem")).unwrap(), vec![0; 256 << 10]);
    let offsets = (filled.range.start..)
        .step_by(buffer.len())
        .take((filled.anonymous.0 >> 18) as usize);
    let plain =
        seconds(|| offsets.for_each(|offset| file.read_exact_at(&mut buffer, offset).unwrap()));
    let figure = format!(
        "{rate:.1} GB/s, {:.1}x a plain read of /proc/PID/mem",
        rate.median * plain / gigabytes
    );
    row(
        "`maps` scan of 1 GiB",
        figure,
        "at least 2 GB/s",
        rate.median >= 2.0,
    );
    row(
        "Made resident by that scan, of 3 GiB untouched",
        grown,
        "none",
        grown.0 == 0,
    );
}

pub fn guest() {
    let both = |target: &Running| {
        let maps = format!("pintop maps {}", target.0.id());
        let answer = Command::new("sh").args(["-c", &maps]).output().unwrap();
        assert!(String::from_utf8_lossy(&answer.stdout).contains("adds up"));
        [timed(5, "pintop ps"), timed(5, &maps)]
    };
    let target = regions("plain", 50_000);
    let (small, peer) = (both(&target), timed(3, "rdma resource show mr"));
    drop(target);
    let large = both(&regions("plain", 500_000));
    for (index, (name, wanted)) in [("ps", 30.0), ("maps", 10.0)].into_iter().enumerate() {
        let (ours, ratio) = (small[index], peer.median / small[index].median);
        let figure =
            format!("{ours} s, {ratio:.0}x faster than `rdma resource show mr` at {peer:.1} s");
        row(
            &format!("`{name}` at 50,000 regions"),
            figure,
            &format!("at least {wanted}x"),
            ratio >= wanted,
        );
        let growth = large[index].median / ours.median;
        let figure = format!("{} s, {growth:.1}x the time at 50,000", large[index]);
        row(
            &format!("`{name}` at 500,000 regions"),
            figure,
            "linear: 10x at most",
            growth <= 10.0,
        );
    }
}
