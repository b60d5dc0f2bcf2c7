//! `cargo xtask bench`

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{paths::path_with, setup, stage, vm::Machine};

pub fn run(sh: &Shell, group: Option<&str>, host_only: bool) -> Result<()> {
    setup::packages(sh, setup::BENCHMARKS)?;
    let stage = stage::build(sh, "release")?;
    println!("| What | Measured | Target | |\n|---|---|---|---|");
    cmd!(sh, "{stage}/bench host {group...}")
        .env("PATH", path_with(&stage))
        .quiet()
        .run()?;
    let usual = Machine::on("6.12");
    let single = Machine {
        single: true,
        ..usual.clone()
    };
    let guests = [
        ("guest", usual.clone()),
        (
            "parallel",
            Machine {
                parallel: true,
                ..usual
            },
        ),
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
