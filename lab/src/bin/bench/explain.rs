//! `explain` on large logs, beside ripgrep on the same file in the page cache.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::Command,
};

use pintop_lab::measure::{Spread, row, seconds};

const RUNS: usize = 5;

/// A solver's output, with some words that errors have too, and a failure near the end.
fn ordinary(step: u64) -> String {
    let residual = step.wrapping_mul(2_654_435_761) % 1_000_000;
    match step {
        12_000_000..12_000_064 => error(step),
        _ if step.is_multiple_of(50_000) => {
            format!("WARNING: step {step} failed to converge; the time step is halved\n")
        }
        _ if step.is_multiple_of(20) => {
            format!(
                "time step continuity errors : sum local = 3.{residual}e-09, global = -1.2e-11\n"
            )
        }
        _ if step.is_multiple_of(7) => {
            format!("Time = {step}, ExecutionTime = {residual}.25 s, Courant number max 0.42\n")
        }
        _ => format!(
            "{:4}: smoothSolver: Solving for Ux, Initial residual = 0.{residual:06}, No Iterations {}\n",
            step % 512,
            step % 9
        ),
    }
}

/// What 4,096 ranks print when their registrations fail.
fn error(step: u64) -> String {
    let (rank, address) = (step / 3 % 4096, 0x7f00_0000_0000 + step / 3 * 4096);
    let message = match step % 3 {
        0 => format!(
            "ib_md.c:309  UCX  ERROR ibv_reg_mr(address={address:#x}, length=131072, access=0xf) failed: Cannot allocate memory"
        ),
        1 => format!(
            "ucp_mm.c:62   UCX  ERROR failed to register address {address:#x} (host) length 131072 on md[4]=mlx5_0: Input/output error"
        ),
        _ => format!(
            "ucp_request.c:555  UCX  ERROR failed to register user buffer datatype 0x8 address {address:#x} len 131072: Input/output error"
        ),
    };
    let (second, micros) = (1_700_000_000 + step / 1_000_000, step % 1_000_000);
    format!(
        "{rank:4}: [{second}.{micros:06}] [node{:03}:{}:0]      {message}\n",
        rank / 64,
        9000 + rank % 64
    )
}

fn write(path: &Path, size: usize, line: impl Fn(u64) -> String) {
    let (mut file, mut written) = (BufWriter::new(File::create(path).unwrap()), 0);
    for text in (0..).map(line) {
        if written >= size {
            break;
        }
        written += text.len();
        file.write_all(text.as_bytes()).unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
}

struct Run {
    wall: f64,
    cpu: f64,
    megabytes: f64,
}

fn run(command: &[&str], log: &Path, expected: &str) -> Run {
    let mut output = None;
    let wall = seconds(|| {
        output = Command::new("time")
            .args(["-qf", "%U %S %M"])
            .args(command)
            .arg(log)
            .output()
            .ok()
    });
    let output = output.expect("GNU time is installed");
    assert!(
        String::from_utf8_lossy(&output.stdout).contains(expected),
        "{output:?}"
    );
    let figures: Vec<f64> = String::from_utf8_lossy(&output.stderr)
        .split_whitespace()
        .map(|figure| figure.parse().unwrap())
        .collect();
    Run {
        wall,
        cpu: figures[0] + figures[1],
        megabytes: figures[2] * 1024.0 / 1e6,
    }
}

pub fn host() {
    let directory = tempfile::tempdir().unwrap();
    let log = &directory.path().join("log");
    let explain = || {
        run(
            &["pintop", "explain", "--json"],
            log,
            r#""call":"ibv_reg_mr","errno":"ENOMEM""#,
        )
    };
    let mut peak = 0f64;

    write(log, 1_000_000_000, ordinary);
    let pairs: Vec<(Run, Run)> = (0..RUNS)
        .map(|_| {
            (
                explain(),
                run(&["rg", "-c", "ibv_|UCX +ERROR|NCCL WARN"], log, "64"),
            )
        })
        .collect();
    let ratio: Spread = pairs
        .iter()
        .map(|(ours, theirs)| ours.wall / theirs.wall)
        .collect();
    let cpu: Spread = pairs
        .iter()
        .map(|(ours, theirs)| ours.cpu / theirs.cpu)
        .collect();
    let time: Spread = pairs.iter().map(|(ours, _)| ours.wall).collect();
    let figure = format!(
        "{ratio:.2}x; in CPU time {:.2}x; {:.2} s",
        cpu.median, time.median
    );
    row(
        "`explain` on a 1 GB log, against `rg -c`",
        figure,
        "2x",
        ratio.median <= 2.0,
    );
    peak = pairs
        .iter()
        .fold(peak, |peak, (ours, _)| peak.max(ours.megabytes));

    write(log, 1_000_000_000, |step| ordinary(step).replace('\n', " "));
    peak = peak.max(explain().megabytes);

    for (what, end) in [
        ("nothing but errors", "\n"),
        ("the same, all on one line", " "),
    ] {
        write(log, 300_000_000, |step| error(step).replace('\n', end));
        let runs: Vec<Run> = (0..RUNS).map(|_| explain()).collect();
        let speed: Spread = runs.iter().map(|run| 300.0 / run.wall).collect();
        let on_a_core: Spread = runs.iter().map(|run| 300.0 / run.cpu).collect();
        let figure = format!(
            "{speed:.0} MB/s; {:.0} for each second of CPU time",
            on_a_core.median
        );
        row(
            &format!("`explain` on 300 MB, {what}"),
            figure,
            "100 MB/s",
            speed.median >= 100.0,
        );
        peak = runs.iter().fold(peak, |peak, run| peak.max(run.megabytes));
    }
    row(
        "`explain`'s peak memory on those, and on the 1 GB as one line",
        format!("{peak:.0} MB"),
        "100 MB",
        peak < 100.0,
    );
}
