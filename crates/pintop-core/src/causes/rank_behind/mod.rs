//! A hang: most ranks wait for a few that are elsewhere.

mod live;
mod log;

use crate::{
    finding::{Claim, Part},
    rules::{LogRule, Prior, Rule, Scope},
};

const MANUAL: &str = "\
Most ranks wait in a call of MPI or NCCL for a few that have not reached it. Those are in a loop of the \
program's own, blocked on a file or a pipe, stopped, or gone. The network is not at fault, although the ranks \
that wait may report a timeout.

`pintop stuck` names the late ranks and their lines. A rank that is still computing gets only a warning, \
since no look can tell a long loop from an endless one.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "the other ranks wait for {subject}",
        "the other ranks may be waiting for {subject}",
    )),
    scope: Scope::Job,
    manual: MANUAL,
    subject: Part::process,
    remedies: log::remedies,
    decide: log::decide,
    log: LogRule {
        messages: log::MESSAGES,
        gather: log::gather,
        ..LogRule::PLAIN
    },
    hang: live::RULE,
    ..Rule::FAULT
};
