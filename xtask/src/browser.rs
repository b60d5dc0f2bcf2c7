//! The linter, type checker and browser tests of the report's page.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{setup, stage, suite, target};

const TOOLS: &str = "lab/browser/node_modules/.bin";
const SCRIPTS: &str = "crates/pintop/src/views/html/script";

/// Installs the tools that the lock file names, unless that was done before.
fn install(sh: &Shell) -> Result<()> {
    setup::packages(sh, "npm")?;
    let _inside = sh.push_dir("lab/browser");
    let (lock, done) = (
        sh.read_file("package-lock.json")?,
        "node_modules/.installed",
    );
    if !sh.read_file(done).is_ok_and(|installed| installed == lock) {
        cmd!(sh, "npm ci --ignore-scripts --no-audit --no-fund").run()?;
        sh.write_file(done, lock)?;
    }
    Ok(())
}

pub fn lint(sh: &Shell) -> Result<()> {
    install(sh)?;
    cmd!(sh, "{TOOLS}/eslint --max-warnings 0 --config lab/browser/eslint.config.js {SCRIPTS} lab/browser")
        .run()?;
    Ok(cmd!(sh, "{TOOLS}/tsc --project lab/browser").run()?)
}

/// Opens the pages of the records that the lab's `report::` tests left.
pub fn test(sh: &Shell, stage: &Path) -> Result<()> {
    install(sh)?;
    setup::packages(sh, "chromium")?;
    Ok(cmd!(
        sh,
        "node --test --test-reporter spec lab/browser/report.test.js"
    )
    .env("PATH", format!("{}:{}", stage.display(), sh.var("PATH")?))
    .env("LAB_OUT", target().join("lab-out"))
    .run()?)
}

pub fn by_itself(sh: &Shell) -> Result<()> {
    let stage = stage::build(sh, "lab")?;
    suite::boot_each(&stage, vec![("6.12", "report::".into())])?;
    test(sh, &stage)
}
