//! `/proc/PID`.

use std::{fs, io};

use pintop_core::{
    evidence::{IpcLock, Process, ReadFrom, Rlimit},
    figure::{Cap, Figure},
    launch::{self, Environment, Identity},
    platform::{Container, Platform},
    units::{Bytes, Pid, Quantity},
};
use procfs_core::{
    FromRead,
    process::{self as procfs, LimitValue},
};
use rustix::io::Errno;

use crate::root::{Error, Result, Root, field};

const CAP_IPC_LOCK: u32 = 14;

#[derive(Clone, Copy, Debug)]
pub struct Proc<'a> {
    pub root: &'a Root,
    pub pid: Pid,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub name: String,
    /// The process that this thread belongs to.
    pub tgid: Pid,
    pub parent: Pid,
    pub uid: u32,
    /// The real, effective, saved and file-system group ids.
    pub gids: [u32; 4],
    pub supplementary_groups: Vec<u32>,
    /// `None` for a kernel thread, or a process that has given up its memory.
    pub pinned: Option<Bytes>,
    pub locked: Option<Bytes>,
    pub resident: Option<Bytes>,
    pub has_ipc_lock: bool,
    /// The NUMA nodes that its cpuset allows, as inclusive ranges.
    pub memory_nodes: Option<Vec<(u32, u32)>>,
}

impl Root {
    pub fn process(&self, pid: Pid) -> Proc<'_> {
        Proc { root: self, pid }
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.names("/proc")
            .iter()
            .filter_map(|name| name.parse().ok().map(Pid))
            .collect()
    }
}

impl Proc<'_> {
    pub fn file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.pid)
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.root.text(&self.file(name))
    }

    pub fn status(&self) -> Result<Status> {
        let text = self.text("status")?;
        let status: procfs::Status = self.root.parse(&self.file("status"), &text)?;
        Ok(Status {
            // procfs-core cuts a name at its first colon, and Ray's workers are `ray::NAME`.
            name: field(&text, "Name").unwrap_or_default().to_owned(),
            tgid: Pid(status.tgid as u32),
            parent: Pid(status.ppid as u32),
            uid: status.ruid,
            gids: [status.rgid, status.egid, status.sgid, status.fgid],
            supplementary_groups: status.groups,
            // Before Linux 3.2, registrations were charged to VmLck.
            pinned: status.vmpin.or(status.vmlck).map(Bytes::kib),
            locked: status.vmlck.map(Bytes::kib),
            resident: status.vmrss.map(Bytes::kib),
            has_ipc_lock: status.capeff >> CAP_IPC_LOCK & 1 == 1,
            memory_nodes: status.mems_allowed_list,
        })
    }

    /// False from early in its exit.
    pub fn has_memory(&self) -> bool {
        (self.text("status")).is_ok_and(|status| field(&status, "VmRSS").is_some())
    }

    /// RLIMIT_MEMLOCK and RLIMIT_NOFILE.
    pub fn limits(&self) -> Result<(Option<Rlimit<Bytes>>, Option<Rlimit>)> {
        let text = self.text("limits")?;
        // The file is empty while the process exits.
        let limits: Option<procfs::Limits> = self.root.parse(&self.file("limits"), &text).ok();
        let limits = limits.as_ref();
        Ok((
            limits.map(|limits| rlimit(limits.max_locked_memory, Bytes)),
            limits.map(|limits| rlimit(limits.max_open_files, |n| n)),
        ))
    }

    pub fn arguments(&self) -> Result<Vec<String>> {
        Ok(self
            .text("cmdline")?
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }

    /// As it was when the program started. Only the owner may read it.
    pub fn environment(&self) -> Result<Environment> {
        let text = self.text("environ")?;
        Ok(text
            .split('\0')
            .filter_map(|pair| pair.split_once('='))
            .map(|(k, v)| (k.into(), v.into()))
            .collect())
    }

    /// From its environment, or else from the cgroup that Slurm put it in, which anybody may read.
    pub fn identity(&self) -> Identity {
        let mut identity = self
            .environment()
            .map(|env| Identity::from_environment(&env))
            .unwrap_or_default();
        if identity.job.is_none() {
            let cgroups = self.text("cgroup").unwrap_or_default();
            identity.job = cgroups
                .split(['/', '\n'])
                .find_map(|part| part.strip_prefix("job_"))
                .map(str::to_owned);
            identity.scheduler = identity.job.as_ref().map(|_| "slurm".into());
        }
        identity
    }

    /// The file system as the process sees it; `None` if we may not look.
    pub(crate) fn own_root(&self) -> Option<Root> {
        let root = self.root.path(&self.file("root"));
        root.read_dir().is_ok().then(|| Root::at(root))
    }

    /// Its container, scheduler and launcher; unknown for another user's process.
    pub fn platform(&self) -> Platform {
        self.platform_with(self.environment().ok().as_ref())
    }

    fn platform_with(&self, environment: Option<&Environment>) -> Platform {
        let by_variables = environment
            .map(Platform::from_environment)
            .unwrap_or_default();
        by_variables.or(Platform {
            container: self.container(),
            ..Platform::UNKNOWN
        })
    }

    /// By the files that each engine leaves. A disk image can have such a file left over, so a
    /// process that sees the kernel's threads is taken to run on the host itself.
    fn container(&self) -> Option<Container> {
        let view = self.own_root()?;
        let marks = [
            ("/.singularity.d", Container::Apptainer),
            ("/run/secrets/kubernetes.io", Container::Kubernetes),
            ("/run/.containerenv", Container::Podman),
            ("/.dockerenv", Container::Docker),
        ];
        let marked = marks
            .into_iter()
            .find(|(file, _)| view.path(file).exists())
            .map(|(_, kind)| kind);
        let sees_kernel_threads = view
            .line("/proc/2/comm")
            .is_some_and(|name| name == "kthreadd");
        // A container that shares the host's processes still has a root directory of its own.
        let is_on_the_root_disk = || {
            self.text("mountinfo")
                .is_ok_and(|mounts| !mounts.lines().any(is_layered_root))
        };
        match marked {
            Some(Container::Apptainer) => marked,
            None if sees_kernel_threads => Some(Container::None),
            Some(_) if sees_kernel_threads && is_on_the_root_disk() => Some(Container::None),
            _ => marked,
        }
    }

    pub fn count_descriptors(&self) -> Result<u64> {
        let path = self.root.path(&self.file("fd"));
        Ok(fs::read_dir(&path).map_err(Error::at(&path))?.count() as u64)
    }

    fn ipc_lock(&self, status: &Status) -> IpcLock {
        // The initial user namespace maps every id to itself; a kernel without namespaces has no
        // map.
        let initial = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
        match status.has_ipc_lock {
            false => IpcLock::Absent,
            true if self.text("uid_map").ok().is_none_or(initial) => IpcLock::Held,
            true => IpcLock::Void,
        }
    }

    /// Everything that is cheap to read. Mappings are left to [`Self::count_mappings`], whose cost
    /// grows with their number.
    pub fn evidence(&self) -> Result<Process> {
        let status = self.status()?;
        if status.resident.is_none() {
            let gone = io::Error::from_raw_os_error(libc::ESRCH);
            return Err(Error::at(&self.root.path(&self.file("status")))(gone));
        }
        let (memlock, nofile) = self.limits()?;
        let environment = self.environment().ok();
        let platform = self.platform_with(environment.as_ref());
        let environment = environment.unwrap_or_default();
        Ok(Process {
            platform,
            pid: Some(self.pid),
            rank: Identity::from_environment(&environment).rank,
            pinned: status.pinned.map(Figure::measured),
            locked: status.locked,
            resident: status.resident,
            memlock,
            nofile,
            ipc_lock: Some(self.ipc_lock(&status)),
            descriptors: self.count_descriptors().ok().map(Figure::measured),
            rdma_cgroups: self.rdma_cgroups(),
            memory_cgroup: self.memory_cgroup(),
            settings: launch::settings(&environment),
            command: Some(status.name),
            ..Process::default()
        })
    }
}

