//! `cargo xtask demo`

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::{stage, vm::Machine};

pub fn run(sh: &Shell) -> Result<()> {
    let stage = stage::for_demo(sh)?;
    eprintln!("Booting a virtual machine with a Soft-RoCE device; the demo takes about a minute.");
    let machine = Machine {
        counted: true,
        single: true,
        only_soft_roce: true,
        ..Machine::on("6.12")
    };
    ensure!(
        machine.run(sh, &stage, &sh.read_file("lab/vm/demo.sh")?)? == 0,
        "the demo did not go as it should"
    );
    Ok(())
}
