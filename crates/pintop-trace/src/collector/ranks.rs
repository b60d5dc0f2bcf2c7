//! Ranks and processes as they come and go.

use std::{io::Write, os::unix::net::UnixStream, sync::Arc};

use pintop_core::{evidence::Ending, launch::Identity, units::Pid};
use pintop_node::Root;
use pintop_record::Header;

use super::{
    oom::OomKills,
    records::witness_of,
    setup::share_processors,
    state::{Collector, Rank},
};
use crate::{
    clock::wall_clock,
    identity::identify,
    process::Traced,
    protocol::{Hello, WELCOME},
    reporter::{Audience, Reason, Waiter},
};

/// A record keeps this many processes that have ended, those with failed calls and large peaks
/// first.
const MOST_ENDED: usize = 48;

impl Collector {
    fn add_rank(
        &mut self,
        program: &std::ffi::OsStr,
        identity: &Identity,
        parent: Pid,
        started: f64,
    ) -> &mut Rank {
        let header = Header {
            parent,
            ..Header::new(program, identity, &self.node, started)
        };
        let mut rank = Rank {
            header,
            command: None,
            parent: None,
            lacks_library: false,
            ended: Vec::new(),
            oom_kills: Default::default(),
            is_unsaved: true,
        };
        rank.oom_kills = [OomKills::now(witness_of(&rank)); 2];
        self.ranks_so_far += 1;
        self.ranks.entry(self.ranks_so_far).or_insert(rank)
    }

    pub fn add_parent(&mut self, pid: Pid, hello: &Hello, socket: Arc<UnixStream>) {
        share_processors(pid);
        let rank = self.add_rank(&hello.program, &hello.identity, pid, wall_clock());
        let _ = (&*socket).write_all(&[&[WELCOME][..], &std::process::id().to_ne_bytes()].concat());
        rank.lacks_library = hello.lacks_library;
        rank.parent = Some(Audience::Parent {
            socket,
            is_coloured: hello.is_coloured,
        });
    }

    pub fn rank_under(&self, parent: Pid) -> Option<usize> {
        let is_it =
            |(_, rank): &(&usize, &Rank)| rank.parent.is_some() && rank.header.parent == parent;
        self.ranks.iter().find(is_it).map(|(number, _)| *number)
    }

    pub fn add_command(&mut self, number: usize, pid: Pid) -> Option<()> {
        let (page, rank) = (self.page(), self.ranks.get_mut(&number)?);
        rank.command = Some(pid);
        // A short command can be over before its parent has said that it started.
        if !self.processes.contains_key(&pid) && rank.ended.iter().any(|it| it.pid == pid) {
            return Some(());
        }
        let fresh = || Traced::new(pid, number, page, rank.header.started);
        let process = self.processes.entry(pid).or_insert_with(fresh);
        process.is_unseen = rank.lacks_library && process.ring.is_none();
        Some(())
    }

    /// A process that wants a ring. If it gets none, it runs on untraced.
    pub fn add_process(&mut self, pid: Pid, parent: Pid, socket: &UnixStream) -> Option<()> {
        let now = wall_clock();
        let known = self.processes.get(&pid).map(|it| it.rank);
        let started = known.map_or_else(|| start_of(pid).unwrap_or(now), |_| now);
        let number = match parent {
            Pid(0) => known.or_else(|| self.rank_without_parent(pid, started))?,
            parent => self.rank_under(parent)?,
        };
        let started = started.max(self.ranks.get(&number)?.header.started);
        // `exec` has closed every uverbs descriptor and removed every mapping.
        if self.processes.get(&pid).is_some_and(Traced::takes_part) {
            self.retire(pid, true);
        }
        share_processors(pid);
        let (page, ring) = (self.page(), self.shared.welcome(socket).ok());
        let process = self
            .processes
            .entry(pid)
            .or_insert_with(|| Traced::new(pid, number, page, started));
        process.is_unseen = ring.is_none();
        process.attach(ring);
        self.mark_unsaved(number);
        Some(())
    }

