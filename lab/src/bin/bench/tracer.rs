//! What `pintop run` costs a job.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use pintop_core::units::{Bytes, Pid};
use pintop_lab::{
    Scratch,
    measure::{Spread, row, seconds},
};
use pintop_node::Root;

/// The program `commands` against the stand-in kernel, on one core, traced if given a directory for
/// records.
fn commands(records: Option<&Path>, what: &str, count: u64) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", "0"]).env(
        "LD_PRELOAD",
        std::env::current_exe()
            .unwrap()
            .with_file_name("stand-in.so"),
    );
    if let Some(records) = records {
        command
            .args(["pintop", "run", "--out"])
            .arg(records)
            .arg("--");
    }
    command
        .args(["commands", what, &count.to_string()])
        .stderr(Stdio::null());
    command
}

fn files_in(directory: &Path) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|end| end == "pintop"))
        .collect()
}

fn collector_of(records: &Path) -> Pid {
    pintop_record::NodeRecord::load(&files_in(records)[0])
        .unwrap()
        .collector
}

/// A process's share of the memory that it maps, or of those mappings whose names hold `named`.
fn proportional_size(pid: Pid, named: &str) -> Bytes {
    let (mut counts, mut kib) = (false, 0);
    for line in Root::live().process(pid).text("smaps").unwrap().lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Pss:", size, _] if counts => kib += size.parse::<u64>().unwrap(),
            [first, ..] if !first.ends_with(':') => counts = line.contains(named),
            _ => {}
        }
    }
    Bytes::kib(kib)
}

/// 128 ranks under Open MPI's mpirun, each with 200 regions.
pub fn full_node() {
    const RANKS: usize = 128;
    let (root, scratch) = (Root::live(), tempfile::tempdir().unwrap());
    let (records, stand_in) = (
        scratch.path().join("records"),
        std::env::current_exe()
            .unwrap()
            .with_file_name("stand-in.so"),
    );
    let mut mpirun = Command::new("mpirun")
        .args([
            "--allow-run-as-root",
            "--oversubscribe",
            "--bind-to",
            "none",
            "-n",
            &RANKS.to_string(),
        ])
        .args([
            "-x",
            &format!("LD_PRELOAD={}", stand_in.display()),
            "-x",
            "REST=1",
            "pintop",
            "run",
            "--out",
        ])
        .arg(&records)
        .args(["--", "commands", "hold", "200"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(mpirun.stdout.as_mut().unwrap())
            .lines()
            .take(RANKS)
            .count(),
        RANKS
    );
    sleep(Duration::from_secs(10));
    let children_of = |parent: Pid| -> Vec<Pid> {
        let is_child = |pid: &Pid| {
            root.process(*pid)
                .status()
                .is_ok_and(|it| it.parent == parent)
        };
        root.pids().into_iter().filter(is_child).collect()
    };
    let (ranks, collector) = (children_of(Pid(mpirun.id())), collector_of(&records));
    assert_eq!(ranks.len(), RANKS);
    let mut ours = vec![collector];
    ours.extend(
        ranks
            .iter()
            .chain([&collector])
            .flat_map(|it| children_of(*it)),
    );
    let tasks: usize = ours
        .iter()
        .map(|pid| root.names(&root.process(*pid).file("task")).len())
        .sum();
    let in_ranks = ranks.iter().map(|pid| proportional_size(*pid, "pintop"));
    let memory: Bytes = ours
        .iter()
        .map(|pid| proportional_size(*pid, ""))
        .chain(in_ranks)
        .sum();
    let files = files_in(&records).len();
    row(
        "A node with 128 ranks: tasks added",
        tasks,
        "10",
        tasks <= 10,
    );
    row("A node with 128 ranks: files", files, "1", files == 1);
    row(
        "A node with 128 ranks: memory added (PSS)",
        memory,
        "25 MiB",
        memory <= Bytes::mib(25),
    );
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&mpirun),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    mpirun.wait().unwrap();
}

/// A process that never uses RDMA, where the site traces every job.
pub fn start_up() {
    const STARTS: u32 = 300;
    let scratch = tempfile::tempdir().unwrap();
    let library = scratch.path().join("libpintop.so");
    fs::write(&library, pintop_trace::library::BYTES).unwrap();
    let each = |is_traced: bool| {
        let mut command = Command::new("/bin/true");
        if is_traced {
            command.env("LD_PRELOAD", &library);
        }
        command.env("PINTOP_COLLECTOR", "bench /usr/bin/pintop");
        seconds(|| (0..STARTS).for_each(|_| assert!(command.status().unwrap().success()))) * 1000.0
            / f64::from(STARTS)
    };
    let added: Spread = (0..7).map(|_| each(true) - each(false)).collect();
    row(
        "Site mode: ms added to the start of a process that uses no RDMA",
        format!("{added:.2}"),
        "0.5",
        added.median < 0.5,
    );
}

