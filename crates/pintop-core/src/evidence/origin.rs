//! Who set a process's memlock limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rlimit::Rlimit;
use crate::{
    note::Note,
    platform::Container,
    remedy::{FileLine, Takes, Who},
    units::Bytes,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OriginKind {
    /// A line of limits.conf.
    PamLimits,
    /// sshd's own limit, which no line of limits.conf replaced.
    Sshd,
    /// The same for another service that logs users in.
    Login,
    Slurmd,
    /// The shell that submitted the job.
    SlurmPropagation,
    PbsMom,
    SgeExecd,
    Lsf,
    Systemd,
    Docker,
    Podman,
    Containerd,
    /// A `ulimit` in a script or a start-up file.
    Shell,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Origin {
    pub kind: OriginKind,
    pub description: String,
    /// Reasoned from who holds which limit, rather than read from a line that sets it.
    pub inferred: bool,
    pub notes: Vec<Note>,
    /// What holds the limit down, the nearest to the process first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<MemlockObstacle>,
    /// The remedies for those, in words. Files of releases up to 0.2.0 have only these.
    pub remedies: Vec<StoredRemedy>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StoredRemedy {
    pub who: Who,
    pub action: String,
    pub cost: String,
    pub takes: Takes,
}

/// Something that was found to hold the limit down. `hard` is `null` for no limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum MemlockObstacle {
    /// The container was started with it.
    Container { engine: Container },
    /// containerd, outside the container, passes its own on.
    ContainerRuntime,
    /// `default-ulimits` in Docker's configuration.
    DockerDefault { at: FileLine },
    /// Grid Engine's `execd_params`.
    GridEngine,
    /// A scheduler's daemon that this user cannot see.
    UnseenDaemon { name: String },
    /// A daemon that systemd did not start.
    DaemonWithoutUnit { name: String },
    /// A systemd unit. `at` is the site's own line for it, if there is one.
    Unit { unit: String, at: Option<FileLine> },
    /// The script that a unit runs.
    UnitScript { unit: String },
    /// The unit, or systemd's default, has no limit now, but the daemon started before that.
    StaleUnit { unit: String, is_default: bool },
    /// The `lines` of limits.conf that apply to the user, if any, and whom the closest names. `file`
    /// is the only one that pam_limits reads, if it was told so.
    LimitsConf {
        domain: String,
        lines: Vec<FileLine>,
        file: Option<String>,
        is_for_slurm: bool,
    },
    /// The session began before limits.conf changed.
    StaleSession,
    /// The session did not get what limits.conf says.
    LimitsNotApplied,
    SshdWithoutPam {
        why: UsePamOff,
        unit: Option<String>,
    },
    /// sshd started before this line turned PAM on.
    StaleSshd { at: FileLine, unit: Option<String> },
    /// `/etc/pam.d/sshd` does not load pam_limits.
    SshdWithoutPamLimits,
    /// A `ulimit` that lowers the limit from `before`.
    LoweringLine {
        at: FileLine,
        has_other_commands: bool,
        before: Rlimit<Bytes>,
    },
    /// A `ulimit` that raises it, but not as far as it could.
    LowLine {
        at: FileLine,
        has_other_commands: bool,
        hard: Option<Bytes>,
    },
    /// The soft limit is below the hard one.
    SoftLimit { hard: Option<Bytes>, set_in: SetIn },
    /// A `ulimit` that no file shows lowered both limits.
    LoweredHardLimit {
        set_in: SetIn,
        by_another_user: bool,
    },
    /// Such a `ulimit` lowered only the hard limit, from `hard`.
    LowHardLimit {
        hard: Option<Bytes>,
        set_in: SetIn,
        by_another_user: bool,
    },
    /// Every ancestor has it, up to this one.
    OldestAncestor { name: String },
    /// The Slurm step began while slurmd had another limit.
    StaleStep,
    /// The shell that submitted the job has it.
    SubmittingShell,
    /// Slurm passes the submitting shell's limit on, and `did_so` for this process. `list` is the
    /// value at `at` of `PropagateResourceLimits`, or of its `Except` form if `is_exception`.
    SlurmPropagates {
        file: Option<String>,
        at: Option<FileLine>,
        list: Option<String>,
        is_exception: bool,
        did_so: bool,
    },
    /// A kind that a later release knows.
    #[serde(other)]
    Unknown,
}

/// Where a limit was changed, if no line shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SetIn {
    Shell,
    JobScript,
    Unknown,
}

/// Why sshd does not use PAM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum UsePamOff {
    Line(FileLine),
    /// An option of its command says so.
    Command,
    /// This file does not turn it on.
    UnsetIn(String),
    /// It seems so, and its configuration cannot be read.
    Unreadable,
}
