//! `cargo xtask test`: every check and test, overlapped so that no core is idle.

use std::{
    path::Path,
    sync::{Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{browser, gpu_jobs, lab_tests, lint, paths::checkout, recordings, setup, stage};

/// The steps that have ended.
struct Steps {
    started: Instant,
    rows: Mutex<Vec<(bool, String)>>,
}

impl Steps {
    /// Runs a step and times it. A failure stops only the steps that need this one.
    fn run<T>(&self, name: &str, step: impl FnOnce(&Shell) -> Result<T>) -> Option<T> {
        let from = self.started.elapsed();
        let result = Shell::new().map_err(Into::into).and_then(|sh| {
            sh.change_dir(checkout());
            step(&sh)
        });
        let took = clock(self.started.elapsed() - from);
        let mut row = format!("{name:22} {took}, from {}", clock(from));
        if let Err(error) = &result {
            row += &format!("  FAILED: {error:#}");
        }
        println!("== {row}");
        let mut rows = self.rows.lock().expect("no step panics");
        rows.push((result.is_ok(), row));
        result.ok()
    }
}

fn clock(time: Duration) -> String {
    format!("{:2}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}

pub fn all() -> Result<()> {
    let steps = Steps {
        started: Instant::now(),
        rows: Mutex::default(),
    };
    thread::scope(|scope| {
        let prepared = scope.spawn(|| {
            steps.run("install", setup::for_tests)?;
            scope.spawn(|| steps.run("other linters", lint::others));
            steps.run("build C programs", |sh| stage::programs(sh, "lab"))
        });
        let built = steps.run("build pintop", |sh| stage::executables(sh, "lab"));
        let prepared = prepared.join().expect("no step panics");
        let Some(stage) = built.and(prepared) else {
            return;
        };
        test(&steps, &stage);
    });
    let rows = steps.rows.into_inner().expect("no step panics");
    println!("\nSteps overlap, so their times add up to more than the whole.");
    rows.iter().for_each(|(_, row)| println!("{row}"));
    println!("{:22} {}", "in all", clock(steps.started.elapsed()));
    ensure!(rows.iter().all(|(passed, _)| *passed), "a step failed");
    Ok(())
}

/// The guests run beside all other steps.
fn test(steps: &Steps, stage: &Path) {
    let (sender, ended) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| {
            steps.run("tests in guests", |sh| {
                lab_tests::live(sh, stage, "", Some(sender))
            })
        });
        steps.run("replayed tests", |sh| {
            recordings::replay(sh, stage, &recordings::tests()?)
        });
        steps
            .run("build host tests", |sh| host_tests(sh, "--no-run"))
            .and_then(|()| steps.run("host tests", |sh| host_tests(sh, "--no-fail-fast")));
        steps.run("torchrun", |sh| gpu_jobs::test_torchrun(sh, stage));
        steps.run("rustfmt and clippy", lint::rust);
        steps.run("browser", |sh| {
            let mut awaited = lab_tests::quick(sh, stage, lab_tests::FOR_THE_BROWSER)?;
            while !awaited.is_empty()
                && let Ok(name) = ended.recv()
            {
                awaited.retain(|test| *test != name);
            }
            browser::test(sh, stage)
        });
    });
}

/// In the guest's profile, so that each crate is compiled once.
fn host_tests(sh: &Shell, flag: &str) -> Result<()> {
    Ok(cmd!(sh, "cargo test --quiet --profile lab {flag}").run()?)
}
