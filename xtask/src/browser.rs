//! The linter, type checker and browser tests of the pages.

use std::{fs, os::unix::fs::symlink, path::Path};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
    lab_tests,
    paths::{checkout, lab_out, path_with},
    setup, stage,
};

const TOOLS: &str = "lab/browser/node_modules/.bin";
const SCRIPTS: &str = "crates/pintop/src/views/html/script";

/// Links the tools that the lock file names into the checkout, from the cache.
fn install(sh: &Shell) -> Result<()> {
    setup::packages(sh, "npm")?;
    let lock = sh.read_file("lab/browser/package-lock.json")?;
    let tools = setup::built("node", &lock, |directory| {
        sh.copy_file("lab/browser/package.json", directory)?;
        sh.copy_file("lab/browser/package-lock.json", directory)?;
        let _inside = sh.push_dir(directory);
        Ok(cmd!(sh, "npm ci --ignore-scripts --no-audit --no-fund").run()?)
    })?;
    let (link, modules) = (
        checkout().join("lab/browser/node_modules"),
        tools.join("node_modules"),
    );
    if fs::read_link(&link).ok().as_ref() != Some(&modules) {
        let _ = fs::remove_dir_all(&link);
        symlink(modules, link)?;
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
        "node --test --test-reporter spec lab/browser/report.test.js lab/browser/check.test.js"
    )
    .env("PATH", path_with(stage))
    .env("LAB_OUT", lab_out())
    .run()?)
}

pub fn by_itself(sh: &Shell) -> Result<()> {
    setup::for_tests(sh)?;
    let stage = stage::build(sh, "lab")?;
    lab_tests::live(sh, &stage, lab_tests::FOR_THE_BROWSER, None)?;
    test(sh, &stage)
}
