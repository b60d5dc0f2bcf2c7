//! The formatter's check and the linters.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{browser, paths::target, setup};

pub fn all(sh: &Shell) -> Result<()> {
    setup::packages(sh, setup::LINTERS)?;
    rust(sh)?;
    others(sh)
}

pub fn rust(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    // rustfmt does not follow the modules that a macro declares: the rules, stacks and drivers.
    let sources = cmd!(sh, "find crates/pintop-core/src -name '*.rs'").read()?;
    let sources = sources.lines();
    cmd!(sh, "rustfmt --edition 2024 --check {sources...}")
        .quiet()
        .run()?;
    cmd!(
        sh,
        "cargo clippy --quiet --workspace --all-targets --all-features -- -D warnings"
    )
    .run()?;
    Ok(())
}

/// JavaScript, alert rules, Python, shell and C.
pub fn others(sh: &Shell) -> Result<()> {
    browser::lint(sh)?;
    cmd!(sh, "promtool check rules packaging/alerts.yml").run()?;
    cmd!(sh, "promtool test rules packaging/alerts.test.yml").run()?;
    python(sh)?;
    let scripts = sh.read_dir("lab/vm")?;
    cmd!(sh, "shellcheck .ci/run {scripts...}").run()?;
    let checks = "--enable=warning,portability";
    Ok(cmd!(
        sh,
        "cppcheck --quiet --error-exitcode=1 --inline-suppr {checks} lab/programs lab/adapters lab/nccl"
    )
    .run()?)
}

fn python(sh: &Shell) -> Result<()> {
    let tools = setup::python(sh, "python-linters", "ruff==0.14.* mypy==1.18.*")?;
    let cache = target().join("mypy");
    let (ruff, mypy) = (tools.join("bin/ruff"), tools.join("bin/mypy"));
    let _inside = sh.push_dir("lab");
    cmd!(sh, "{ruff} format --no-cache --check adapters torch").run()?;
    cmd!(sh, "{ruff} check --no-cache adapters torch").run()?;
    // From outside, the directory `torch` would be taken for PyTorch.
    for directory in ["adapters", "torch"] {
        let _inside = sh.push_dir(directory);
        cmd!(
            sh,
            "{mypy} --config-file ../pyproject.toml --cache-dir {cache} ."
        )
        .run()?;
    }
    Ok(())
}
