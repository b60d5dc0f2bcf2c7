//! Where the job ran.

use pintop_core::{
    evidence::Evidence,
    finding::Note,
    mark::Reporter,
    platform::{Container, Forwarding, Launcher, Platform},
    stacks::{StackId, message::Fact},
};

use super::facts::Facts;

/// Of several that a log shows, the first counts. A pod's log may also speak of Docker, and
/// Apptainer runs Docker's images.
const CONTAINERS: [Container; 4] = [
    Container::Kubernetes,
    Container::Apptainer,
    Container::Podman,
    Container::Docker,
];
/// The innermost comes first.
const LAUNCHERS: [Launcher; 4] = [
    Launcher::Ray,
    Launcher::Torchrun,
    Launcher::Mpirun,
    Launcher::Srun,
];

/// Docker and Podman name a container's host by its id. Kubernetes names it after the pod.
fn by_host_name(host: &str) -> Option<Container> {
    let is_an_id = host.len() == 12 && host.bytes().all(|byte| byte.is_ascii_hexdigit());
    // The alphabet of a deployment's random suffixes.
    let is_random = |part: &str| {
        part.chars()
            .all(|it| "bcdfghjklmnpqrstvwxz2456789".contains(it))
    };
    match host.rsplit('-').collect::<Vec<_>>()[..] {
        _ if is_an_id => Some(Container::Docker),
        [pod, set, _, ..]
            if pod.len() == 5
                && (8..=10).contains(&set.len())
                && is_random(pod)
                && is_random(set) =>
        {
            Some(Container::Kubernetes)
        }
        _ => None,
    }
}

impl Facts<'_> {
    pub fn platform(&mut self, given: Platform, by_prefixes: Platform, evidence: &mut Evidence) {
        let stated = self.each().filter_map(|(fact, _)| match fact {
            Fact::Platform(platform) => Some(platform),
            _ => None,
        });
        let by_host = evidence
            .node
            .host
            .as_deref()
            .and_then(by_host_name)
            .map(Platform::inside);
        let shown: Vec<Platform> = stated.chain([by_prefixes]).chain(by_host).collect();
        let in_the_log = Platform {
            container: (CONTAINERS.into_iter())
                .find(|kind| shown.iter().any(|it| it.container == Some(*kind))),
            scheduler: shown.iter().find_map(|it| it.scheduler),
            launcher: (LAUNCHERS.into_iter())
                .find(|kind| shown.iter().any(|it| it.launcher == Some(*kind))),
            forwarding: None,
        };
        evidence.process.platform = given.or(in_the_log);
        // NCCL's programs seldom have mpirun, and under Slurm they have srun.
        let is_nccl = (evidence.process.stacks.first()).is_some_and(|it| it.id == StackId::Nccl);
        let platform = &mut evidence.process.platform;
        let has_pytorch = self.messages.iter().any(|it| {
            it.fact() == Some(Fact::Uses(Reporter::Pytorch))
                || it
                    .first
                    .mark
                    .is_some_and(|it| it.reporter == Reporter::Gloo)
        });
        let has_mpi = shown.iter().any(|it| it.forwarding.is_some());
        if (is_nccl || has_pytorch)
            && !has_mpi
            && platform.launcher.is_none()
            && platform.likely_launcher() == Launcher::Mpirun
        {
            platform.launcher = Some(Launcher::None);
        }
        let ways = || shown.iter().filter_map(|it| it.forwarding);
        platform.forwarding = match platform.likely_launcher() {
            Launcher::Mpirun => ways().find(|it| *it != Forwarding::Srun),
            Launcher::Srun => ways().find(|it| *it == Forwarding::Srun),
            _ => None,
        };
        // Containers are the rule for GPU jobs, and the exception for those that MPI starts.
        let has_gpus = is_nccl || self.each().any(|(fact, _)| matches!(fact, Fact::Gpu(_)));
        let is_of_mpi =
            platform.launcher == Some(Launcher::Mpirun) || platform.forwarding.is_some();
        if is_of_mpi && !has_gpus {
            platform.container.get_or_insert(Container::None);
        }
        let names = evidence.process.platform.names().join(", ");
        if !names.is_empty() && given == Platform::UNKNOWN {
            let text = format!("{names}, by the log; --setting overrides it");
            self.notes.push(Note::new("setting", text));
        }
    }
}
