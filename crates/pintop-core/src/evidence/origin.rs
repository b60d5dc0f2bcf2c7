//! Who set a process's memlock limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{note::Note, remedy::Remedy};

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
    /// The changes to this node's own files and daemons that would lift the limit.
    pub remedies: Vec<Remedy>,
}
