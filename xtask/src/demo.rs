//! `cargo xtask demo`

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::{stage, vm::Machine};

pub fn run(sh: &Shell) -> Result<()> {
    let stage = stage::build(sh, "lab")?;
    eprintln!("Booting a virtual machine with a Soft-RoCE device; the demo takes about a minute.");
    ensure!(
        Machine::on("6.12").run(sh, &stage, &sh.read_file("lab/vm/demo.sh")?)? == 0,
        "the demo did not go as it should"
    );
    Ok(())
}
