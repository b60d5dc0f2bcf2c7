//! A machine made of files. Its processes all started an hour ago.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use pintop_core::{evidence::Origin, units::Pid};
use pintop_node::Root;
use tempfile::TempDir;

use crate::proc_files::like_ours;

pub const LOW: &str = "65536 65536";
pub const NONE: &str = "unlimited unlimited";
const HOUR: Duration = Duration::from_secs(3600);

pub struct Machine {
    pub root: Root,
    /// The pid of the latest process.
    pub last: u32,
    _directory: TempDir,
}

impl Machine {
    /// With this command as pid 1.
    pub fn new(init: &str, memlock: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut machine = Self {
            root: Root::at(directory.path()),
            last: 0,
            _directory: directory,
        };
        machine.file(
            "/proc/stat",
            &format!(
                "btime {}\n",
                (SystemTime::UNIX_EPOCH.elapsed().unwrap() - HOUR).as_secs()
            ),
        );
        machine.child(init, memlock);
        machine
    }

    pub fn with_systemd() -> Self {
        Self::new("systemd", "8388608 8388608")
    }

    /// A file that is older than the processes.
    pub fn file(&self, path: &str, text: &str) -> &Self {
        self.edit(path, text);
        File::open(self.root.path(path))
            .unwrap()
            .set_modified(SystemTime::now() - 2 * HOUR)
            .unwrap();
        self
    }

    pub fn edit(&self, path: &str, text: &str) {
        let path = self.root.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// A child of the latest process, with a soft and a hard limit.
    pub fn child(&mut self, command: &str, memlock: &str) -> &mut Self {
        self.start(self.last, command, memlock)
    }

    pub fn start(&mut self, parent: u32, command: &str, memlock: &str) -> &mut Self {
        self.last += 1;
        let (pid, name) = (self.last, command.split([' ', ':']).next().unwrap());
        let name = &name[..name.len().min(15)];
        let ids =
            "Uid:\t54321 54321 54321 54321\nGid:\t500 500 500 500\nGroups:\t500 600\nCapEff:\t0";
        self.own(
            "status",
            &like_ours("/proc/self/status", &format!(
                "Name:\t{name}\nTgid:\t{pid}\nPPid:\t{parent}\n{ids}\nVmRSS:\t900 kB\nVmPin:\t0 kB\n"
            )),
        )
        .own("comm", name)
        .own("cmdline", &command.replace(' ', "\0"))
        .own(
            "stat",
            &format!("{pid} ({name}) S {parent}{}", " 0".repeat(48)),
        )
        .own(
            "limits",
            &like_ours("/proc/self/limits", &format!("Max locked memory   {memlock}   bytes\n")),
        )
    }

    pub fn service(&mut self, name: &str, memlock: &str) -> &mut Self {
        self.start(1, name, memlock)
            .own("cgroup", &format!("0::/system.slice/{name}.service\n"))
    }

    /// A file of the latest process.
    pub fn own(&mut self, name: &str, text: &str) -> &mut Self {
        self.edit(&format!("/proc/{}/{name}", self.last), text);
        self
    }

    pub fn origin(&self) -> Origin {
        self.root.process(Pid(self.last)).memlock_origin().unwrap()
    }
}
