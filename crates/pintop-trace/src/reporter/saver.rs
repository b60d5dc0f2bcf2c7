//! The thread that writes the node's record.
//!
//! A file is always replaced whole. Two things keep the bytes written in proportion to the job: saves
//! that nobody waits for are gathered, and a file takes no new ranks once many or all of its own
//! are over.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::PathBuf,
    sync::mpsc::{Receiver, RecvTimeoutError, Sender},
    time::{Duration, Instant},
};

use pintop_core::units::Pid;
use pintop_record::{NodeRecord, Record, Spool, own_directory};

use super::request::Message;
use crate::clock::wall_clock;

const MOST_ENDED_RANKS: usize = 32;
/// Saves that nobody waits for lie this far apart, or further if writing would take a tenth of the
/// time.
const LEAST_PAUSE: Duration = Duration::from_millis(250);

pub enum Order {
    Save {
        number: u64,
        rank: usize,
        record: Box<Record>,
    },
    /// Somebody waits for the saves so far.
    Hurry,
    /// The rank's record will not change again.
    Close { rank: usize },
}

pub struct Saver {
    /// That of `--out`.
    pub directory: Option<PathBuf>,
    /// The job's id, if the site's spool gets the record.
    pub spooled_as: Option<String>,
}

struct File {
    node: NodeRecord,
    /// The place in `node` of each rank that may still change.
    places: BTreeMap<usize, usize>,
    is_unsaved: bool,
}

/// The last one takes new ranks.
#[derive(Default)]
struct Files(Vec<File>);

impl Saver {
    pub fn work(self, orders: &Receiver<Order>, results: &Sender<Message>) {
        let (mut files, mut directory) = (Files::default(), None);
        let (mut latest, mut saved, mut due) = (0, 0, Instant::now());
        loop {
            let pause = match latest > saved {
                true => due.saturating_duration_since(Instant::now()),
                false => Duration::from_secs(3600),
            };
            let first = match orders.recv_timeout(pause) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let mut closed = BTreeSet::new();
            for order in first.into_iter().chain(orders.try_iter()) {
                match order {
                    Order::Save {
                        number,
                        rank,
                        record,
                    } => {
                        latest = number;
                        files.put(rank, *record);
                    }
                    Order::Hurry => due = Instant::now(),
                    Order::Close { rank } => _ = closed.insert(rank),
                }
            }
            let began = Instant::now();
            if latest > saved && began >= due {
                let result = self.write(&mut files, &mut directory);
                (saved, due) = (latest, began + LEAST_PAUSE.max(began.elapsed() * 10));
                let result = result.map(|()| directory.clone());
                let _ = results.send(Message::Saved {
                    number: saved,
                    result,
                });
            }
            files.close(&closed);
        }
    }

    /// `directory` is where `--out` has led, once that is known.
    fn write(&self, files: &mut Files, directory: &mut Option<PathBuf>) -> io::Result<()> {
        let mut result = Ok(());
        for file in files.0.iter_mut().filter(|file| file.is_unsaved) {
            (file.node.updated, file.is_unsaved) = (wall_clock(), false);
            let in_directory = self.directory.as_ref().map(|wanted| {
                let known = directory.take().filter(|it| it.is_dir());
                let own = known.map_or_else(|| own_directory(wanted), Ok)?;
                file.node.save(directory.insert(own))
            });
            let in_spool = self.spooled_as.as_ref().map(|job| {
                let spool = Spool::from_environment();
                file.node.save(&spool.job_directory(job)?)
            });
            result = result.and(in_directory.or(in_spool).unwrap_or(Ok(())));
        }
        result
    }
}

impl Files {
    fn put(&mut self, rank: usize, record: Record) {
        let its = self.0.iter().position(|it| it.places.contains_key(&rank));
        let has_room = |file: &File| {
            let ended = file.node.ranks.iter().filter(|it| it.header.is_over());
            ended.count() < MOST_ENDED_RANKS.min(file.node.ranks.len())
        };
        if its.is_none() && !self.0.last().is_some_and(has_room) {
            // The start, to the millisecond, is part of a file's name.
            let earliest = self.0.last().map_or(0.0, |last| last.node.started + 0.002);
            let node = NodeRecord {
                host: record.header.host.clone(),
                collector: Pid(std::process::id()),
                started: wall_clock().max(earliest),
                ..NodeRecord::default()
            };
            self.0.push(File {
                node,
                places: BTreeMap::new(),
                is_unsaved: true,
            });
        }
        let index = its.unwrap_or(self.0.len() - 1);
        let file = &mut self.0[index];
        match *file.places.entry(rank).or_insert(file.node.ranks.len()) {
            place if place < file.node.ranks.len() => file.node.ranks[place] = record,
            _ => file.node.ranks.push(record),
        }
        file.is_unsaved = true;
    }

    /// Forgets the files that are written and will not change again.
    fn close(&mut self, ranks: &BTreeSet<usize>) {
        let mut left = self.0.len();
        self.0.retain_mut(|file| {
            left -= 1;
            file.places.retain(|rank, _| !ranks.contains(rank));
            left == 0 || file.is_unsaved || !file.places.is_empty()
        });
    }
}
