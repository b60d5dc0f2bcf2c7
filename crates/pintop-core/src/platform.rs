//! Where a job runs: in which container, under which scheduler, and started by which launcher.
//! Advice is worded for it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each part is `None` where it is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Platform {
    pub container: Option<Container>,
    pub scheduler: Option<Scheduler>,
    pub launcher: Option<Launcher>,
    /// `None` where an exported variable reaches every rank, as far as is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forwarding: Option<Forwarding>,
}

/// The option by which a launcher is told to give its ranks a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Forwarding {
    /// `-x`, for ranks on other hosts than mpirun's.
    OpenMpi,
    /// `-genv`, for MPICH, MVAPICH and Intel MPI.
    Hydra,
    /// `--export`, in a job that has turned exporting off.
    Srun,
}

impl Forwarding {
    /// Whether `export` alone may not do. `is_set` says that the ranks have another value now.
    pub fn is_needed_for(self, name: &str, is_set: bool) -> bool {
        match self {
            Self::OpenMpi => !name.starts_with("OMPI_"),
            // It passes everything on, but a value from `-genv` overrides an exported one.
            Self::Hydra => is_set,
            Self::Srun => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Container {
    /// Known to run on the host itself.
    None,
    Docker,
    Podman,
    Kubernetes,
    /// Or Singularity. It inherits the limits, devices and `/dev/shm` of whatever starts it.
    Apptainer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduler {
    /// Known to be started from a shell.
    None,
    Slurm,
    Pbs,
    Lsf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Launcher {
    /// Known to be started directly.
    None,
    Mpirun,
    Srun,
    Torchrun,
    Ray,
}

/// What a user can say of it with one word.
const NAMES: &[(&str, Platform)] = &[
    ("shell", Platform::under(Scheduler::None)),
    ("slurm", Platform::under(Scheduler::Slurm)),
    ("pbs", Platform::under(Scheduler::Pbs)),
    ("lsf", Platform::under(Scheduler::Lsf)),
    ("docker", Platform::inside(Container::Docker)),
    ("podman", Platform::inside(Container::Podman)),
    ("kubernetes", Platform::inside(Container::Kubernetes)),
    ("apptainer", Platform::inside(Container::Apptainer)),
    ("mpirun", Platform::by(Launcher::Mpirun)),
    ("srun", Platform::by(Launcher::Srun)),
    ("torchrun", Platform::by(Launcher::Torchrun)),
    ("ray", Platform::by(Launcher::Ray)),
];

impl Platform {
    pub const UNKNOWN: Self = Self {
        container: None,
        scheduler: None,
        launcher: None,
        forwarding: None,
    };

    pub const fn inside(container: Container) -> Self {
        Self {
            container: Some(container),
            ..Self::UNKNOWN
        }
    }

    pub const fn under(scheduler: Scheduler) -> Self {
        Self {
            scheduler: Some(scheduler),
            ..Self::UNKNOWN
        }
    }

    pub const fn by(launcher: Launcher) -> Self {
        Self {
            launcher: Some(launcher),
            ..Self::UNKNOWN
        }
    }

    /// Fills in what is unknown from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            container: self.container.or(other.container),
            scheduler: self.scheduler.or(other.scheduler),
            launcher: self.launcher.or(other.launcher),
            forwarding: self.forwarding.or(other.forwarding),
        }
    }

    /// The words by which a user would name it.
    pub fn names(self) -> Vec<&'static str> {
        let parts = NAMES.iter().filter(|(_, part)| part.or(self) == self);
        parts.map(|(name, _)| *name).collect()
    }

    /// The container, if it is of a kind that sets its own limits and devices.
    pub fn isolating_container(self) -> Option<Container> {
        self.container
            .filter(|kind| !matches!(kind, Container::None | Container::Apptainer))
    }

    /// Whether no container was seen, and nothing speaks against one either.
    pub fn may_be_in_a_container(self) -> bool {
        self.container.is_none() && self.scheduler.is_none()
    }

    /// The launcher to word advice for: the job's own, or else the usual one in such a setting.
    pub fn likely_launcher(self) -> Launcher {
        match (self.launcher, self.scheduler) {
            (Some(launcher), _) => launcher,
            (None, Some(Scheduler::Slurm)) => Launcher::Srun,
            (None, _) if self.isolating_container().is_none() => Launcher::Mpirun,
            (None, _) => Launcher::None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a setting; name one or more of {names}, with commas between", names = names())]
pub struct UnknownPlatform(String);

fn names() -> String {
    let names: Vec<&str> = NAMES.iter().map(|(name, _)| *name).collect();
    names.join(", ")
}

/// `docker`, `slurm,apptainer`
impl std::str::FromStr for Platform {
    type Err = UnknownPlatform;
    fn from_str(list: &str) -> Result<Self, UnknownPlatform> {
        let platform = list.split(',').try_fold(Self::UNKNOWN, |all, word| {
            NAMES
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(word.trim()))
                .map(|(_, platform)| all.or(*platform))
                .ok_or_else(|| UnknownPlatform(word.to_owned()))
        })?;
        // Whoever names a scheduler and no container means that there is none.
        Ok(match platform.scheduler {
            Some(_) => platform.or(Self::inside(Container::None)),
            None => platform,
        })
    }
}
