//! Makes records, and asks pintop about them.

use std::{path::Path, process::Command};

use pintop_core::{
    Cause,
    evidence::{CallKind, Ending, Errno, Failure, Incident, PortUse, Traffic},
    units::Pid,
};
use pintop_record::{NodeRecord, Record, Spool};
use serde_json::Value;
use tempfile::TempDir;

const FAILED: &str = include_str!("../released/record-1.pintop");
/// 2026-03-01, 00:00 UTC.
pub const START: f64 = 1_772_323_200.0;

pub struct Rank(pub Record);

impl Rank {
    /// It ran for a minute, and was refused a region by its rdma cgroup as it ended.
    pub fn out_of_cgroup(rank: u32, host: &str) -> Self {
        let mut record = Record::parse(FAILED).unwrap();
        let (header, pid) = (&mut record.header, Some(Pid(1000 + rank)));
        (header.host, header.parent) = (host.into(), Pid(0));
        (header.identity.rank, header.identity.ranks) = (Some(rank), None);
        (header.started, header.updated) = (START, START + 60.0);
        record.processes[0].ended = None;
        let incident = &mut record.incidents[0];
        (incident.first, incident.last) = (START + 60.0, START + 60.0);
        let failure = incident.evidence.failure.as_mut().unwrap();
        (failure.host, failure.rank, failure.pid) = (Some(host.into()), Some(rank), pid);
        (failure.time, failure.after) = (Some(START + 60.0), Some(60.0));
        for evidence in [&mut incident.evidence, &mut record.processes[0].last] {
            evidence.node.host = Some(host.into());
            (evidence.process.rank, evidence.process.pid) = (Some(rank), pid);
        }
        Self(record)
    }

    /// It used RDMA, stayed far from every limit, and ended so after that many seconds.
    pub fn ended(rank: u32, host: &str, ending: Ending, after: f64) -> Self {
        let Self(mut record) = Self::out_of_cgroup(rank, host);
        (record.header.ending, record.header.updated) = (Some(ending), START + after);
        record.incidents.clear();
        let process = &mut record.processes[0];
        process.last.process.rdma_cgroups = Some(Vec::new());
        process.timeline.retain(|it| it.cause != Cause::RdmaCgroup);
        process.last.process.traffic = Some(Traffic {
            looked_for_devices: true,
            connected: vec![PortUse {
                only_to_itself: false,
                device: "rxe0".into(),
                port: 1,
                connections: 2,
            }],
            ..Traffic::default()
        });
        Self(record)
    }

    pub fn finished(rank: u32, host: &str) -> Self {
        Self::ended(rank, host, Ending::Exit(0), 60.0)
    }

    /// Its cgroup was once this full.
    pub fn peaking_at(mut self, objects: u64) -> Self {
        let real = Record::parse(FAILED).unwrap().processes.remove(0).timeline;
        let mut series = real
            .into_iter()
            .rfind(|it| it.cause == Cause::RdmaCgroup)
            .unwrap();
        series.peak.gauge.used.as_mut().unwrap().value = objects;
        self.0.processes[0].timeline.push(series);
        self
    }

    pub fn unable_to_connect(mut self, after: f64) -> Self {
        let mut evidence = self.0.processes[0].last.clone();
        evidence.failure = Some(Failure {
            call: "ibv_modify_qp".into(),
            makes: CallKind::Connection,
            errno: Some(Errno::ETIMEDOUT),
            host: evidence.node.host.clone(),
            rank: evidence.process.rank,
            time: Some(START + after),
            ..Failure::default()
        });
        self.0.incidents.push(Incident {
            first: START + after,
            last: START + after,
            carried_on: false,
            evidence,
        });
        self
    }

    pub fn in_step(mut self, step: u32, command: &str) -> Self {
        let header = &mut self.0.header;
        header.identity.launch = Some(format!("step {step}"));
        header.command = command.into();
        self.later_by(f64::from(step) * 100.0)
    }

    pub fn later_by(mut self, seconds: f64) -> Self {
        self.0.header.started += seconds;
        self.0.header.updated += seconds;
        for incident in &mut self.0.incidents {
            incident.first += seconds;
            incident.last += seconds;
        }
        self
    }
}

/// A spool, which is also the working directory.
pub struct Site(TempDir);

pub struct Said {
    pub status: i32,
    /// Standard output, and then standard error.
    pub text: String,
}

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the job `1`.
    pub fn of(ranks: impl IntoIterator<Item = Rank>) -> Self {
        let site = Self::new();
        site.add("1", ranks);
        site
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn job(&self, id: &str) -> std::path::PathBuf {
        Spool::at(self.path()).job_directory(id).unwrap()
    }

    pub fn add(&self, job: &str, ranks: impl IntoIterator<Item = Rank>) {
        let mut ranks: Vec<Record> = ranks.into_iter().map(|rank| rank.0).collect();
        ranks.sort_by(|a, b| a.header.host.cmp(&b.header.host));
        for ranks in ranks.chunk_by(|a, b| a.header.host == b.header.host) {
            let node = NodeRecord {
                host: ranks[0].header.host.clone(),
                collector: Pid(9),
                started: ranks[0].header.started,
                updated: ranks.iter().map(|it| it.header.updated).fold(0.0, f64::max),
                ranks: ranks.to_vec(),
            };
            node.save(&self.job(job)).unwrap();
        }
    }

    pub fn pintop(&self, arguments: &str) -> Said {
        let output = Command::new(env!("CARGO_BIN_EXE_pintop"))
            .args(shlex::split(arguments).unwrap())
            .env("PINTOP_SPOOL", self.path())
            // A test may put its own `sacct` there, and no test asks this machine's Slurm.
            .env("PATH", self.path())
            .current_dir(self.path())
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        println!("$ pintop {arguments}\n{text}");
        Said {
            status: output.status.code().unwrap(),
            text,
        }
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.pintop(&format!("{arguments} --json")).text).unwrap()
    }
}

/// That field of each object in a list, with spaces between.
pub fn each(list: &Value, field: &str) -> String {
    let all = list.as_array().unwrap().iter();
    let words: Vec<String> = all
        .map(|it| it[field].to_string().replace('"', ""))
        .collect();
    words.join(" ")
}