    /// Where the site traces every job, a process belongs to the rank of its nearest traced
    /// ancestor if it has that one's identity, and otherwise is a rank's command.
    fn rank_without_parent(&mut self, pid: Pid, started: f64) -> Option<usize> {
        let root = Root::live();
        let identity = identify(pid, &root.process(pid).environment().unwrap_or_default());
        let parent_of = |pid: &Pid| Some(root.process(*pid).status().ok()?.parent);
        let mut ancestors = std::iter::successors(Some(pid), parent_of).skip(1).take(16);
        let inherited = ancestors.find_map(|pid| Some(self.processes.get(&pid)?.rank));
        let is_alike = |number: &usize| {
            self.ranks
                .get(number)
                .is_some_and(|it| it.header.identity == identity)
        };
        if let Some(number) = inherited.filter(is_alike) {
            return Some(number);
        }
        let program = root.process(pid).arguments().ok()?.into_iter().next()?;
        self.add_rank(program.as_ref(), &identity, Pid(0), started)
            .command = Some(pid);
        Some(self.ranks_so_far)
    }

    /// Moves a process to its rank's list of those that have ended.
    pub fn retire(&mut self, pid: Pid, has_gone: bool) -> Option<()> {
        let (now, process) = (wall_clock(), self.processes.get_mut(&pid)?);
        process.ended.get_or_insert(now);
        // Only the command is sure to attach again after `exec`.
        let is_command = self.ranks.get(&process.rank)?.command == Some(pid);
        let was_silent = !process.is_attached() && !process.takes_part();
        process.is_unseen |= was_silent && is_command && process.ring.is_some();
        let process = self.processes.get(&pid)?;
        let evidence = self.evidence(process, process.main_device(), None);
        let mut process = self.processes.remove(&pid)?;
        let rank = self.ranks.get_mut(&process.rank)?;
        process.timeline.end(&evidence, now - rank.header.started);
        process.retire(now, has_gone);
        rank.ended.push(process);
        if rank.ended.len() > MOST_ENDED {
            let worth = |index: &usize| {
                let process = &rank.ended[*index];
                (
                    process.failures.incidents().next().is_some(),
                    process.ledger.peak_objects.mr,
                )
            };
            rank.ended.remove((0..MOST_ENDED).min_by_key(worth)?);
            rank.header.omitted_processes += 1;
        }
        rank.is_unsaved = true;
        Some(())
    }

    /// A command with no parent says how it is about to end, and waits for the record. It stays
    /// traced, since another exit handler may yet end it in another way.
    pub fn announce_ending(
        &mut self,
        number: usize,
        ending: Ending,
        waiter: Option<Waiter>,
    ) -> Option<()> {
        self.ranks.get_mut(&number)?.header.ending = Some(ending);
        self.pids_of(number)
            .into_iter()
            .for_each(|pid| _ = self.note(pid));
        let is_last = self.ranks.values().all(|rank| rank.header.ending.is_some());
        self.send(number, Reason::End { is_last }, waiter);
        Some(())
    }

    /// For a rank that has ended as its record says already.
    pub fn drop_rank(&mut self, number: usize) -> Option<()> {
        for pid in self.pids_of(number) {
            self.retire(pid, !Root::live().process(pid).has_memory());
        }
        self.ranks.remove(&number).map(drop)
    }

    /// `ending` is `None` if nobody saw it.
    pub fn end_rank(&mut self, number: usize, ending: Option<Ending>) -> Option<()> {
        let rank = self.ranks.get_mut(&number)?;
        (rank.header.ending, rank.header.ended_unseen) = (ending, ending.is_none());
        let witness = witness_of(rank);
        if rank.command.is_none() {
            // The command could not be started. Its record keeps `report` from showing the run before.
            self.add_command(number, witness);
        }
        for pid in self.pids_of(number) {
            let process = self.processes.get(&pid)?;
            let has_no_verbs = !process.takes_part() && !process.stacks(&[]).is_empty();
            let is_of_interest = process.network.has_looked || has_no_verbs;
            if ending != Some(Ending::Exit(0)) && is_of_interest && process.ending.is_none() {
                self.read_fabric(pid, witness);
            }

            self.retire(pid, !Root::live().process(pid).has_memory());
        }
        let is_last = self.ranks.len() == 1;
        self.send(number, Reason::End { is_last }, None);
        self.ranks.remove(&number).map(drop)
    }
}

/// Seconds since 1970.
pub fn start_of(pid: Pid) -> Option<f64> {
    let ticks = Root::live().process(pid).life()?.started;
    let since_boot = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let since_boot = std::time::Duration::try_from(since_boot)
        .ok()?
        .as_secs_f64();
    let age = since_boot - ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
    Some(wall_clock() - age.max(0.0))
}
