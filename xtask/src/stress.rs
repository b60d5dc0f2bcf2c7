//! What is too slow for the usual test run.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{setup, stage, suite, target};

pub fn in_the_lab(sh: &Shell, filter: &str) -> Result<()> {
    setup::for_tests(sh)?;
    let stage = stage::build(sh, "lab")?;
    let mut names = suite::listed(sh, &stage, true)?;
    names.retain(|name| name.contains(filter));
    ensure!(!names.is_empty(), "no slow test's name contains {filter}");
    let mut boots = Vec::new();
    for tests in suite::by_module(&names) {
        // Only these read interfaces that differ between the kernels.
        let on_both = tests[0].starts_with("inspect::") || tests[0].starts_with("stress::");
        let arguments = format!("--ignored --exact {}", tests.join(" "));
        boots.extend(on_both.then(|| ("6.1", arguments.clone())));
        boots.push(("6.12", arguments));
    }
    suite::boot_each(&stage, boots)
}

/// Without a sanitizer, which needs a nightly compiler; the parsers have no `unsafe` for it to
/// check.
pub fn fuzz(sh: &Shell, seconds: u32) -> Result<()> {
    setup::packages(sh, "g++")?;
    let tool = setup::cached("cargo-fuzz", "0.13", |directory| {
        Ok(cmd!(
            sh,
            "cargo install --quiet --locked --debug --root {directory} cargo-fuzz@^0.13"
        )
        .run()?)
    })?;
    let (seconds, build) = (seconds.to_string(), target().join("fuzz"));
    for (parser, seeds) in [
        ("uverbs", None),
        ("netlink", None),
        ("record", Some("crates/pintop/tests/released")),
        ("log", Some("crates/pintop-logs/tests/logs")),
    ] {
        let corpus = sh.create_dir(format!("fuzz/corpus/{parser}"))?;
        cmd!(
            sh,
            "{tool}/bin/cargo-fuzz run --debug-assertions --sanitizer none --target-dir {build} {parser} {corpus} {seeds...}"
        )
        .args([
            "--",
            &format!("-max_total_time={seconds}"),
            "-timeout=10",
            "-max_len=131072",
            "-verbosity=0",
            "-print_final_stats=1",
        ])
        .run()?;
    }
    Ok(())
}
