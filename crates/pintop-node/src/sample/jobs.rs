//! Which job a process belongs to: its scheduler's, else its container, else its launcher's process
//! tree.

use pintop_core::{launch::Identity, units::Pid};

use crate::process::Proc;

/// As the kernel abridges their names.
const LAUNCHERS: &[&str] = &[
    "mpirun",
    "mpiexec",
    "mpiexec.hydra",
    "hydra_pmi_proxy",
    "hydra_bstrap_pr",
    "orterun",
    "orted",
    "prterun",
    "prted",
    "mpirun_rsh",
    "mpispawn",
    "palsd",
    "torchrun",
    "pt_elastic",
];
/// Wrappers between a launcher and its rank are a few deep.
const MOST_ANCESTORS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    /// `slurm`, `pbs`, `lsf`, `sge`, `flux`, `container` or `launcher`.
    pub kind: String,
    /// The scheduler's id, a container's first 12 digits, or a launcher's name and pid:
    /// `mpirun-4242`.
    pub id: String,
}

impl JobId {
    fn new(kind: &str, id: &str) -> Self {
        Self {
            kind: kind.into(),
            id: id.into(),
        }
    }
}

/// `own_cgroups` are pintop's: a container that holds all that we see tells no jobs apart.
pub fn job_of(process: Proc, identity: &Identity, own_cgroups: &str) -> Option<JobId> {
    if let (Some(scheduler), Some(id)) = (&identity.scheduler, &identity.job) {
        return Some(JobId::new(scheduler, id));
    }
    let is_ours =
        |job: &JobId| job.kind == "container" && in_cgroups(own_cgroups).as_ref() == Some(job);
    let by_cgroup =
        in_cgroups(&process.text("cgroup").unwrap_or_default()).filter(|job| !is_ours(job));
    by_cgroup.or_else(|| launcher(process, identity.rank.is_some()))
}

/// Anybody may read a process's cgroups, and only its owner its environment.
fn in_cgroups(cgroups: &str) -> Option<JobId> {
    let by_scheduler = cgroups.lines().find_map(|line| {
        let after = |mark: &str| line.split_once(mark)?.1.split('/').next();
        let pbs = after("/jobid/")
            .filter(|_| line.contains("pbs"))
            .or_else(|| after("/torque/"));
        let lsf = after("/job.")
            .filter(|_| line.contains("/lsf/"))
            .and_then(|name| name.split('.').next());
        pbs.map(|id| JobId::new("pbs", id))
            .or(lsf.map(|id| JobId::new("lsf", id)))
    });
    let is_id =
        |word: &&str| word.len() == 64 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
    let container = || cgroups.split(['/', '-', '.', ':', '\n']).rfind(is_id);
    by_scheduler.or_else(|| Some(JobId::new("container", &container()?[..12])))
}

/// The nearest ancestor that is a known launcher, or that gave a rank and has none; then the
/// launchers directly above it, since mpiexec starts ranks through proxies.
fn launcher(process: Proc, has_rank: bool) -> Option<JobId> {
    let parent = |pid: Pid| {
        let parent =
            Some(process.root.process(pid).status().ok()?.parent).filter(|pid| pid.0 > 1)?;
        Some((parent, process.root.process(parent).status().ok()?.name))
    };
    let gave_rank = |pid| {
        let environment = process.root.process(pid).environment();
        environment.is_ok_and(|environment| Identity::from_environment(&environment).rank.is_none())
    };
    let mut ancestors =
        std::iter::successors(parent(process.pid), |(pid, _)| parent(*pid)).take(MOST_ANCESTORS);
    let nearest = ancestors
        .find(|(pid, name)| LAUNCHERS.contains(&name.as_str()) || has_rank && gave_rank(*pid))?;
    let (pid, name) = ancestors
        .take_while(|(_, name)| LAUNCHERS.contains(&name.as_str()))
        .last()
        .unwrap_or(nearest);
    Some(JobId::new("launcher", &format!("{name}-{pid}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroups_name_the_jobs_of_other_users() {
        let hex = "0123456789abcdef".repeat(4);
        for (cgroups, job) in [
            (
                "4:memory:/pbs_jobs.service/jobid/812.head\n".to_owned(),
                Some(("pbs", "812.head")),
            ),
            (
                "0::/lsf/cluster1/job.5521.9017.1700000000\n".into(),
                Some(("lsf", "5521")),
            ),
            (
                format!("0::/system.slice/docker-{hex}.scope\n"),
                Some(("container", "0123456789ab")),
            ),
            (
                format!("0::/kubepods/burstable/pod1-2/{hex}\n"),
                Some(("container", "0123456789ab")),
            ),
            ("0::/user.slice/job.x/session-3.scope\n".into(), None),
        ] {
            assert_eq!(
                in_cgroups(&cgroups),
                job.map(|(kind, id)| JobId::new(kind, id)),
                "{cgroups}"
            );
        }
    }
}
