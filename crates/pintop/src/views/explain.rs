//! What a log comes to: on one screen, or with every error and all that was learnt of the job.

use pintop_core::{
    evidence::FirstFailure,
    finding::{Confidence, Diagnosis, Fact, Finding, Note, Remedy, Severity, Who},
    judge::log::{Conclusion, ErrorKind, Relation, Seen},
    log::Unread,
    mark::{Layer, Level},
    remedy::{Action, Step},
    text::printable,
    units::{count, counted},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    findings::{self, BOLD, Room, line},
    table::table,
};

/// The lines of a terminal.
const MOST_LINES: usize = 24;
const MOST_FINDINGS: usize = 3;
/// Kinds of error past this many are left to `--json`.
const MOST_ERRORS: usize = 30;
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

/// The quoted error, the verdict or the real candidates, and one next step. Of the findings, the
/// first `contenders` are worth showing.
pub fn short(answer: &Answer, contenders: usize) -> String {
    let all = usize::MAX;
    let rooms = [
        (MOST_FINDINGS, all, 2),
        (MOST_FINDINGS, 2, 1),
        (2, 1, 1),
        (1, 1, 1),
    ];
    let mut text = String::new();
    for (findings, rows, remedies) in rooms {
        let room = Room {
            findings: findings.min(contenders),
            rows,
            remedies,
        };
        text = within(answer, room);
        if text.lines().count() <= MOST_LINES {
            break;
        }
    }
    text
}

fn within(answer: &Answer, room: Room) -> String {
    let all = &answer.diagnosis.findings;
    let is_unknown = matches!(answer.verdict, Some(Conclusion::UnknownFailure(_)));
    // Beside a cause that is known, or after an unknown error, guesses only distract.
    let is_wanted = |it: &&Finding| {
        it.confidence > Confidence::Possible
            || answer.verdict.is_some() && !is_unknown && it.severity == all[0].severity
    };
    let shown = Vec::from_iter(all.iter().filter(is_wanted).take(room.findings));
    let mut blocks = Vec::new();
    for (index, finding) in shown.iter().enumerate() {
        let mut block = findings::headline(finding) + "\n";
        if index == 0 {
            let notes = finding.notes();
            let is_new = |(at, note): &(usize, &Note)| !notes[..*at].contains(note);
            block += &room.notes(
                notes
                    .iter()
                    .enumerate()
                    .filter(is_new)
                    .map(|(_, note)| note),
            );
            block += &room.ruled_out(&answer.diagnosis.ruled_out);
        } else {
            let is_new = |fact: &&Fact| shown[..index].iter().all(|it| !it.facts.contains(fact));
            let mut quotes = finding
                .facts
                .iter()
                .filter(|it| matches!(it, Fact::Quoted(_)));
            block += &findings::notes(&quotes.find(is_new).map(Fact::note));
        }
        let is_sure = index == 0 && finding.confidence > Confidence::Possible;
        blocks.push(block + &advice(finding, if is_sure { room.remedies } else { 0 }));
    }
    let decide = shown.first().and_then(|it| it.decide.as_ref());
    // Where the log shows nothing, the steps are all the answer.
    let steps = if answer.errors.is_empty() && all.is_empty() {
        usize::MAX
    } else {
        1
    };
    let steps = answer.next.iter().chain(decide).take(steps);
    let next = Vec::from_iter(steps.map(|step| Note::new("next", step.to_string())));
    let opening = quotes(answer, &shown) + &findings::notes(&next);
    match (&answer.verdict, blocks.first_mut()) {
        (None, Some(first)) => *first += &opening,
        (verdict, _) => blocks.insert(
            0,
            verdict.iter().map(headline).collect::<String>() + &opening,
        ),
    }
    let mut text = blocks.join("\n");
    if let Some(first) = answer.unread.first() {
        text += &line("not read", &first.why);
    }
    let more = [
        (all.len() - shown.len(), "more candidate"),
        (answer.errors.len().saturating_sub(1), "more message"),
        (answer.unread.len().saturating_sub(1), "more unread file"),
    ];
    let more = more.iter().filter(|(number, _)| *number > 0);
    let more = Vec::from_iter(more.map(|(number, what)| counted(*number as u64, what)));
    if !more.is_empty() {
        text += &line("more", &format!("-v shows {}", more.join(" and ")));
    }
    text
}

fn headline(verdict: &Conclusion) -> String {
    format!("{BOLD}{}{BOLD:#}\n", printable(&verdict.to_string()))
}

/// So many remedies for the user and as many for an admin; at least the best one.
fn advice(finding: &Finding, each: usize) -> String {
    let of = |who| {
        finding
            .remedies
            .iter()
            .filter(move |it| it.who == who)
            .take(each)
    };
    let mut chosen: Vec<Remedy> = of(Who::User).chain(of(Who::Admin)).cloned().collect();
    if chosen.is_empty() {
        chosen.extend(finding.remedies.first().cloned());
    }
    findings::remedies(&chosen)
}

/// The first error, unless a finding quotes it. Where no cause is known, also the next marked line
/// that pintop could not read.
fn quotes(answer: &Answer, shown: &[&Finding]) -> String {
    let best = shown.first();
    let is_quoted = |seen: &Seen| {
        let quote = Fact::Quoted(seen.first.to_string());
        best.is_some_and(|it| it.facts.contains(&quote))
    };
    // Wrappers such as PyTorch's exception add nothing to the line that they wrap.
    let is_unknown = |seen: &&Seen| matches!(seen.what, ErrorKind::Unknown(it) if it.level == Level::Error || it.layer == Some(Layer::Rdma));
    let has_a_quote = best.is_some_and(|it| {
        it.severity == Severity::Error && it.facts.iter().any(|it| matches!(it, Fact::Quoted(_)))
    });
    let first = (answer.errors.first())
        .filter(|it| !has_a_quote || it.bearing == Relation::Cause && is_unknown(it));
    let mut others = answer.errors.iter().skip(usize::from(first.is_some()));
    let second = others
        .find(|it| it.bearing == Relation::Other && (is_unknown(it) || it.known && !has_a_quote));
    let second = second.filter(|_| answer.verdict.is_some());
    let mut text = String::new();
    for seen in first.into_iter().chain(second).filter(|it| !is_quoted(it)) {
        let label = match seen.bearing {
            Relation::Unrelated => "warning",
            Relation::Cause if has_a_quote => "first",
            _ if has_a_quote || !text.is_empty() => "also",
            _ => "log",
        };
        text += &line(label, &seen.first.to_string());
        if label == "log" && !seen.whereabouts().is_empty() {
            text += &line("from", &seen.whereabouts());
        }
    }
    text
}

pub fn in_full(answer: &Answer) -> String {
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
            let mut block = headline(verdict);
            if !answer.diagnosis.has_error() || matches!(verdict, Conclusion::UnknownFailure(_)) {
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
    if !answer.errors.is_empty() {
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
            match seen.known {
                false => seen.first.text.clone(),
                true => seen.what.to_string(),
            },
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
