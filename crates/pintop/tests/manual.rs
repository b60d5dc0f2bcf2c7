//! The manual describes this build, and this build keeps what releases promised.
//! `UPDATE_EXPECT=1 cargo test --test manual` rewrites the generated pages.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use clap::{CommandFactory, Parser};
use expect_test::expect_file;
use pintop::{cli::Cli, commands, output::Versioned};
use pintop_record::{Header, Line, NodeHeader};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

fn checkout(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(checkout("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "ARCHITECTURE.md"].map(checkout));
    let pages = pages.filter(|page| page.extension().is_some_and(|end| end == "md"));
    pages
        .map(|page| (page.clone(), fs::read_to_string(page).unwrap()))
        .collect()
}

fn schemas() -> [(&'static str, Value); 12] {
    fn of<T: JsonSchema>() -> Value {
        SchemaSettings::default()
            .for_serialize()
            .into_generator()
            .into_root_schema_for::<T>()
            .into()
    }
    [
        ("report", of::<Versioned<commands::report::Answer>>()),
        ("explain", of::<Versioned<pintop::views::explain::Answer>>()),
        ("check", of::<Versioned<commands::check::Answer>>()),
        ("plan", of::<Versioned<commands::plan::Answer>>()),
        ("ps", of::<Versioned<commands::ps::answer::Answer>>()),
        ("maps", of::<Versioned<commands::maps::Answer>>()),
        ("stuck", of::<Versioned<commands::stuck::Answer>>()),
        ("snapshot", of::<pintop_core::evidence::Snapshot>()),
        ("jobs", of::<Versioned<commands::jobs::Answer>>()),
        ("record-node", of::<NodeHeader>()),
        ("record-header", of::<Header>()),
        ("record-line", of::<Line>()),
    ]
}

#[test]
fn the_generated_pages_are_fresh() {
    let limits = Command::new(env!("CARGO_BIN_EXE_pintop"))
        .args(["help", "limits"])
        .output()
        .unwrap();
    expect_file![checkout("docs/limits.md")].assert_eq(&String::from_utf8(limits.stdout).unwrap());
    for (name, schema) in schemas() {
        expect_file![checkout(&format!("docs/schemas/{name}.json"))]
            .assert_eq(&format!("{schema:#}\n"));
    }
}

#[test]
fn every_command_in_an_example_is_accepted() {
    let mut seen = 0;
    for (page, text) in pages() {
        let blocks = text
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'));
        let lines = blocks.flat_map(|(language, block)| {
            block.lines().filter_map(move |line| {
                if language == "sh" {
                    Some(line)
                } else {
                    line.strip_prefix("$ ")
                }
            })
        });
        for words in lines.filter_map(|line| shlex::split(&line.replace("PID", "1"))) {
            let is_install = words
                .first()
                .is_some_and(|word| ["cargo", "install"].contains(&word.as_str()));
            let ours = words.iter().skip_while(|word| *word != "pintop");
            let ours: Vec<_> = ours
                .take_while(|word| !["|", ">", "&", "&&"].contains(&word.as_str()))
                .collect();
            if !ours.is_empty() && !is_install {
                seen += 1;
                Cli::try_parse_from(&ours)
                    .map(drop)
                    .unwrap_or_else(|error| panic!("{page:?}: {ours:?}: {error}"));
            }
        }
    }
    assert!(seen > 20, "{seen}");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let slug = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{page:?}: {link}");
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(anchor.is_empty() || has_heading(), "{page:?}: {link}");
        }
    }
}

/// Each command, flag and JSON field, as `ps --sort` and `ps .processes[].pid`.
fn interface() -> BTreeSet<String> {
    fn fields(root: &Value, schema: &Value, path: &str, found: &mut BTreeSet<String>) {
        if let Some(reference) = schema["$ref"].as_str() {
            fields(root, root.pointer(&reference[1..]).unwrap(), path, found);
        }
        for part in ["allOf", "anyOf", "oneOf"]
            .iter()
            .filter_map(|key| schema[key].as_array())
            .flatten()
        {
            fields(root, part, path, found);
        }
        if schema["items"].is_object() {
            fields(root, &schema["items"], &format!("{path}[]"), found);
        }
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            found.insert(format!("{path}.{name}"));
            fields(root, field, &format!("{path}.{name}"), found);
        }
    }
    let mut found = BTreeSet::new();
    for command in Cli::command()
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        found.insert(command.to_string());
        found.extend(
            command
                .get_arguments()
                .filter_map(|flag| Some(format!("{command} --{}", flag.get_long()?))),
        );
    }
    for (name, schema) in schemas()
        .iter()
        .filter(|(name, _)| Cli::command().find_subcommand(name).is_some())
    {
        fields(schema, schema, &format!("{name} "), &mut found);
    }
    found
}

#[test]
fn nothing_that_a_script_may_use_is_ever_taken_away() {
    let (now, file) = (
        interface(),
        checkout("crates/pintop/tests/released/interface.txt"),
    );
    let promised = fs::read_to_string(&file).unwrap();
    let gone: Vec<&str> = promised
        .lines()
        .filter(|line| !now.contains(*line))
        .collect();
    assert!(gone.is_empty(), "{gone:#?}");
    expect_file![file].assert_eq(&now.into_iter().map(|line| line + "\n").collect::<String>());
}
