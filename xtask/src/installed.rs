//! `cargo xtask dist-test`: pintop as users install it.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    dist,
    paths::{checkout, target},
    setup, stage,
    vm::{ARM_KERNELS, Machine},
};

pub fn packages(sh: &Shell) -> Result<()> {
    dist::build(sh)?;
    let scratch = tempfile::tempdir()?;
    let (installed, dist, checkout) = (scratch.path(), target().join("dist"), checkout());
    let script = r#"
        set -e
        chmod 755 "$1" && cd "$1"
        /usr/bin/python3 -m venv wheel && wheel/bin/pip -q install --no-index "$2"/*x86_64.whl
        mkdir tarball && tar -xzf "$2"/*x86_64-linux.tar.gz -C tarball --strip-components=1
        wheel/bin/pip -q install --no-index --platform manylinux2014_aarch64 --only-binary :all: --target arm-wheel "$2"/*aarch64.whl
        mkdir arm-tarball && tar -xzf "$2"/*aarch64-linux.tar.gz -C arm-tarball --strip-components=1
        cp "$2"/*.deb "$2"/*.rpm .
        git clone -q "$3" clone
        cargo install --quiet --git "file://$1/clone" --root git --target-dir "$3/target" pintop
        rm -rf clone"#;
    cmd!(sh, "sh -c {script} sh {installed} {dist} {checkout}")
        .quiet()
        .run()?;
    setup::old_c_library(sh)?;
    let guests = [
        ("6.12", "installed.sh", stage::build(sh, "lab")?),
        (
            ARM_KERNELS[1],
            "installed-arm.sh",
            stage::directory(sh, "arm")?,
        ),
    ];
    for (kernel, script, stage) in guests {
        let script = sh.read_file(format!("lab/vm/{script}"))?;
        let command = format!("INSTALLED='{}'\n{script}", installed.display());
        let machine = Machine {
            counted: true,
            single: kernel != "6.12",
            ..Machine::on(kernel)
        };
        ensure!(
            machine.run(sh, &stage, &command)? == 0,
            "an installed pintop failed on Linux {kernel}"
        );
    }
    Ok(())
}
