//! What a log comes to: the verdict, then the errors by their bearing, then what else was learnt.

use pintop_core::{
    evidence::FirstFailure,
    finding::{Diagnosis, Note},
    judge::log::{Conclusion, Relation, Seen},
    log::Unread,
    remedy::{Action, Step},
    text::printable,
    units::count,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    findings::{self, BOLD},
    table::table,
};

/// Kinds of error past this many are left to `--json`.
const MOST_ERRORS: usize = 12;
const MOST_UNREAD: usize = 5;

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    /// The answer in words, where no finding is an error that is likely or confirmed.
    #[schemars(with = "Option<String>")]
    pub verdict: Option<Conclusion>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub first_failure: Option<FirstFailure>,
    /// Every error that was recognised, the cause first.
    pub errors: Vec<Seen>,
    /// What was learnt about the job and its nodes, and from where.
    pub facts: Vec<Note>,
    /// Commands to run, where no finding has one.
    #[schemars(with = "Vec<String>")]
    pub next: Vec<Step>,
    /// The same as data.
    pub next_data: Vec<Action>,
    /// Input that was not read, or only in part.
    pub unread: Vec<Unread>,
}

pub fn answer(answer: &Answer) -> String {
    let steps = answer
        .next
        .iter()
        .map(|step| Note::new("next", step.to_string()));
    let next = findings::notes(&steps.collect::<Vec<_>>());
    let diagnosis = match answer.verdict {
        Some(Conclusion::SeveralCauses(_)) => rivals(&answer.diagnosis),
        _ => findings::diagnosis(&answer.diagnosis),
    };
    let mut blocks = match &answer.verdict {
        Some(verdict) => {
            let mut block = format!("{BOLD}{}{BOLD:#}\n", printable(&verdict.to_string()));
            if !answer.diagnosis.has_error() {
                let first = answer
                    .errors
                    .first()
                    .filter(|seen| seen.bearing != Relation::Unrelated);
                block.extend(first.map(|seen| findings::line("log", &seen.first.to_string())));
            }
            if answer.diagnosis.findings.is_empty() {
                block += &findings::ruled_out(&answer.diagnosis.ruled_out);
            }
            vec![block + &next, diagnosis]
        }
        None => vec![diagnosis + &next],
    };
    if !answer.unread.is_empty() {
        blocks.push(unread(answer));
    }
    if answer.errors.len() > 1 {
        blocks.push(errors(answer));
    }
    if !answer.facts.is_empty() {
        blocks.push(format!(
            "{BOLD}The job{BOLD:#}\n{}",
            findings::notes(&answer.facts)
        ));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// Causes that one command tells apart: the facts once, and each with only its first remedy.
fn rivals(diagnosis: &Diagnosis) -> String {
    let mut text = String::new();
    for (index, finding) in diagnosis.findings.iter().enumerate() {
        text += &(findings::headline(finding) + "\n");
        if index == 0 {
            text += &findings::notes(&finding.notes());
            text += &findings::ruled_out(&diagnosis.ruled_out);
        }
        text += &findings::remedies(&finding.remedies[..finding.remedies.len().min(1)]);
    }
    text
}

fn unread(answer: &Answer) -> String {
    let mut text = format!("{BOLD}Not read{BOLD:#}\n");
    for unread in answer.unread.iter().take(MOST_UNREAD) {
        text += &format!("  {}\n", printable(&unread.why));
    }
    if answer.unread.len() > MOST_UNREAD {
        let more = count((answer.unread.len() - MOST_UNREAD) as u64);
        text += &format!("  and {more} more, which --json lists\n");
    }
    text
}

fn errors(answer: &Answer) -> String {
    let rows = answer.errors.iter().take(MOST_ERRORS).map(|seen| {
        let bearing = match seen.bearing {
            Relation::Cause => "first",
            Relation::Other => "also",
            Relation::FollowOn => "follows",
            Relation::Unrelated => "unrelated",
        };
        let file = seen.first.file.rsplit('/').next().unwrap_or_default();
        vec![
            format!("{bearing:<9}"),
            count(seen.count),
            seen.what.to_string(),
            format!("{file}:{}", seen.first.line),
            seen.whereabouts(),
        ]
    });
    let mut text = format!(
        "{BOLD}Errors in the log{BOLD:#}\n{}",
        table(2, &["", ">", "", "", ""], rows)
    );
    if answer.errors.len() > MOST_ERRORS {
        text += &format!(
            "  and {} more kinds, which --json lists\n",
            answer.errors.len() - MOST_ERRORS
        );
    }
    text
}
