//! `pintop run` and `report` on this machine, with a stand-in where the kernel's RDMA layer would
//! be.

mod as_bare;
mod devices;
mod endings;
mod records;
mod running;
mod short;
mod signals;
mod site;
mod stuck;
mod unharmed;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::Mutex,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

const PINTOP: &str = env!("CARGO_BIN_EXE_pintop");

/// One of the lab's C programs, built once for all tests.
fn program(source: &str, name: &str, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let (mut built, output) = (
        BUILT.lock().unwrap(),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(name),
    );
    if !built.contains(&output) {
        let source = format!(
            "{}/../../lab/programs/{source}.c",
            env!("CARGO_MANIFEST_DIR")
        );
        let draft = output.with_extension(std::process::id().to_string());
        let status = Command::new("cc")
            .args(["-D_GNU_SOURCE", "-O2", "-g", "-pthread", &source, "-o"])
            .arg(&draft)
            .args(flags)
            .status();
        assert!(status.unwrap().success(), "{source} does not compile");
        fs::rename(draft, &output).unwrap();
        built.push(output.clone());
    }
    output
}

fn commands() -> String {
    program("commands", "commands", &[]).display().to_string()
}

fn hazards(name: &str, flags: &[&str]) -> String {
    program("hazards", name, flags).display().to_string()
}

fn stand_in() -> PathBuf {
    program("stand-in", "stand-in.so", &["-shared", "-fPIC"])
}

/// The collector that writes a record.
fn collector_of(job: &Job) -> rustix::process::Pid {
    eventually("a record", || !job.record_files().is_empty());
    let record = pintop_record::NodeRecord::load(&job.record_files()[0]).unwrap();
    rustix::process::Pid::from_raw(record.collector.0 as i32).unwrap()
}

struct Job(TempDir);

impl Job {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn records(&self) -> PathBuf {
        self.0.path().join("records")
    }

    fn record_files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.records())
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        files
            .filter(|file| file.extension().is_some_and(|end| end == "pintop"))
            .collect()
    }

    fn pintop(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(PINTOP);
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    fn run(&self, program: &[&str]) -> Command {
        self.pintop(&[&["run", "--out", "records", "--"], program].concat())
    }

    fn run_on_stand_in(&self, program: &[&str]) -> Command {
        let mut command = self.run(program);
        command.env("LD_PRELOAD", stand_in());
        command
    }

    fn report(&self) -> Value {
        let output = self
            .pintop(&["report", "records", "--json"])
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)))
    }
}

fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn eventually(what: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "never happened: {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}
