//! `stuck`, `--stuck-after` and the record of a hang, on jobs of a mock MPI.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command, Output},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Job, PINTOP, eventually, program, stderr, stdout};

const SOURCE: &str = include_str!("../../../../lab/programs/hanging.c");

fn line(comment: &str) -> String {
    let index = SOURCE
        .lines()
        .position(|it| it.ends_with(&format!("// {comment}")));
    format!("hanging.c:{}", index.unwrap() + 1)
}

/// Without optimisation a program has frame pointers, which `/proc` does not show.
fn hanging(optimisation: &str) -> PathBuf {
    let library = program("mock-mpi", "libmpi.mock.so", &["-shared", "-fPIC"]);
    let flags = ["-DMOCK", optimisation, library.to_str().unwrap()];
    program("hanging", &format!("hanging{optimisation}"), &flags)
}

fn no_perf() -> PathBuf {
    program("no-perf", "no-perf", &[])
}

struct Ranks {
    job: Job,
    children: Vec<Child>,
}

impl Ranks {
    /// Three ranks, each started by these words.
    fn start(words: &[&str], variables: &[(&str, &str)]) -> Self {
        let job = Job::new();
        let start = |rank: u32| {
            let mut command = Command::new(words[0]);
            let errors = fs::File::create(job.0.path().join(format!("errors.{rank}"))).unwrap();
            command
                .args(&words[1..])
                .current_dir(job.0.path())
                .env_clear()
                .stderr(errors);
            command
                .env("PMI_RANK", rank.to_string())
                .envs([("PMI_SIZE", "3"), ("MPI_LOCALNRANKS", "3")]);
            command
                .env("PBS_JOBID", job.0.path())
                .envs(variables.iter().copied());
            command.spawn().unwrap()
        };
        let children = (0..3).map(start).collect();
        let is_ready = |rank| job.0.path().join(format!("ready.{rank}")).exists();
        eventually("all ranks", || (0..3).all(is_ready));
        Self { job, children }
    }

    fn that(how: &str) -> Self {
        Self::start(&[hanging("-O2").to_str().unwrap(), how], &[])
    }

    fn signal(&self, rank: usize, signal: Signal) {
        kill_process(Pid::from_child(&self.children[rank]), signal).unwrap();
    }

    fn stuck(&self, has_perf: bool, flags: &[&str]) -> Output {
        let mut command = Command::new(if has_perf { "env".into() } else { no_perf() });
        command.args([PINTOP, "stuck", "--for", "2s"]).args(flags);
        if !flags.contains(&"--via") {
            command.args(self.children.iter().map(|it| it.id().to_string()));
        }
        command.output().unwrap()
    }

    /// On a busy machine a rank may get too little time to be seen, so this looks again.
    fn is_found(&self, has_perf: bool, status: i32, cause: &str, first_group: Value) {
        eventually(cause, || {
            let output = self.stuck(has_perf, &["--json"]);
            println!("{}{}", stdout(&output), stderr(&output));
            let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
            output.status.code() == Some(status)
                && answer["findings"][0]["cause"] == cause
                && gist(&answer["groups"][0]) == first_group
        });
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.children
            .iter_mut()
            .for_each(|it| _ = it.kill().and_then(|()| it.wait()));
    }
}

fn gist(group: &Value) -> Value {
    json!([group["ranks"], group["state"], group["line"], group["call"]])
}

#[test]
fn a_rank_that_is_blocked_in_a_read_is_named_with_its_line() {
    for optimisation in ["-O2", "-O0"] {
        let ranks = Ranks::start(&[hanging(optimisation).to_str().unwrap(), "read"], &[]);
        ranks.is_found(
            true,
            1,
            "rank-behind",
            json!([[1], "asleep", line("READ"), "read"]),
        );
    }
}

#[test]
fn a_rank_that_computes_gets_a_warning_and_one_that_repeats_itself_an_error() {
    for has_perf in [true, false] {
        Ranks::that("loop").is_found(
            has_perf,
            0,
            "rank-behind",
            json!([[1], "working", line("LOOP"), null]),
        );
        Ranks::that("flag").is_found(
            has_perf,
            1,
            "rank-behind",
            json!([[1], "spinning", line("FLAG"), null]),
        );
    }
}

#[test]
fn a_barrier_against_an_all_reduce_is_a_mismatch() {
    let odd = json!([[1], "waiting", line("BARRIER"), "MPI_Barrier"]);
    Ranks::that("barrier").is_found(true, 1, "collective-mismatch", odd);
}

