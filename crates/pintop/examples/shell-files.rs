//! Writes the man pages and shell completions under a `share` directory, for `cargo xtask dist`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use pintop::cli::Cli;

fn main() -> Result<()> {
    let share = PathBuf::from(
        std::env::args_os()
            .nth(1)
            .context("name the share directory")?,
    );
    let directory = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(Cli::command(), directory("man/man1")?)?;
    let places = [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/site-functions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ];
    for (shell, place) in places {
        clap_complete::generate_to(shell, &mut Cli::command(), "pintop", directory(place)?)?;
    }
    Ok(())
}
