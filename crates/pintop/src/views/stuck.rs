//! What `stuck` has to say.

use std::collections::HashSet;

use pintop_core::{
    evidence::{NodeLook, RankState},
    finding::{Diagnosis, Note},
    judge::HangDiagnosis,
    text::{host_list, printable},
    units::{counted, duration},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::findings::{self, BOLD};
use crate::fleet::Absence;

const MOST_HOST_RANGES: usize = 6;
/// Further launches get only their headlines.
const MOST_IN_FULL: usize = 2;

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    /// The launch that looks worst.
    #[serde(flatten)]
    pub first: LaunchAnswer,
    pub other_launches: Vec<LaunchAnswer>,
    /// The nodes that did not answer.
    pub absent: Vec<Absence>,
}

#[derive(Serialize, JsonSchema)]
pub struct LaunchAnswer {
    pub command: String,
    pub job: Option<String>,
    /// How long it was looked at.
    pub seconds: f64,
    /// How many nodes answered for it.
    pub nodes: usize,
    #[serde(flatten)]
    pub diagnosis: HangDiagnosis,
    /// What would allow a look at the ranks that could not be read.
    pub to_allow_a_look: Option<String>,
}

impl LaunchAnswer {
    pub fn new(nodes: &[NodeLook], diagnosis: HangDiagnosis) -> Self {
        let first = nodes.first();
        Self {
            command: first.map(|it| it.command.clone()).unwrap_or_default(),
            job: first.and_then(|it| it.job.clone()),
            seconds: nodes
                .iter()
                .map(|it| it.seconds)
                .reduce(f64::min)
                .unwrap_or(0.0),
            nodes: HashSet::<&String>::from_iter(nodes.iter().map(|it| &it.host)).len(),
            diagnosis,
            to_allow_a_look: nodes.iter().find_map(|it| it.remedy.clone()),
        }
    }

    /// Where there is no finding.
    fn headline(&self) -> String {
        let states = || self.diagnosis.groups.iter().map(|it| it.state);
        let seen = || states().filter(|it| *it != RankState::Unseen);
        let (has, time) = (
            |state| states().any(|it| it == state),
            duration(self.seconds),
        );
        match () {
            () if seen().all(|it| it == RankState::Missing) => "the job has ended".into(),
            () if seen().all(|it| it == RankState::Unknown) => {
                "cannot tell where the ranks are".into()
            }
            () if self.seconds == 0.0 => {
                "where the ranks are; one look cannot tell whether they move".into()
            }
            () if seen().all(|it| it == RankState::Stopped) => "the ranks are stopped".into(),
            () if has(RankState::Moving) || self.diagnosis.has_traffic => {
                format!("no hang seen in {time}: ranks keep communicating")
            }
            () if has(RankState::Waiting) || has(RankState::Unknown) => {
                format!("no hang seen in {time}, but that does not rule one out")
            }
            () => format!("no hang seen in {time}: no rank waits for another"),
        }
    }

    fn text(&self) -> String {
        let HangDiagnosis {
            findings,
            groups,
            notes,
            ..
        } = &self.diagnosis;
        let verdict = match findings.is_empty() {
            true => format!(
                "{BOLD}{}{BOLD:#}\n{}",
                printable(&self.headline()),
                findings::notes(notes)
            ),
            false => findings::diagnosis(&Diagnosis::of(findings.clone())),
        };
        let seen = groups.iter().filter(|it| it.example.is_some());
        let (ranks, nodes) = (
            counted(seen.map(|it| it.count()).sum(), "rank"),
            counted(self.nodes as u64, "node"),
        );
        let job = self
            .job
            .as_ref()
            .map(|it| format!(", job {it}"))
            .unwrap_or_default();
        let extent = format!(
            "{}{job}: {ranks} on {nodes}, for {}",
            self.command,
            duration(self.seconds)
        );
        let mut rest = Vec::from_iter(
            self.to_allow_a_look
                .iter()
                .map(|it| Note::new("you can", it)),
        );
        rest.push(Note::new("looked at", extent));
        verdict + &findings::notes(&rest)
    }
}

pub fn answer(answer: &Answer) -> String {
    let launches = [&answer.first].into_iter().chain(&answer.other_launches);
    let block = |(index, it): (usize, &LaunchAnswer)| match it.diagnosis.findings.first() {
        _ if index < MOST_IN_FULL => format!("{}{}", if index == 0 { "" } else { "\n" }, it.text()),
        Some(finding) => format!(
            "{}: {}\n",
            printable(&it.command),
            findings::headline(finding)
        ),
        None => format!(
            "{}\n",
            printable(&format!("{}: {}", it.command, it.headline()))
        ),
    };
    let silent = |it: &Absence| {
        let hosts = host_list(it.hosts.iter().map(String::as_str), MOST_HOST_RANGES);
        let parts = [Some(hosts).filter(|it| !it.is_empty()), it.detail.clone()];
        Note::new(
            "no answer",
            Vec::from_iter(parts.into_iter().flatten()).join(": "),
        )
    };
    launches.enumerate().map(block).collect::<String>()
        + &findings::notes(&Vec::from_iter(answer.absent.iter().map(silent)))
}
