//! Both ends of a connection must use one MTU. No call fails if they do not: small messages arrive,
//! and a large one fails or hangs. Only the ranks' records side by side show it.

use std::collections::BTreeMap;

use super::{
    answer::{JobFinding, State},
    rank::RankDiagnosis,
    tally::Member,
};
use crate::{
    cause::Cause,
    evidence::Ending,
    finding::{Claim, Confidence, Fact, Finding, Part, Remedy, Severity, Subject},
};

#[derive(Default)]
pub struct Mtus {
    /// The ranks that connected with each.
    users: BTreeMap<u32, Vec<Member>>,
    /// Some process used several, so its library agrees on one with each peer.
    are_negotiated: bool,
}

impl Mtus {
    pub fn add(&mut self, rank: &RankDiagnosis) {
        for traffic in rank.traffic.iter().flatten() {
            self.are_negotiated |= traffic.mtus.len() > 1;
            for mtu in &traffic.mtus {
                self.users.entry(*mtu).or_default().push(Member {
                    host: rank.id.host.clone(),
                    rank: rank.id.rank,
                    pid: None,
                    void_with: None,
                });
            }
        }
    }

    /// For a job in this state that has no other cause, and whose first rank to fail ended so.
    pub fn mismatch(self, state: State, ending: Option<Ending>) -> Option<JobFinding> {
        let (&smallest, _) = self.users.first_key_value()?;
        let (&largest, _) = self.users.last_key_value()?;
        // After a failed transfer a library exits or aborts. Any other signal is a crash.
        let has_crashed =
            matches!(ending, Some(Ending::Signal(_))) && ending != Some(Ending::ABORT);
        let severity = match state {
            _ if smallest == largest || self.are_negotiated || has_crashed => return None,
            State::Finished | State::Ended => return None,
            State::Open => Severity::Warning,
            State::Failed | State::EndedFromOutside => Severity::Error,
        };
        let claim = Claim::new("the job's ranks connected with different MTUs, {} and {}");
        let mut finding = Finding {
            cause: Cause::Addressing,
            severity,
            confidence: Confidence::Likely,
            subject: Subject {
                part: Part::Job,
                host: None,
            },
            claim: claim.with(smallest.to_string()).with(largest.to_string()),
            facts: Vec::new(),
            remedies: remedies(smallest),
            decide: None,
        };
        for (mtu, members) in &self.users {
            let users = JobFinding::of(finding.clone(), members.iter().cloned());
            finding.facts.push(Fact::Mtu {
                bytes: *mtu,
                ranks: users.ranks,
                hosts: users.hosts,
            });
        }
        let means = "a message larger than the smaller MTU fails or hangs";
        finding.facts.push(Fact::Means(means.into()));
        Some(JobFinding::of(finding, self.users.into_values().flatten()))
    }
}

fn remedies(smallest: u32) -> Vec<Remedy> {
    vec![
        Remedy::user(
            format!("make every rank use the MTU {smallest}"),
            format!("UCX_IB_PATH_MTU={smallest}, MC_MTU={smallest}, or perftest's -m {smallest}"),
        ),
        Remedy::admin(
            "give every port and switch of the fabric the same MTU",
            "`pintop check` shows each port's",
        ),
    ]
}
