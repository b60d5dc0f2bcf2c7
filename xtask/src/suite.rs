//! The checks, tests and benchmarks.

use std::{collections::BTreeMap, path::Path, sync::Mutex, thread};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    browser, setup, stage, target,
    vm::{self, Machine},
};

pub fn lint(sh: &Shell) -> Result<()> {
    setup::packages(sh, "shellcheck cppcheck g++ prometheus")?;
    cmd!(sh, "cargo fmt --all --check").run()?;
    // rustfmt does not follow the modules that a macro declares: the rules, stacks and drivers.
    let sources = cmd!(sh, "find crates/pintop-core/src -name '*.rs'").read()?;
    let sources = sources.lines();
    cmd!(sh, "rustfmt --edition 2024 --check {sources...}")
        .quiet()
        .run()?;
    cmd!(
        sh,
        "cargo clippy --workspace --all-targets --all-features -- -D warnings"
    )
    .run()?;
    browser::lint(sh)?;
    cmd!(sh, "promtool check rules packaging/alerts.yml").run()?;
    cmd!(sh, "promtool test rules packaging/alerts.test.yml").run()?;
    lint_python(sh)?;
    let scripts = sh.read_dir("lab/vm")?;
    cmd!(sh, "shellcheck .ci/run {scripts...}").run()?;
    let checks = "--enable=warning,portability";
    Ok(cmd!(
        sh,
        "cppcheck --quiet --error-exitcode=1 --inline-suppr {checks} lab/programs lab/adapters"
    )
    .run()?)
}

fn lint_python(sh: &Shell) -> Result<()> {
    let tools = setup::python(sh, "python-linters", "ruff==0.14.* mypy==1.18.*")?;
    let cache = target().join("mypy");
    let _inside = sh.push_dir("lab/adapters");
    cmd!(sh, "{tools}/bin/ruff format --no-cache --check").run()?;
    cmd!(sh, "{tools}/bin/ruff check --no-cache").run()?;
    Ok(cmd!(sh, "{tools}/bin/mypy --cache-dir {cache} .").run()?)
}

pub fn all(sh: &Shell) -> Result<()> {
    setup::for_tests(sh)?;
    lint(sh)?;
    cmd!(sh, "cargo test").run()?;
    let stage = stage::build(sh, "lab")?;
    in_the_lab(sh, &stage)?;
    browser::test(sh, &stage)
}

/// The names of the guest's tests: all of them, or only the slow ones.
pub fn listed(sh: &Shell, stage: &Path, only_slow: bool) -> Result<Vec<String>> {
    let ignored = only_slow.then_some("--ignored");
    let list = cmd!(sh, "{stage}/guest --list --format terse {ignored...}");
    let list = list.quiet().read()?;
    let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
    Ok(names.map(str::to_owned).collect())
}

pub fn by_module(names: &[String]) -> Vec<Vec<&str>> {
    let mut modules: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for name in names {
        modules
            .entry(name.split("::").next())
            .or_default()
            .push(name);
    }
    modules.into_values().collect()
}

/// Boots a guest for each module of tests, and two on the older kernel.
pub fn in_the_lab(sh: &Shell, stage: &Path) -> Result<()> {
    let (mut names, slow) = (listed(sh, stage, false)?, listed(sh, stage, true)?);
    names.retain(|name| !slow.contains(name));
    let mut modules = by_module(&names);
    // The last is booted first, and a short one at the end leaves no core idle for long.
    modules.sort_by_key(Vec::len);
    let mut boots: Vec<_> = modules
        .iter()
        .map(|tests| ("6.12", format!("--exact {}", tests.join(" "))))
        .collect();
    let on_both = names
        .iter()
        .map(String::as_str)
        .filter(|name| name.ends_with("both_kernels"));
    let (timed, others): (Vec<&str>, _) = on_both.partition(|name| vm::is_timed(name));
    boots.extend([timed, others].map(|tests| ("6.1", format!("--exact {}", tests.join(" ")))));
    boot_each(stage, boots)
}

/// Runs the tests that each pair of a kernel and some arguments selects, two guests at a time.
pub fn boot_each(stage: &Path, boots: Vec<(&str, String)>) -> Result<()> {
    let boots = Mutex::new(boots);
    let work = || -> Result<bool> {
        let (sh, mut passed) = (Shell::new()?, true);
        loop {
            let Some((kernel, tests)) = boots.lock().expect("no worker panics").pop() else {
                return Ok(passed);
            };
            let mut output = Vec::new();
            let status = Machine::on(kernel).for_tests(&tests).run_into(
                &sh,
                stage,
                &format!("guest --test-threads 1 {tests}"),
                &mut output,
            );
            let output = String::from_utf8_lossy(&output);
            println!("In the lab, on Linux {kernel}:{output}");
            passed &= status? == 0 && !output.contains("running 0 tests");
        }
    };
    let (first, second) = thread::scope(|scope| {
        let other = scope.spawn(work);
        (work(), other.join().expect("no worker panics"))
    });
    ensure!(first? & second?, "tests failed in the lab");
    Ok(())
}

pub fn some(sh: &Shell, filter: &str, machine: &Machine) -> Result<()> {
    setup::for_tests(sh)?;
    let command = format!("guest --test-threads 1 --nocapture {filter}");
    let machine = machine.clone().for_tests(filter);
    ensure!(
        machine.run(sh, &stage::build(sh, "lab")?, &command)? == 0,
        "tests failed in the lab"
    );
    Ok(())
}

pub fn bench(sh: &Shell, group: Option<&str>, host_only: bool) -> Result<()> {
    setup::packages(sh, setup::BENCHMARKS)?;
    let stage = stage::build(sh, "release")?;
    println!("| What | Measured | Target | |\n|---|---|---|---|");
    let path = format!("{}:{}", stage.display(), sh.var("PATH")?);
    cmd!(sh, "{stage}/bench host {group...}")
        .env("PATH", path)
        .quiet()
        .run()?;
    let usual = Machine::on("6.12");
    let single = Machine {
        single: true,
        ..usual.clone()
    };
    let guests = [
        ("guest", usual),
        (
            "counted",
            Machine {
                counted: true,
                ..single.clone()
            },
        ),
        ("single", single),
    ];
    for (place, machine) in guests.iter().filter(|_| !host_only) {
        let command = format!(
            "set -o pipefail; bench {place} {} | {{ grep --line-buffered '^|' || true; }}",
            group.unwrap_or("")
        );
        ensure!(
            machine.run(sh, &stage, &command)? == 0,
            "a benchmark failed in the lab"
        );
    }
    Ok(())
}
