//! Lets one node speak for a whole launch. Nodes share only the records' directory, so the first to
//! make a file there has the turn. Whenever that cannot be told, this node speaks.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    sync::mpsc::{self, Receiver, TryRecvError},
    time::Duration,
};

use pintop_core::finding::Severity;
use pintop_record::{Header, Spool};
use serde::{Deserialize, Serialize};

use super::messages::RECENT;
use crate::{
    clock::wall_clock,
    notice::{Notice, RecordLocation},
    threads,
};

/// Launches without an id have the same names for their files, and take the next that is free.
const MOST_TURNS: usize = 1000;

/// What a turn's file holds.
#[derive(Serialize, Deserialize)]
struct Speaker {
    host: String,
    collector: u32,
    /// Seconds since 1970.
    time: f64,
}

#[derive(Default)]
pub struct Turns {
    /// The answer to a question that the file system has not returned from.
    overdue: Option<Receiver<Option<String>>>,
}

impl Turns {
    /// The host that has said the same already. It waits no longer than `max_wait` for the file
    /// system, and not at all while that hangs.
    pub fn taken_by(
        &mut self,
        notice: &Notice,
        header: &Header,
        place: &RecordLocation,
        max_wait: Duration,
    ) -> Option<String> {
        let is_hung = |it: &Receiver<_>| it.try_recv() == Err(TryRecvError::Empty);
        self.overdue = self.overdue.take().filter(is_hung);
        let name = file_name(notice, header).filter(|_| self.overdue.is_none())?;
        let us = Speaker {
            host: header.host.clone(),
            collector: std::process::id(),
            time: wall_clock(),
        };
        // What was said before this rank started may be of an earlier launch.
        let since = match notice {
            Notice::Failed(..) => header.started.max(us.time - RECENT.as_secs_f64()),
            _ => header.started,
        };
        let (place, (sender, answer)) = (place.clone(), mpsc::channel());
        let ask = move || {
            let directory = match place {
                RecordLocation::Directory(path) => path,
                RecordLocation::Spool(job) => Spool::from_environment().job_directory(&job).ok()?,
                RecordLocation::Nowhere => return None,
            };
            take(&directory, &name, &us, since).ok()?
        };
        threads::spawn("pintop-turn", move || _ = sender.send(ask())).ok()?;
        answer.recv_timeout(max_wait).unwrap_or_else(|_| {
            self.overdue = Some(answer);
            None
        })
    }
}

/// The same on all nodes of a launch for notices with one cause. `None` if there are no other nodes,
/// or the notice is short anyway. Readers of records pass over a name that begins with a dot.
fn file_name(notice: &Notice, header: &Header) -> Option<String> {
    let id = &header.identity;
    let has_other_nodes = match id.ranks {
        Some(ranks) => ranks > id.local_ranks.unwrap_or(1),
        None => id.job.is_some() || id.rank.is_some(),
    };
    let best = notice.best_finding().filter(|_| has_other_nodes)?;
    let is_an_error = best.severity == Severity::Error;
    let mut hasher = DefaultHasher::new();
    (&id.job, id.attempt, &id.launch, id.ranks, &header.command).hash(&mut hasher);
    (std::mem::discriminant(notice), is_an_error, best.confidence).hash(&mut hasher);
    Some(format!(".said-{}-{:x}", best.cause, hasher.finish()))
}

/// Takes the turn, unless another collector has since that time: then it gives that one's host.
fn take(directory: &Path, name: &str, us: &Speaker, since: f64) -> io::Result<Option<String>> {
    for number in 0..MOST_TURNS {
        let path = directory.join(format!("{name}-{number}"));
        match File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)
        {
            Ok(mut file) => {
                let written = file.write_all(&serde_json::to_vec(us)?);
                return written
                    .map(|()| None)
                    .inspect_err(|_| _ = fs::remove_file(&path));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        let file = File::open(&path)?;
        // Its maker may not have written it yet.
        let speaker = serde_json::from_reader(io::BufReader::new((&file).take(1024)));
        let speaker = speaker.unwrap_or(Speaker {
            host: "another node".into(),
            collector: 0,
            time: file.metadata()?.mtime() as f64 + 1.0,
        });
        let is_us = (&speaker.host, speaker.collector) == (&us.host, us.collector);
        if speaker.time >= since && !is_us {
            return Ok(Some(speaker.host));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_many_nodes_gets_the_turn_in_each_launch() {
        let directory = tempfile::tempdir().unwrap();
        for started in [1e10, 2e10] {
            let node = |collector| {
                let (host, time) = (format!("n{collector}"), started + 5.0);
                let us = Speaker {
                    host,
                    collector,
                    time,
                };
                take(directory.path(), ".said", &us, started).unwrap()
            };
            let mut answers: Vec<_> = (1..=256).map(node).collect();
            assert_eq!(answers.remove(0), None);
            assert_eq!(answers, vec![Some("n1".to_owned()); 255]);
        }
    }
}
