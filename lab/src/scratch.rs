//! Runs a test's scripts in the guest, and cleans up after them.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

const PRELUDE: &str = include_str!("../vm/prelude.sh");
const MAX_WAIT: Duration = Duration::from_secs(1600);

/// How many values of [`Scratch`] there are.
static EXISTING: AtomicUsize = AtomicUsize::new(0);

/// A directory that anybody may write to, and the processes started in it, which end with it.
pub struct Scratch(TempDir);

pub struct Ran {
    /// As a shell gives it: 128 plus the number of a fatal signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// A guest with rxe0, or with the adapters of a `Scratch` that still exists.
    ///
    /// # Panics
    /// Outside the guest, since scripts exhaust limits and change sysctls.
    #[expect(
        clippy::new_without_default,
        reason = "it has side effects and can panic"
    )]
    pub fn new() -> Self {
        let lab = Self::empty();
        let is_rxe = fs::read_to_string("/run/lab/adapters").unwrap() == "rxe 1\n";
        if !is_rxe && EXISTING.load(Ordering::Relaxed) == 1 {
            lab.ok("use_adapters rxe");
        }
        lab
    }

    /// A guest with modelled adapters, given as to `use_adapters`: `mlx5 adapters=2 qp=64`.
    pub fn on(adapters: &str) -> Self {
        let lab = Self::empty();
        lab.ok(&format!("use_adapters {adapters}"));
        lab
    }

    fn empty() -> Self {
        assert!(
            Path::new("/run/job/boot").exists(),
            "this runs only in the lab's guest; use `cargo xtask test`"
        );
        let directory = tempfile::tempdir_in("/run/lab").unwrap();
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        EXISTING.fetch_add(1, Ordering::Relaxed);
        Self(directory)
    }

    /// The firmware's answer to `held` or `peak`: a count for each device and kind of object.
    pub fn firmware(&self, request: &str) -> Value {
        self.run(&format!("firmware {request}")).json()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Runs bash as root, with `vm/prelude.sh`. What it puts in the background lives on for later
    /// scripts.
    pub fn run(&self, script: &str) -> Ran {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new_in("/run/lab").unwrap());
        let append = |index: usize| {
            File::options()
                .append(true)
                .open(files[index].path())
                .unwrap()
        };
        let mut shell = Command::new("bash")
            .args(["-c", &format!("{PRELUDE}\n{script}\nexit")])
            .current_dir(self.0.path())
            .env("LAB_SCRATCH", self.0.path())
            .stdin(Stdio::null())
            .stdout(append(0))
            .stderr(append(1))
            .spawn()
            .unwrap();
        let started = Instant::now();
        let status = loop {
            match shell.try_wait().unwrap() {
                Some(status) => break status.code().unwrap_or(-1),
                None if started.elapsed() > MAX_WAIT => shell.kill().unwrap(),
                None => sleep(Duration::from_millis(50)),
            }
        };
        let [stdout, stderr] =
            files.map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
        println!(
            "$ {}\n[status {status}]\n{stdout:.6000}{stderr:.6000}",
            script.trim()
        );
        // A thread of the parent can die without the job or its record showing it.
        assert!(!stderr.contains("panicked at"), "`{script}` panicked");
        Ran {
            status,
            stdout,
            stderr,
        }
    }

    /// The stdout of a script that must succeed.
    pub fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "`{script}` failed: {}", ran.stderr);
        ran.stdout
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        EXISTING.fetch_sub(1, Ordering::Relaxed);
        let mark = format!("LAB_SCRATCH={}\0", self.0.path().display());
        let root = pintop_node::Root::live();
        let mut ours = root.pids();
        ours.retain(|pid| {
            root.process(*pid)
                .text("environ")
                .is_ok_and(|variables| variables.contains(&mark))
        });
        for pid in &ours {
            let pid = rustix::process::Pid::from_raw(pid.0 as i32).unwrap();
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
        }
        // Their objects must be gone before the next test counts the device's.
        let is_dying = |pid: &_| {
            root.process(*pid)
                .life()
                .is_some_and(|life| !life.is_zombie)
        };
        let started = Instant::now();
        while ours.iter().any(is_dying) && started.elapsed() < MAX_WAIT {
            sleep(Duration::from_millis(20));
        }
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("not JSON ({error}): {}", self.stderr))
    }
}
