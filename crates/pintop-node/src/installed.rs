//! Which UCX or NCCL a command will load, before it has started.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use pintop_core::{
    launch::Environment,
    stacks::{Stack, StackId, Version},
};

use crate::{libraries, root::Root};

const LIBRARY: &str = "libucp.so.0";

/// NCCL if the command is linked with it, and else UCX, with no version if none is found.
pub fn stack(root: &Root, command: &OsStr, environment: &Environment) -> Stack {
    let files = find(root, command, environment).map(|file| linked(&file, environment));
    let mut stacks = libraries::stacks_among(&files.unwrap_or_default()).into_iter();
    (stacks.find(|stack| stack.id == StackId::Nccl)).unwrap_or_else(|| Stack {
        id: StackId::Ucx,
        version: installed_ucx(root, Some(command), environment),
    })
}

/// The directories that a variable such as PATH lists.
fn directories(root: &Root, variable: &str, environment: &Environment) -> Vec<PathBuf> {
    let listed = environment
        .get(variable)
        .into_iter()
        .flat_map(env::split_paths);
    let inside = |path: PathBuf| match path.is_absolute() {
        true => root.path(&path.to_string_lossy()),
        false => path,
    };
    listed.map(inside).collect()
}

/// The file that a shell would run.
fn find(root: &Root, command: &OsStr, environment: &Environment) -> Option<PathBuf> {
    if command.as_encoded_bytes().contains(&b'/') {
        return Some(command.into());
    }
    let bins = directories(root, "PATH", environment).into_iter();
    bins.map(|bin| bin.join(command))
        .find(|file| file.is_file())
}

/// The version of the UCX that `command` is linked with, by itself or through its MPI. Failing
/// that, the one that LD_LIBRARY_PATH (or else the system's directories) and the MPI on PATH agree
/// on. `None` if they disagree or nothing is found.
pub fn installed_ucx(
    root: &Root,
    command: Option<&OsStr>,
    environment: &Environment,
) -> Option<Version> {
    let version = |file: PathBuf| libraries::version(StackId::Ucx, &[file]);
    let program = command.and_then(|word| find(root, word, environment));
    if let Some(file) = program.and_then(|program| linked_ucx(&program, environment)) {
        return version(file);
    }
    let multiarch = format!(
        "/usr/lib/{}-linux-gnu",
        env::consts::ARCH.replace("powerpc64", "powerpc64le")
    );
    let system = [
        &multiarch,
        "/usr/local/lib",
        "/usr/local/lib64",
        "/usr/lib64",
        "/usr/lib",
    ]
    .map(|path| root.path(path));
    let by_loader = first_in(
        directories(root, "LD_LIBRARY_PATH", environment)
            .into_iter()
            .chain(system),
    );
    let mpirun = ["mpirun", "mpiexec"]
        .into_iter()
        .find_map(|name| find(root, name.as_ref(), environment)?.canonicalize().ok());
    let prefix = mpirun.as_deref().and_then(|file| file.ancestors().nth(2));
    let by_mpi = prefix.and_then(|prefix| first_in(["lib", "lib64"].map(|name| prefix.join(name))));
    let mut versions = by_loader.into_iter().chain(by_mpi).map(version);
    let first = versions.next()?;
    versions.all(|other| other == first).then_some(first)?
}

fn first_in(directories: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    directories
        .into_iter()
        .map(|directory| directory.join(LIBRARY))
        .find(|file| file.is_file())
}

fn linked_ucx(program: &Path, environment: &Environment) -> Option<PathBuf> {
    let named = |files: &[PathBuf], start: &str| {
        files
            .iter()
            .find(|file| {
                file.file_name()
                    .is_some_and(|name| name.to_string_lossy().starts_with(start))
            })
            .cloned()
    };
    let files = linked(program, environment);
    named(&files, "libucp.").or_else(|| {
        // Up to version 4, Open MPI loads UCX through a plug-in.
        let mpi = named(&files, "libmpi.")?.canonicalize().ok()?;
        let plug_in = mpi.parent()?.join("openmpi/mca_pml_ucx.so");
        named(&linked(&plug_in, environment), "libucp.")
    })
}

/// What the loader would load with a file, as `ldd` lists it.
fn linked(file: &Path, environment: &Environment) -> Vec<PathBuf> {
    let mut ldd = Command::new("ldd");
    ldd.arg(file)
        .env_remove("LD_PRELOAD")
        .env_remove("LD_LIBRARY_PATH")
        .stdin(Stdio::null());
    ldd.envs(environment.get_key_value("LD_LIBRARY_PATH"));
    let listing = ldd.output().map(|output| output.stdout).unwrap_or_default();
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (0x")?.0.into());
    String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(path)
        .collect()
}
