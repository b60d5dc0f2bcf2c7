//! A job's report as one page that needs nothing else. The verdict is plain markup, so it shows
//! where scripts are off; the files in `script/` draw the rest from what `data` writes.

pub mod check;
mod data;
mod markup;
mod software;
mod thin;

use anyhow::{Context, Result};
use askama::Template;
use pintop_core::{
    finding::{Diagnosis, Note, Who},
    judge::job::State,
    text::printable,
};
use pintop_record::job::{Detail, Summary};

use super::{
    findings::cost,
    report::{self, Answer},
};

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
    software: [Note; 4],
    settings: Vec<String>,
    data: String,
    version: &'static str,
}

pub fn page(answer: &Answer, detail: &Detail) -> Result<String> {
    let summary = &answer.summary;
    let page = Page {
        summary,
        started: report::date(summary.started),
        state: report::state_words(summary.diagnosis.state),
        extent: report::extent(summary),
        outcome: report::outcome(summary),
        diagnosis: report::diagnosis(summary),
        notes: [report::notes(answer), report::about_regions(summary)].concat(),
        software: software::rows(summary),
        settings: software::settings(summary),
        // Only `<` can end a script element, and JSON has it only inside strings.
        data: data::lines(summary, detail).replace('<', "\\u003c"),
        version: env!("CARGO_PKG_VERSION"),
    };
    page.render().context("cannot draw the page")
}
