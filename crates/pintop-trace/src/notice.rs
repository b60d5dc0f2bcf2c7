//! What the collector has to say on a job's stderr. The program that runs it chooses the words.

use std::path::PathBuf;

use pintop_core::{
    Cause,
    evidence::Evidence,
    finding::{Diagnosis, Finding, Severity, Subject},
    judge,
};
use pintop_record::Record;

pub enum Notice {
    /// A call has just failed, or the command has ended badly.
    Failed(Box<Evidence>, Diagnosis),
    /// The command ended well; `warned` if a diagnosis was printed for it.
    Finished {
        record: Box<Record>,
        warned: bool,
    },
    Forecast(Box<Finding>),
    /// What will keep a rank that is starting from the RDMA that it needs.
    Obstacle(Box<Finding>),
    /// The launch stands still.
    Stuck(Box<Finding>),
    /// A forecast no longer holds.
    Levelled {
        cause: Cause,
        subject: Subject,
    },
    /// Something that pintop did, or could not do.
    Remark(String),
    /// Another node of the launch has printed the same in full.
    AlsoHere {
        finding: Box<Finding>,
        first_host: String,
    },
}

impl Notice {
    /// What `--on-error` is run for.
    pub(crate) fn error(&self) -> Option<&Finding> {
        let findings = match self {
            Self::Failed(_, diagnosis) => &diagnosis.findings[..],
            Self::Stuck(finding) => std::slice::from_ref(&**finding),
            _ => &[],
        };
        findings.iter().find(|it| it.severity == Severity::Error)
    }

    /// That of its headline, if it is told with evidence and remedies.
    pub(crate) fn best_finding(&self) -> Option<Finding> {
        match self {
            Self::Failed(_, diagnosis) if diagnosis.has_error() => {
                diagnosis.findings.first().cloned()
            }
            Self::Forecast(finding) | Self::Obstacle(finding) | Self::Stuck(finding) => {
                Some(*finding.clone())
            }
            Self::Finished {
                record,
                warned: false,
            } => judge(record.history()).warnings().next().cloned(),
            _ => None,
        }
    }
}

/// Where `pintop report` finds the record.
#[derive(Clone, Debug)]
pub enum RecordLocation {
    Directory(PathBuf),
    /// In the site's spool, under this job id.
    Spool(String),
    /// It could not be written.
    Nowhere,
}
