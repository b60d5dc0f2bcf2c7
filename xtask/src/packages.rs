//! The .deb and the RPM, for a site: pintop, the spool, and the files that trace every Slurm job.
//! Installing them turns nothing on.

use std::{env::consts::ARCH, path::Path};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::setup;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SUMMARY: &str = "Explains why MPI and NCCL jobs fail on InfiniBand and RoCE";
const DESCRIPTION: &str =
    "Shows how much RDMA memory a job has pinned, where, and which limit it hit.";

/// `usr` is the tarball's tree, with `bin` and `share`.
pub fn build(sh: &Shell, usr: &Path, dist: &Path) -> Result<()> {
    setup::packages(sh, "rpm")?;
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().join("root");
    let script = r#"
        set -e
        umask 022
        mkdir -p "$2/usr/lib/pintop" "$2/usr/lib/systemd/system" "$2/var/spool/pintop"
        cp -r "$1"/* "$2/usr"
        "$1/bin/pintop" site library "$2/usr/lib/pintop/libpintop.so"
        cp packaging/pintop-export.service "$2/usr/lib/systemd/system"
        gzip -9n "$2"/usr/share/man/man*/*
        chmod -R u+w,go-w,a+rX "$2"
        chmod 1777 "$2/var/spool/pintop""#;
    cmd!(sh, "sh -c {script} sh {usr} {root}").quiet().run()?;
    rpm(sh, &root, scratch.path(), dist)?;
    deb(sh, &root, dist)
}

fn deb(sh: &Shell, root: &Path, dist: &Path) -> Result<()> {
    let architecture = cmd!(sh, "dpkg --print-architecture").quiet().read()?;
    let control = format!(
        "Package: pintop\n\
         Version: {VERSION}\n\
         Architecture: {architecture}\n\
         Maintainer: The pintop maintainers\n\
         Section: admin\n\
         Priority: optional\n\
         Depends: libc6 (>= 2.17)\n\
         Description: {SUMMARY}\n {DESCRIPTION}\n"
    );
    sh.write_file(root.join("DEBIAN/control"), control)?;
    cmd!(sh, "chmod 755 {root}/DEBIAN").quiet().run()?;
    let build = cmd!(sh, "dpkg-deb --root-owner-group -Zxz --build {root} {dist}");
    Ok(build.quiet().ignore_stdout().run()?)
}

fn rpm(sh: &Shell, root: &Path, scratch: &Path, dist: &Path) -> Result<()> {
    // The package must not own the directories that it shares with others.
    let shared = cmd!(
        sh,
        "find {root} -type f -not -path '*/pintop/*' -printf '/%P\\n'"
    );
    let (shared, root) = (shared.quiet().read()?, root.display());
    let spec = format!(
        "%define __os_install_post %{{nil}}\n\
         %define _build_id_links none\n\
         %define _binary_payload w6.xzdio\n\
         %define _rpmfilename %%{{NAME}}-%%{{VERSION}}-%%{{RELEASE}}.%%{{ARCH}}.rpm\n\
         Name: pintop\n\
         Version: {VERSION}\n\
         Release: 1\n\
         Summary: {SUMMARY}\n\
         License: MIT\n\
         AutoReqProv: no\n\
         Requires: glibc >= 2.17\n\
         %description\n{DESCRIPTION}\n\
         %install\ncp -a '{root}/.' %{{buildroot}}\n\
         %files\n\
         %defattr(-,root,root,-)\n\
         {shared}\n\
         /usr/lib/pintop\n\
         /usr/share/pintop\n\
         /usr/share/doc/pintop\n\
         %dir %attr(1777,root,root) /var/spool/pintop\n"
    );
    let file = scratch.join("pintop.spec");
    sh.write_file(&file, spec)?;
    let top = format!("_topdir {}", scratch.display());
    let out = format!("_rpmdir {}", dist.display());
    let build = cmd!(
        sh,
        "rpmbuild --quiet -bb --target {ARCH} --define {top} --define {out} {file}"
    );
    Ok(build.quiet().ignore_stdout().run()?)
}
