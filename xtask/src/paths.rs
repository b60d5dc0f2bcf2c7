//! Where things are.

use std::{
    env,
    path::{Path, PathBuf},
};

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the checkout")
}

pub fn target() -> PathBuf {
    checkout().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The guest's `/run/out`.
pub fn lab_out() -> PathBuf {
    target().join("lab-out")
}

/// This process's PATH, with `directory` first.
pub fn path_with(directory: &Path) -> String {
    let usual = env::var("PATH").unwrap_or_default();
    format!("{}:{usual}", directory.display())
}
