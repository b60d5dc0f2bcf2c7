//! Chooses which of the tests in `lab/tests/guest` run, and where.

use std::{path::Path, sync::mpsc::Sender, thread, time::Duration};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    gpu_jobs,
    guests::{Group, Run},
    recordings, setup, stage,
    vm::Machine,
};

/// These tests leave the records that the browser's tests open, so they run first.
pub const FOR_THE_BROWSER: &str = "report::";
const DEADLINE: Duration = Duration::from_secs(180);
const STRESS_DEADLINE: Duration = Duration::from_secs(3600);

/// The tests that those arguments of the test program select.
fn listed(sh: &Shell, stage: &Path, arguments: &str) -> Result<Vec<String>> {
    let arguments = arguments.split_whitespace();
    let list = cmd!(sh, "{stage}/guest --list --format terse {arguments...}").read()?;
    let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
    Ok(names.map(str::to_owned).collect())
}

/// Those of them that are not left to `stress`.
pub fn quick(sh: &Shell, stage: &Path, arguments: &str) -> Result<Vec<String>> {
    let (mut tests, slow) = (
        listed(sh, stage, arguments)?,
        listed(sh, stage, "--ignored")?,
    );
    tests.retain(|test| !slow.contains(test));
    Ok(tests)
}

fn grouped(tests: &[String], on_both_kernels: fn(&str) -> bool) -> Vec<(Group, String)> {
    let on_old = tests.iter().filter(|test| on_both_kernels(test));
    let on_old = on_old.map(|test| (Group::of(test).on_old_kernel(), test.clone()));
    let on_new = tests.iter().map(|test| (Group::of(test), test.clone()));
    on_new.chain(on_old).collect()
}

fn usual(stage: &Path) -> Run<'_> {
    Run {
        stage,
        machine: Machine::on("6.12"),
        // More guests than cores, since a guest often sleeps.
        guests: thread::available_parallelism().map_or(2, |cores| cores.get().min(4) + 2),
        deadline: DEADLINE,
        is_verbose: false,
        is_recording: false,
        ended: None,
    }
}

/// The quick tests whose names contain `filter`, in the guests.
pub fn live(sh: &Shell, stage: &Path, filter: &str, ended: Option<Sender<String>>) -> Result<()> {
    let mut tests = quick(sh, stage, filter)?;
    ensure!(!tests.is_empty(), "no test's name contains {filter}");
    tests.sort_by_key(|test| !test.contains(FOR_THE_BROWSER));
    let run = Run {
        ended,
        ..usual(stage)
    };
    run.tests(grouped(&tests, |test| test.ends_with("both_kernels")))
}

/// `cargo xtask lab-test`
pub fn all(sh: &Shell) -> Result<()> {
    setup::for_tests(sh)?;
    let stage = stage::build(sh, "lab")?;
    let replayed = recordings::replay(sh, &stage, &recordings::tests()?);
    let on_host = replayed.and(gpu_jobs::test_torchrun(sh, &stage));
    live(sh, &stage, "", None).and(on_host)
}

/// `cargo xtask lab-test FILTER`: one guest at a time, with all output. With `--ignored` or
/// `--include-ignored` in the filter, slow tests run live too.
pub fn some(sh: &Shell, filter: &str, machine: Machine) -> Result<()> {
    setup::for_tests(sh)?;
    let stage = stage::build(sh, "lab")?;
    let mut run = Run {
        machine,
        guests: 1,
        is_verbose: true,
        ..usual(&stage)
    };
    let (mut tests, mut recorded) = (listed(sh, &stage, filter)?, Vec::new());
    if filter.contains("-ignored") {
        run.deadline = STRESS_DEADLINE;
    } else {
        recorded = recordings::tests()?;
        recorded.retain(|test| tests.contains(test));
        tests = quick(sh, &stage, filter)?;
    }
    ensure!(
        tests.len() + recorded.len() > 0,
        "no quick or recorded test's name contains {filter}"
    );
    let replayed = recordings::replay(sh, &stage, &recorded);
    run.tests(grouped(&tests, |_| false)).and(replayed)
}

/// `cargo xtask stress`
pub fn stress(sh: &Shell, filter: &str, guests: usize) -> Result<()> {
    setup::for_tests(sh)?;
    let stage = stage::build(sh, "lab")?;
    let tests = listed(sh, &stage, &format!("--ignored {filter}"))?;
    ensure!(!tests.is_empty(), "no slow test's name contains {filter}");
    if tests.iter().any(|test| test.contains("nccl")) {
        gpu_jobs::for_stress(sh)?;
    }
    let run = Run {
        guests,
        deadline: STRESS_DEADLINE,
        is_recording: true,
        ..usual(&stage)
    };
    // Only these read interfaces that differ between the kernels.
    run.tests(grouped(&tests, |test| {
        test.starts_with("inspect::") || test.starts_with("stress::")
    }))
}
