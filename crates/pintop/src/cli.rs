//! Parses the command line, and runs the command that it names.

use std::{io::IsTerminal, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    Outcome, check, explain, export, help, jobs, maps, plan, ps, report, run, site, stuck, top,
};

/// How much RDMA memory a job has pinned, where, which limit it hit or will hit, and what to
/// change.
#[derive(Parser)]
#[command(
    name = "pintop",
    version,
    max_term_width = 100,
    disable_help_subcommand = true
)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Report(report::Args),
    Jobs(jobs::Args),
    Ps(ps::Args),
    Top(top::Args),
    Maps(maps::Args),
    Stuck(stuck::Args),
    Explain(explain::Args),
    Check(check::Args),
    Plan(plan::Args),
    Export(export::Args),
    Site(site::Args),
    Help(help::Args),
    /// What `run` starts to serve a job on a node
    #[command(hide = true)]
    Collect,
    /// What `run` starts to read debug information
    #[command(name = run::SYMBOLIZER, hide = true)]
    Symbolizer,
}

// A job waits for `run` and for what it starts, so those do without the other commands' parsers.
#[derive(Parser)]
#[command(name = "pintop", max_term_width = 100)]
enum OnlyRun {
    Run(run::Args),
}

fn parse() -> Command {
    match std::env::args_os()
        .nth(1)
        .as_deref()
        .and_then(|it| it.to_str())
    {
        Some("run") => {
            let OnlyRun::Run(args) = OnlyRun::parse();
            return Command::Run(args);
        }
        Some("collect") => return Command::Collect,
        Some(run::SYMBOLIZER) => return Command::Symbolizer,
        _ => {}
    }
    Cli::parse().command.unwrap_or_else(|| {
        let name = if std::io::stdout().is_terminal() && std::io::stdin().is_terminal() {
            "top"
        } else {
            "ps"
        };
        Cli::parse_from(["pintop", name])
            .command
            .expect("a command was named")
    })
}

pub fn main() -> ExitCode {
    let outcome = match parse() {
        Command::Run(args) => run::run(args),
        Command::Report(args) => report::run(args),
        Command::Jobs(args) => jobs::run(args),
        Command::Site(args) => site::run(args),
        Command::Collect => run::collect(),
        Command::Help(args) => help::run(args, Cli::command()),
        Command::Symbolizer => pintop_frames::symbols::serve()
            .map(|()| Outcome::Fine)
            .map_err(Into::into),
        Command::Ps(args) => ps::run(args),
        Command::Top(args) => top::run(args),
        Command::Maps(args) => maps::run(args),
        Command::Stuck(args) => stuck::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Check(args) => check::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Export(args) => export::run(args),
    };
    ExitCode::from(outcome.map_or_else(
        |error| {
            crate::output::warn(&format!("{error:#}"));
            2
        },
        |outcome| outcome as u8,
    ))
}
