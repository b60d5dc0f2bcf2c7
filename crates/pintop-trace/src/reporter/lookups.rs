//! What a record needs that can be slow to find: the names of frames, the MPI, the stacks'
//! versions, and who set a memlock limit.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, Sender},
    },
};

use pintop_core::{
    Cause,
    evidence::{CallKind, Errno, Evidence, Failure, Frame, Origin},
    stacks::{StackId, Version},
    units::Pid,
};
use pintop_frames::symbols::Symbols;
use pintop_node::{Root, libraries};
use pintop_record::{Record, Series};

use super::request::Message;
use crate::threads::lock;

/// What is not known yet of one record.
pub struct Missing {
    pub rank: usize,
    pub number: u64,
    frames: Vec<Frame>,
    versions: Vec<(Pid, StackId, Vec<PathBuf>)>,
    mpis: Vec<(Pid, PathBuf)>,
    origins: Vec<Pid>,
}

pub struct Lookups {
    symbols: Arc<Symbols>,
    versions: Mutex<HashMap<(Pid, StackId), Option<Version>>>,
    mpis: Mutex<HashMap<Pid, Option<String>>>,
    origins: Mutex<HashMap<Pid, Option<Origin>>>,
}

impl Lookups {
    pub fn new(symbols: Arc<Symbols>) -> Self {
        Self {
            symbols,
            versions: Mutex::default(),
            mpis: Mutex::default(),
            origins: Mutex::default(),
        }
    }

    /// `None` if everything is known.
    pub fn missing(
        &self,
        rank: usize,
        number: u64,
        record: &mut Record,
        files: &BTreeMap<Pid, Vec<PathBuf>>,
    ) -> Option<Missing> {
        let frames = self
            .symbols
            .unknown(record.stacks_mut().map(|stack| &*stack));
        let (mut versions, mut origins) = (Vec::new(), Vec::new());
        let growing = nearing_memlock(record);
        for evidence in all_evidence(record) {
            let Some(pid) = evidence.process.pid else {
                continue;
            };
            for stack in &evidence.process.stacks {
                if !lock(&self.versions).contains_key(&(pid, stack.id)) {
                    versions.push((pid, stack.id, files.get(&pid).cloned().unwrap_or_default()));
                }
            }
            let wants_origin = may_have_met_memlock(evidence) || growing.contains(&pid);
            if wants_origin && !lock(&self.origins).contains_key(&pid) {
                origins.push(pid);
            }
        }
        let mpis: Vec<_> = (files.iter())
            .filter(|(pid, _)| !lock(&self.mpis).contains_key(pid))
            .filter_map(|(pid, files)| Some((*pid, libraries::mpi_file(files)?.clone())))
            .collect();
        let is_complete =
            frames.is_empty() && mpis.is_empty() && versions.is_empty() && origins.is_empty();
        (!is_complete).then_some(Missing {
            rank,
            number,
            frames,
            versions,
            mpis,
            origins,
        })
    }

    /// The record with all that is known by now.
    pub fn complete(&self, mut record: Record) -> Record {
        record
            .stacks_mut()
            .for_each(|stack| self.symbols.name(stack));
        let growing = nearing_memlock(&record);
        for evidence in all_evidence(&mut record) {
            evidence.failure.iter_mut().for_each(name_doorbell_call);
            let Some(pid) = evidence.process.pid else {
                continue;
            };
            evidence.process.mpi = lock(&self.mpis).get(&pid).cloned().flatten();
            for stack in &mut evidence.process.stacks {
                stack.version = lock(&self.versions)
                    .get(&(pid, stack.id))
                    .copied()
                    .flatten();
            }
            if may_have_met_memlock(evidence) || growing.contains(&pid) {
                evidence.process.memlock_origin = lock(&self.origins).get(&pid).cloned().flatten();
            }
        }
        record
    }

    /// The thread that looks things up.
    pub fn work(&self, orders: &Receiver<Missing>, results: &Sender<Message>) {
        // The ranks of a job run the same binaries, which are read once.
        let mut by_files: HashMap<(StackId, Vec<PathBuf>), Option<Version>> = HashMap::new();
        let mut mpi_in: HashMap<PathBuf, Option<String>> = HashMap::new();
        while let Ok(first) = orders.recv() {
            let batch: Vec<Missing> = std::iter::once(first).chain(orders.try_iter()).collect();
            // First, because it can be read only while the process waits.
            for pid in batch.iter().flat_map(|missing| &missing.origins) {
                if !lock(&self.origins).contains_key(pid) {
                    let origin = Root::live().process(*pid).memlock_origin();
                    lock(&self.origins).insert(*pid, origin);
                }
            }
            let frames = batch.iter().map(|missing| &missing.frames);
            self.symbols.learn(self.symbols.unknown(frames));
            for Missing {
                rank,
                number,
                versions,
                mpis,
                ..
            } in batch
            {
                for (pid, id, mut files) in versions {
                    files.sort();
                    let version = *(by_files.entry((id, files)))
                        .or_insert_with_key(|(id, files)| libraries::version(*id, files));
                    lock(&self.versions).insert((pid, id), version);
                }
                for (pid, file) in mpis {
                    let name = mpi_in
                        .entry(file)
                        .or_insert_with_key(|it| libraries::mpi_name(it));
                    lock(&self.mpis).insert(pid, name.clone());
                }
                let _ = results.send(Message::LookedUp { rank, number });
            }
        }
    }
}

fn all_evidence(record: &mut Record) -> impl Iterator<Item = &mut Evidence> {
    let of_incidents = record.incidents.iter_mut().map(|it| &mut it.evidence);
    of_incidents.chain(record.processes.iter_mut().map(|it| &mut it.last))
}

/// The processes that are warned of memlock. The warning must give the fix that the error will.
fn nearing_memlock(record: &Record) -> Vec<Pid> {
    let is_forecast = |it: &Series| it.cause == Cause::Memlock && it.warned.is_some();
    let processes = record.processes.iter();
    let warned = processes.filter(|it| it.timeline.iter().any(is_forecast));
    warned.filter_map(|it| it.last.process.pid).collect()
}

fn may_have_met_memlock(evidence: &Evidence) -> bool {
    let is_limited = (evidence.process.memlock).is_some_and(|limit| limit.soft.finite().is_some());
    let fits = |failure: &Failure| failure.gave(&[Errno::ENOMEM, Errno::EPERM]);
    is_limited && evidence.failure.as_ref().is_some_and(fits)
}

/// libmlx5 takes doorbell pages inside several calls, and only the stack says which one it was.
fn name_doorbell_call(failure: &mut Failure) {
    if failure.makes != CallKind::DoorbellPage {
        return;
    }
    let functions = failure
        .stack
        .iter()
        .filter_map(|frame| frame.function.as_deref());
    let is_public = |name: &&str| name.starts_with("ibv_") || name.starts_with("mlx5dv_");
    if let Some(name) = functions.rev().find(is_public) {
        failure.call = name.replace("ibv_cmd_", "ibv_");
    }
}
