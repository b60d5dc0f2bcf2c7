//! Ranks and processes as they come.

use std::{ffi::OsStr, sync::Arc};

use pintop_core::{
    launch::{Environment, Identity},
    units::Pid,
};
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
            look: None,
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
        let environment = || Root::live().process(pid).environment().unwrap_or_default();
        let number = known.or_else(|| match command {
            Pid(0) => self.join_or_begin(pid, &environment(), Pid(0), started, None),
            command => self.rank_under(command, pid, &environment(), started),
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

    /// The rank of a descendant of `pintop run`. A worker of torchrun begins one of its own.
    fn rank_under(
        &mut self,
        run: Pid,
        pid: Pid,
        environment: &Environment,
        started: f64,
    ) -> Option<usize> {
        let mut ranks = self.ranks.iter().rev();
        let (&number, launcher) =
            ranks.find(|(_, rank)| rank.header.parent == run && rank.is_of_the_command())?;
        if !launcher.header.identity.has_as_a_worker(environment) {
            return Some(number);
        }
        let stderr = launcher.stderr.clone();
        let worker = self.join_or_begin(pid, environment, run, started, stderr)?;
        if !std::mem::replace(&mut self.ranks.get_mut(&number)?.header.is_launcher, true) {
            self.send(number, Reason::Save, None);
        }
        Some(worker)
    }

    /// A process joins the running rank that has its identity, or else begins one. `run` is 0 where
    /// the site traces every job.
    fn join_or_begin(
        &mut self,
        pid: Pid,
        environment: &Environment,
        run: Pid,
        started: f64,
        stderr: Option<Arc<Stderr>>,
    ) -> Option<usize> {
        let identity = identify(pid, environment);
        let is_its = |rank: &Rank| !rank.header.is_over() && rank.header.identity == identity;
        if let Some((number, _)) = self.ranks.iter().find(|(_, rank)| is_its(rank)) {
            return Some(*number);
        }
        let arguments = Root::live().process(pid).arguments().ok()?;
        let header = self.header(arguments.first()?.as_ref(), &identity, run, started);
        Some(self.add_rank(header, pid, stderr))
    }
}
