//! A diagnosis as text, read like a compiler's error: the verdict, the numbers, what it is not, the
//! fix.

use anstyle::{AnsiColor, Style};
use pintop_core::{
    Cause,
    finding::{Confidence, Diagnosis, Finding, Note, Remedy, RuledOut, Severity, Takes, Who},
    text::printable,
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// Candidates past this many are only named.
const MOST_CANDIDATES: usize = 3;
/// A remedy's cost goes on a line of its own where one line would be longer.
const WIDTH: usize = 110;

pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    diagnosis_with(diagnosis, |_| true)
}

/// With only the remedies that are `wanted`.
pub fn diagnosis_with(diagnosis: &Diagnosis, wanted: impl Fn(&Remedy) -> bool) -> String {
    blocks(diagnosis, wanted, Room::AMPLE)
}

pub fn diagnosis_in(diagnosis: &Diagnosis, room: Room) -> String {
    blocks(diagnosis, |_| true, room)
}

/// How much of an answer is shown.
#[derive(Clone, Copy)]
pub struct Room {
    /// The findings that get more than their headline.
    pub findings: usize,
    /// The rows under one label.
    pub rows: usize,
    /// A finding's remedies for the user, and those for an admin.
    pub remedies: usize,
}

impl Room {
    pub const AMPLE: Self = Self {
        findings: usize::MAX,
        rows: usize::MAX,
        remedies: usize::MAX,
    };

    pub fn notes<'a>(self, all: impl IntoIterator<Item = &'a Note>) -> String {
        notes(first_of_each(all, |note| &note.label, self.rows))
    }

    pub fn ruled_out(self, all: &[RuledOut]) -> String {
        let whole = ruled_out(all);
        if whole.lines().count() <= self.rows {
            return whole;
        }
        let ids: Vec<&str> = all.iter().map(|it| it.cause.id()).collect();
        line("ruled out", &ids.join(", "))
    }
}

fn first_of_each<'a, T: 'a, K: PartialEq + 'a>(
    all: impl IntoIterator<Item = &'a T>,
    kind: fn(&T) -> &K,
    most: usize,
) -> Vec<&'a T> {
    let mut kept: Vec<&T> = Vec::new();
    for item in all {
        if kept.iter().filter(|it| kind(it) == kind(item)).count() < most {
            kept.push(item);
        }
    }
    kept
}

fn blocks(diagnosis: &Diagnosis, wanted: impl Fn(&Remedy) -> bool, room: Room) -> String {
    let mut headlines = String::new();
    let (mut blocks, mut others, mut candidates) = (Vec::new(), Vec::new(), 0);
    let mut said: Vec<Note> = Vec::new();
    for (index, finding) in diagnosis.findings.iter().enumerate() {
        let possible = finding.confidence == Confidence::Possible;
        candidates += usize::from(possible);
        if possible && candidates > MOST_CANDIDATES {
            others.push(finding.cause.id());
            continue;
        }
        let mut block = headline(finding) + "\n";
        if index >= room.findings {
            headlines += &block;
            continue;
        }
        let facts = finding.notes();
        block += &room.notes(facts.iter().filter(|note| !said.contains(note)));
        said.extend(facts);
        if index == 0 {
            block += &room.ruled_out(&diagnosis.ruled_out);
        }
        block += &finding
            .decide
            .iter()
            .map(|command| line("to decide", &command.to_string()))
            .collect::<String>();
        let offered = finding.remedies.iter().filter(|it| wanted(it));
        let offered = first_of_each(offered, |it| &it.who, room.remedies);
        let offered: Vec<Remedy> = offered.into_iter().cloned().collect();
        let is_for_an_admin = offered.first().is_some_and(|it| it.who == Who::Admin);
        if is_for_an_admin && !possible && finding.severity == Severity::Error {
            block += &line(
                "you can",
                "only ask an admin: pintop knows no setting of yours that would be enough",
            );
        }
        let shown = if possible && index > 0 { 1 } else { usize::MAX };
        block += &remedies(&offered[..offered.len().min(shown)]);
        blocks.push(block);
    }
    blocks.extend((!headlines.is_empty()).then_some(headlines));
    if !others.is_empty() {
        blocks.push(format!(
            "Less likely: {}. `pintop help CAUSE` describes each.\n",
            others.join(", ")
        ));
    }
    blocks.join("\n")
}

/// `error[max-mr]: mlx4_0 on node14 ran out of memory regions (confirmed)`
pub fn headline(finding: &Finding) -> String {
    headline_of(finding.cause, finding)
}

pub fn headline_of<Id>(cause: Cause, finding: &Finding<Id>) -> String {
    let (severity, confidence) = (finding.severity, finding.confidence);

    let colour = if severity == Severity::Error {
        AnsiColor::Red
    } else {
        AnsiColor::Yellow
    };
    let style = BOLD.fg_color(Some(colour.into()));
    format!(
        "{style}{severity}[{cause}]{style:#}{BOLD}: {}{BOLD:#} ({confidence})",
        printable(&finding.summary())
    )
}

/// The name of a limit whose use is shown, where nothing need have gone wrong.
pub fn limit_name(cause: Cause) -> &'static str {
    cause.rule().use_label.unwrap_or(cause.id())
}

/// One labelled line under a headline.
pub fn line(label: &str, text: &str) -> String {
    format!(
        "  {DIM}{:<10}{DIM:#} {}\n",
        printable(label),
        printable(text)
    )
}

/// A label that repeats is written once.
pub fn notes<'a>(notes: impl IntoIterator<Item = &'a Note>) -> String {
    let mut previous = "";
    let each = notes.into_iter().map(|note| {
        let repeated = std::mem::replace(&mut previous, &note.label) == note.label;
        line(if repeated { "" } else { &note.label }, &note.text)
    });
    each.collect()
}

pub fn ruled_out(ruled_out: &[RuledOut]) -> String {
    let each: Vec<String> = ruled_out
        .iter()
        .map(|out| format!("{} ({})", out.cause, out.reason))
        .collect();
    let lines = if each.join(", ").len() < WIDTH - 13 {
        vec![each.join(", ")]
    } else {
        each
    };
    notes(
        &lines
            .into_iter()
            .filter(|text| !text.is_empty())
            .map(|text| Note::new("ruled out", text))
            .collect::<Vec<_>>(),
    )
}

pub fn remedies(remedies: &[Remedy]) -> String {
    let mut lines = Vec::new();
    for remedy in remedies {
        let label = if remedy.who == Who::User {
            "you can"
        } else {
            "an admin"
        };
        let (action, cost) = (remedy.action.to_string(), cost(remedy));
        if 13 + action.len() + 4 + cost.len() <= WIDTH {
            lines.push(Note::new(label, format!("{action}  # {cost}")));
        } else {
            lines.extend([
                Note::new(label, action),
                Note::new(label, format!("  # {cost}")),
            ]);
        }
    }
    notes(&lines)
}

/// What a remedy costs, and what must happen before it has effect.
pub fn cost(remedy: &Remedy) -> String {
    let then = match remedy.takes {
        Takes::Rerun | Takes::Rebuild => "",
        Takes::DaemonRestart => "; takes a restart of the daemon",
        Takes::DriverReload => "; takes a driver reload or a reboot",
        Takes::Reboot => "; takes a reboot",
    };
    format!("{}{then}", remedy.cost)
}
