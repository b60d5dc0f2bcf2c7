//! `/proc/PID`.

use std::{fs, io};

use pintop_core::{
    evidence::{IpcLock, Process, ReadFrom, Rlimit},
    figure::{Cap, Figure},
    launch::{self, Environment, Identity},
    units::{Bytes, Pid, Quantity},
};

use crate::{
    Error, Result, Root,
    root::{field, kib, number},
};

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
    /// `None` for a kernel thread, or a process that has given up its memory.
    pub pinned: Option<Bytes>,
    pub locked: Option<Bytes>,
    pub resident: Option<Bytes>,
    pub has_ipc_lock: bool,
}

impl Status {
    pub fn parse(text: &str) -> Self {
        let id = |key| number(text, key).unwrap_or(0) as u32;
        let capabilities = field(text, "CapEff").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        Self {
            name: field(text, "Name").unwrap_or_default().to_owned(),
            tgid: Pid(id("Tgid")),
            parent: Pid(id("PPid")),
            uid: id("Uid"),
            // Before Linux 3.2, registrations were charged to VmLck.
            pinned: kib(text, "VmPin").or_else(|| kib(text, "VmLck")),
            locked: kib(text, "VmLck"),
            resident: kib(text, "VmRSS"),
            has_ipc_lock: capabilities.is_some_and(|bits| bits >> CAP_IPC_LOCK & 1 == 1),
        }
    }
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
        Ok(Status::parse(&self.text("status")?))
    }

    /// False from early in its exit.
    pub fn has_memory(&self) -> bool {
        self.status().is_ok_and(|status| status.resident.is_some())
    }

    /// RLIMIT_MEMLOCK and RLIMIT_NOFILE.
    pub fn limits(&self) -> Result<(Option<Rlimit<Bytes>>, Option<Rlimit>)> {
        let text = self.text("limits")?;
        Ok((
            rlimit(&text, "Max locked memory", Bytes),
            rlimit(&text, "Max open files", |n| n),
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
        let environment = self.environment().unwrap_or_default();
        Ok(Process {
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

fn rlimit<T: Quantity>(limits: &str, name: &str, unit: fn(u64) -> T) -> Option<Rlimit<T>> {
    let mut caps = field(limits, name)?
        .split_whitespace()
        .map(|word| match word {
            "unlimited" => Some(Cap::Unlimited),
            _ => word.parse().ok().map(|n| Cap::measured(Some(unit(n)))),
        });
    Some(Rlimit {
        soft: caps.next()??,
        hard: caps.next()?,
        read_from: ReadFrom::Rank,
    })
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
        let stat = self.text("stat").ok()?;
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let (parent, started) = (
            Pid(fields.get(1)?.parse().ok()?),
            fields.get(19)?.parse().ok()?,
        );
        Some(Life {
            parent,
            started,
            is_zombie: fields[0] == "Z",
        })
    }
}
