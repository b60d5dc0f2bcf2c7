//! What somebody can do about a finding.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    platform::{Container, Scheduler},
    text::shell_word,
    units::Bytes,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Who {
    User,
    Admin,
}

/// What must happen before a remedy has effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Takes {
    /// Only running the job again.
    Rerun,
    Rebuild,
    DaemonRestart,
    DriverReload,
    Reboot,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Remedy {
    pub who: Who,
    /// A command or configuration line where there is one, else an instruction.
    #[schemars(with = "String")]
    pub action: Action,
    /// Where it applies and what it costs.
    pub cost: String,
    pub takes: Takes,
}

impl Remedy {
    pub fn user(action: impl Into<Action>, cost: impl Into<String>) -> Self {
        Self {
            who: Who::User,
            action: action.into(),
            cost: cost.into(),
            takes: Takes::Rerun,
        }
    }

    pub fn admin(action: impl Into<Action>, cost: impl Into<String>) -> Self {
        Self {
            who: Who::Admin,
            ..Self::user(action, cost)
        }
    }

    pub fn takes(self, takes: Takes) -> Self {
        Self { takes, ..self }
    }
}

/// A limit that a process inherits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inherited {
    Memlock,
    Nofile,
}

/// Where such a limit is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RaisedIn {
    /// To this value in `ulimit`'s unit; `None` is unlimited.
    Shell(Option<u64>),
    /// To the hard limit, whatever that is.
    ShellToHardLimit,
    /// The systemd unit of the scheduler's daemon, or of whichever daemon starts the ranks.
    Daemon(Option<Scheduler>),
    Container(Container),
    /// `/etc/security/limits.d`, for logins and ssh.
    Login,
}

/// In JSON it is its wording, and what is read back from a file is `Text`, but for `ulimit -l KIB`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum Action {
    /// Environment variables, each with its value.
    Set(Vec<(String, String)>),
    /// One variable, or several with spaces between.
    Unset(String),
    Raise(Inherited, RaisedIn),
    Sysctl {
        name: String,
        value: u64,
    },
    /// Gives a container a `/dev/shm` of this size.
    EnlargeShm(Container, Bytes),
    /// Gives a container the node's RDMA devices.
    GrantDevices(Container),
    MoreMemory(Option<Container>, Option<Scheduler>),
    WholeNodes(Option<Scheduler>),
    /// To this many, where that is known to be enough.
    FewerRanksPerNode(Option<u64>),
    /// `hosts` is a list such as `node[01-04]`, where it is known.
    AvoidHosts {
        scheduler: Option<Scheduler>,
        hosts: Option<String>,
    },
    /// A command or an instruction that pintop only passes on.
    Text(String),
}

impl Action {
    /// From a list in the source that is written `NAME=VALUE NAME=VALUE`.
    pub fn set(assignments: &str) -> Self {
        let pairs = assignments.split(' ').filter_map(|it| it.split_once('='));
        Self::Set(pairs.map(|(name, it)| (name.into(), it.into())).collect())
    }

    pub fn set_one(name: &str, value: impl ToString) -> Self {
        Self::Set(vec![(name.into(), value.to_string())])
    }

    /// The variables that it sets.
    pub fn variables(&self) -> &[(String, String)] {
        match self {
            Self::Set(variables) => variables,
            _ => &[],
        }
    }
}

impl From<String> for Action {
    fn from(text: String) -> Self {
        // A record holds who set memlock, and the rule must know how far that remedy raises it.
        match text.strip_prefix("ulimit -l ").map(str::parse) {
            Some(Ok(kib)) => Self::Raise(Inherited::Memlock, RaisedIn::Shell(Some(kib))),
            _ => Self::Text(text),
        }
    }
}

