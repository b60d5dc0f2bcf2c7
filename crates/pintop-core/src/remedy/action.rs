//! The things that pintop can advise, each with its arguments.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::{
    platform::{Container, Forwarding, Launcher, Platform, Scheduler},
    units::Bytes,
};

/// Something to do. `kind` says what, and the other fields are its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Action {
    /// Export these environment variables.
    Set {
        #[serde(serialize_with = "as_map")]
        #[schemars(with = "BTreeMap<String, String>")]
        variables: Vec<(String, String)>,
        /// The launcher's option for them, where exporting may not reach the ranks.
        #[serde(skip_serializing_if = "Option::is_none")]
        forwarding: Option<Forwarding>,
    },
    Unset {
        names: Vec<String>,
        /// The launcher, where its ranks may get them from elsewhere than the user's shell.
        #[serde(skip_serializing_if = "Option::is_none")]
        forwarding: Option<Forwarding>,
    },
    Raise {
        limit: Inherited,
        place: RaisedIn,
    },
    Sysctl {
        name: String,
        value: u64,
    },
    /// Give a container a `/dev/shm` of this size.
    EnlargeShm {
        container: Container,
        bytes: Bytes,
    },
    /// Give a container the node's RDMA devices.
    GrantDevices {
        container: Container,
    },
    MoreMemory {
        container: Option<Container>,
        scheduler: Option<Scheduler>,
    },
    WholeNodes {
        scheduler: Option<Scheduler>,
    },
    /// To this many, where that is known to be enough.
    FewerRanksPerNode {
        ranks: Option<u64>,
    },
    /// `hosts` is a list such as `node[01-04]`, where it is known.
    AvoidHosts {
        scheduler: Option<Scheduler>,
        hosts: Option<String>,
    },
    /// Add a line to `/etc/modprobe.d/`.
    ModuleOptions(ModuleOptions),
    LoadModule {
        module: &'static str,
    },
    /// Set a parameter of a ConnectX's firmware.
    SetFirmware {
        device: String,
        name: &'static str,
        value: u64,
    },
    /// Write this text to a file of the kernel's.
    WriteFile {
        file: String,
        text: String,
    },
    /// Put a line into a file, in place of the lines in `replaces` if there are any. `file` is
    /// `null` where pintop cannot tell which it is.
    PutLine {
        text: String,
        file: Option<String>,
        replaces: Vec<FileLine>,
    },
    /// Run the job under `pintop run`. `launcher` is the one that starts the ranks.
    Trace {
        launcher: Launcher,
    },
    /// Run `pintop check` through this launcher, so that it gets a rank's limits.
    Check {
        launcher: Launcher,
    },
    /// Run `pintop check --via` on all the job's nodes.
    CheckNodes {
        via: &'static str,
        pairs: bool,
    },
    /// Run this in a shell. A word in capitals stands for what pintop does not know.
    Run {
        command: String,
    },
    Task(Task),
}

/// Work that takes a person, such as checking a cable or changing the program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Task {
    /// Such as `check-cable`.
    pub task: &'static str,
    pub arguments: BTreeMap<&'static str, String>,
    /// With `{NAME}` for each argument.
    #[serde(skip)]
    pub(super) wording: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct ModuleOptions {
    pub module: &'static str,
    #[serde(serialize_with = "as_map")]
    #[schemars(with = "BTreeMap<String, u64>")]
    pub parameters: Vec<(String, u64)>,
}

/// One line of a file, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct FileLine {
    pub file: String,
    pub line: usize,
}

/// A limit that a process inherits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Inherited {
    Memlock,
    Nofile,
}

/// Where such a limit is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(tag = "in", rename_all = "kebab-case")]
pub enum RaisedIn {
    /// To this many bytes or files; `null` is as far as the kernel allows.
    Shell {
        to: Option<u64>,
    },
    /// The same for each rank, where ranks on other hosts inherit nothing from the user's shell.
    EachRank {
        to: Option<u64>,
        forwarding: Forwarding,
    },
    /// To the hard limit, whatever that is.
    ShellToHardLimit,
    /// The systemd unit of the scheduler's daemon, or of whichever daemon starts the ranks.
    Daemon {
        scheduler: Option<Scheduler>,
    },
    Container {
        container: Container,
    },
    /// `/etc/security/limits.conf`, for logins and ssh.
    Login,
}

fn as_map<S: Serializer>(
    pairs: &[(String, impl Serialize)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

impl Action {
    /// From a list in the source that is written `NAME=VALUE NAME=VALUE`.
    pub fn set(assignments: &str) -> Self {
        let pairs = assignments.split(' ').filter_map(|it| it.split_once('='));
        let variables = pairs.map(|(name, it)| (name.into(), it.into())).collect();
        Self::export(variables)
    }

    pub fn export(variables: Vec<(String, String)>) -> Self {
        Self::Set {
            variables,
            forwarding: None,
        }
    }

    pub fn set_one(name: &str, value: impl ToString) -> Self {
        Self::set_all(&[name], value)
    }

    /// Gives several variables one value.
    pub fn set_all(names: &[&str], value: impl ToString) -> Self {
        let each = names
            .iter()
            .map(|name| (name.to_string(), value.to_string()));
        Self::export(each.collect())
    }

    pub fn unset(names: &[&str]) -> Self {
        let names = names.iter().map(|name| name.to_string()).collect();
        Self::Unset {
            names,
            forwarding: None,
        }
    }

    /// `ulimit`, to this many bytes or files.
    pub fn ulimit(limit: Inherited, to: Option<u64>) -> Self {
        let place = RaisedIn::Shell { to };
        Self::Raise { limit, place }
    }

    pub fn run(command: impl Into<String>) -> Self {
        Self::Run {
            command: command.into(),
        }
    }

    pub fn task(task: &'static str, wording: &'static str) -> Self {
        Self::Task(Task {
            task,
            arguments: BTreeMap::new(),
            wording,
        })
    }

    /// Gives a task the argument that its wording calls `{name}`.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        if let Self::Task(task) = &mut self {
            task.arguments.insert(name, value.to_string());
        }
        self
    }

    pub fn trace(platform: Platform) -> Self {
        Self::Trace {
            launcher: platform.likely_launcher(),
        }
    }

    pub fn check(platform: Platform) -> Self {
        Self::Check {
            launcher: platform.likely_launcher(),
        }
    }

    pub fn check_nodes(platform: Platform, pairs: bool) -> Self {
        let via = match platform.likely_launcher() {
            Launcher::Mpirun => "mpirun",
            Launcher::Srun => "srun",
            _ if platform.scheduler == Some(Scheduler::Slurm) => "srun",
            Launcher::Torchrun | Launcher::Ray => "pdsh -w HOSTS",
            Launcher::None if platform.isolating_container().is_some() => "LAUNCHER",
            Launcher::None => "pdsh -w HOSTS",
        };
        Self::CheckNodes { via, pairs }
    }

    /// The variables that it sets.
    pub fn variables(&self) -> &[(String, String)] {
        match self {
            Self::Set { variables, .. } => variables,
            _ => &[],
        }
    }
}

impl ModuleOptions {
    pub fn new(module: &'static str, name: impl Into<String>, value: impl Into<u64>) -> Self {
        Self {
            module,
            parameters: Vec::new(),
        }
        .and(name, value)
    }

    pub fn and(mut self, name: impl Into<String>, value: impl Into<u64>) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }
}

impl fmt::Display for FileLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
