//! The answer of `check` as one page. It is all markup, and has no script.

mod chart;
mod rails;

use anyhow::{Context, Result};
use askama::Template;
use pintop_core::{
    finding::{Severity, Who},
    judge::FleetDiagnosis,
    text::printable,
};

use super::markup;
use crate::{
    fleet::{AbsenceKind, Gathered},
    views::{self, findings::cost},
};

const STYLES: [&str; 2] = [include_str!("../style.css"), include_str!("style.css")];
/// With more troubled nodes than this, their names would hide the picture.
const MOST_NAMED: usize = 24;

#[derive(Template)]
#[template(path = "check/page.html")]
struct Page<'a> {
    verdict: String,
    tone: &'static str,
    overview: String,
    diagnosis: &'a FleetDiagnosis,
    cells: Vec<Cell<'a>>,
    names_them: bool,
    rails: Vec<rails::RailCharts>,
    version: &'static str,
}

struct Cell<'a> {
    host: &'a str,
    /// `None` for a node that is fit.
    trouble: Option<Trouble>,
}

struct Trouble {
    tone: &'static str,
    mark: &'static str,
    what: &'static str,
    /// The id of the element that tells more.
    anchor: String,
}

pub fn page(gathered: &Gathered, diagnosis: &FleetDiagnosis) -> Result<String> {
    let cells = cells(gathered, diagnosis);
    let troubled = cells.iter().filter(|it| it.trouble.is_some()).count();
    let overview = views::check::overview(gathered, diagnosis, false).join("\n");
    let page = Page {
        verdict: views::check::verdict(gathered, diagnosis),
        tone: match () {
            _ if diagnosis.has_error() || gathered.has_lost_a_node() => "error",
            _ if troubled > 0 || gathered.shortfall().is_some() => "warning",
            _ => "fine",
        },
        overview: anstream::adapter::strip_str(&overview).to_string(),
        diagnosis,
        cells,
        names_them: troubled <= MOST_NAMED,
        rails: rails::charts(gathered, diagnosis),
        version: env!("CARGO_PKG_VERSION"),
    };
    page.render().context("cannot draw the page")
}

/// In the order of their names, each with the first of its worst findings.
fn cells<'a>(gathered: &'a Gathered, diagnosis: &FleetDiagnosis) -> Vec<Cell<'a>> {
    let fit = gathered.snapshots.iter().map(|it| Cell {
        host: it.host(),
        trouble: None,
    });
    let mut cells: Vec<Cell> = fit.collect();
    for (index, it) in diagnosis.findings.iter().enumerate() {
        let (tone, mark) = match it.finding.severity {
            Severity::Error => ("error", "✕"),
            Severity::Warning => ("warning", "!"),
        };
        for &node in &it.nodes {
            if diagnosis.nodes[node].severity == Some(it.finding.severity) {
                cells[node].trouble.get_or_insert_with(|| Trouble {
                    tone,
                    mark,
                    what: it.finding.cause.id(),
                    anchor: format!("finding-{index}"),
                });
            }
        }
    }
    for absence in &gathered.absent {
        let (tone, what) = match absence.kind {
            // Its hosts are not each known to be absent.
            AbsenceKind::SomeOf => continue,
            AbsenceKind::NotChecked => ("warning", "not checked"),
            AbsenceKind::NoAnswer | AbsenceKind::Unfinished => ("error", "no answer"),
        };
        cells.extend(absence.hosts.iter().map(|host| Cell {
            host,
            trouble: Some(Trouble {
                tone,
                mark: "?",
                what,
                anchor: "overview".into(),
            }),
        }));
    }
    cells.sort_by_key(|it| it.host);
    cells
}