impl From<&str> for Action {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Action> for String {
    fn from(action: Action) -> Self {
        action.to_string()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Set(variables) => {
                let each = variables
                    .iter()
                    .map(|(name, value)| format!(" {name}={}", shell_word(value)));
                format!("export{}", each.collect::<String>())
            }
            Self::Unset(name) => format!("unset {name}"),
            Self::Raise(limit, place) => raise(*limit, *place),
            Self::Sysctl { name, value } => format!("sysctl -w {name}={value}"),
            Self::EnlargeShm(Container::Kubernetes, size) => format!(
                "mount at /dev/shm a volume with emptyDir: {{medium: Memory, sizeLimit: {}Gi}}",
                size.0 >> 30
            ),
            Self::EnlargeShm(engine, size) => {
                run(*engine, &format!("--shm-size={}g", size.0 >> 30))
            }
            Self::GrantDevices(Container::Kubernetes) => {
                "request the RDMA device plugin's resource in the pod, such as rdma/hca: 1".into()
            }
            Self::GrantDevices(Container::Apptainer) => {
                "apptainer exec --bind /dev/infiniband ...".into()
            }
            Self::GrantDevices(engine) => run(*engine, "--device=/dev/infiniband"),
            Self::MoreMemory(container, scheduler) => more_memory(*container, *scheduler),
            Self::WholeNodes(Some(Scheduler::Slurm)) => "#SBATCH --exclusive".into(),
            Self::WholeNodes(Some(Scheduler::Pbs)) => "#PBS -l place=excl".into(),
            Self::WholeNodes(Some(Scheduler::Lsf)) => "#BSUB -x".into(),
            Self::WholeNodes(_) => "ask for whole nodes (Slurm: --exclusive)".into(),
            Self::FewerRanksPerNode(Some(1)) => "run 1 rank on each node".into(),
            Self::FewerRanksPerNode(Some(ranks)) => format!("run {ranks} ranks on each node"),
            Self::FewerRanksPerNode(None) => "run fewer ranks on each node".into(),
            Self::AvoidHosts { scheduler, hosts } => match (hosts, scheduler) {
                (Some(hosts), Some(Scheduler::Slurm)) => {
                    format!("#SBATCH --exclude={}", shell_word(hosts))
                }
                (Some(hosts), _) => format!("run without {hosts}"),
                (None, _) => "run on other nodes".into(),
            },
            Self::Text(text) => text.clone(),
        })
    }
}

fn run(engine: Container, flags: &str) -> String {
    let program = match engine {
        Container::Podman => "podman",
        _ => "docker",
    };
    format!("{program} run {flags} ...")
}

fn raise(limit: Inherited, place: RaisedIn) -> String {
    let (flag, name, most) = match limit {
        Inherited::Memlock => ('l', "memlock", None),
        // The kernel's default for fs.nr_open, above which the limit cannot go.
        Inherited::Nofile => ('n', "nofile", Some(1 << 20)),
    };
    let or = |value: Option<u64>, word: &str| value.map_or(word.into(), |it| it.to_string());
    let in_unit = |daemon: &str| {
        let (key, value) = (name.to_uppercase(), or(most, "infinity"));
        format!("set Limit{key}={value} in the systemd unit of {daemon}")
    };
    match place {
        RaisedIn::Shell(value) => format!("ulimit -{flag} {}", or(value.or(most), "unlimited")),
        RaisedIn::ShellToHardLimit => format!("ulimit -{flag} \"$(ulimit -H{flag})\""),
        RaisedIn::Daemon(Some(Scheduler::Slurm)) => in_unit("slurmd"),
        RaisedIn::Daemon(Some(Scheduler::Pbs)) => in_unit("pbs_mom"),
        RaisedIn::Daemon(Some(Scheduler::Lsf)) => in_unit("lsfd"),
        RaisedIn::Daemon(_) => in_unit("the daemon that starts the ranks"),
        RaisedIn::Container(Container::Kubernetes) => in_unit("containerd or CRI-O"),
        RaisedIn::Container(engine) => run(engine, &format!("--ulimit {name}={}", or(most, "-1"))),
        RaisedIn::Login => format!(
            "add `* - {name} {}` to /etc/security/limits.conf",
            or(most, "unlimited")
        ),
    }
}

fn more_memory(container: Option<Container>, scheduler: Option<Scheduler>) -> String {
    match (container, scheduler) {
        (Some(Container::Kubernetes), _) => "raise resources.limits.memory in the pod".into(),
        (Some(engine), _) => run(engine, "--memory=SIZE"),
        (_, Some(Scheduler::Pbs)) => "ask for more memory, with #PBS -l mem=SIZE".into(),
        (_, Some(Scheduler::Lsf)) => "ask for more memory, with #BSUB -M SIZE".into(),
        (_, Some(Scheduler::Slurm)) => "ask for more memory, with #SBATCH --mem=SIZE".into(),
        _ => "ask for more memory (Slurm: --mem; Docker: --memory)".into(),
    }
}
