//! What a log comes to: the verdict, then the errors by their bearing, then what else was learnt.

use pintop_core::{finding::Note, text::printable, units::count};
use pintop_logs::Bearing;

use super::{
    findings::{self, BOLD},
    table::table,
};
use crate::commands::explain::Answer;

/// Kinds of error past this many are left to `--json`.
const MOST_ERRORS: usize = 12;

pub fn answer(answer: &Answer) -> String {
    let mut blocks = Vec::new();
    if let Some(verdict) = &answer.verdict {
        let mut block = format!("{BOLD}{}{BOLD:#}\n", printable(verdict));
        if answer.diagnosis.findings.is_empty() {
            let first = answer
                .errors
                .first()
                .filter(|seen| seen.bearing != Bearing::Unrelated);
            block.extend(first.map(|seen| findings::line("log", &seen.first.to_string())));
            block += &findings::ruled_out(&answer.diagnosis.ruled_out);
        }
        block += &findings::notes(
            &answer
                .next
                .iter()
                .map(|command| Note::new("next", command))
                .collect::<Vec<_>>(),
        );
        blocks.push(block);
    }
    blocks.push(findings::diagnosis(&answer.diagnosis));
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

fn errors(answer: &Answer) -> String {
    let rows = answer.errors.iter().take(MOST_ERRORS).map(|seen| {
        let bearing = match seen.bearing {
            Bearing::Cause => "first",
            Bearing::Other => "also",
            Bearing::FollowOn => "follows",
            Bearing::Unrelated => "unrelated",
        };
        let file = seen.first.file.rsplit('/').next().unwrap_or_default();
        vec![
            format!("{bearing:<9}"),
            count(seen.count),
            seen.what.clone(),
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
