//! The thread that writes the node's record.

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::mpsc::{Receiver, Sender},
};

use pintop_core::units::Pid;
use pintop_record::{NodeRecord, Record, Spool};

use super::request::Message;
use crate::clock::wall_clock;

pub struct Save {
    pub number: u64,
    pub rank: usize,
    pub record: Record,
}

/// `spooled_as` is the job's id, if the site's spool gets the record.
pub fn work(
    directory: Option<PathBuf>,
    spooled_as: Option<String>,
    saves: &Receiver<Save>,
    results: &Sender<Message>,
) {
    let mut node = NodeRecord {
        collector: Pid(std::process::id()),
        started: wall_clock(),
        ..NodeRecord::default()
    };
    let mut places = BTreeMap::new();
    while let Ok(first) = saves.recv() {
        let mut number = 0;
        // One write serves all that have come meanwhile.
        for save in std::iter::once(first).chain(saves.try_iter()) {
            number = save.number;
            node.host.clone_from(&save.record.header.host);
            match *places.entry(save.rank).or_insert(node.ranks.len()) {
                place if place < node.ranks.len() => node.ranks[place] = save.record,
                _ => node.ranks.push(save.record),
            }
        }
        node.updated = wall_clock();
        let in_directory = directory.as_ref().map(|directory| node.save(directory));
        let in_spool = spooled_as.as_ref().map(|job| -> io::Result<()> {
            node.save(&Spool::from_environment().job_directory(job)?)
        });
        let result = in_directory.or(in_spool).unwrap_or(Ok(()));
        let _ = results.send(Message::Saved { number, result });
    }
}
