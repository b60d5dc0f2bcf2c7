//! Logs as they really come.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use pintop_core::judge::log::{Explanation, Relation};
use pintop_logs::Given;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{explain, gist, sample, samples, samples_and_signs, with};

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn wrapped(text: &str, width: usize) -> String {
    each_line(text, |line| {
        let mut lines = vec![String::new()];
        for word in line.split_whitespace() {
            if lines
                .last()
                .is_some_and(|last| !last.is_empty() && last.len() + word.len() > width)
            {
                lines.push(String::new());
            }
            *lines.last_mut().unwrap() += &format!("{word} ");
        }
        lines
            .iter()
            .map(|line| line.trim_end())
            .collect::<Vec<_>>()
            .join("\n")
    })
}

fn quoted_printable(text: &str) -> String {
    let body = each_line(text, |line| {
        let mut encoded = String::new();
        for piece in line.chars().map(|c| {
            if c == '=' {
                "=3D".into()
            } else {
                c.to_string()
            }
        }) {
            if encoded.rsplit('\n').next().unwrap().len() + piece.len() > 75 {
                encoded += "=\n";
            }
            encoded += &piece;
        }
        encoded
    });
    format!("Content-Transfer-Encoding: quoted-printable\n\n{body}")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// All of an answer that does not depend on line numbers.
fn substance(account: &Explanation) -> String {
    let findings: Vec<_> = account
        .diagnosis
        .findings
        .iter()
        .map(|finding| (finding.cause, finding.confidence))
        .collect();
    let failure = account
        .evidence
        .failure
        .as_ref()
        .map(|f| (f.to_string(), &f.host, f.with_neighbours));
    let counts: Vec<_> = account
        .errors
        .iter()
        // The first part of a wrapped line may be listed by itself.
        .filter(|seen| {
            seen.bearing == Relation::Cause || seen.known && seen.bearing == Relation::FollowOn
        })
        .map(|seen| (seen.bearing, seen.count))
        .collect();
    format!(
        "{findings:?} {failure:?} {:?} {counts:?}",
        account.evidence.process.memlock
    )
}

#[test]
fn a_log_that_was_saved_mailed_or_pasted_gives_the_same_answer() {
    let quote = |text: &str| each_line(text, |line| format!("> > {line}"));
    let mut wrong = Vec::new();
    for sample in samples_and_signs() {
        let text = sample.text;
        let forms: [(&str, Vec<u8>); 14] = [
            ("CRLF", text.replace('\n', "\r\n").into()),
            ("colour", each_line(text, |line| format!("\x1b[1;31m{}\x1b[0m", line.replace("failed", "\x1b[01mfailed\x1b[m\x1b[K"))).into()),
            ("stray bytes", text.bytes().flat_map(|byte| if byte == b'l' { vec![0, 0xff, byte] } else { vec![byte] }).collect()),
            ("gzip", gzip(text.as_bytes())),
            ("UTF-16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("no-break spaces", text.replace(' ', "\u{a0}").into()),
            ("quoted", quote(text).into()),
            ("wrapped at 72", wrapped(text, 72).into()),
            ("wrapped at 45 and quoted", quote(&wrapped(text, 45)).into()),
            ("quoted-printable", quoted_printable(&quote(text)).into()),
            ("one line", text.replace('\n', " ").into()),
            ("quoted on one line", quote(text).replace('\n', " ").into()),
            ("timestamps", each_line(text, |line| format!("2024-03-05T10:00:00.123Z {line}")).into()),
            ("prose", format!("Hi all,\nmy job fails, and I cannot see why:\n\n{text}\n\nAny ideas? It is not out of memory.\n").into()),
        ];
        let clean = substance(&explain(text));
        for (name, form) in forms {
            let got = substance(&explain(form));
            if got != clean {
                wrong.push(format!("{name}: {}\n  {got}\n  {clean}", sample.heading));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_terminals_hard_breaks_are_joined() {
    let text = sample("UCX asks for more");
    let folded = each_line(text, |line| {
        line.as_bytes()
            .chunks(80)
            .map(|part| str::from_utf8(part).unwrap())
            .collect::<Vec<_>>()
            .join("\n")
    });
    assert_eq!(substance(&explain(folded)), substance(&explain(text)));
}

#[test]
fn a_launchers_prefix_gives_the_rank_and_changes_nothing_else() {
    let prefixes = [
        (" 12: ", Some(12)),
        ("[1,12]<stdout>:", Some(12)),
        ("Tue Mar  5 10:00:00 2024[1,12]<stderr>:", Some(12)),
        ("[prterun-cn1-77@1,12]<stderr>: ", Some(12)),
        ("[12] ", Some(12)),
        ("3: [default4]:[rank12]: ", Some(12)),
        ("cn9: [2024-03-05T10:00:00] [12] ", Some(12)),
        ("[default4]:", None),
    ];
    for (prefix, rank) in prefixes {
        for about in [
            "UCX asks for more",
            "EFAULT NCCL",
            "openib's block",
            "perftest",
        ] {
            let account = explain(each_line(sample(about), |line| format!("{prefix}{line}")));
            assert_eq!(
                gist(&account),
                gist(&explain(sample(about))),
                "{prefix}{about}"
            );
            assert_eq!(
                account.evidence.failure.unwrap().rank,
                rank,
                "{prefix}{about}"
            );
        }
    }
}

#[test]
fn a_message_that_begins_in_the_middle_of_another_ranks_line_is_found() {
    let log = format!(
        "[1,3]<stdout>:step 100 of 2[1,9]<stdout>:{}",
        sample("UCX asks for more")
    );
    let failure = explain(log).evidence.failure.unwrap();
    assert_eq!(
        (failure.rank, failure.host.as_deref()),
        (Some(9), Some("gpu17"))
    );
}

#[test]
fn a_long_log_whose_lines_have_a_terminals_width_is_not_taken_for_a_folded_paste() {
    let lines = format!("{0}\n{1}\n", "1".repeat(80), "x".repeat(80));
    let log = lines.repeat(28_000) + "ibv_reg_mr failed: Bad address\n";
    assert_eq!(explain(log).errors[0].first.line, 56_001);
}

#[test]
fn a_long_log_is_counted_exactly_and_quoted_by_line() {
    let (mut log, mut first_line) = (String::new(), 0);
    for step in 1..=14_000 {
        log += &format!(
            "step {step:8}  residual 1.0e-{step}  continuity error: none  {}\n",
            "=".repeat(step % 90)
        );
        // Sparse at first, then dense across the seam between two chunks.
        if step == 6000 || step == 6500 || (8600..9400).contains(&step) {
            first_line = if first_line == 0 {
                step + 1
            } else {
                first_line
            };
            log += &format!(
                "[1700000000.{step:06}] [cn{}:{}:0] ib_md.c:1 UCX ERROR ibv_reg_mr(length=4096) failed: Bad address\n",
                step % 4,
                step % 8 + 100
            );
        }
    }
    for (text, line) in [(log.replace('\n', " "), 1), (log, first_line)] {
        let seen = &explain(text).errors[0];
        assert_eq!(
            (seen.bearing, seen.count, seen.processes, seen.hosts.len()),
            (Relation::Cause, 802, 8, 4)
        );
        assert_eq!(seen.first.line, line as u64);
    }
}

/// Pieces of real messages, which reach far deeper into the reader than random bytes do.
fn piece() -> impl Strategy<Value = Vec<u8>> {
    let all = include_str!("samples.txt").as_bytes();
    let odd = [
        "\n",
        " ",
        "18446744073709551615",
        "99999999999999999999999",
        "0",
        "[",
        "]",
        ":",
        "=\n",
        "=3D",
        "\x1b[",
        "<std",
        "[[",
        "(",
    ];
    prop_oneof![
        4 => (0..all.len(), 0..300usize).prop_map(|(start, length)| all[start..all.len().min(start + length)].to_vec()),
        3 => prop::sample::select(odd.to_vec()).prop_map(|text| text.as_bytes().to_vec()),
        1 => prop::collection::vec(any::<u8>(), 0..12),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_panics_the_reader(pieces in prop::collection::vec(piece(), 0..24), size in prop::option::of(1..5000u64)) {
        let log = pieces.concat();
        let lines = log.iter().filter(|byte| **byte == b'\n').count() as u64 + 1;
        for seen in with(&Given { nodes: size, ppn: size, ..Given::default() }, &log).errors {
            prop_assert!((1..=lines).contains(&seen.first.line) && !seen.first.text.contains(char::is_control));
        }
    }

    #[test]
    fn no_number_panics_the_reader(which in 0..samples().len(), number in "0|1|4294967296|18446744073709551615|9{19,25}") {
        let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        let words = samples()[which].text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
        let log: String = words.map(|word| if is_number(&word[..word.len() - 1]) { format!("{number}{}", &word[word.len() - 1..]) } else { word.into() }).collect();
        let account = explain(log);
        prop_assert!(account.conclusion.is_some() || !account.diagnosis.findings.is_empty());
    }
}
