//! Ranks and processes as they come.

use std::{ffi::OsStr, sync::Arc};

use pintop_core::{launch::Identity, units::Pid};
use pintop_node::Root;
use pintop_record::Header;

use super::{
    oom::OomKills,
    setup::share_processors,
    state::{Collector, Rank},
};
use crate::{
    clock::{start_of, wall_clock},
    identity::identify,
    process::Traced,
    protocol::Hello,
    reporter::Reason,
    shared::SharedRing,
    stderr::Stderr,
};

impl Collector {
    /// Returns its number.
    fn add_rank(&mut self, header: Header, command: Pid, stderr: Option<Arc<Stderr>>) -> usize {
        self.ranks_so_far += 1;
        let process = Traced::new(command, self.ranks_so_far, self.page(), header.started);
        self.processes.insert(command, process);
        let rank = Rank {
            header,
            command,
            stderr,
            ended: Vec::new(),
            stragglers: Vec::new(),
            oom_kills: OomKills::of(command),
            is_unsaved: true,
        };
        self.ranks.insert(self.ranks_so_far, rank);
        self.ranks_so_far
    }

    /// `run` is the process of `pintop run`, or 0.
    fn header(&self, program: &OsStr, identity: &Identity, run: Pid, started: f64) -> Header {
        Header {
            parent: run,
            ..Header::new(program, identity, &self.node, started)
        }
    }

    pub fn add_run(&mut self, pid: Pid, hello: &Hello, stderr: Option<Arc<Stderr>>) -> Option<()> {
        // A traced shell may have become this `pintop run`.
        self.has_gone(super::news::Gone::new(pid, None));
        share_processors(pid);
        let header = self.header(&hello.program, &hello.identity, pid, wall_clock());
        let number = self.add_rank(header, pid, stderr);
        self.processes.get_mut(&pid)?.is_unseen = hello.lacks_library;
        self.save_first(number, hello.lacks_library);
        Some(())
    }

    /// A job that is killed at once, with its collector, still leaves the names of its ranks.
    fn save_first(&mut self, number: usize, was_warned: bool) {
        self.send(number, Reason::Start { was_warned }, None);
        self.last_save = wall_clock();
    }

    /// A process that has asked for a ring. If it got none, it runs on untraced.
    pub fn add_process(&mut self, pid: Pid, command: Pid, ring: Option<Arc<SharedRing>>) {
        let (now, ranks_before) = (wall_clock(), self.ranks_so_far);
        let known = self.processes.get(&pid).map(|it| it.rank);
        let started = known.map_or_else(|| start_of(pid).unwrap_or(now), |_| now);
        let number = known.or_else(|| match command {
            Pid(0) => self.rank_at_a_site(pid, started),
            command => self.rank_under(command),
        });
        let Some((number, rank)) = number.and_then(|it| Some((it, self.ranks.get(&it)?))) else {
            return ring.iter().for_each(|ring| ring.stop());
        };
        let started = started.max(rank.header.started);
        // `exec` has closed every uverbs descriptor and removed every mapping.
        if self.processes.get(&pid).is_some_and(Traced::takes_part) {
            self.retire(pid, now);
        }
        share_processors(pid);
        let page = self.page();
        let process = self
            .processes
            .entry(pid)
            .or_insert_with(|| Traced::new(pid, number, page, started));
        process.is_unseen = ring.is_none();
        process.attach(ring);
        if self.ranks_so_far > ranks_before {
            self.save_first(number, false);
        }
        self.mark_unsaved(number);
    }

    pub fn rank_under(&self, run: Pid) -> Option<usize> {
        let mut ranks = self.ranks.iter().rev();
        Some(*ranks.find(|(_, rank)| rank.header.parent == run)?.0)
    }

    /// Where the site traces every job, a process joins the running rank that has its identity, or
    /// else begins one.
    fn rank_at_a_site(&mut self, pid: Pid, started: f64) -> Option<usize> {
        let root = Root::live();
        let identity = identify(pid, &root.process(pid).environment().unwrap_or_default());
        let is_its = |rank: &Rank| !rank.header.is_over() && rank.header.identity == identity;
        if let Some((number, _)) = self.ranks.iter().find(|(_, rank)| is_its(rank)) {
            return Some(*number);
        }
        let program = root.process(pid).arguments().ok()?.into_iter().next()?;
        let header = self.header(program.as_ref(), &identity, Pid(0), started);
        Some(self.add_rank(header, pid, None))
    }
}