/// Short RDMA processes beside a long one, where the site traces every job.
pub fn short_processes() {
    let cost = |count: u32| {
        let scratch = tempfile::tempdir().unwrap();
        let stand_in = std::env::current_exe()
            .unwrap()
            .with_file_name("stand-in.so");
        let script = format!(
            "mkdir -m 1777 spool; mkfifo in; pintop site library libpintop.so; program=$(command -v pintop)
             export PINTOP_SPOOL=$PWD/spool SLURM_JOB_ID=1 PINTOP_COLLECTOR=\"bench-$$ $program\"
             all() {{ start=$EPOCHREALTIME; for ((n = 0; n < {count}; n++)); do LD_PRELOAD=$1 commands hold 1; done >/dev/null; echo $start $EPOCHREALTIME; }}
             both=$PWD/libpintop.so:{0}; all {0}
             AWAIT=1 LD_PRELOAD=$both commands hold 1 <in >said & exec 9>in; until test -s said; do sleep .01; done
             all $both; pintop report --job 1 >/dev/null
             awk '/^wchar/ {{ print $2 }}' /proc/$(cat spool/*/1/* | grep -om1 '\"collector\":[0-9]*' | cut -d: -f2)/io",
            stand_in.display()
        );
        let mut bash = Command::new("bash");
        let said = bash
            .args(["-c", &script])
            .current_dir(scratch.path())
            .output();
        let said = String::from_utf8(said.unwrap().stdout).unwrap();
        let numbers: Vec<f64> = said
            .split_whitespace()
            .map(|it| it.parse().unwrap())
            .collect();
        let each = |place: usize| (numbers[place + 1] - numbers[place]) * 1000.0 / f64::from(count);
        (each(2), each(0), Bytes(numbers[4] as u64))
    };
    let (few, many) = (cost(250), cost(1000));
    row(
        "Site mode: 1,000 short RDMA processes beside a long one",
        format!(
            "{:.1} ms each ({:.1} among 250; bare {:.1}); the collector writes {}",
            many.0, few.0, many.1, many.2
        ),
        "linear, and 10 KiB each",
        many.0 < few.0 * 1.5 && many.2 < Bytes::kib(10_000),
    );
}

/// In the guest, since the kernel's own time for a failure is the measure.
pub fn failing_calls() {
    let lab = Scratch::new();
    let time = |wrapper: &str, count: u32| {
        let script =
            format!("TIMEFORMAT=%R; {{ time {wrapper} exhaust fail {count} 2>/dev/null; }} 2>&1");
        lab.ok(&script).trim().parse::<f64>().unwrap()
    };
    let further = |wrapper: &str| time(wrapper, 101_000) - time(wrapper, 1000);
    time("pintop run --", 1);
    let ratio: Spread = (0..3)
        .map(|_| further("pintop run --") / further(""))
        .collect();
    row(
        "Lab: 100,000 failing calls after the first diagnosis, traced / untraced, in instructions",
        ratio,
        "1.05",
        ratio.median <= 1.05,
    );
}

pub fn host() {
    let records = tempfile::tempdir().unwrap();
    let nanoseconds = |traced: bool, what: &str, count: u64| -> f64 {
        let output = commands(traced.then_some(records.path()), what, count)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout)
            .trim()
            .parse()
            .unwrap()
    };
    let cases = [
        (
            "a register and deregister pair, collector on the same core",
            "pairs",
            1_000_000,
            300.0,
        ),
        (
            "the same on another thread than the first",
            "thread",
            1_000_000,
            300.0,
        ),
        ("any other `ioctl`", "other-ioctl", 50_000_000, 10.0),
        ("any other `write`", "other-write", 50_000_000, 10.0),
    ];
    for (title, what, count, most) in cases {
        let added: Spread = (0..7)
            .map(|_| nanoseconds(true, what, count) - nanoseconds(false, what, count))
            .collect();
        row(
            &format!("Tracer: ns added to {title}"),
            format!("{added:.1}"),
            &most.to_string(),
            added.median <= most,
        );
    }

    for objects in [10, 1_000_000] {
        let records = tempfile::tempdir().unwrap();
        let mut command = commands(Some(records.path()), "hold", objects);
        let mut rank = command
            .env("AWAIT", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        std::io::Write::write_all(rank.stdin.as_mut().unwrap(), b"\n").unwrap();
        assert_eq!(
            BufReader::new(rank.stdout.as_mut().unwrap())
                .lines()
                .take(2)
                .count(),
            2
        );
        sleep(Duration::from_secs(8));
        let root = Root::live();
        let process = root.process(collector_of(records.path()));
        let status = process.text("status").unwrap();
        let kib = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        });
        let (peak, most) = (
            Bytes::kib(kib.unwrap()),
            Bytes::mib(16) + Bytes(100 * objects),
        );
        row(
            &format!("Collector: peak memory with {objects} live objects"),
            peak,
            &most.to_string(),
            peak <= most,
        );
        let on_cpu = || -> f64 {
            let threads = root.names(&process.file("task")).into_iter();
            threads
                .map(|id| {
                    process
                        .text(&format!("task/{id}/schedstat"))
                        .unwrap()
                        .split(' ')
                        .next()
                        .unwrap()
                        .parse::<f64>()
                        .unwrap()
                })
                .sum()
        };
        let before = on_cpu();
        let waited = seconds(|| sleep(Duration::from_secs(20)));
        let percent = (on_cpu() - before) / 1e7 / waited;
        row(
            &format!("Collector: share of a core while {objects} objects lie idle"),
            format!("{percent:.3}%"),
            "0.1%",
            percent < 0.1,
        );
        drop(rank.stdin.take());
        rank.wait().unwrap();
    }

    let records = tempfile::tempdir().unwrap();
    assert!(
        commands(Some(records.path()), "pairs", 10_000_000)
            .output()
            .unwrap()
            .status
            .success()
    );
    let size: Bytes = fs::read_dir(records.path())
        .unwrap()
        .map(|file| Bytes(file.unwrap().metadata().unwrap().len()))
        .sum();
    row(
        "Record after ten million pairs",
        size,
        "5 MB",
        size.0 < 5_000_000,
    );
}

/// Two emulated processors take turns at timer ticks, which would be all that is measured, so there
/// is one. The ranks and their collector share it.
pub fn mpi_job(clock: &str) {
    let lab = Scratch::new();
    // With the cache off, UCX registers and deregisters a buffer for every message.
    let job = |wrapper: &str, blocks: u32| -> f64 {
        let said = lab.ok(&format!(
            "as env UCX_IB_REG_METHODS=direct UCX_RCACHE_ENABLE=n mpirun -n 2 {wrapper} blocks {blocks} 32"
        ));
        said.split_whitespace()
            .rev()
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    };
    job("pintop run --", 10);
    // The collector's one-off work, such as reading unwind tables and debug information, weighs on a
    // short job.
    for (blocks, pairs) in [(4000, 7), (400, 5)] {
        let ratio: Spread = (0..pairs)
            .map(|_| job("pintop run --", blocks) / job("", blocks))
            .collect();
        let what = format!(
            "Lab: an MPI job that registers for each of {blocks} messages, traced / untraced, {clock}"
        );
        row(&what, ratio, "1.02", ratio.median <= 1.02);
    }
}

pub fn beside_its_peers() {
    let lab = Scratch::new();
    let time = |wrapper: &str, count: u32| {
        let script = format!(
            "TIMEFORMAT=%R; {{ time {wrapper} exhaust churn 100 {count} 2>/dev/null; }} 2>&1"
        );
        lab.ok(&script).trim().parse::<f64>().unwrap()
    };
    let loop_under = |wrapper: &str| time(wrapper, 10_000);
    // bpftrace is started beforehand, so this is the like figure for both.
    let loop_alone = |wrapper: &str| time(wrapper, 60_000) - loop_under(wrapper);
    loop_under("pintop run --");
    let probe = "uprobe:/usr/lib/x86_64-linux-gnu/libibverbs.so.1:ibv_reg_mr_iova2 { @[ustack] = count(); }";
    lab.ok(&format!(
        "mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug; echo '{probe}' >probe.bt"
    ));
    let ratios = |wrapper: &str| {
        (0..3)
            .map(|_| loop_under(wrapper) / loop_under(""))
            .collect::<Spread>()
    };
    let (ours, strace) = (
        ratios("pintop run --"),
        ratios("strace -o /dev/null -e trace=ioctl"),
    );
    let untraced: Spread = (0..3).map(|_| loop_under("")).collect();
    let alone: Spread = (0..5)
        .map(|_| loop_alone("pintop run --") / loop_alone(""))
        .collect();
    let untraced_alone: Spread = (0..3).map(|_| loop_alone("")).collect();
    lab.ok("bpftrace probe.bt >said 2>&1 & await 'grep -q Attaching said'; sleep 5");
    let bpftrace: Spread = (0..3).map(|_| loop_under("") / untraced.median).collect();
    let bpftrace_alone: Spread = (0..3)
        .map(|_| loop_alone("") / untraced_alone.median)
        .collect();
    lab.ok("pkill -INT -x bpftrace; await 'grep -q ^@ said'");
    let figure = format!("{ours:.2}; bpftrace {bpftrace:.2}; strace {strace:.2}");
    row(
        "Lab: 10,000 registrations and nothing else, traced / untraced, start-up included",
        figure,
        "1.25, and under bpftrace",
        ours.median <= 1.25 && ours.median < bpftrace.median,
    );
    row(
        "Lab: the next 50,000 registrations, so without start-up",
        format!("{alone:.2}; bpftrace {bpftrace_alone:.2}"),
        "1.25, and under bpftrace",
        alone.median <= 1.25 && alone.median < bpftrace_alone.median,
    );
}
