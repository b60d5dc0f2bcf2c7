//! Finds the processes of a `pintop run` that have not come to us: those that use RDMA without the
//! library, and those that outlive the command.

use std::collections::BTreeMap;

use pintop_abi::link::VARIABLE;
use pintop_core::units::Pid;
use pintop_node::Root;

use super::state::Collector;
use crate::{
    clock::{start_of, wall_clock},
    process::Traced,
    reporter::{Message, Reason},
};

/// The search for a rank's untraced processes stops after this many.
const MOST_DESCENDANTS: usize = 512;
/// Seconds after a command's end for which a process that it left behind may still begin to use
/// RDMA and be traced. A daemon must not keep the collector for good.
const LONGEST_LINGERING: f64 = 600.0;

impl Collector {
    /// Adds the descendants of a command that pin memory through a device, and send us no events.
    pub fn find_unseen(&mut self, number: usize, now: f64) -> Option<()> {
        let (root, page, rank) = (Root::live(), self.page(), self.ranks.get(&number)?);
        let mut queue = match rank.header.is_over() {
            true => rank.stragglers.clone(),
            false => Vec::from_iter(rank.is_under_run().then_some(rank.command)),
        };
        for _ in 0..MOST_DESCENDANTS {
            let pid = queue.pop()?;
            // A worker that is a rank of its own has its own search.
            if self.processes.get(&pid).is_some_and(|it| it.rank != number) {
                continue;
            }
            let process = root.process(pid);
            let pins = || {
                let pinned = process.status().ok().and_then(|it| it.pinned);
                pinned.is_some_and(|pinned| pinned.0 > 0)
            };
            if !self.processes.contains_key(&pid)
                && pins()
                && has_device(pid)
                && run_of(pid).is_none_or(|run| run == rank.header.parent)
                && rank.ended.iter().all(|it| it.pid != pid)
            {
                let mut traced = Traced::new(pid, number, page, start_of(pid).unwrap_or(now));
                traced.is_unseen = true;
                self.processes.insert(pid, traced);
            }
            for thread in root.names(&process.file("task")) {
                let children = process.text(&format!("task/{thread}/children"));
                let children = children.unwrap_or_default();
                queue.extend(
                    children
                        .split_whitespace()
                        .flat_map(|it| it.parse().map(Pid)),
                );
            }
        }
        Some(())
    }

    /// Lets go of the ranks that are over, unless they have left processes behind.
    pub fn close_ranks(&mut self) {
        let (root, now) = (Root::live(), wall_clock());
        let mut stragglers = None;
        for number in self.ranks.keys().copied().collect::<Vec<_>>() {
            let has_processes = self.processes.values().any(|it| it.rank == number);
            let rank = self.ranks.get_mut(&number);
            let Some(rank) = rank.filter(|it| it.header.is_over() && !has_processes) else {
                continue;
            };
            let may_linger =
                rank.is_of_the_command() && now - rank.header.last_seen() < LONGEST_LINGERING;
            (rank.stragglers).retain(|pid| may_linger && root.process(*pid).has_memory());
            if may_linger && rank.stragglers.is_empty() {
                let all = stragglers.get_or_insert_with(|| by_run(&self.processes));
                rank.stragglers = all.remove(&rank.header.parent).unwrap_or_default();
            }
            let is_closed = rank.stragglers.is_empty();
            rank.is_unsaved |= !is_closed && !rank.header.has_untraced_parts;
            rank.header.has_untraced_parts |= !is_closed;
            if rank.is_unsaved {
                self.send(number, Reason::Save, None);
            }
            if is_closed {
                self.ranks.remove(&number);
                let _ = self.reporter.send(Message::Closed { rank: number });
            }
        }
    }
}

/// The processes of this node that we do not know, by the `pintop run` that each is under.
fn by_run(known: &BTreeMap<Pid, Traced>) -> BTreeMap<Pid, Vec<Pid>> {
    let mut all: BTreeMap<Pid, Vec<Pid>> = BTreeMap::new();
    for pid in Root::live().pids() {
        if let Some(run) = (!known.contains_key(&pid)).then(|| run_of(pid)).flatten() {
            all.entry(run).or_default().push(pid);
        }
    }
    all
}

/// The command of the `pintop run` that a process's environment names. We cannot read that of
/// another user's process.
fn run_of(pid: Pid) -> Option<Pid> {
    link_of(pid)?.split(' ').nth(1)?.parse().ok().map(Pid)
}

/// What a process was told of its collector; `None` if its tracing is turned off.
pub fn link_of(pid: Pid) -> Option<String> {
    let mut environment = Root::live().process(pid).environment().ok()?;
    let link = environment.remove(VARIABLE.to_str().ok()?);
    link.filter(|it| !it.is_empty())
}

pub fn has_device(pid: Pid) -> bool {
    let root = Root::live();
    let directory = root.process(pid).file("fd");
    let mut files = root
        .names(&directory)
        .into_iter()
        .filter_map(|fd| root.link(&format!("{directory}/{fd}")));
    files.any(|file| file.starts_with("/dev/infiniband/uverbs"))
}
