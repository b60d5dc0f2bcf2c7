//! However a log is wrapped, its verdict and its attribution stay.

use pintop_core::judge::log::Explanation;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use crate::{explain, false_alarms::healthy, samples_and_signs};

/// What loggers and collectors put before each line.
const PREFIXES: &[&str] = &[
    "2024-05-01 12:00:00,123 - runner - INFO - ",
    "2024-05-01 12:00:00,123 DEBUG ",
    "2024-05-01 12:00:00.123 | ERROR    | job.run:main:12 - ",
    "[2025-06-22T16:38:50Z ERROR app] ",
    "[2024-05-01 12:00:00,123] [INFO] [launch.py:101:main] ",
    "INFO 05-01 12:00:00 [engine.py:90] ",
    "WARNING:root:",
    "I0501 12:00:00.000001   71 relay.cc:20] ",
    "May  1 12:00:00 collector job[4410]: ",
    "2024-05-01T12:00:00.123456789Z stderr F ",
    "[pod/trainer-0/main] ",
    "trainer-1  | ",
    "(Trainer pid=90, ip=192.0.2.4) ",
    "[default0]:",
];

#[derive(Clone, Copy, Debug)]
enum Style {
    Plain,
    Colour,
    /// With this in place of the escape character.
    SpeltColour(&'static str),
    Markdown,
    Html,
}

#[derive(Clone, Copy, Debug)]
enum Container {
    Plain,
    Numbered,
    Quoted,
    Docker,
    Journal,
}

fn styled(line: &str, style: Style) -> String {
    let coloured = |escape| {
        let line = line.replace("failed", &format!("{escape}[1mfailed{escape}[22m"));
        format!("{escape}[1;31m{line}{escape}[0m")
    };
    match style {
        Style::Plain => line.into(),
        Style::Colour => coloured("\x1b"),
        Style::SpeltColour(escape) => coloured(escape),
        Style::Markdown => (line.chars())
            .flat_map(|it| {
                "_*[]()#"
                    .contains(it)
                    .then_some('\\')
                    .into_iter()
                    .chain([it])
            })
            .collect(),
        Style::Html => html_escape::encode_quoted_attribute(line).into(),
    }
}

fn contained(line: &str, number: usize, container: Container) -> String {
    match container {
        Container::Plain => line.into(),
        Container::Numbered => format!("{number:6}\t{line}"),
        Container::Quoted => format!("> {line}"),
        Container::Docker => json!({"log": format!("{line}\n"), "stream": "stderr"}).to_string(),
        Container::Journal if line.contains('\x1b') => {
            json!({"MESSAGE": line.as_bytes()}).to_string()
        }
        Container::Journal => {
            json!({"_HOSTNAME": "collector", "PRIORITY": "6", "MESSAGE": line}).to_string()
        }
    }
}

fn substance(answer: &Explanation) -> String {
    let findings = answer
        .diagnosis
        .findings
        .iter()
        .map(|it| (it.cause, it.confidence, it.severity, it.summary()));
    let errors = answer
        .errors
        .iter()
        .map(|it| (it.bearing, &it.what, it.count, it.whereabouts()));
    let (findings, errors) = (Vec::from_iter(findings), Vec::from_iter(errors));
    format!(
        "{:?} {findings:?} {errors:?} {:?}",
        answer.conclusion, answer.evidence.failure
    )
}

fn logs() -> Vec<&'static str> {
    samples_and_signs()
        .iter()
        .map(|sample| sample.text)
        .chain(healthy())
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn wrapping_changes_neither_verdict_nor_attribution(
        log in select(logs()),
        style in select(vec![Style::Plain, Style::Colour, Style::SpeltColour("\\u001b"), Style::SpeltColour("^["), Style::SpeltColour("#033"), Style::SpeltColour(""), Style::Markdown, Style::Html]),
        prefixes in prop::collection::vec(select(PREFIXES), 0..3),
        container in select(vec![Container::Plain, Container::Numbered, Container::Quoted, Container::Docker, Container::Journal]),
    ) {
        let wrap = |(line, number)| contained(&(prefixes.concat() + &styled(line, style)), number, container) + "\n";
        let wrapped: String = log.lines().zip(1..).map(wrap).collect();
        prop_assert_eq!(substance(&explain(&wrapped)), substance(&explain(log)), "{}", wrapped);
    }
}
