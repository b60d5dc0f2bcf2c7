//! What shows where a job ran, and what pintop itself printed.

use pintop_core::{
    platform::{Container::*, Forwarding, Launcher, Platform, Scheduler::*},
    stacks::message::*,
};

const HEADLINE: &str = r"(?<name>[a-z-]+)\]: (?:rank (?<rank>\d+)\b)?(?:[^()]{0,100}? on (?<host>[\w.-]*\w))?.{1,200}? ?\((?<value>confirmed|likely|possible)\)";

const fn forwarding(way: Forwarding) -> Platform {
    Platform {
        forwarding: Some(way),
        ..Platform::UNKNOWN
    }
}

pub static MESSAGES: &[Message] = &[
    message("pintop: error[|error[", Role::Verdict { is_warning: false }).then(HEADLINE)
        .example("pintop: error[max-mr]: mlx4_0 on cn14 ran out of memory regions (confirmed)"),
    message("warning[", Role::Verdict { is_warning: true }).then(HEADLINE)
        .example("pintop: warning[re-registration]: rank 2 on cn4 registers the same memory again and again (confirmed)"),
    fact(
        "pintop report",
        Fact::Records,
        r" (?<value>[\w./+@%=:,-]+)(?: |$)",
    )
    .example("whole job  pintop report out/records"),
    platform(
        "slurmstepd|#SBATCH|SLURM_JOB_ID|SLURM_JOBID|sbatch:|salloc:",
        Platform::under(Slurm),
    )
    .example("SLURM_JOB_ID=88"),
    platform(
        "srun: |srun -",
        Platform {
            launcher: Some(Launcher::Srun),
            ..Platform::under(Slurm)
        },
    )
    .example("srun: job 88 has been allocated resources"),
    platform("#PBS -|PBS_JOBID|PBS: job|pbs_mom", Platform::under(Pbs))
        .example("PBS_JOBID=88.server"),
    platform(
        "#BSUB -|LSB_JOBID|Sender: LSF System|LSF memory usage",
        Platform::under(Lsf),
    )
    .example("Sender: LSF System <lsfadmin@cn4>"),
    platform(
        "docker run |docker exec |docker compose up|/.dockerenv",
        Platform::inside(Docker),
    )
    .example("$ docker run --gpus all trainer"),
    platform("root@", Platform::inside(Docker)).then(r"[0-9a-f]{12}:")
        .example("root@0123456789ab:/workspace# python train.py"),
    platform(
        "podman run |podman exec |/run/.containerenv",
        Platform::inside(Podman),
    )
    .example("$ podman run trainer"),
    platform(
        "kubectl |KUBERNETES_SERVICE_HOST|.svc.cluster.local|kubepods|CrashLoopBackOff|apiVersion: |Reason: OOMKilled",
        Platform::inside(Kubernetes),
    )
    .example("$ kubectl logs trainer-0"),
    platform(
        "apptainer exec |apptainer run |singularity exec |singularity run |APPTAINER_CONTAINER|SINGULARITY_CONTAINER|/.singularity.d/",
        Platform::inside(Apptainer),
    )
    .example("$ apptainer exec trainer.sif python train.py"),
    platform(
        "torchrun |torch.distributed.elastic|torch/distributed/elastic|torch.distributed.run",
        Platform::by(Launcher::Torchrun),
    )
    .example("$ torchrun --nproc-per-node 8 train.py"),
    platform(
        "(raylet|ray.exceptions|ray::|Ray cluster",
        Platform::by(Launcher::Ray),
    )
    .example("(raylet) Spilled 2048 MiB, 12 objects"),
    platform(
        "mpirun -|mpirun_rsh |mpispawn_|mpirun noticed|mpirun detected|mpirun has|mpiexec -|prterun |Open MPI failed",
        Platform::by(Launcher::Mpirun),
    )
    .example("$ mpirun -np 16 ./solver"),
    platform(
        "mpirun noticed|mpirun detected|mpirun has exited|prterun |ORTE_ERROR_LOG|ORTE was|ORTE has|Open MPI|MPI_ERRORS_ARE_FATAL (|MPI_ABORT was invoked|Primary job terminated|sent help message|--mca |pml_ucx.c|btl_openib|btl_tcp",
        forwarding(Forwarding::OpenMpi),
    )
    .example("$ mpirun --mca pml ucx ./solver"),
    platform("[mpiexec@|[proxy:|BAD TERMINATION OF ONE|-genv ", Platform {
        launcher: Some(Launcher::Mpirun),
        ..forwarding(Forwarding::Hydra)
    })
    .example("$ mpiexec -genv I_MPI_DEBUG 5 ./solver"),
    platform("--export=|SLURM_EXPORT_ENV=", forwarding(Forwarding::Srun)).then(r"(?:[^A]|A[^L])")
        .example("#SBATCH --export=NONE"),
];
