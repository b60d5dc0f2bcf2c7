//! `cargo xtask fuzz`

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{paths::target, setup};

/// Without a sanitizer, which needs a nightly compiler; the parsers have no `unsafe` for it to
/// check.
pub fn run(sh: &Shell, seconds: u32) -> Result<()> {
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
