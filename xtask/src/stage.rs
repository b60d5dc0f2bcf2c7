//! Builds everything that the guest finds on its PATH.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{checkout, setup, target};

/// pintop, the guest's tests (`guest`), the benchmarks (`bench`), and the programs of
/// `lab/programs`.
pub fn build(sh: &Shell, profile: &str) -> Result<PathBuf> {
    setup::packages(sh, setup::LAB)?;
    setup::other_mpis(sh)?;
    let stage = target().join(format!("stage-{profile}"));
    fs::create_dir_all(&stage)?;
    let what = "-p pintop -p pintop-lab --features pintop-lab/guest --bins --test guest".split(' ');
    let messages = cmd!(
        sh,
        "cargo build --profile {profile} {what...} --message-format json-render-diagnostics"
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
    for source in sh
        .read_dir("lab/programs")?
        .iter()
        .filter(|file| file.extension().is_some_and(|end| end == "c"))
    {
        program(sh, source, &stage)
            .with_context(|| format!("cannot build {}", source.display()))?;
    }
    Ok(stage)
}

/// An MPI program is built for each MPI. Any other is built once, or once for each comment line of
/// the form `// build NAME: FLAGS`.
fn program(sh: &Shell, source: &Path, stage: &Path) -> Result<()> {
    let text = fs::read_to_string(source)?;
    let name = source
        .file_stem()
        .context("no file name")?
        .to_string_lossy();
    let against = |stack: &str| -> Result<String> {
        let prefix = setup::cache()?.join(stack).display().to_string();
        Ok(format!(
            "-I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib,--enable-new-dtags,--allow-shlib-undefined -lmpi -libverbs"
        ))
    };
    let stated = text
        .lines()
        .filter_map(|line| line.strip_prefix("// build ")?.split_once(':'));
    let mut builds: Vec<(String, &str, String)> = stated
        .map(|(name, flags)| (name.into(), "cc", flags.into()))
        .collect();
    if text.contains("<mpi.h>") {
        builds.push((name.to_string(), "mpicc", "-libverbs".into()));
        builds.push((format!("{name}.openmpi5"), "cc", against("openmpi5")?));
        builds.push((format!("{name}.mpich"), "cc", against("mvapich")?));
    } else if builds.is_empty() {
        builds.push((name.to_string(), "cc", "-libverbs".into()));
    }
    let changed = |file: &Path| fs::metadata(file).and_then(|about| about.modified()).ok();
    let newest = changed(source).max(changed(&checkout().join("lab/programs/lab.h")));
    for (name, compiler, flags) in builds {
        let (output, flags) = (stage.join(name), flags.split_whitespace());
        if changed(&output) < newest {
            cmd!(sh, "{compiler} -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror -pthread -Wl,--as-needed {source} -o {output} {flags...}").quiet().run()?;
        }
    }
    Ok(())
}
