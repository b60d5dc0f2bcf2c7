//! Who set a process's memlock limit, and what changes it. The kernel keeps no such record, so this
//! follows the limit up the process tree to where it changes, and reads that place's configuration.

mod container;
mod daemon;
mod limits_conf;
mod pam;
mod shell;
mod slurm;
mod systemd;

use std::{fmt, fs, iter, time::UNIX_EPOCH};

use pintop_core::{
    evidence::{Origin, OriginKind},
    figure::Cap,
    finding::Note,
    launch::Environment,
    remedy::{Action, RaisedIn, Remedy},
    units::{Bytes, Pid},
};

use self::limits_conf::Configured;
use crate::{
    Root,
    process::Proc,
    root::{field, number},
};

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
            (origin.notes, origin.remedies) = Default::default();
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

#[derive(Clone, Copy, Debug, PartialEq)]
struct Limit {
    soft: Cap<Bytes>,
    hard: Cap<Bytes>,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.soft == self.hard {
            true => write!(f, "{}", self.soft),
            false => write!(f, "{} (hard limit {})", self.soft, self.hard),
        }
    }
}

/// The process in question, or one of its ancestors.
#[derive(Clone)]
struct Ancestor<'a> {
    process: Proc<'a>,
    name: String,
    parent: Pid,
    uid: u32,
    /// The primary group first.
    groups: Vec<u32>,
    limit: Limit,
}

impl<'a> Ancestor<'a> {
    fn read(process: Proc<'a>) -> Option<Self> {
        let (status, limit) = (process.text("status").ok()?, process.limits().ok()?.0?);
        let others = field(&status, "Groups")
            .unwrap_or_default()
            .split_whitespace()
            .flat_map(str::parse);
        Some(Self {
            process,
            name: field(&status, "Name")?.to_owned(),
            parent: Pid(number(&status, "PPid")? as u32),
            uid: number(&status, "Uid")? as u32,
            groups: number(&status, "Gid")
                .map(|gid| gid as u32)
                .into_iter()
                .chain(others)
                .collect(),
            limit: Limit {
                soft: limit.soft,
                hard: limit.hard?,
            },
        })
    }

    fn words(&self) -> Vec<String> {
        let arguments = self.process.arguments().unwrap_or_default();
        arguments
            .iter()
            .flat_map(|argument| argument.split_whitespace())
            .map(str::to_owned)
            .collect()
    }

    /// Whether a file has changed since this process started.
    fn predates(&self, file: &str) -> bool {
        let root = self.process.root;
        let compare = || {
            let since_boot = self.process.life()?.started / rustix::param::clock_ticks_per_second();
            let started = number(&root.text("/proc/stat").ok()?, "btime")? + since_boot;
            let changed = fs::metadata(root.path(file)).ok()?.modified().ok()?;
            Some(changed.duration_since(UNIX_EPOCH).ok()?.as_secs() >= started)
        };
        compare().unwrap_or(false)
    }
}

/// `bash (pid 4242)`
impl fmt::Display for Ancestor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.process.pid)
    }
}

/// A line of a configuration file.
#[derive(Clone, Debug, PartialEq)]
struct Place {
    file: String,
    line: usize,
    text: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A file's lines without their comments, and with single spaces; `None` if it cannot be read.
fn lines(root: &Root, file: &str) -> Option<Vec<Place>> {
    let text = root.text(file).ok()?;
    let each = text.lines().zip(1..).map(|(text, line)| {
        let words: Vec<&str> = text
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        Place {
            file: file.to_owned(),
            line,
            text: words.join(" "),
        }
    });
    Some(each.filter(|place| !place.text.is_empty()).collect())
}

/// The paths in a directory that end so, in order.
fn files(root: &Root, directory: &str, ending: &str) -> Vec<String> {
    let names = root
        .names(directory)
        .into_iter()
        .filter(|name| name.ends_with(ending) && !name.starts_with('.'));
    names.map(|name| format!("{directory}/{name}")).collect()
}

/// Descriptions hold no pid, so that nodes with the same fault fold into one finding.
fn origin(kind: OriginKind, description: impl Into<String>) -> Origin {
    Origin {
        kind,
        description: description.into(),
        inferred: true,
        ..Origin::default()
    }
}

trait OriginBuilder {
    fn note(self, text: impl Into<String>) -> Self;
    fn remedy(self, remedy: Remedy) -> Self;
    /// A line was found that sets this very value.
    fn read(self) -> Self;
}

impl OriginBuilder for Origin {
    fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(Note::new("note", text));
        self
    }

    fn remedy(mut self, remedy: Remedy) -> Self {
        if !self
            .remedies
            .iter()
            .any(|known| known.action == remedy.action)
        {
            self.remedies.push(remedy);
        }
        self
    }

    fn read(self) -> Self {
        Self {
            inferred: false,
            ..self
        }
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    root: &'a Root,
    /// The process in question, then its ancestors as far as they can be seen.
    ancestors: &'a [Ancestor<'a>],
    environment: &'a Environment,
    /// What limits.conf gives its user.
    configured: &'a Configured,
}

impl<'a> Search<'a> {
    fn limit(&self) -> Limit {
        self.ancestors[0].limit
    }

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
            // Pid 1 is nobody's real parent if it merely shares the limit: it adopts orphans.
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
        let lifts_it =
            |remedy: &Remedy| !matches!(remedy.action, Action::Raise(_, RaisedIn::Shell(_)));
        outer
            .remedies
            .into_iter()
            .filter(lifts_it)
            .fold(changed, Origin::remedy)
    }

    /// If this ancestor, which has the same limit, is one that decides it.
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

    /// If this ancestor, which has another limit, is one that sets its children's.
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
        if let Some(engine) = container::around(self) {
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

    /// Running processes of that name, for a daemon that is not among the ancestors.
    fn running(&self, name: &str) -> Vec<Ancestor<'a>> {
        let processes = self
            .root
            .pids()
            .into_iter()
            .map(|pid| self.root.process(pid));
        let named = processes.filter(|process| {
            process
                .text("comm")
                .is_ok_and(|comm| comm.trim_end() == name)
        });
        named.filter_map(Ancestor::read).collect()
    }

    /// Adds that limits.conf allows more, if it does, and why that has no effect.
    fn despite_limits_conf(&self, origin: Origin, why: &str) -> Origin {
        match self
            .configured
            .soft
            .as_ref()
            .filter(|line| line.value.exceeds(self.limit().soft))
        {
            Some(line) => origin.note(format!(
                "{} says {}, but never reaches the rank: {why}",
                line.place, line.value
            )),
            None => origin,
        }
    }
}
