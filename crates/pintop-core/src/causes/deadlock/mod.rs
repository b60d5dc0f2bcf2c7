//! A hang: every rank waits inside the library, and nothing is in flight.

mod live;

use crate::{
    finding::Claim,
    rules::{Prior, Rule, Scope},
};

const MANUAL: &str = "\
Every rank waits for a message that no rank is going to send: two ranks both receive first, a tag or a source is \
wrong, or two ranks both send first. The last works while messages are small enough to be buffered, and so often \
appears only with a larger input or another MPI. The network is not at fault.

Pair the calls with `MPI_Sendrecv`, or post the receives first with `MPI_Irecv`.";

pub static RULE: Rule = Rule {
    prior: Prior::Rare,
    claim: Some(Claim::hedged(
        "the ranks wait for each other",
        "the ranks may be waiting for each other",
    )),
    scope: Scope::Job,
    manual: MANUAL,
    hang: live::RULE,
    ..Rule::FAULT
};
