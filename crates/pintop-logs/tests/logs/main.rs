//! Logs to answers: what the samples mean, and that no form of a log changes its answer.

mod advice;
mod archives;
mod attribution;
mod examples;
mod false_alarms;
mod forms;
mod hangs;
mod marks;
mod position;
mod reasoning;
mod wrapping;

use pintop_core::{Cause, judge, judge::log::Explanation, log::Log, stacks::message::Role};
use pintop_logs::{Given, Logs};

struct Sample {
    heading: &'static str,
    text: &'static str,
}

fn samples() -> Vec<Sample> {
    let each = include_str!("samples.txt").split("\n=== ").skip(1);
    each.map(|sample| sample.split_once('\n').unwrap())
        .map(|(heading, text)| Sample { heading, text })
        .collect()
}

/// The samples, and the examples of the rows that point to a cause.
fn samples_and_signs() -> Vec<Sample> {
    let signs = pintop_logs::messages().filter(|row| matches!(row.role, Role::Sign(_)));
    let examples = signs.map(|row| Sample {
        heading: row.example,
        text: row.example,
    });
    samples().into_iter().chain(examples).collect()
}

fn sample(about: &str) -> &'static str {
    samples()
        .iter()
        .find(|sample| sample.heading.contains(about))
        .unwrap()
        .text
}

fn with(given: &Given, log: impl AsRef<[u8]>) -> Explanation {
    let mut logs = Logs::default();
    logs.read("log", log.as_ref());
    judge(&logs.finish(given))
}

fn read(log: impl AsRef<[u8]>) -> Log {
    let mut logs = Logs::default();
    logs.read("log", log.as_ref());
    logs.finish(&Given::default())
}

fn explain(log: impl AsRef<[u8]>) -> Explanation {
    with(&Given::default(), log)
}

/// In the form of a sample's heading.
fn gist(account: &Explanation) -> String {
    let best = account
        .diagnosis
        .findings
        .first()
        .map_or("none -".into(), |best| {
            format!("{} {}", best.cause, best.confidence)
        });
    let failure = account.evidence.failure.as_ref();
    let errno = failure
        .and_then(|failure| failure.errno)
        .map_or("-".into(), String::from);
    format!(
        "{best} {} {errno}",
        failure.map_or("-", |failure| &failure.call)
    )
}

#[test]
fn each_sample_gets_its_answer() {
    let answers = samples()
        .into_iter()
        .map(|sample| (gist(&explain(sample.text)), sample.heading));
    let wrong: Vec<_> = answers
        .filter(|(got, heading)| !heading.starts_with(got))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_cause_leads_the_answer_to_some_log() {
    let logs = samples_and_signs().into_iter();
    let leading: Vec<Cause> = logs
        .filter_map(|log| Some(explain(log.text).diagnosis.findings.first()?.cause))
        .collect();
    // No library logs these. They take looks at a running job, or readings of its nodes.
    let unlogged = [
        Cause::Deadlock,
        Cause::SlowLink,
        Cause::CpuBinding,
        Cause::PacketLoss,
    ];
    for cause in Cause::ALL.iter().filter(|it| !unlogged.contains(it)) {
        assert!(leading.contains(cause), "{cause}");
    }
}
