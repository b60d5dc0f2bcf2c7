//! Builds pintop for aarch64, and tests it in an Arm guest.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::{
    paths::{checkout, path_with, target},
    setup, stage,
    vm::{ARM_KERNELS, Machine},
};

pub const TRIPLE: &str = "aarch64-unknown-linux-gnu";

/// A shell whose `cargo` has the standard library for Arm, and whose PATH has zig to link with.
pub fn cross_shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(checkout());
    setup::conda(&sh, "rust-arm", &format!("rust=1.94 rust-std-{TRIPLE}"))?;
    let (rust, tools) = (setup::cache()?.join("rust-arm/bin"), setup::packaging(&sh)?);
    let path = format!("{}/bin:{}", tools.display(), path_with(&rust));
    sh.set_var("PATH", path);
    sh.set_var("CARGO", rust.join("cargo"));
    sh.set_var("RUSTC", rust.join("rustc"));
    Ok(sh)
}

/// pintop, the guest's tests, and the host's tests of `run`.
pub fn stage(sh: &Shell) -> Result<PathBuf> {
    let stage = stage::directory(sh, "arm")?;
    let what = format!(
        "--target {TRIPLE} -p pintop -p pintop-lab --features pintop-lab/guest --bin pintop --test guest --test run"
    );
    // Another compiler would hold the lock on the host's directory.
    let cross = cross_shell()?;
    cross.set_var("CARGO_TARGET_DIR", target().join("arm"));
    stage::cargo_build(&cross, "zigbuild", "lab", &what, &stage)?;
    Ok(stage)
}

/// `cargo xtask stress arm`
pub fn test(sh: &Shell) -> Result<()> {
    let (stage, script) = (stage(sh)?, sh.read_file("lab/vm/arm.sh")?);
    for kernel in ARM_KERNELS {
        let machine = Machine {
            counted: true,
            single: true,
            ..Machine::on(kernel)
        };
        ensure!(
            machine.run(sh, &stage, &script)? == 0,
            "a test failed on Linux {kernel}"
        );
    }
    Ok(())
}
