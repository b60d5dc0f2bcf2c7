//! `pintop check`: this node, many through a launcher, or saved snapshots.

mod answer;
mod args;
mod files;
mod local;
mod via;

use std::{env, io::IsTerminal, thread, time::Duration};

pub use answer::Answer;
use anyhow::{Result, bail, ensure};
pub use args::Args;
use pintop_core::{evidence::Environment, judge, judge::Fleet};
use pintop_node::Root;
use pintop_record::snapshot;

use super::Outcome;
use crate::{
    file::{self, Readers},
    fleet::{Gathered, Hello},
    output, views,
};

/// mpirun kills every rank as soon as one fails, so a rank with bad news lets the others finish
/// first.
const WAIT_FOR_OTHER_RANKS: Duration = Duration::from_secs(3);

pub fn run(args: Args) -> Result<Outcome> {
    let environment: Environment = env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect();
    let us = Hello::new(Root::live().host().unwrap_or_default(), &environment);
    if args.answer {
        return via::answer(&args, &us).map(|()| Outcome::Fine);
    }
    let is_local = args.files.is_empty() && args.via.is_none();
    // A shell from `srun --pty` has a rank's variables, but what is typed into it runs once.
    let is_one_of_many =
        is_local && args.pid.is_none() && us.ranks > Some(1) && !std::io::stdin().is_terminal();
    if is_one_of_many && !us.checks_node {
        return Ok(Outcome::Fine);
    }
    if let Some(file) = args.save.as_deref().filter(|_| !is_one_of_many) {
        files::may_replace(file)?;
    }
    let prints_page = args.html.as_deref().is_some_and(file::is_stdout);
    ensure!(
        !(prints_page && args.json),
        "`--html -` takes standard output; name a file instead"
    );
    ensure!(
        args.html.is_none() || args.html != args.save,
        "--html and --save need a file each"
    );
    let page = (args.html.as_deref())
        .map(|file| files::own_name(file, &us.host, is_one_of_many && !prints_page));
    if let Some(page) = &page {
        file::may_take_a_page(page, &[])?;
    }
    let known_good = args.expect.as_deref().map(snapshot::load).transpose()?;
    let gathered = match &args.via {
        Some(launcher) => via::gather(&args, launcher)?,
        None if is_local => Gathered::of(vec![local::snapshot(&args, || {})?]),
        None => Gathered::of(files::load(&args.files)?),
    };
    let diagnosis = judge(Fleet {
        snapshots: &gathered.snapshots,
        known_good: known_good.as_deref().unwrap_or_default(),
        pairs: gathered.pairs.as_ref().map(|pairs| &pairs.test),
        ignored: &args.ignore,
    });
    // The answer may have taken a long wait in the queue, so it is printed even if saving fails.
    let saved = args
        .save
        .as_deref()
        .map(|file| files::save(&gathered.snapshots, file, is_one_of_many));
    let drawn = page.map(|file| {
        let page = views::html::check::page(&gathered, &diagnosis)?;
        file::replace(&file, &page, Readers::AsUmaskSays)
    });
    match args.json {
        _ if prints_page => {}
        true => output::print_json(&Answer::new(&gathered, &diagnosis))?,
        false if is_one_of_many => {
            output::print(&views::check::one_of_many(&gathered, &diagnosis))?
        }
        false => output::print(&views::check::answer(&gathered, &diagnosis, args.all))?,
    }
    saved.transpose()?;
    drawn.transpose()?;
    let found = diagnosis.has_error() || gathered.has_lost_a_node();
    if let Some(shortfall) = gathered.shortfall().filter(|_| !found) {
        bail!(shortfall);
    }
    if found && is_one_of_many && us.node_list.is_none() {
        thread::sleep(WAIT_FOR_OTHER_RANKS);
    }
    Ok(Outcome::problem_if(found))
}