/// Whether a line of mountinfo is a root directory made of a container image's layers.
fn is_layered_root(line: &str) -> bool {
    line.split(' ').nth(4) == Some("/")
        && ["/docker/", "/containerd/", "/containers/"]
            .iter()
            .any(|store| line.contains(store))
}

fn rlimit<T: Quantity>(limit: procfs::Limit, unit: fn(u64) -> T) -> Rlimit<T> {
    let cap = |value| match value {
        LimitValue::Unlimited => Cap::Unlimited,
        LimitValue::Value(n) => Cap::measured(Some(unit(n))),
    };
    Rlimit {
        soft: cap(limit.soft_limit),
        hard: Some(cap(limit.hard_limit)),
        read_from: ReadFrom::Rank,
    }
}

pub fn uid_of(user: &str) -> Option<u32> {
    Some(uzers::get_user_by_name(user)?.uid())
}

pub fn user_name(uid: u32) -> String {
    uzers::get_user_by_uid(uid).map_or_else(
        || uid.to_string(),
        |user| user.name().to_string_lossy().into_owned(),
    )
}

/// From `/proc/PID/stat`.
#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub parent: Pid,
    /// Clock ticks since boot.
    pub started: u64,
    pub is_zombie: bool,
}

impl Proc<'_> {
    pub fn life(&self) -> Option<Life> {
        let stat = procfs::Stat::from_read(self.text("stat").ok()?.as_bytes()).ok()?;
        Some(Life {
            parent: Pid(stat.ppid as u32),
            started: stat.starttime,
            is_zombie: stat.state == 'Z',
        })
    }
}

/// Whether a process exists, even one that `hidepid` keeps out of /proc.
pub fn exists(root: &Root, pid: Pid) -> bool {
    let pid = i32::try_from(pid.0)
        .ok()
        .and_then(rustix::process::Pid::from_raw);
    root.is_live()
        && pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(Errno::SRCH))
}

impl Proc<'_> {
    /// Itself or, once its first thread has exited, a thread through which its memory can still be
    /// seen.
    pub(crate) fn living(self) -> Option<Self> {
        Some(self).filter(Self::has_memory).or_else(|| {
            self.threads()
                .into_iter()
                .map(|id| self.root.process(id))
                .find(Self::has_memory)
        })
    }

    pub fn threads(&self) -> Vec<Pid> {
        self.root
            .names(&self.file("task"))
            .iter()
            .filter_map(|name| name.parse().ok().map(Pid))
            .collect()
    }
}
