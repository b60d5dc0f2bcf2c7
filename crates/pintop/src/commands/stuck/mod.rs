//! `pintop stuck`

mod args;
mod local;
mod via;

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::{Result, bail};
pub use args::Args;
use pintop_core::{
    evidence::{NodeLook, RankState},
    hang::Looks,
    judge,
};
use via::Gathered;

use super::Outcome;
pub use crate::views::stuck::Answer;
use crate::{
    output,
    views::{self, stuck::LaunchAnswer},
};

pub fn run(args: Args) -> Result<Outcome> {
    if args.answer {
        return via::answer(&args).map(|()| Outcome::Fine);
    }
    let is_local = args.via.is_none() && args.job.is_none();
    let gathered = match is_local {
        true => Gathered {
            looks: local::look_at(local::launches(&args)?, &args),
            absent: Vec::new(),
            has_all_nodes: false,
        },
        false => via::gather(&args)?,
    };
    let silent_hosts = Vec::from_iter(gathered.absent.iter().flat_map(|it| it.hosts.clone()));
    let mut by_launch: BTreeMap<String, Vec<NodeLook>> = BTreeMap::new();
    for mut look in gathered.looks {
        look.end_at_zero();
        by_launch.entry(look.launch.clone()).or_default().push(look);
    }
    let of_launch = |nodes| {
        let looks = Looks {
            nodes,
            has_all_nodes: gathered.has_all_nodes,
            silent_hosts: silent_hosts.clone(),
            ..Looks::default()
        };
        LaunchAnswer::new(&looks.nodes, judge(&looks))
    };
    let mut launches: Vec<LaunchAnswer> = by_launch.into_values().map(of_launch).collect();
    launches.sort_by_key(|it| {
        Reverse(
            it.diagnosis
                .findings
                .first()
                .map(|it| (it.severity, it.confidence)),
        )
    });
    if launches.is_empty() {
        bail!(match is_local {
            true =>
                "no rank of yours runs on this node; name the job with --job ID, or its processes by pid",
            false => "no rank of yours runs on the nodes that answered",
        });
    }
    let found = launches.iter().any(|it| it.diagnosis.error().is_some());
    let is_unread = |state| matches!(state, RankState::Unknown | RankState::Unseen);
    let is_blind = launches
        .iter()
        .flat_map(|it| &it.diagnosis.groups)
        .all(|it| is_unread(it.state));
    let answer = Answer {
        first: launches.remove(0),
        other_launches: launches,
        absent: gathered.absent,
    };
    match args.json {
        true => output::print_json(&answer)?,
        false => output::print(&views::stuck::answer(&answer))?,
    }
    match () {
        () if is_blind => bail!("no rank could be read"),
        () if !found && !answer.absent.is_empty() => bail!("some nodes did not answer"),
        () => Ok(Outcome::problem_if(found)),
    }
}
