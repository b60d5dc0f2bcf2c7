//! Which job and rank a process is, from what its launcher put in its environment.

use std::{collections::BTreeSet, sync::LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::evidence::Environment;
use crate::{
    figure::is_default,
    platform::{Container, Forwarding, Launcher, Platform, Scheduler},
    stacks::StackId,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Identity {
    /// `slurm`, `pbs`, `lsf`, `sge` or `flux`.
    pub scheduler: Option<String>,
    /// The scheduler's job id.
    pub job: Option<String>,
    /// How often Slurm had requeued the job.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// How often torchrun had restarted this node's workers.
    #[serde(skip_serializing_if = "is_default")]
    pub restart: u32,
    /// What Slurm's commands call a task of a job array, such as `123_4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array_task: Option<String>,
    /// Tells one mpirun or srun from another inside a job.
    pub launch: Option<String>,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub local_ranks: Option<u32>,
}

/// The variables for rank, size and local size. The innermost launcher comes first, because a rank
/// also inherits the variables of the launcher that started its launcher.
const LAUNCHERS: &[[&str; 3]] = &[
    ["RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"],
    [
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ],
    [
        "MV2_COMM_WORLD_RANK",
        "MV2_COMM_WORLD_SIZE",
        "MV2_COMM_WORLD_LOCAL_SIZE",
    ],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"],
    ["PMI_ID", "PMI_SIZE", "MPI_LOCALNRANKS"],
    ["PALS_RANKID", "", "PALS_LOCAL_SIZE"],
    ["FLUX_TASK_RANK", "FLUX_JOB_SIZE", ""],
    ["PMIX_RANK", "SLURM_STEP_NUM_TASKS", ""],
    [
        "JSM_NAMESPACE_RANK",
        "JSM_NAMESPACE_SIZE",
        "JSM_NAMESPACE_LOCAL_SIZE",
    ],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""],
];

/// A scheduler, its job id, and a variable that shows the id is really its own.
const SCHEDULERS: &[[&str; 3]] = &[
    ["flux", "FLUX_JOB_ID", "FLUX_JOB_ID"],
    ["slurm", "SLURM_JOB_ID", "SLURM_JOB_ID"],
    ["slurm", "SLURM_JOBID", "SLURM_JOBID"],
    ["pbs", "PBS_JOBID", "PBS_JOBID"],
    ["lsf", "LSB_JOBID", "LSB_JOBID"],
    ["sge", "JOB_ID", "SGE_ROOT"],
];

const LAUNCH_IDS: &[&str] = &[
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "I_MPI_HYDRA_UUID",
    "MPIRUN_ID",
    "PALS_APID",
    "TORCHELASTIC_RUN_ID",
];

impl Identity {
    /// The job's id, if it is Slurm's.
    pub fn slurm_job(&self) -> Option<u32> {
        let job = self.job.as_ref()?.parse().ok();
        job.filter(|_| self.scheduler.as_deref() == Some("slurm"))
    }

    /// The step's number, if `srun` started the rank. Its rank is then also its task's number.
    pub fn slurm_step(&self) -> Option<u32> {
        self.launch.as_ref()?.strip_prefix("step ")?.parse().ok()
    }

    /// Whether a launcher of PyTorch's kind, which runs as this rank or as none, has made the process
    /// with that environment a rank of its own.
    pub fn has_as_a_worker(&self, env: &Environment) -> bool {
        let other = Self::from_environment(env);
        let has_its_own_number = (other.rank, other.ranks) != (self.rank, self.ranks);
        LAUNCHERS[0][..2].iter().all(|name| env.contains_key(*name))
            && (has_its_own_number || env.contains_key("TORCHELASTIC_RUN_ID") && other != *self)
    }

    pub fn from_environment(env: &Environment) -> Self {
        let number = |name: &str| env.get(name)?.trim().parse::<u32>().ok();
        let launcher = LAUNCHERS.iter().find(|[rank, size, _]| {
            // A bare RANK could be anything, and a batch script has SLURM_PROCID without being a
            // rank.
            let needs_size = matches!(*rank, "RANK" | "SLURM_PROCID");
            number(rank).is_some() && (!needs_size || number(size).is_some())
        });
        let scheduler = SCHEDULERS
            .iter()
            .find(|[_, id, proof]| env.contains_key(*id) && env.contains_key(*proof));
        let by_srun = launcher
            .is_some_and(|[_, size, local]| size.starts_with("SLURM") || number(local).is_none());
        let step = env
            .get("SLURM_STEP_ID")
            .filter(|_| by_srun)
            .map(|step| format!("step {step}"));
        let launch = LAUNCH_IDS
            .iter()
            .find_map(|name| env.get(*name).filter(|id| *id != "none").cloned());
        Self {
            scheduler: scheduler.map(|[name, ..]| (*name).to_owned()),
            job: scheduler.map(|[_, id, _]| env[*id].clone()),
            attempt: number("SLURM_RESTART_COUNT").unwrap_or(0),
            restart: number("TORCHELASTIC_RESTART_COUNT").unwrap_or(0),
            array_task: (number("SLURM_ARRAY_JOB_ID").zip(number("SLURM_ARRAY_TASK_ID")))
                .map(|(job, task)| format!("{job}_{task}")),
            launch: step.or(launch),
            rank: launcher.and_then(|[rank, ..]| number(rank)),
            ranks: launcher.and_then(|[_, size, _]| number(size)),
            local_ranks: launcher
                .and_then(|[.., local]| number(local).or_else(|| slurm_local_ranks(env))),
        }
    }
}

impl Platform {
    /// What a process's whole environment shows. Docker sets no variable, so the container stays
    /// unknown unless another engine has; the node's readers look for its files.
    pub fn from_environment(env: &Environment) -> Self {
        let has = |names: &[&str]| names.iter().any(|name| env.contains_key(*name));
        let container = match env.get("container").map(String::as_str) {
            _ if has(&["APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"]) => {
                Some(Container::Apptainer)
            }
            _ if has(&["KUBERNETES_SERVICE_HOST"]) => Some(Container::Kubernetes),
            Some("podman") => Some(Container::Podman),
            Some("docker") => Some(Container::Docker),
            _ => None,
        };
        let scheduler = match Identity::from_environment(env).scheduler.as_deref() {
            Some("slurm") => Some(Scheduler::Slurm),
            Some("pbs") => Some(Scheduler::Pbs),
            Some("lsf") => Some(Scheduler::Lsf),
            Some(_) => None,
            None => Some(Scheduler::None),
        };
        // The innermost launcher comes first.
        let launchers: [(Launcher, &[&str]); 4] = [
            (Launcher::Torchrun, &["TORCHELASTIC_RUN_ID"]),
            (Launcher::Ray, &["RAY_RAYLET_PID", "RAY_JOB_ID"]),
            (
                Launcher::Mpirun,
                &[
                    "OMPI_COMM_WORLD_RANK",
                    "MPI_LOCALNRANKS",
                    "MV2_COMM_WORLD_RANK",
                ],
            ),
            (Launcher::Srun, &["SLURM_STEP_NUM_TASKS"]),
        ];
        let launcher = launchers.into_iter().find(|(_, names)| has(names));
        let launcher = launcher.map(|(launcher, _)| launcher);
        Self {
            container,
            scheduler,
            launcher,
            forwarding: launcher.and_then(|it| forwarding(it, env)),
        }
    }
}

fn forwarding(launcher: Launcher, env: &Environment) -> Option<Forwarding> {
    let differ = |a: &str, b: &str| env.get(a).zip(env.get(b)).is_some_and(|(a, b)| a != b);
    let exports_all = |list: &String| list.split(',').any(|it| it.eq_ignore_ascii_case("all"));
    match launcher {
        Launcher::Mpirun if env.contains_key("OMPI_COMM_WORLD_RANK") => {
            // Before version 5, a rank also sees whether its daemon is mpirun itself.
            let is_remote = differ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")
                || differ("OMPI_MCA_orte_hnp_uri", "OMPI_MCA_orte_local_daemon_uri");
            is_remote.then_some(Forwarding::OpenMpi)
        }
        Launcher::Mpirun => differ("PMI_SIZE", "MPI_LOCALNRANKS").then_some(Forwarding::Hydra),
        // `sbatch --export` leaves its list in a variable. That of `srun` shows only in what is missing.
        Launcher::Srun => {
            let is_whole =
                env.contains_key("HOME") && env.get("SLURM_EXPORT_ENV").is_none_or(exports_all);
            (!is_whole).then_some(Forwarding::Srun)
        }
        _ => None,
    }
}

/// This node's entry in a list such as `2(x3),1`.
fn slurm_local_ranks(env: &Environment) -> Option<u32> {
    let mut node: u32 = env.get("SLURM_NODEID")?.parse().ok()?;
    for entry in env.get("SLURM_STEP_TASKS_PER_NODE")?.split(',') {
        let (tasks, nodes) = entry
            .trim_end_matches(')')
            .split_once("(x")
            .unwrap_or((entry, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(rest) => node = rest,
            None => return tasks.parse().ok(),
        }
    }
    None
}

/// Settings that a job can have whichever stack it uses.
const GENERAL: &[&str] = &[
    "RDMAV_FORK_SAFE",
    "IBV_FORK_SAFE",
    "RDMAV_HUGEPAGES_SAFE",
    "OMPI_MCA_pml",
    "OMPI_MCA_btl",
    "OMPI_MCA_mtl",
    "OMPI_MCA_mpi_leave_pinned",
    "OMPI_MCA_mpi_preconnect_mpi",
    "MPIR_CVAR_NOLOCAL",
    "OMPI_MCA_btl_tcp_if_include",
    "GLOO_SOCKET_IFNAME",
    "NVSHMEM_HCA_LIST",
    "NVSHMEM_IB_GID_INDEX",
    "MC_GID_INDEX",
    "MC_MTU",
    "I_MPI_PIN",
    "MV2_ENABLE_AFFINITY",
    "NCCL_DEBUG",
    "FI_LOG_LEVEL",
    "FI_LOG_PROV",
];

/// Whether a variable is for that stack alone, and so shows that it is in use.
pub fn is_setting_of(id: StackId, name: &str) -> bool {
    !GENERAL.contains(&name) && (id.library().settings.contains(&name) || id.model().reads(name))
}

/// The part of an environment that may go into a record: settings that a rule or a stack reads, by
/// their names to the last letter. A prefix alone would let tokens and transport keys through.
pub fn settings(env: &Environment) -> Environment {
    // A collector asks at each sample, about each of a rank's hundreds of variables.
    static KEPT: LazyLock<(BTreeSet<&str>, Vec<&str>)> = LazyLock::new(|| {
        let of_stack = |id: &StackId| id.library().settings.iter().chain(id.model().reads);
        let names = GENERAL.iter().chain(StackId::ALL.iter().flat_map(of_stack));
        let (patterns, whole) = names.partition::<Vec<&str>, _>(|it| it.contains('*'));
        let starts = patterns.iter().filter_map(|it| it.split('*').next());
        (whole.into_iter().collect(), starts.collect())
    });
    let is_kept = |name: &str| {
        KEPT.0.contains(name)
            || KEPT.1.iter().any(|start| name.starts_with(start))
                && StackId::ALL.iter().any(|id| id.model().reads(name))
    };
    env.iter()
        .filter(|(name, _)| is_kept(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(text: &str) -> Environment {
        text.split(' ')
            .filter_map(|pair| pair.split_once('='))
            .map(|(k, v)| (k.into(), v.into()))
            .collect()
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_the_scheduler_the_job() {
        let id = Identity::from_environment(&env(
            "SLURM_JOB_ID=77 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID=0 PMIX_NAMESPACE=42 \
             OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_SIZE=16 OMPI_COMM_WORLD_LOCAL_SIZE=8",
        ));
        assert_eq!(
            (id.job.as_deref(), id.launch.as_deref()),
            (Some("77"), Some("42"))
        );
        assert_eq!(
            (id.rank, id.ranks, id.local_ranks),
            (Some(9), Some(16), Some(8))
        );
    }

    #[test]
    fn srun_gives_the_step_and_this_nodes_ranks() {
        let id = Identity::from_environment(&env(
            "SLURM_JOB_ID=7 SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=7 SLURM_STEP_ID=3 SLURM_NODEID=3 \
             SLURM_STEP_TASKS_PER_NODE=2(x3),1",
        ));
        assert_eq!(
            (id.launch.as_deref(), id.rank, id.local_ranks),
            (Some("step 3"), Some(6), Some(1))
        );
    }

    #[test]
    fn stray_variables_make_no_rank_and_no_job() {
        assert_eq!(
            Identity::from_environment(&env("RANK=3 JOB_ID=5 SLURM_PROCID=0")),
            Identity::default()
        );
    }

    #[test]
    fn a_setting_that_plan_advises_is_kept_once_it_is_followed() {
        for model in StackId::ALL.iter().map(|id| id.model()) {
            let version = model.newest.unwrap_or(crate::stacks::Version::new(1, 0));
            for change in (model.changes)(version, crate::model::Settings(&Environment::new())) {
                assert_eq!(settings(&env(&change.settings)), env(&change.settings));
            }
        }
    }

    #[test]
    fn secrets_stay_out_of_records() {
        let kept = settings(&env(
            "UCX_TLS=rc HF_TOKEN=x OMPI_MCA_orte_precondition_transports=k",
        ));
        assert_eq!(kept, env("UCX_TLS=rc"));
    }
}
