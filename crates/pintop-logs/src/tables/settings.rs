//! What shows where a job ran, and what pintop itself printed.

use pintop_core::{
    platform::{Container::*, Launcher, Platform, Scheduler::*},
    stacks::message::*,
};

const HEADLINE: &str = r"(?<name>[a-z-]+)\]: (?:rank (?<rank>\d+)\b)?(?:[^()]{0,100}? on (?<host>[\w.-]*\w))?.{1,200}? ?\((?<value>confirmed|likely|possible)\)";

pub static MESSAGES: &[Message] = &[
    message("pintop: error[|error[", Role::Verdict { is_warning: false }).then(HEADLINE),
    message("warning[", Role::Verdict { is_warning: true }).then(HEADLINE),
    fact(
        "pintop report",
        Fact::Records,
        r" (?<value>[\w./+@%=:,-]+)(?: |$)",
    ),
    platform(
        "slurmstepd|#SBATCH|SLURM_JOB_ID|SLURM_JOBID|sbatch:|salloc:",
        Platform::under(Slurm),
    ),
    platform(
        "srun: |srun -",
        Platform {
            launcher: Some(Launcher::Srun),
            ..Platform::under(Slurm)
        },
    ),
    platform("#PBS -|PBS_JOBID|PBS: job|pbs_mom", Platform::under(Pbs)),
    platform(
        "#BSUB -|LSB_JOBID|Sender: LSF System|LSF memory usage",
        Platform::under(Lsf),
    ),
    platform(
        "docker run |docker exec |docker compose up|/.dockerenv",
        Platform::inside(Docker),
    ),
    platform("root@", Platform::inside(Docker)).then(r"[0-9a-f]{12}:"),
    platform(
        "podman run |podman exec |/run/.containerenv",
        Platform::inside(Podman),
    ),
    platform(
        "kubectl |KUBERNETES_SERVICE_HOST|.svc.cluster.local|kubepods|CrashLoopBackOff|apiVersion: |Reason: OOMKilled",
        Platform::inside(Kubernetes),
    ),
    platform(
        "apptainer exec |apptainer run |singularity exec |singularity run |APPTAINER_CONTAINER|SINGULARITY_CONTAINER|/.singularity.d/",
        Platform::inside(Apptainer),
    ),
    platform(
        "torchrun |torch.distributed.elastic|torch/distributed/elastic|torch.distributed.run",
        Platform::by(Launcher::Torchrun),
    ),
    platform(
        "(raylet|ray.exceptions|ray::|Ray cluster",
        Platform::by(Launcher::Ray),
    ),
    platform(
        "mpirun -|mpirun_rsh |mpispawn_|mpirun noticed|mpirun detected|mpirun has|mpiexec -|prterun |Open MPI failed",
        Platform::by(Launcher::Mpirun),
    ),
];