#[test]
fn ranks_that_all_receive_are_in_a_deadlock_even_if_they_poll_and_perf_is_denied() {
    let ranks = Ranks::start(
        &[hanging("-O2").to_str().unwrap(), "receive"],
        &[("MOCK_SPINS", "1")],
    );
    ranks.is_found(
        false,
        1,
        "deadlock",
        json!([[0, 1, 2], "waiting", line("RECEIVE"), "MPI_Recv"]),
    );
}

#[test]
fn a_job_that_keeps_returning_to_one_line_is_not_hung_until_a_rank_is_stopped() {
    let ranks = Ranks::that("return");
    for has_perf in [true, false] {
        let output = ranks.stuck(has_perf, &[]);
        let text = stdout(&output);
        assert!(
            output.status.success() && !text.contains("error["),
            "{text}"
        );
        assert!(
            text.contains(&format!("({}) > MPI_Allreduce", line("REDUCE"))),
            "{text}"
        );
    }
    ranks.signal(2, Signal::STOP);
    ranks.is_found(
        true,
        1,
        "rank-behind",
        json!([[2], "stopped", line("REDUCE"), "MPI_Allreduce"]),
    );
}

#[test]
fn a_node_that_does_not_answer_is_named_and_a_rank_that_has_left_is_missing() {
    let ranks = Ranks::that("leave");
    let (pdsh, host) = (
        ranks.job.0.path().join("pdsh"),
        pintop_node::Root::live().host().unwrap(),
    );
    fs::write(
        &pdsh,
        "#!/bin/sh\nshift 2; sh -c \"$*\"; echo 'pdsh@a: far: ssh: timed out'",
    )
    .unwrap();
    fs::set_permissions(&pdsh, fs::Permissions::from_mode(0o755)).unwrap();
    let via = format!("sh {} -w {host},far", pdsh.display());
    let flags = ["--via", &via, "--job", ranks.job.0.path().to_str().unwrap()];
    eventually("the missing rank", || {
        let text = stdout(&ranks.stuck(true, &flags));
        println!("{text}");
        assert!(text.contains("no answer  far: pdsh@a: far: ssh: timed out"));
        text.contains("error[rank-behind]") && text.contains("missing    rank 1: ended")
    });
}

#[test]
fn the_record_of_a_cancelled_job_says_where_its_ranks_were() {
    let (no_perf, program) = (no_perf(), hanging("-O2"));
    let [no_perf, program] = [&no_perf, &program].map(|it| it.to_str().unwrap());
    let ranks = Ranks::start(
        &[
            no_perf, PINTOP, "run", "--out", "records", "--", program, "read",
        ],
        &[],
    );
    let is_found = |report: &Value| report["findings"][0]["cause"] == "rank-behind";
    eventually("a record of the hang", || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        !ranks.job.record_files().is_empty() && is_found(&ranks.job.report())
    });
    (0..3).for_each(|rank| ranks.signal(rank, Signal::TERM));
    eventually("the end", || {
        ranks.job.report()["state"] == "ended-from-outside"
    });
    let report = ranks.job.report();
    assert_eq!(
        gist(&report["groups"][0]),
        json!([[1], "asleep", line("READ"), "read"])
    );
    assert_eq!(
        gist(&report["groups"][1]),
        json!([[0, 2], "waiting", line("REDUCE"), "MPI_Allreduce"])
    );
    let page = stdout(
        &ranks
            .job
            .pintop(&["report", "records", "--html", "-"])
            .output()
            .unwrap(),
    );
    assert!(page.contains(&format!("read_input ({})", line("READ"))));
}

#[test]
fn stuck_after_speaks_while_the_job_hangs_and_ends_nothing() {
    let program = hanging("-O2");
    let run = [
        PINTOP,
        "run",
        "--stuck-after",
        "2s",
        "--on-error",
        "echo $PINTOP_CAUSE >hook",
        "--",
    ];
    let mut ranks = Ranks::start(
        &[&run[..], &[program.to_str().unwrap(), "barrier"]].concat(),
        &[],
    );
    let read = |name: &str| fs::read_to_string(ranks.job.0.path().join(name)).unwrap_or_default();
    eventually("the hook", || read("hook") == "collective-mismatch\n");
    let said: String = (0..3).map(|rank| read(&format!("errors.{rank}"))).collect();
    assert_eq!(
        said.matches("pintop: error[collective-mismatch]").count(),
        1,
        "{said}"
    );
    assert!(
        said.contains(&format!("meet ({}) > MPI_Barrier", line("BARRIER"))),
        "{said}"
    );
    assert!(
        ranks
            .children
            .iter_mut()
            .all(|it| it.try_wait().unwrap().is_none())
    );
}
