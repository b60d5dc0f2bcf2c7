//! `cargo xtask dist`: a wheel, a tarball, a .deb and an RPM that run on glibc 2.17; for Arm, the first two.

use std::{
    env::consts::ARCH,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{arm, packages, paths::target, setup};

const OLDEST_GLIBC: [u32; 2] = [2, 17];

pub fn build(sh: &Shell) -> Result<()> {
    setup::packages(sh, "python3-venv binutils")?;
    let dist = target().join("dist");
    sh.remove_path(&dist)?;
    let binary = wheel(sh, ARCH, &dist)?;
    let (library, records) = (dist.join("library.so"), dist.join("records"));
    cmd!(sh, "{binary} run --out {records} -- sh -c")
        .args(["cp ${LD_PRELOAD%%:*} $0".as_ref(), library.as_os_str()])
        .quiet()
        .ignore_stderr()
        .run()?;
    check_symbols(sh, &library)?;
    sh.remove_path(library).and(sh.remove_path(records))?;

    let tree = tarball(sh, ARCH, &binary, &dist)?;
    packages::build(sh, &tree, &dist)?;
    sh.remove_path(tree)?;
    if ARCH != "aarch64" {
        let binary = wheel(&arm::cross_shell()?, "aarch64", &dist)?;
        sh.remove_path(tarball(sh, "aarch64", &binary, &dist)?)?;
    }
    sh.read_dir(dist)?
        .iter()
        .for_each(|file| println!("{}", file.display()));
    Ok(())
}

/// Returns the binary.
fn wheel(sh: &Shell, arch: &str, dist: &Path) -> Result<PathBuf> {
    let (tools, triple) = (setup::packaging(sh)?, format!("{arch}-unknown-linux-gnu"));
    cmd!(sh, "{tools}/bin/maturin build --release --locked --zig --compatibility manylinux2014 --target {triple} --out {dist}")
        .env("PATH", format!("{}/bin:{}", tools.display(), sh.var("PATH")?))
        .run()?;
    let binary = target().join(&triple).join("release/pintop");
    check_symbols(sh, &binary)?;
    Ok(binary)
}

/// Returns the tree that it has packed.
fn tarball(sh: &Shell, arch: &str, binary: &Path, dist: &Path) -> Result<PathBuf> {
    let name = format!("pintop-{}-{arch}-linux", env!("CARGO_PKG_VERSION"));
    let tree = dist.join(&name);
    let (bin, share) = (sh.create_dir(tree.join("bin"))?, tree.join("share"));
    sh.copy_file(binary, bin)?;
    cmd!(
        sh,
        "cargo run --quiet --package pintop --example shell-files -- {share}"
    )
    .run()?;
    let docs = sh.create_dir(share.join("doc/pintop"))?;
    cmd!(
        sh,
        "cp -r README.md ARCHITECTURE.md CHANGELOG.md LICENSE docs {docs}"
    )
    .quiet()
    .run()?;
    cmd!(sh, "cp -r packaging {share}/pintop").quiet().run()?;
    cmd!(
        sh,
        "tar -czf {tree}.tar.gz --owner=0 --group=0 -C {dist} {name}"
    )
    .quiet()
    .run()?;
    Ok(tree)
}

fn check_symbols(sh: &Shell, file: &Path) -> Result<()> {
    let versions = cmd!(sh, "readelf --version-info {file}").quiet().read()?;
    for version in versions
        .split("Name: GLIBC_")
        .skip(1)
        .filter_map(|rest| rest.split_whitespace().next())
    {
        let numbers: Vec<u32> = version
            .split('.')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .with_context(|| format!("GLIBC_{version}"))?;
        ensure!(
            numbers[..] <= OLDEST_GLIBC[..],
            "{} needs GLIBC_{version}",
            file.display()
        );
    }
    Ok(())
}
