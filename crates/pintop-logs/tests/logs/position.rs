//! A line means the same wherever it stands. The middle of a long log is read only where the filter
//! stops, so these tests compare the filter with the recogniser.

use std::collections::BTreeMap;

use crate::{false_alarms::healthy, read, samples};

/// The reader's chunks and their overlap.
const CHUNK: usize = 512 << 10;
const MARGIN: usize = 2 << 10;
/// More than the context that any message reads.
const GAP: usize = 4 * MARGIN;
/// The filter stops at a setting's text only so many times.
const TOGETHER: usize = 16;

/// Lines with no words, which are quick to read, of just this many bytes.
fn blank(bytes: usize) -> String {
    let lines = (">".repeat(899) + "\n").repeat(bytes / 900 + 1);
    lines[lines.len() - bytes..].to_owned()
}

/// Ordinary output, which keeps one text out of the next one's context as blank lines would not.
fn steps() -> String {
    "The step is done, and took its usual time.\n".repeat(32)
}

/// All that was read from a log, apart from where.
fn reading(log: &str) -> BTreeMap<String, u64> {
    let each = read(log).messages.into_iter().map(|it| {
        let (first, row) = (&it.first, it.message);
        let what = (
            &first.name,
            &first.value,
            it.errno,
            it.is_debugging,
            first.survived,
        );
        (
            format!("{} {:?} {what:?} {:?}", row.text, row.role, first.speaker),
            it.count,
        )
    });
    each.collect()
}

fn assert_same(long: &str, short: &str) {
    let (long, short) = (reading(long), reading(short));
    let differing = |a: &BTreeMap<String, u64>, b: &BTreeMap<String, u64>| {
        let each = a.iter().filter(|(key, count)| b.get(*key) != Some(count));
        Vec::from_iter(each.map(|it| format!("{it:?}")))
    };
    let (lost, gained) = (differing(&short, &long), differing(&long, &short));
    assert!(
        lost.is_empty() && gained.is_empty(),
        "lost {lost:#?}\ngained {gained:#?}"
    );
}

fn shuffled_examples(random: &mut fastrand::Rng) -> Vec<&'static str> {
    let mut all = Vec::from_iter(pintop_logs::messages().map(|row| row.example));
    random.shuffle(&mut all);
    all
}

/// The texts, far enough apart for each to be read by itself.
fn apart(texts: &[String], random: &mut fastrand::Rng) -> String {
    let with_a_gap = |text| format!("{text}\n{}{}", steps(), blank(GAP + random.usize(..4)));
    texts.iter().map(with_a_gap).collect()
}

fn assert_same_in_the_middle(texts: Vec<String>, random: &mut fastrand::Rng) {
    for texts in texts.chunks(TOGETHER) {
        let short = apart(texts, random);
        let long = blank(CHUNK + GAP) + &short + &blank(CHUNK - GAP - short.len());
        assert_same(&long, &short);
    }
}

#[test]
fn every_example_and_sample_means_the_same_in_the_middle_of_a_long_log() {
    let mut random = fastrand::Rng::with_seed(20);
    let mut texts = shuffled_examples(&mut random);
    texts.extend(samples().iter().map(|it| it.text).chain(healthy()));
    random.shuffle(&mut texts);
    assert_same_in_the_middle(texts.into_iter().map(String::from).collect(), &mut random);
}

#[test]
fn padding_colours_and_prefixes_change_nothing_there_either() {
    let mut random = fastrand::Rng::with_seed(21);
    let forms: [fn(&str) -> String; 5] = [
        |line| line.replace(' ', "   "),
        |line| line.replace(' ', "\t"),
        |line| format!("\x1b[31m{line}\x1b[0m\r"),
        |line| format!("[1,7]<stderr>:{line}"),
        |line| serde_json::json!({ "log": line }).to_string(),
    ];
    let dress = |text: &str| {
        let form = forms[random.usize(..forms.len())];
        text.lines().map(|line| form(line) + "\n").collect()
    };
    let texts = pintop_logs::messages().map(|row| row.example).map(dress);
    let mut texts = Vec::from_iter(texts);
    random.shuffle(&mut texts);
    assert_same_in_the_middle(texts, &mut random);
}

#[test]
fn every_example_means_the_same_at_either_end_and_across_the_border_of_a_chunk() {
    let mut random = fastrand::Rng::with_seed(22);
    for texts in shuffled_examples(&mut random).chunks(TOGETHER) {
        let (mut long, mut short) = (String::new(), String::new());
        for (index, text) in texts.iter().enumerate() {
            // A chunk's own part ends at the last line break before this place.
            let border = next_border(&long);
            if index > 0 {
                long += &blank(border - random.usize(..=text.len() + 1) - long.len());
                short += &blank(GAP);
            }
            let end = if index + 1 < texts.len() {
                format!("\n{}", steps())
            } else {
                String::new()
            };
            long += &format!("{text}{end}");
            short += &format!("{text}{end}");
        }
        assert_same(&long, &short);
    }
}

/// Where the reader will look for the end of a chunk next, if blank lines follow this log.
fn next_border(log: &str) -> usize {
    let whole = log.to_owned() + &blank(2 * CHUNK);
    let mut border = CHUNK - MARGIN;
    while border < log.len() + GAP {
        let end = whole[..border].rfind('\n').unwrap() + 1;
        border = end - MARGIN + CHUNK - MARGIN;
    }
    border
}

#[test]
fn an_error_counts_however_often_its_words_came_in_debugging_output() {
    let tried = "[cn2:700:0] ib_md.c:300 UCX  DEBUG ibv_reg_mr(length=4096) failed: Bad address\n";
    let before = (tried.to_owned() + &blank(4 * GAP)).repeat(60);
    let log = before + &tried.replace("DEBUG", "ERROR") + &blank(2 * CHUNK);
    assert_eq!(read(log).evidence.failure.unwrap().call, "ibv_reg_mr");
}

#[test]
fn a_flood_of_errors_is_counted_exactly_and_a_new_one_within_it_is_found() {
    let line = |step: usize, errno| {
        let (pid, address) = (7000 + step % 50, 0x7f00_0000 + step * 4096);
        format!(
            "[1700000000.{step:06}] [cn2:{pid}:0] ib_md.c:300 UCX  ERROR ibv_reg_mr(address={address:#x}) failed: errno {errno}\n"
        )
    };
    let log: String = (0..30_000)
        .map(|step| line(step, if step == 17_000 { 14 } else { 12 }))
        .collect();
    let failures = read(log)
        .messages
        .into_iter()
        .filter(|it| it.names_a_call());
    assert_eq!(
        Vec::from_iter(failures.map(|it| (
            it.count,
            it.speakers.len(),
            it.first.place.line,
            it.last.line
        ))),
        [(29_999, 50, 1, 30_000), (1, 1, 17_001, 17_001)]
    );
}
