//! Who set a process's memlock limit, and what holds it down. The kernel keeps no such record, so this
//! follows the limit up the process tree to where it changes, and reads that place's configuration.

mod ancestor;
mod container;
mod daemon;
mod engine;
mod files;
mod limits_conf;
mod pam;
mod search;
mod shell;
mod slurm;
mod systemd;

use std::iter;

use pintop_core::{
    evidence::{MemlockObstacle, Origin, OriginKind},
    figure::Cap,
    units::Pid,
};

use self::{
    ancestor::Ancestor,
    limits_conf::Configured,
    search::{OriginBuilder, Search},
};
use crate::process::Proc;

/// Deeper than any real tree; ends a loop that reused pids could make.
const MOST_ANCESTORS: usize = 128;

impl Proc<'_> {
    /// Who set this process's memlock limit. It reads only what any user may, and starts no
    /// program. `None` if the process has gone.
    pub fn memlock_origin(&self) -> Option<Origin> {
        let ancestors = iter::successors(Ancestor::read(*self), |child| {
            Ancestor::read(self.root.process(child.parent))
        });
        let ancestors: Vec<Ancestor> = ancestors.take(MOST_ANCESTORS).collect();
        let configured = Configured::read(self.root, ancestors.first()?, None);
        let environment = self.environment().unwrap_or_default();
        let search = Search {
            root: self.root,
            ancestors: &ancestors,
            environment: &environment,
            configured: &configured,
        };
        let mut origin = search.origin();
        if search.limit().soft == Cap::Unlimited {
            (origin.notes, origin.obstacles) = Default::default();
        }
        Some(origin)
    }

    /// Whether it is a daemon from which a scheduler's jobs inherit their limits.
    pub fn starts_ranks(&self) -> bool {
        self.status().is_ok_and(|status| {
            status.name == "slurmd" || daemon::scheduler(&status.name).is_some()
        })
    }
}

impl Search<'_> {
    fn origin(&self) -> Origin {
        let same = self
            .ancestors
            .iter()
            .take_while(|member| member.limit == self.limit())
            .count();
        let (sharers, above) = self.ancestors.split_at(same);
        if let Some(origin) = (0..same).find_map(|index| self.held_by(index)) {
            return origin;
        }
        let eldest = &sharers[same - 1];
        let Some(parent) = above.first().filter(|parent| parent.process.pid != Pid(1)) else {
            // Pid 1 adopts orphans, so having the same limit does not show that it set it.
            return self.at_the_top(
                sharers
                    .iter()
                    .rfind(|member| member.process.pid != Pid(1))
                    .unwrap_or(eldest),
            );
        };
        let changed =
            shell::line(self, sharers, parent).or_else(|| self.changed_by(parent, eldest));
        let changed = changed.unwrap_or_else(|| shell::guess(self, eldest, parent));
        if self.limit().hard == Cap::Unlimited || parent.limit.hard != self.limit().hard {
            return changed;
        }
        // Undoing the change would only bring the limit up to a hard one that somebody else set.
        let outer = Self {
            ancestors: above,
            ..*self
        }
        .origin();
        let changed = changed.note(format!("the hard limit comes from {}", outer.description));
        let holds_the_hard_limit = |obstacle: &MemlockObstacle| {
            !matches!(
                obstacle,
                MemlockObstacle::SoftLimit { .. }
                    | MemlockObstacle::LowHardLimit { .. }
                    | MemlockObstacle::LowLine { hard: Some(_), .. }
            )
        };
        changed.obstacles(outer.obstacles.into_iter().filter(holds_the_hard_limit))
    }

    /// The origin, if this ancestor has the same limit and is a daemon, login or container engine.
    fn held_by(&self, index: usize) -> Option<Origin> {
        let member = &self.ancestors[index];
        match member.name.as_str() {
            "slurmstepd" | "slurmd" => Some(slurm::inherited(self, Some(member))),
            name if name.starts_with("sshd") => Some(pam::sshd(self, &self.ancestors[index..])),
            name if pam::is_service(name) => pam::service(self, member),
            name => daemon::scheduled(self, name, &self.ancestors[index..])
                .or_else(|| container::inherited(self, member)),
        }
    }

    /// The origin, if this ancestor has another limit and is known to set its children's.
    fn changed_by(&self, parent: &Ancestor, child: &Ancestor) -> Option<Origin> {
        match parent.name.as_str() {
            "slurmstepd" => slurm::propagated(self, parent),
            "systemd" => Some(daemon::started(self, OriginKind::Systemd, child)),
            name if pam::is_service(name) => pam::service(self, parent),
            _ => daemon::set_for_the_job(self, parent)
                .or_else(|| container::set_by_engine(self, parent)),
        }
    }

    /// No ancestor explains it: they are hidden, have ended, or lie outside a container.
    fn at_the_top(&self, eldest: &Ancestor) -> Origin {
        let has = |name: &str| self.environment.contains_key(name);
        if let Some(engine) = engine::around(self) {
            return engine;
        }
        let unit = systemd::unit_of(eldest)
            .filter(|unit| !unit.starts_with("ssh") && !unit.starts_with("slurm"));
        if let Some(origin) = daemon::by_environment(self) {
            origin
        } else if has("SLURM_JOB_ID") && has("SLURMD_NODENAME") {
            slurm::inherited(self, None)
        } else if unit.is_some() {
            daemon::started(self, OriginKind::Systemd, eldest)
        } else if has("SSH_CONNECTION") {
            let origin = pam::sshd(self, &[]);
            match ["tmux: server", "screen"].contains(&eldest.name.as_str()) {
                true => origin.note(format!(
                    "{eldest} keeps the limit of the login that started it; start a new one"
                )),
                false => origin,
            }
        } else {
            shell::unexplained(self, eldest)
        }
    }
}
