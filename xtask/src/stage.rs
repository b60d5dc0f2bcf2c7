//! Builds everything that the guest finds on its PATH.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{
    gpu_jobs,
    paths::{checkout, target},
    setup,
};

const IDLE: &str = "lab/programs/idle.c";

pub fn directory(sh: &Shell, name: &str) -> Result<PathBuf> {
    Ok(sh.create_dir(target().join(format!("stage-{name}")))?)
}

pub fn build(sh: &Shell, profile: &str) -> Result<PathBuf> {
    programs(sh, profile)?;
    executables(sh, profile)
}

/// pintop, the guest's tests (`guest`) and the benchmarks (`bench`).
pub fn executables(sh: &Shell, profile: &str) -> Result<PathBuf> {
    let stage = directory(sh, profile)?;
    let what =
        "-p pintop -p pintop-lab --features pintop-lab/guest --bins --test guest --test torchrun";
    cargo_build(sh, "build", profile, what, &stage)?;
    Ok(stage)
}

/// The programs of `lab/programs` and `lab/nccl`.
pub fn programs(sh: &Shell, profile: &str) -> Result<PathBuf> {
    setup::packages(sh, &format!("{} {}", setup::DEMO, setup::LAB))?;
    setup::other_mpis(sh)?;
    gpu_jobs::torch_for_gloo(sh)?;
    let stage = directory(sh, profile)?;
    gpu_jobs::stage(sh, &stage)?;
    for source in sh.read_dir("lab/programs")? {
        if source.extension().is_some_and(|end| end == "c") {
            for build in builds(&source)? {
                build.run(sh, &source, &stage)?;
            }
        }
    }
    Ok(stage)
}

/// Only pintop and the demo's program, which needs no MPI but Debian's.
pub fn for_demo(sh: &Shell) -> Result<PathBuf> {
    setup::packages(sh, setup::DEMO)?;
    let stage = directory(sh, "demo")?;
    cargo_build(sh, "build", "lab", "-p pintop", &stage)?;
    let source = checkout().join("lab/programs/blocks.c");
    Build::with_mpicc("blocks").run(sh, &source, &stage)?;
    Ok(stage)
}

/// Copies the executables into `stage`.
pub fn cargo_build(sh: &Shell, verb: &str, profile: &str, what: &str, stage: &Path) -> Result<()> {
    let what = what.split(' ');
    let messages = cmd!(
        sh,
        "cargo {verb} --profile {profile} {what...} --message-format json-render-diagnostics"
    )
    .quiet()
    .read()?;
    for message in messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        if let (Some(file), Some(name)) = (
            message["executable"].as_str(),
            message["target"]["name"].as_str(),
        ) {
            let _ = fs::remove_file(stage.join(name));
            fs::copy(file, stage.join(name))?;
        }
    }
    Ok(())
}

/// One way to compile a C program.
struct Build {
    name: String,
    compiler: &'static str,
    flags: String,
}

impl Build {
    fn with_cc(name: &str, flags: &str) -> Self {
        Self {
            name: name.into(),
            compiler: "cc",
            flags: flags.into(),
        }
    }

    fn with_mpicc(name: &str) -> Self {
        Self {
            compiler: "mpicc",
            ..Self::with_cc(name, &format!("{IDLE} -libverbs"))
        }
    }

    fn against(stack: &str, name: &str) -> Result<Self> {
        let prefix = setup::cache()?.join(stack).display().to_string();
        let linker = format!("-Wl,-rpath,{prefix}/lib,--enable-new-dtags,--allow-shlib-undefined");
        let flags = format!("-I{prefix}/include -L{prefix}/lib {linker} {IDLE} -lmpi -libverbs");
        Ok(Self::with_cc(name, &flags))
    }

    fn run(&self, sh: &Shell, source: &Path, stage: &Path) -> Result<()> {
        let changed = |file: &Path| fs::metadata(file).and_then(|about| about.modified()).ok();
        let output = stage.join(&self.name);
        let shared = ["lab.h", "idle.c"].map(|name| changed(&source.with_file_name(name)));
        if changed(&output) >= changed(source).max(shared[0]).max(shared[1]) {
            return Ok(());
        }
        let (compiler, flags) = (self.compiler, self.flags.split_whitespace());
        let usual =
            "-D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror -pthread -Wl,--as-needed".split(' ');
        cmd!(sh, "{compiler} {usual...} {source} -o {output} {flags...}")
            .quiet()
            .run()
            .with_context(|| format!("cannot build {}", source.display()))
    }
}

/// An MPI program is built for each MPI. Any other is built once, or once for each comment line of
/// the form `// build NAME: FLAGS`.
fn builds(source: &Path) -> Result<Vec<Build>> {
    let text = fs::read_to_string(source)?;
    let name = source
        .file_stem()
        .context("no file name")?
        .to_string_lossy();
    let mut builds: Vec<Build> = text
        .lines()
        .filter_map(|line| line.strip_prefix("// build ")?.split_once(':'))
        .map(|(name, flags)| Build::with_cc(name, flags))
        .collect();
    if text.contains("<mpi.h>") {
        builds.push(Build::with_mpicc(&name));
        builds.push(Build::against("openmpi5", &format!("{name}.openmpi5"))?);
        builds.push(Build::against("mvapich", &format!("{name}.mpich"))?);
    } else if builds.is_empty() {
        builds.push(Build::with_cc(&name, "-libverbs"));
    }
    Ok(builds)
}
