//! Completes drafts of the record and writes them. Debug information and file systems can be slow
//! without bound, so nobody waits for this thread without a deadline.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{Receiver, Sender},
    },
};

use pintop_core::{
    evidence::{Errno, Evidence, Origin},
    stacks::{StackId, Version},
    units::Pid,
};
use pintop_node::{Root, libraries};
use pintop_record::Record;

use crate::symbols::Symbols;

pub struct Order {
    pub record: Record,
    /// Each process's binaries, which state the stacks' versions.
    pub files: BTreeMap<Pid, Vec<PathBuf>>,
    /// Gets the record as it was written, if somebody is waiting for it.
    pub reply: Option<Sender<Record>>,
}

pub struct Recorder {
    directory: PathBuf,
    symbols: Arc<Symbols>,
    versions: HashMap<(Pid, StackId), Option<Version>>,
    origins: HashMap<Pid, Option<Origin>>,
}

impl Recorder {
    pub fn new(directory: PathBuf, symbols: Arc<Symbols>) -> Self {
        Self {
            directory,
            symbols,
            versions: HashMap::new(),
            origins: HashMap::new(),
        }
    }

    pub fn work(mut self, orders: &Receiver<Order>, mut cannot_write: impl FnMut(io::Error)) {
        while let Ok(mut order) = orders.recv() {
            // Only the newest record is worth writing.
            let mut replies: Vec<_> = order.reply.take().into_iter().collect();
            for newer in orders.try_iter() {
                order = newer;
                replies.extend(order.reply.take());
            }
            let Order {
                mut record, files, ..
            } = order;
            let unknown = self
                .symbols
                .unknown(record.stacks_mut().map(|stack| &*stack));
            if !replies.is_empty() && !unknown.is_empty() {
                // Naming can outlast the job, so the facts go to disk first.
                let mut unnamed = record.clone();
                unnamed
                    .stacks_mut()
                    .for_each(|stack| self.symbols.name(stack));
                let _ = unnamed.save(&self.directory);
            }
            record
                .incidents
                .iter_mut()
                .for_each(|incident| self.add_origin(&mut incident.evidence));
            self.symbols.learn(unknown);
            record
                .stacks_mut()
                .for_each(|stack| self.symbols.name(stack));
            let incidents = record
                .incidents
                .iter_mut()
                .map(|incident| &mut incident.evidence);
            for evidence in
                incidents.chain(record.processes.iter_mut().map(|process| &mut process.last))
            {
                self.add_versions(evidence, &files);
            }
            self.versions.retain(|(pid, _), _| files.contains_key(pid));
            self.origins.retain(|pid, _| files.contains_key(pid));
            record
                .save(&self.directory)
                .unwrap_or_else(&mut cannot_write);
            replies
                .into_iter()
                .for_each(|reply| _ = reply.send(record.clone()));
        }
    }

    fn add_versions(&mut self, evidence: &mut Evidence, files: &BTreeMap<Pid, Vec<PathBuf>>) {
        let Some((pid, files)) = evidence
            .process
            .pid
            .and_then(|pid| files.get_key_value(&pid))
        else {
            return;
        };
        for stack in &mut evidence.process.stacks {
            stack.version = *self
                .versions
                .entry((*pid, stack.id))
                .or_insert_with(|| libraries::version(stack.id, files));
        }
    }

    /// Who set a memlock limit that a call may have met. It is read once, while the process still
    /// waits.
    fn add_origin(&mut self, evidence: &mut Evidence) {
        let process = &mut evidence.process;
        let is_limited = process
            .memlock
            .is_some_and(|limit| limit.soft.finite().is_some());
        let may_be_met = evidence
            .failure
            .as_ref()
            .is_some_and(|failure| failure.gave(&[Errno::ENOMEM, Errno::EPERM]));
        if let Some(pid) = process.pid.filter(|_| is_limited && may_be_met) {
            process.memlock_origin = self
                .origins
                .entry(pid)
                .or_insert_with(|| Root::live().process(pid).memlock_origin())
                .clone();
        }
    }
}
