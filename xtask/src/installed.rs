//! `cargo xtask dist-test`: pintop as users install it.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    dist,
    paths::{checkout, target},
    setup, stage,
    vm::Machine,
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
        cp "$2"/*.deb "$2"/*.rpm .
        git clone -q "$3" clone
        cargo install --quiet --git "file://$1/clone" --root git --target-dir "$3/target" pintop
        rm -rf clone"#;
    cmd!(sh, "sh -c {script} sh {installed} {dist} {checkout}")
        .quiet()
        .run()?;
    setup::old_c_library(sh)?;
    let command = format!(
        "INSTALLED='{}'\n{}",
        installed.display(),
        sh.read_file("lab/vm/installed.sh")?
    );
    let machine = Machine {
        counted: true,
        ..Machine::on("6.12")
    };
    ensure!(
        machine.run(sh, &stage::build(sh, "lab")?, &command)? == 0,
        "an installed pintop failed"
    );
    Ok(())
}
