//! Installs what the lab needs: Debian's packages on the machine, and everything else in a cache
//! directory.

use std::{
    env,
    fs::{self, File},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// A guest, and Debian's MPI in it.
pub const DEMO: &str = "qemu-system-x86 busybox-static cpio kmod xz-utils iproute2 procps ibverbs-providers \
    libibverbs-dev openmpi-bin libopenmpi-dev";
/// What `cargo xtask lab` needs beyond that.
pub const LAB: &str = "ibverbs-utils ucx-utils libucx-dev python3-venv";
pub const LINTERS: &str = "shellcheck cppcheck g++ prometheus npm python3-venv";
const TESTS: &str = "slurmctld slurmd slurm-client libslurm-dev munge openssh-server openssh-client pdsh tmux strace \
    time libjemalloc2 perftest prometheus curl jq chromium lammps podman crun gfortran gcc-multilib python3-mpi4py \
    iptables";
pub const BENCHMARKS: &str = "ripgrep bpftrace elfutils";

pub fn packages(sh: &Shell, list: &str) -> Result<()> {
    let known = cmd!(sh, "dpkg-query -W -f")
        .arg("${Package} ${db:Status-Status}\n")
        .read()?;
    let is_installed = |name: &str| {
        // Node.js often comes from elsewhere, and Debian's npm would replace it.
        known
            .lines()
            .any(|line| line.strip_suffix(" installed") == Some(name))
            || name == "npm" && cmd!(sh, "npm -v").quiet().read().is_ok()
    };
    let missing: Vec<&str> = list
        .split_whitespace()
        .filter(|name| !is_installed(name))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    // The daemons are for the guest, so keep their packages from starting them here.
    let script = r#"
        set -e
        policy=/usr/sbin/policy-rc.d
        if [ ! -e $policy ]; then
            trap 'rm -f $policy' EXIT
            printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy
        fi
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@" >/dev/null
        if [ -d /run/systemd/system ]; then
            for package; do case $package in slurmd|slurmctld|munge|prometheus) systemctl disable "$package" ;;
                openssh-server) systemctl disable ssh ;; esac; done
        fi"#;
    eprintln!("Installing {}", missing.join(" "));
    let become_root = if rustix::process::geteuid().is_root() {
        "env"
    } else {
        "sudo"
    };
    Ok(cmd!(sh, "{become_root} sh -c {script} sh {missing...}")
        .quiet()
        .run()?)
}

pub fn cache() -> Result<PathBuf> {
    let home = || Some(Path::new(&env::var_os("HOME")?).join(".cache"));
    Ok(env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home)
        .context("HOME is not set")?
        .join("pintop-lab"))
}

/// A directory of the cache, filled by `make` unless that was done before with the same `recipe`.
pub fn cached(name: &str, recipe: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let directory = cache()?.join(name);
    fs::create_dir_all(cache()?)?;
    let lock = File::create(cache()?.join(format!("{name}.lock")))?;
    lock.lock()?;
    let done = directory.join(".recipe");
    if !fs::read_to_string(&done).is_ok_and(|made| made == recipe) {
        eprintln!("Setting up {}", directory.display());
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir_all(&directory)?;
        make(&directory).with_context(|| format!("cannot set up {name}"))?;
        fs::write(done, recipe)?;
    }
    Ok(directory)
}

/// Like [`cached`], for a recipe that is a file of the checkout. Each version of the file has its
/// own directory, so that checkouts of different commits can share the cache.
pub fn built(name: &str, recipe: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(recipe);
    cached(&format!("{name}-{hash:016x}"), recipe, make)
}

pub fn python(sh: &Shell, name: &str, requirements: &str) -> Result<PathBuf> {
    cached(name, requirements, |directory| {
        let requirements = requirements.split(' ');
        cmd!(sh, "/usr/bin/python3 -m venv {directory}")
            .quiet()
            .run()?;
        Ok(cmd!(sh, "{directory}/bin/pip -q install {requirements...}")
            .quiet()
            .run()?)
    })
}

/// maturin, and zig, which links for any processor and against the symbols of an old glibc.
pub fn packaging(sh: &Shell) -> Result<PathBuf> {
    python(
        sh,
        "packaging",
        "maturin==1.* ziglang==0.17.* cargo-zigbuild==0.24.*",
    )
}

/// All that the linters and tests need.
pub fn for_tests(sh: &Shell) -> Result<()> {
    packages(sh, &format!("{DEMO} {LAB} {LINTERS} {TESTS}"))?;
    other_mpis(sh)?;
    old_c_library(sh)?;
    let mooncake = "--no-deps mooncake-transfer-engine-non-cuda==0.3.13.*";
    python(sh, "mooncake", mooncake).map(drop)
}

/// The MPI stacks beside Debian's, as `use_mpi` in `lab/vm/prelude.sh` names them.
pub fn other_mpis(sh: &Shell) -> Result<()> {
    python(sh, "intel", "impi-rt==2021.19.*")?;
    conda(sh, "openmpi5", "openmpi=5.0 ucx=1.22")?;
    conda(sh, "mvapich", "mvapich=4.1 ucx")
}

pub fn old_c_library(sh: &Shell) -> Result<()> {
    conda(sh, "glibc-2.17", "sysroot_linux-64=2.17")
}

/// Packages of conda-forge.
pub fn conda(sh: &Shell, name: &str, specs: &str) -> Result<()> {
    let install = "import asyncio, sys, rattler as r; \
        found = asyncio.run(r.solve(['conda-forge'], sys.argv[2:], virtual_packages=r.VirtualPackage.detect())); \
        asyncio.run(r.install(found, sys.argv[1], show_progress=False))";
    let make = |directory: &Path| {
        let (rattler, specs) = (
            python(sh, "rattler", "py-rattler==0.30.*")?,
            specs.split(' '),
        );
        Ok(cmd!(
            sh,
            "{rattler}/bin/python -c {install} {directory} {specs...}"
        )
        .quiet()
        .run()?)
    };
    cached(name, specs, make).map(drop)
}
