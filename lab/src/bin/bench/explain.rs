//! `explain` on large logs, beside ripgrep on the same file in the page cache.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::Command,
};

use pintop_lab::measure::{Spread, row, seconds};

const RUNS: usize = 5;

/// Gives a log's text for one step.
type Line = fn(u64) -> String;

const GIGABYTE: usize = 1_000_000_000;
/// Each large log has this many lines of errors, four fifths of the way in.
const ERRORS: u64 = 64;

/// A solver's output, with some words that errors have too.
fn ordinary(step: u64) -> String {
    let residual = step.wrapping_mul(2_654_435_761) % 1_000_000;
    match step {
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

/// A solver's whose every line has a rank's prefix and a word that many messages have.
fn with_memory(step: u64) -> String {
    let residual = step.wrapping_mul(2_654_435_761) % 1_000_000;
    format!(
        "[1,{}]<stdout>: step {step} residual 0.{residual:06} memory {} MB\n",
        step % 512,
        800 + step % 90
    )
}

/// A training job's, whose every line has such words.
fn alarming(step: u64) -> String {
    let loss = step.wrapping_mul(2_654_435_761) % 1_000_000;
    match step % 4 {
        0 => {
            format!("step {step} loss 0.{loss:06} memory 812 MB of limit 4096 MB, page faults 12\n")
        }
        1 => format!(
            "WARNING step {step}: error norm 0.{loss:06}, signal to noise 3.2, memory 812 MB\n"
        ),
        2 => format!("step {step} requests={loss} failed=0 killed=0 max_len=2048 memory 812 MB\n"),
        _ => format!(
            "INFO step {step} default allocator has locked memory 812 MB, cannot shrink yet\n"
        ),
    }
}

/// In the formats of `NCCL_DEBUG=INFO`. NCCL needs a GPU, so the lab has no real output of it.
fn nccl(step: u64) -> String {
    let (rank, address) = (step % 4096, 0x7f00_0000_0000 + step * 4096);
    let (channel, peer, gpu) = (step % 32, (rank + 8) % 4096, rank % 8);
    let message = match step % 8 {
        0 => format!(
            "Channel {channel:02}/0 : {rank}[{gpu}] -> {peer}[{gpu}] [send] via NET/IB/{gpu}/GDRDMA"
        ),
        1 => format!("Channel {channel:02}/0 : {rank}[{gpu}] -> {peer}[{gpu}] via P2P/CUMEM"),
        2 => format!(
            "NET/IB: NCCL Dev {gpu} IbDev {gpu} Port 1 qpn {step} mtu 5 query_ece={{supported=1, vendor_id=0x15b3}} GID 3"
        ),
        3 => "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:192.0.2.4<0>".into(),
        4 => "NET/Plugin: Failed to find ncclCollNetPlugin_v8 symbol.".into(),
        5 => format!("Allocated shareable buffer {address:#x} size 10485760 ipcDesc {address:#x}"),
        _ => format!(
            "AllReduce: opCount {step:x} sendbuff {address:#x} recvbuff {address:#x} count 1048576 datatype 7 op 0 root 0 comm 0x55d0c0de0000 [nranks=4096] stream 0x55d0c0df0000"
        ),
    };
    format!(
        "gpu{:03}:{}:{} [{gpu}] NCCL INFO {message}\n",
        rank / 8,
        9000 + gpu,
        9100 + gpu
    )
}

/// What two ranks of Open MPI printed in the lab with `UCX_LOG_LEVEL=debug`.
fn ucx(_: u64) -> String {
    include_str!("ucx-debug.log").into()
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
    let mut errors = Some((0..ERRORS).map(error).collect::<String>());
    for text in (0..).map(line) {
        if written >= size {
            break;
        }
        let text = text
            + &errors
                .take_if(|_| written > size / 5 * 4)
                .unwrap_or_default();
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

    let logs: [(&str, Line); 5] = [
        ("a solver's log", ordinary),
        (
            "a solver's log with a rank and \"memory\" on every line",
            with_memory,
        ),
        ("a log with alarming words on every line", alarming),
        ("`NCCL_DEBUG=INFO`", nccl),
        ("UCX's debugging output", ucx),
    ];
    for (what, line) in logs {
        write(log, GIGABYTE, line);
        let ripgrep = || run(&["rg", "-c", "ibv_|UCX +ERROR|NCCL WARN"], log, "\n");
        let pairs: Vec<[Run; 2]> = (0..RUNS).map(|_| [explain(), ripgrep()]).collect();
        let ratio: Spread = pairs
            .iter()
            .map(|[ours, theirs]| ours.wall / theirs.wall)
            .collect();
        let cpu: Spread = pairs
            .iter()
            .map(|[ours, theirs]| ours.cpu / theirs.cpu)
            .collect();
        let time: Spread = pairs.iter().map(|[ours, _]| ours.wall).collect();
        row(
            &format!("`explain` on 1 GB of {what}, against `rg -c`"),
            format!(
                "{ratio:.2}x; in CPU time {:.2}x; {:.2} s",
                cpu.median, time.median
            ),
            "1.2x",
            ratio.median <= 1.2,
        );
        peak = pairs
            .iter()
            .fold(peak, |peak, [ours, _]| peak.max(ours.megabytes));
    }

    write(log, GIGABYTE, |step| ordinary(step).replace('\n', " "));
    peak = peak.max(explain().megabytes);

    for (what, end, target) in [
        ("nothing but errors", "\n", 300.0),
        ("the same, all on one line", " ", 100.0),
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
            &format!("{target} MB/s"),
            speed.median >= target,
        );
        peak = runs.iter().fold(peak, |peak, run| peak.max(run.megabytes));
    }
    row(
        "`explain`'s peak memory on those, and on the 1 GB as one line",
        format!("{peak:.0} MB"),
        "50 MB",
        peak < 50.0,
    );
}
