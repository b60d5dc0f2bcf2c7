//! A job's report as one page that needs nothing else. The verdict is plain markup, so it shows
//! where scripts are off; the files in `script/` draw the rest from what `data` writes.

mod data;
mod thin;

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use askama::Template;
use pintop_core::{
    finding::{Diagnosis, Note, Who},
    text::printable,
};
use pintop_record::job::{Detail, State, Summary};

use super::{findings::cost, report};
use crate::commands::report::Answer;

const STYLE: &str = include_str!("style.css");
/// They share one scope.
const SCRIPTS: [&str; 9] = [
    include_str!("script/dom.js"),
    include_str!("script/units.js"),
    include_str!("script/job.js"),
    include_str!("script/timeline.js"),
    include_str!("script/limits.js"),
    include_str!("script/heatmap.js"),
    include_str!("script/flame.js"),
    include_str!("script/tables.js"),
    include_str!("script/main.js"),
];

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    summary: &'a Summary,
    started: Option<String>,
    state: &'static str,
    extent: String,
    outcome: Option<String>,
    diagnosis: Diagnosis,
    notes: Vec<Note>,
    data: String,
    version: &'static str,
}

pub fn page(answer: &Answer, detail: &Detail) -> Result<String> {
    let summary = &answer.summary;
    let page = Page {
        summary,
        started: date(summary.started),
        state: match summary.state {
            State::Finished => "finished",
            State::Failed => "failed",
            State::Open => "no exit on record",
            State::EndedFromOutside => "ended from outside",
        },
        extent: report::extent(summary),
        outcome: report::outcome(summary),
        diagnosis: report::diagnosis(summary),
        notes: report::notes(answer),
        // Only `<` can end a script element, and JSON has it only inside strings.
        data: data::lines(summary, detail).replace('<', "\\u003c"),
        version: env!("CARGO_PKG_VERSION"),
    };
    page.render().context("cannot draw the page")
}

/// `None` unless it lies in the years that RFC 3339 can write.
fn date(seconds: f64) -> Option<String> {
    let since = (0.0..253_402_300_800.0)
        .contains(&seconds)
        .then(|| Duration::from_secs_f64(seconds))?;
    Some(
        humantime::format_rfc3339_seconds(UNIX_EPOCH + since)
            .to_string()
            .replace('T', " ")
            .replace('Z', " UTC"),
    )
}
