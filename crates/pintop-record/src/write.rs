//! Writes records: JSON lines, the most important first.

use std::{io, mem, path::Path};

use pintop_core::evidence::{Incident, SchedulerAccount};
use serde::Serialize;

use crate::{
    destination::replace,
    frames::Numbering,
    line::{Line, NODE_VERSION, NodeHeader, Points},
    node::NodeRecord,
    rank::{FORMAT, Header, ProcessRecord, Record},
};

pub const EXTENSION: &str = "pintop";
/// That of a file beside a job's records, with what Slurm said as one of its steps ended.
pub const ACCOUNT_EXTENSION: &str = "slurm";

/// `name` tells it from those of the job's other nodes, steps and attempts.
pub fn save_account(account: &SchedulerAccount, directory: &Path, name: &str) -> io::Result<()> {
    let name = format!("{}.{ACCOUNT_EXTENSION}", crate::spool::job_name(name));
    replace(directory, &name, &serde_json::to_vec(account)?)
}

impl NodeRecord {
    /// No other collector has the same.
    pub fn file_name(&self) -> String {
        file_name(&self.host, self.collector.0, self.started)
    }

    pub fn to_bytes(&self) -> serde_json::Result<Vec<u8>> {
        let mut lines = Lines::default();
        let identity = self.ranks.first().map(|rank| &rank.header.identity);
        lines.push(&NodeHeader {
            attempt: identity.map_or(0, |it| it.attempt),
            array_task: identity.and_then(|it| it.array_task.clone()),
            format: FORMAT.into(),
            version: NODE_VERSION,
            pintop: env!("CARGO_PKG_VERSION").into(),
            host: self.host.clone(),
            collector: self.collector,
            started: self.started,
            updated: self.updated,
            ranks: self.ranks.len(),
            command: self.command().into(),
            digest: Some(self.digest()),
        })?;
        for rank in &self.ranks {
            lines.push(&Header {
                has_failed_calls: !rank.incidents.is_empty(),
                ..rank.header.clone()
            })?;
        }
        for (index, rank) in self.ranks.iter().enumerate() {
            for incident in &rank.incidents {
                lines.push_incident(Some(index), incident.clone())?;
            }
            if rank.look.is_some() {
                lines.push(&Line {
                    of: Some(index),
                    look: rank.look.clone(),
                    ..Line::default()
                })?;
            }
        }
        let mut charts = Lines::default();
        for (index, rank) in self.ranks.iter().enumerate() {
            for (place, mut process) in rank.processes.iter().cloned().enumerate() {
                let series = process.timeline.iter_mut();
                charts.push(&Line {
                    points: Some(Points {
                        process: place,
                        series: series.map(|it| mem::take(&mut it.points)).collect(),
                    }),
                    of: Some(index),
                    ..Line::default()
                })?;
                lines.push_process(Some(index), process)?;
            }
        }
        lines.bytes.append(&mut charts.bytes);
        lines.end()
    }

    pub fn save(&self, directory: &Path) -> io::Result<()> {
        replace(directory, &self.file_name(), &self.to_bytes()?)
    }
}

/// A rank by itself is written in the first format.
impl Record {
    /// No other parent, step or run has the same.
    pub fn file_name(&self) -> String {
        let header = &self.header;
        let name = file_name(&header.host, header.parent.0, header.started);
        match header.identity.rank {
            Some(rank) => format!("rank{rank}-{name}"),
            None => name,
        }
    }

    pub fn to_bytes(&self) -> serde_json::Result<Vec<u8>> {
        let mut lines = Lines::default();
        lines.push(&self.header)?;
        for incident in &self.incidents {
            lines.push_incident(None, incident.clone())?;
        }
        for process in &self.processes {
            lines.push_process(None, process.clone())?;
        }
        lines.end()
    }

    pub fn save(&self, directory: &Path) -> io::Result<()> {
        replace(directory, &self.file_name(), &self.to_bytes()?)
    }
}

fn file_name(host: &str, writer: u32, started: f64) -> String {
    // Readers take a name that begins with a dot for a draft.
    let host = host.trim_start_matches('.').replace('/', "_");
    format!("{host}-{writer}-{:.0}.{EXTENSION}", started * 1000.0)
}

#[derive(Default)]
struct Lines {
    bytes: Vec<u8>,
    numbering: Numbering,
}

impl Lines {
    fn push(&mut self, line: &impl Serialize) -> serde_json::Result<()> {
        serde_json::to_writer(&mut self.bytes, line)?;
        self.bytes.push(b'\n');
        Ok(())
    }

    fn push_incident(&mut self, of: Option<usize>, incident: Incident) -> serde_json::Result<()> {
        self.push_with_stacks(Line {
            of,
            incident: Some(incident),
            ..Line::default()
        })
    }

    fn push_process(&mut self, of: Option<usize>, it: ProcessRecord) -> serde_json::Result<()> {
        self.push_with_stacks(Line {
            of,
            process: Some(it),
            ..Line::default()
        })
    }

    fn push_with_stacks(&mut self, mut line: Line) -> serde_json::Result<()> {
        let numbered = self.numbering.take(line.stacks_mut());
        (line.frames, line.stacks) = (numbered.new_frames, numbered.stacks);
        self.push(&line)
    }

    fn end(mut self) -> serde_json::Result<Vec<u8>> {
        self.push(&Line {
            end: Some(true),
            ..Line::default()
        })?;
        Ok(self.bytes)
    }
}
