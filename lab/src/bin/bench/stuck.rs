//! One look at a full node, the merge of a very large job, and what the collector's looks cost.

use std::{
    fs,
    path::Path,
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

use pintop::fleet::Message;
use pintop_core::units::Pid;
use pintop_lab::measure::{Spread, row, seconds};
use pintop_node::Root;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

/// An Open MPI job of `hanging`. It is nice, since it may have far more ranks than the machine has cores.
struct Job {
    mpirun: Child,
    directory: tempfile::TempDir,
}

impl Job {
    fn start(ranks: usize, command: &str) -> Self {
        let (directory, mut mpirun) = (tempfile::tempdir().unwrap(), Command::new("nice"));
        let words =
            format!("-n 19 mpirun --allow-run-as-root --oversubscribe -n {ranks} {command}");
        let mpirun = mpirun
            .args(words.split(' '))
            .current_dir(&directory)
            .spawn()
            .unwrap();
        let mut job = Self { mpirun, directory };
        while !(0..ranks).all(|rank| job.directory.path().join(format!("ready.{rank}")).exists()) {
            assert!(
                job.mpirun.try_wait().unwrap().is_none(),
                "the job has ended"
            );
            sleep(Duration::from_millis(200));
        }
        job
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        kill_process(rustix::process::Pid::from_child(&self.mpirun), Signal::TERM).unwrap();
        self.mpirun.wait().unwrap();
    }
}

fn output(program: &str, arguments: &[&str]) -> [String; 2] {
    let output = Command::new(program).args(arguments).output().unwrap();
    [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned())
}

pub fn one_look() {
    let job = Job::start(128, "hanging read");
    let (launcher, root) = (job.mpirun.id(), Root::live());
    let is_whole = std::cell::Cell::new(true);
    let look = |before: &str| -> Spread {
        let once = || {
            let [text, _] = output(
                before,
                &["pintop", "stuck", "--for", "0", &launcher.to_string()],
            );
            assert!(text.contains("read_input (hanging.c"), "{text}");
            // A rank that gets no turn on a core cannot be sampled.
            is_whole.set(is_whole.get() && text.contains("ranks 0,2-127"));
        };
        (0..7).map(|_| seconds(once)).collect()
    };
    let mut ranks = root.pids();
    ranks.retain(|it| {
        root.process(*it)
            .life()
            .is_some_and(|it| it.parent.0 == launcher)
    });
    assert_eq!(ranks.len(), 128);
    let each_rank = || {
        for pid in &ranks {
            assert!(
                output("eu-stack", &["-s", "-1", "-p", &pid.to_string()])[0].contains("hanging.c")
            );
        }
    };
    let peer = seconds(each_rank);
    for (what, before) in [("", "env"), (", perf denied", "no-perf")] {
        let time = look(before);
        let ratio = peer / time.median;
        row(
            &format!("`stuck --for 0`, 128 ranks of Open MPI{what}"),
            format!(
                "{time:.2} s, {ratio:.0}x faster than a loop of `eu-stack` at {peer:.1} s; {}",
                if is_whole.get() {
                    "every rank seen"
                } else {
                    "some ranks not seen"
                }
            ),
            "all ranks in under 1 s, and 10x",
            is_whole.replace(true) && time.median < 1.0 && ratio >= 10.0,
        );
    }
}

/// Rank 37 sleeps, and each of the others waits at one of 40 lines, with two QPs.
fn node(number: u32, each: u32, size: u32) -> Message {
    let ranks = number * each..(number + 1) * each;
    let stay = |line: u32| {
        let is_late = line == 0;
        let ranks = ranks.clone().filter(|it| {
            if is_late {
                *it == 37
            } else {
                *it != 37 && it % 40 + 1 == line
            }
        });
        let processes =
            Vec::from_iter(ranks.map(|it| json!({"rank": it, "pid": 4000 + it % each})));
        let own = json!({"module": "solver", "function": "solver::step", "file": "/home/me/solver.f90", "line": line});
        let (state, call, wait) = if is_late {
            ("asleep", "read", None)
        } else {
            ("waiting", "MPI_Waitall", Some("peer"))
        };
        let place = json!({"own": own, "call": call, "wait": wait});
        (!processes.is_empty()).then(|| json!({"state": state, "place": place, "since": 0, "until": 5, "processes": processes}))
    };
    let queue = |it: u32| json!({"number": it, "peer": it ^ 1, "sends": it ^ 1, "expects": it});
    let queues: Vec<Value> = (2 * ranks.start..2 * ranks.end).map(queue).collect();
    let (host, stays) = (
        format!("node{number:05}"),
        Vec::from_iter((0..=40).filter_map(stay)),
    );
    let look = json!({"host": host, "ranks": size, "seconds": 5, "stays": stays, "network": {"queues": queues}});
    Message::Looks {
        host,
        looks: vec![serde_json::from_value(look).unwrap()],
    }
}

pub fn merge() {
    const RANKS: u32 = 100_000;
    for each in [100, 8] {
        let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        let lines = (0..RANKS / each).flat_map(|number| node(number, each, RANKS).lines());
        fs::write(&file, lines.collect::<String>()).unwrap();
        let launcher = format!("cat {} #", file.path().display());
        let (mut megabytes, mut lines) = (0f64, 0);
        let mut once = || {
            let [text, kib] = output(
                "time",
                &["-qf", "%M", "pintop", "stuck", "--via", &launcher],
            );
            assert!(
                text.contains("99,999 ranks waited 5.0s for rank 37"),
                "{text}{kib}"
            );
            megabytes = megabytes.max(kib.trim().parse::<f64>().unwrap() * 1024.0 / 1e6);
            lines = text.lines().count();
        };
        let time: Spread = (0..5).map(|_| seconds(&mut once)).collect();
        row(
            &format!("`stuck`, the merge of 100,000 ranks, {each} on a node"),
            format!("{time:.2} s, {megabytes:.0} MB, {lines} lines"),
            "2 s, 500 MB, one screen",
            time.median < 2.0 && megabytes < 500.0 && lines <= 24,
        );
    }
}

/// The seconds that the thread of the looks has run, and the processes that name frames.
fn time_of_looks(records: &Path) -> f64 {
    let file = fs::read_dir(records).unwrap().map(|it| it.unwrap().path());
    let file = file
        .into_iter()
        .find(|it| it.extension().is_some_and(|end| end == "pintop"));
    let root = Root::live();
    let collector = root.process(
        pintop_record::read_header(&file.unwrap())
            .unwrap()
            .collector,
    );
    let text = |thread: Pid, name| collector.text(&format!("task/{thread}/{name}")).unwrap();
    let thread = collector
        .threads()
        .into_iter()
        .find(|it| text(*it, "comm") == "pintop-look\n");
    let sum = |text: &str, first, count| {
        text.split(' ')
            .skip(first)
            .take(count)
            .flat_map(str::parse::<f64>)
            .sum::<f64>()
    };
    let children = sum(&collector.text("stat").unwrap(), 15, 2)
        / rustix::param::clock_ticks_per_second() as f64;
    sum(&text(thread.unwrap(), "schedstat"), 0, 1) / 1e9 + children
}

pub fn collector() {
    const SECONDS: u64 = 100;
    for (what, before) in [("", "env"), (", perf denied", "no-perf")] {
        let job = Job::start(
            2,
            &format!("{before} pintop run --out records -- hanging ping-pong"),
        );
        sleep(Duration::from_secs(SECONDS));
        let share = time_of_looks(&job.directory.path().join("records")) / (2 * SECONDS) as f64;
        row(
            &format!(
                "The collector's looks: share of the cores of a healthy job's first {SECONDS} s{what}"
            ),
            format!("{:.3}%", share * 100.0),
            "0.1%",
            share < 0.001,
        );
    }
}
