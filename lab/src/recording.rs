//! What a test's scripts did in the guest, kept so that the test can run again on the host.
//!
//! A recording holds each script with its status and output, and the files that the test then gave
//! to pintop. It holds no answer of [`Scratch::pintop`](crate::Scratch::pintop), which always runs.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

/// Of each stream. A library that retries for ever prints the same lines for ever.
const MAX_OUTPUT_CHARS: usize = 50_000;

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub script: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// By their paths in the test's directory.
    pub files: BTreeMap<PathBuf, String>,
}

/// xtask runs each test in a process of its own, and names its recording in a variable.
pub enum Recording {
    None,
    /// `LAB_RECORD` is the file to write.
    Writing(PathBuf, Vec<Step>),
    /// `LAB_REPLAY` is the file to read. These steps have not been replayed yet.
    Replaying(Vec<Step>),
}

static CURRENT: LazyLock<Mutex<Recording>> = LazyLock::new(|| {
    Mutex::new(match ["LAB_RECORD", "LAB_REPLAY"].map(env::var_os) {
        [_, Some(file)] => {
            Recording::Replaying(serde_json::from_slice(&fs::read(file).unwrap()).unwrap())
        }
        [Some(file), None] => Recording::Writing(file.into(), Vec::new()),
        [None, None] => Recording::None,
    })
});

impl Recording {
    pub fn current() -> MutexGuard<'static, Self> {
        CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_replaying(&self) -> bool {
        matches!(self, Self::Replaying(_))
    }

    pub fn add(&mut self, script: &str, status: i32, output: [&str; 2]) {
        if let Self::Writing(_, steps) = self {
            let [stdout, stderr] = output.map(|text| format!("{text:.MAX_OUTPUT_CHARS$}"));
            steps.push(Step {
                script: script.into(),
                status,
                stdout,
                stderr,
                files: BTreeMap::new(),
            });
        }
    }

    /// Adds a file or a directory of files, if `name` is one, to what the last script left.
    pub fn keep(&mut self, directory: &Path, name: &Path) {
        let Self::Writing(_, steps) = self else {
            return;
        };
        if let Ok(entries) = fs::read_dir(directory.join(name)) {
            for entry in entries {
                self.keep(directory, &name.join(entry.unwrap().file_name()));
            }
        } else if let (Ok(bytes), Some(step)) = (fs::read(directory.join(name)), steps.last_mut()) {
            let text = String::from_utf8_lossy(&bytes).into_owned();
            step.files.insert(name.into(), text);
        }
    }

    pub fn save(&self) {
        if let Self::Writing(file, steps) = self {
            fs::write(file, serde_json::to_vec(steps).unwrap()).unwrap();
        }
    }

    /// Puts the files of that script into `directory`. `None` if the script was not recorded.
    pub fn replay(&mut self, script: &str, directory: &Path) -> Option<Step> {
        let Self::Replaying(steps) = self else {
            return None;
        };
        let step = steps.remove(steps.iter().position(|step| step.script == script)?);
        // The records of an earlier job would count as another run.
        for top in step.files.keys().filter_map(|name| name.iter().next()) {
            let _ = fs::remove_dir_all(directory.join(top));
        }
        for (name, text) in &step.files {
            let file = directory.join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        Some(step)
    }
}
