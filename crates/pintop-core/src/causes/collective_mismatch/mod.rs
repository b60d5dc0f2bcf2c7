//! A hang: ranks are in different collectives, or in the same one with different sizes.

mod live;
mod log;

use crate::{
    finding::Claim,
    rules::{LogRule, Prior, Rule, Scope},
};

const MANUAL: &str = "\
All ranks of a communicator must make the same collective calls, in the same order and with matching sizes. \
Here some took another branch, skipped a call, or passed another size, and each side waits for the other for \
good. The network is not at fault.

Look for a condition on the rank, or on data that differs between ranks, before the lines that `pintop stuck` \
names.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    claim: Some(Claim::hedged(
        "the ranks' collective calls do not match",
        "the ranks' collective calls may not match",
    )),
    scope: Scope::Job,
    manual: MANUAL,
    remedies: |_| vec![log::mend()],
    decide: log::decide,
    log: LogRule {
        messages: log::MESSAGES,
        gather: log::gather,
        ..LogRule::PLAIN
    },
    hang: live::RULE,
    ..Rule::FAULT
};
