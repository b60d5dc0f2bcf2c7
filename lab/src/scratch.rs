//! Runs a test's scripts in the guest, and cleans up after them.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fd::OwnedFd,
    io::retry_on_intr,
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};
use serde_json::Value;
use tempfile::TempDir;

use crate::recording::Recording;

const PRELUDE: &str = include_str!("../vm/prelude.sh");
/// For each script that cleans up after a test that has failed or run out of time.
const CLEAN_UP_TIME: Duration = Duration::from_secs(30);

/// `LAB_DEADLINE` gives a test's time in seconds of the guest's clock. Benchmarks have a day.
static DEADLINE: LazyLock<Instant> = LazyLock::new(|| {
    let seconds = env::var("LAB_DEADLINE").map_or(86_400, |text| text.parse().unwrap());
    Instant::now() + Duration::from_secs(seconds)
});

/// How many values of [`Scratch`] there are.
static EXISTING: AtomicUsize = AtomicUsize::new(0);

/// A directory that anybody may write to, and the processes started in it, which end with it.
pub struct Scratch {
    directory: TempDir,
    is_recorded: bool,
}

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

    /// Like [`Self::on`], for a test that can be replayed on the host. There its scripts give what
    /// they gave in the guest, and only [`Self::pintop`] really runs.
    pub fn recorded(adapters: &str) -> Self {
        let is_replaying = Recording::current().is_replaying();
        let mut lab = match adapters {
            _ if is_replaying => Self::inside(&env::temp_dir()),
            "rxe" => Self::new(),
            _ => Self::on(adapters),
        };
        lab.is_recorded = true;
        lab
    }

    fn empty() -> Self {
        assert!(
            Path::new("/run/job/boot").exists(),
            "this runs only in the lab's guest; use `cargo xtask test`"
        );
        Self::inside(Path::new("/run/lab"))
    }

    fn inside(parent: &Path) -> Self {
        let directory = tempfile::tempdir_in(parent).unwrap();
        fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        EXISTING.fetch_add(1, Ordering::Relaxed);
        Self {
            directory,
            is_recorded: false,
        }
    }

    /// The firmware's answer to `held` or `peak`: a count for each device and kind of object.
    pub fn firmware(&self, request: &str) -> Value {
        self.run(&format!("firmware {request}")).json()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        self.keep(name);
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Runs bash as root, with `vm/prelude.sh`. What it puts in the background lives on for later
    /// scripts.
    pub fn run(&self, script: &str) -> Ran {
        if Recording::current().is_replaying() {
            return self.replay(script);
        }
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("{PRELUDE}\n{script}\nexit")]);
        let ran = self.execute(script, &mut shell);
        if self.is_recorded {
            Recording::current().add(script, ran.status, [&ran.stdout, &ran.stderr]);
        }
        ran
    }

    /// The stdout of a script that must succeed.
    pub fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "`{script}` failed: {}", ran.stderr);
        ran.stdout
    }

    /// Runs pintop on files that the scripts left, with no shell and none of the guest's settings.
    pub fn pintop(&self, arguments: &str) -> Ran {
        let mut pintop = Command::new("pintop");
        pintop.args(arguments.split_whitespace());
        pintop.env_clear().env("PATH", env::var_os("PATH").unwrap());
        let ran = self.execute(&format!("pintop {arguments}"), &mut pintop);
        // Only now, since `report` waits for a record that is still being written.
        for word in arguments.split_whitespace() {
            self.keep(word);
        }
        ran
    }

    fn keep(&self, name: &str) {
        if self.is_recorded {
            Recording::current().keep(self.directory.path(), Path::new(name));
        }
    }

    fn replay(&self, script: &str) -> Ran {
        println!("recorded $ {}", script.trim());
        let step = Recording::current().replay(script, self.directory.path());
        let step = step.expect(
            "the recording lacks this script, so the test or the advice that it follows has \
             changed; `cargo xtask stress TEST` tries it in the guest and records it",
        );
        Ran {
            status: step.status,
            stdout: step.stdout,
            stderr: step.stderr,
        }
    }

    fn execute(&self, shown: &str, command: &mut Command) -> Ran {
        println!("$ {}", shown.trim());
        let beside = self.directory.path().parent().unwrap();
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new_in(beside).unwrap());
        let append = |index: usize| File::options().append(true).open(&files[index]).unwrap();
        let mut child = command
            .current_dir(self.directory.path())
            .env("LAB_SCRATCH", self.directory.path())
            .stdin(Stdio::null())
            .stdout(append(0))
            .stderr(append(1))
            .spawn()
            .unwrap();
        let time_left = if thread::panicking() {
            CLEAN_UP_TIME
        } else {
            DEADLINE.saturating_duration_since(Instant::now())
        };
        let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).unwrap();
        let is_in_time = ends_within(&process, time_left);
        if !is_in_time {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap().code().unwrap_or(-1);
        let [stdout, stderr] =
            files.map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
        println!("[status {status}]\n{stdout:.6000}{stderr:.6000}");
        if !thread::panicking() {
            assert!(is_in_time, "the test ran past its deadline in `{shown}`");
            // A thread of the collector can die without the job or its record showing it.
            assert!(!stderr.contains("panicked at"), "`{shown}` panicked");
        }
        Ran {
            status,
            stdout,
            stderr,
        }
    }

    /// Kills the processes that its scripts started, and returns them.
    fn kill_processes(&self) -> Vec<OwnedFd> {
        let mark = format!("LAB_SCRATCH={}\0", self.directory.path().display());
        let root = pintop_node::Root::live();
        let kill = |pid: pintop_core::units::Pid| {
            let variables = root.process(pid).text("environ").ok()?;
            let pid = Pid::from_raw(pid.0 as i32).filter(|_| variables.contains(&mark))?;
            let process = pidfd_open(pid, PidfdFlags::empty()).ok()?;
            pidfd_send_signal(&process, Signal::KILL).ok()?;
            Some(process)
        };
        root.pids().into_iter().filter_map(kill).collect()
    }
}

fn ends_within(process: &OwnedFd, time: Duration) -> bool {
    let time = time.try_into().unwrap();
    retry_on_intr(|| poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&time))).unwrap() > 0
}

impl Drop for Scratch {
    fn drop(&mut self) {
        EXISTING.fetch_sub(1, Ordering::Relaxed);
        if Recording::current().is_replaying() {
            return;
        }
        if self.is_recorded {
            Recording::current().save();
        }
        // Their objects must be gone before the next test counts the device's. A process may fork
        // just before it is killed, so look again.
        loop {
            let killed = self.kill_processes();
            let time = (DEADLINE.saturating_duration_since(Instant::now())).max(CLEAN_UP_TIME);
            if killed.is_empty() || !killed.iter().all(|process| ends_within(process, time)) {
                break;
            }
        }
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("not JSON ({error}): {}", self.stderr))
    }
}
