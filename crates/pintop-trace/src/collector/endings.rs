//! Ranks and processes as they go.

use pintop_core::{evidence::Ending, units::Pid};

use super::{news::Gone, state::Collector};
use crate::{
    clock::wall_clock,
    process::Traced,
    reporter::{Reason, Waiter},
};

/// A record keeps this many of a rank's processes that have ended.
const MOST_ENDED: usize = 48;

impl Collector {
    /// A process says how it is about to end. It stays traced, since a later exit handler may yet
    /// end it in another way. Gives the waiter back unless it is to wait for the record.
    pub fn will_end(&mut self, pid: Pid, ending: Ending, waiter: Option<Waiter>) -> Option<Waiter> {
        let process = self.processes.get_mut(&pid)?;
        (process.ending, process.ending_since) = (Some(ending), Some(wall_clock()));
        let (number, time) = (process.rank, wall_clock());
        if ending.is_bad() {
            process.is_active = true;
            process.sample(None, time);
            if process.network.has_looked || process.takes_part() {
                self.read_fabric(pid, pid);
            }
        }
        if !self.ends_its_rank(pid, Some(ending)) {
            return waiter;
        }
        for pid in self.pids_of(number) {
            self.note(pid);
        }
        let reason = self.end_rank(number, Some(ending), time)?;
        self.send(number, reason, waiter);
        None
    }

    pub fn has_gone(&mut self, gone: Gone) -> Option<()> {
        let pid = gone.pid;
        self.take_last_events_of(pid);
        pintop_frames::memory::forget(pid);
        let process = self.processes.get_mut(&pid)?;
        let (number, told) = (process.rank, process.ending);
        let ending = gone.ending.or(told);
        let time = (process.ending_since.filter(|_| ending == told)).unwrap_or(gone.time);
        process.ending = ending;
        // A process that was killed could not wait while we read its view of the network.
        let has_no_verbs = !process.takes_part() && !process.stacks(&[]).is_empty();
        let is_killed = told.is_none() && ending != Some(Ending::Exit(0));
        if is_killed && (process.network.has_looked || has_no_verbs) {
            self.read_fabric(pid, self.own_pid());
        }
        let is_news = told.is_none() || ending != told;
        let ends_rank = self.ends_its_rank(pid, ending);
        let rank = self.ranks.get(&number)?;
        let (is_over, was_unsaved) = (rank.header.is_over(), rank.is_unsaved);
        self.retire(pid, time);
        if ends_rank && (is_news || !is_over) {
            let mut reason = self.end_rank(number, ending, time)?;
            if let Reason::End { open_stderr, .. } = &mut reason {
                *open_stderr = gone.open_stderr;
            }
            self.send(number, reason, None);
        } else if ends_rank {
            // The record was written while the command waited. Its user may be moving it by now.
            self.ranks.get_mut(&number)?.is_unsaved = was_unsaved;
        } else if is_news && ending.is_some_and(Ending::is_bad) {
            self.send(number, Reason::Death, None);
        }
        Some(())
    }

    /// Where the site traces every job, nothing says which process is the rank's command. It is the
    /// oldest that is still there, unless another crashes.
    fn ends_its_rank(&mut self, pid: Pid, ending: Option<Ending>) -> bool {
        let Some(process) = self.processes.get(&pid) else {
            return false;
        };
        let Some(rank) = self.ranks.get_mut(&process.rank) else {
            return false;
        };
        if !rank.is_under_run() && !rank.header.is_over() {
            let has_crashed = ending.is_some_and(|it| match it {
                Ending::Signal(_) => it.is_crash() || it == Ending::KILL,
                _ => it.is_bad() && process.failures.incidents().next().is_some(),
            });
            let others = self.processes.values();
            let others = others.filter(|it| it.rank == process.rank && it.ending.is_none());
            let successor = match ending {
                _ if has_crashed => Some(process),
                Some(Ending::Exit(0)) if rank.command == pid => {
                    others.min_by(|a, b| a.started.total_cmp(&b.started))
                }
                _ => None,
            };
            if let Some(successor) = successor.filter(|it| it.pid != rank.command) {
                rank.command = successor.pid;
                rank.header.command = successor.name().unwrap_or(&rank.header.command).into();
            }
        }
        rank.command == pid
    }

    /// `ending` is `None` if nobody saw it.
    fn end_rank(&mut self, number: usize, ending: Option<Ending>, time: f64) -> Option<Reason> {
        let rank = self.ranks.get_mut(&number)?;
        (rank.header.ending, rank.header.ended_unseen) = (ending, ending.is_none());
        rank.header.ended = Some(time);
        if ending.is_some_and(Ending::is_bad) {
            rank.oom_kills.note_death();
        }
        Some(Reason::End {
            is_last: self.ranks.values().all(|rank| rank.header.is_over()),
            open_stderr: None,
        })
    }

    /// Moves a process that has ended, or become another program, to its rank's list.
    pub fn retire(&mut self, pid: Pid, time: f64) -> Option<()> {
        let process = self.processes.get_mut(&pid)?;
        process.ended = Some(time);
        // Only the command is sure to attach, and again after each `exec`. It may have been killed
        // or refused by the kernel before it could.
        let is_command = self.ranks.get(&process.rank)?.command == pid;
        let has_run = process.ring.is_some() || !process.ending.is_some_and(Ending::is_bad);
        let was_silent = !process.is_attached() && !process.takes_part();
        process.is_unseen |= was_silent && is_command && has_run;
        let process = self.processes.get(&pid)?;
        let evidence = self.evidence(process, process.main_device(), None);
        let mut process = self.processes.remove(&pid)?;
        self.has_seen_rdma |= process.network.reached_a_peer();
        let rank = self.ranks.get_mut(&process.rank)?;
        process.timeline.end(&evidence, time - rank.header.started);
        process.retire();
        rank.ended.push(process);
        if rank.ended.len() > MOST_ENDED {
            rank.ended.remove(least_needed(&rank.ended, rank.command));
            rank.header.omitted_processes += 1;
        }
        rank.is_unsaved = true;
        Some(())
    }
}

/// The place of the process that a record can best do without. The command, the first failure and
/// the latest process always stay; after them other failures, and then large peaks.
fn least_needed(ended: &[Traced], command: Pid) -> usize {
    let failed_at = |process: &Traced| {
        let died = process.ending.filter(|it| it.is_bad()).and(process.ended);
        let calls = process.failures.incidents().map(|it| it.first);
        calls.chain(died).min_by(f64::total_cmp)
    };
    let places = || 0..ended.len() - 1;
    let first_of = |has_failed: fn(&Traced) -> bool| {
        let failed = places().filter(|place| has_failed(&ended[*place]));
        let times = failed.filter_map(|place| Some((place, failed_at(&ended[place])?)));
        times.min_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0)
    };
    let firsts = [
        first_of(|_| true),
        first_of(|it| it.failures.incidents().next().is_some()),
    ];
    let worth = |place: &usize| {
        let process = &ended[*place];
        (
            process.pid == command || firsts.contains(&Some(*place)),
            failed_at(process).is_some(),
            process.ledger.peak_objects.mr,
        )
    };
    places().min_by_key(worth).unwrap_or(0)
}
