//! `pintop help`

use anyhow::{Result, anyhow};
use pintop_core::Cause;

use super::Outcome;
use crate::{output, views::manual};

/// Describes a command, or a cause such as memlock
#[derive(clap::Args)]
pub struct Args {
    /// A command, a cause id, or `limits` for all of those
    topic: Option<String>,
}

pub fn run(args: Args, mut cli: clap::Command) -> Result<Outcome> {
    cli.build();
    let text = match args.topic.as_deref() {
        None => cli.render_long_help().ansi().to_string(),
        Some("limits") => manual::limits(),
        Some(topic) => match cli.find_subcommand_mut(topic) {
            Some(command) => command.render_long_help().ansi().to_string(),
            None => manual::limit(
                topic
                    .parse::<Cause>()
                    .map_err(|error| anyhow!("{error}; `pintop help` lists the commands"))?,
            ),
        },
    };
    output::print(&text).map(|()| Outcome::Fine)
}
