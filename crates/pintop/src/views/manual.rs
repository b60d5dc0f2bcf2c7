//! The manual's page of causes, from the text in each rule's file.

use pintop_core::{Cause, rules::Scope};

pub fn limits() -> String {
    let entries: Vec<String> = Cause::ALL.iter().map(|cause| limit(*cause)).collect();
    format!(
        "# Limits and other causes\n\n`pintop help limits` prints this page, and `pintop help CAUSE` one entry of it.\n\n{}",
        entries.join("\n")
    )
}

pub fn limit(cause: Cause) -> String {
    let scope = match cause.rule().scope {
        Scope::Call => "one call",
        Scope::Process => "one process",
        Scope::Cgroup => "all processes of a cgroup",
        Scope::Device => "all processes that use an adapter",
        Scope::Node => "the whole node",
        Scope::Job => "the whole job",
    };
    format!(
        "## {cause}\n\nApplies to {scope}.\n\n{}\n",
        textwrap::fill(
            cause.rule().manual,
            textwrap::Options::new(100)
                .break_words(false)
                .word_splitter(textwrap::WordSplitter::NoHyphenation)
        )
    )
}
