//! NVIDIA's NCCL, the stand-in GPU that it runs on, and PyTorch.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
    paths::{checkout, path_with},
    setup,
};

/// `lab/nccl/kernel.c` follows the private structures of these.
const USUAL: &str = "2.28.9";
const SECOND: &str = "2.27.7";

fn wheel(sh: &Shell, version: &str) -> Result<PathBuf> {
    let requirement = format!("--no-deps nvidia-nccl-cu12=={version}");
    let directory = setup::python(sh, &format!("nccl-{version}"), &requirement)?;
    Ok(directory.join("lib/python3.11/site-packages/nvidia/nccl"))
}

/// Puts the stand-in's libraries and the program `allreduce` into `stage`.
pub fn stage(sh: &Shell, stage: &Path) -> Result<()> {
    let (nccl, source) = (wheel(sh, USUAL)?, checkout().join("lab/nccl"));
    let texts = sh.read_dir(&source)?.into_iter().map(|it| sh.read_file(it));
    let recipe = texts.collect::<Result<String, _>>()?;
    let built = setup::built("stand-in-gpu", &recipe, |directory| {
        let script = r#"
            set -e
            # nccl.h includes these, and needs one type of them.
            echo 'typedef void *cudaStream_t;' >cuda_runtime.h && touch cuda_{fp16,bf16,fp8}.h
            cc='cc -D_GNU_SOURCE -g -O2 -Wall -Werror -fPIC'
            $cc -shared -Wl,-soname,libcuda.so.1 -o libcuda.so.1 "$1"/{cuda,kernel,redirect}.c
            $cc -shared -Wl,-soname,libnvidia-ml.so.1 -o libnvidia-ml.so.1 "$1/nvml.c"
            $cc -I. -I"$2/include" -L. -L"$2/lib" -o allreduce "$1/allreduce.c" -l:libnccl.so.2 -l:libcuda.so.1"#;
        let _inside = sh.push_dir(directory);
        Ok(cmd!(sh, "bash -c {script} bash {source} {nccl}")
            .quiet()
            .run()?)
    })?;
    for name in ["libcuda.so.1", "libnvidia-ml.so.1", "allreduce"] {
        sh.remove_path(stage.join(name))?;
        sh.copy_file(built.join(name), stage)?;
    }
    Ok(())
}

/// PyTorch without CUDA, for torchrun and Gloo.
pub fn torch_for_gloo(sh: &Shell) -> Result<()> {
    let specs = "pytorch[version='==2.10.0',build='cpu_generic_py311*'] numpy";
    setup::conda(sh, "torch-cpu", specs)
}

/// What only slow tests need. PyTorch with CUDA takes 7 GB.
pub fn for_stress(sh: &Shell) -> Result<()> {
    wheel(sh, SECOND)?;
    setup::python(sh, "torch-cuda", "torch==2.10.0 numpy").map(drop)
}

/// `lab/tests/torchrun.rs`, which runs on the host.
pub fn test_torchrun(sh: &Shell, stage: &Path) -> Result<()> {
    let test = cmd!(sh, "{stage}/torchrun --quiet --test-threads 1");
    let test = test
        .env("PATH", path_with(stage))
        .env("LAB_STACKS", setup::cache()?);
    Ok(test.run()?)
}
