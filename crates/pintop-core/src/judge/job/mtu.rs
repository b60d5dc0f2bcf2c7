//! Both ends of a connection must use one MTU. Between nodes, only the ranks' records side by side
//! show that they do not.

use std::collections::BTreeMap;

use super::{
    answer::{JobFinding, State},
    rank::RankDiagnosis,
    tally::Member,
};
use crate::{
    cause::Cause,
    evidence::Ending,
    finding::{Confidence, Fact, Finding, Part, Severity, Subject},
    rules::addressing::UnequalMtus,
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

    pub fn are_several(&self) -> bool {
        self.users.len() > 1
    }

    /// For a job in this state that has no other cause, and whose first rank to fail ended so.
    pub fn mismatch(self, state: State, ending: Option<Ending>) -> Option<JobFinding> {
        let mtus = UnequalMtus::among(self.users.keys(), ending)?;
        let severity = match state {
            _ if self.are_negotiated => return None,
            State::Finished | State::Ended => return None,
            State::Open | State::Unknown => Severity::Warning,
            State::Failed | State::EndedFromOutside => Severity::Error,
        };
        let mut finding = Finding {
            cause: Cause::Addressing,
            severity,
            confidence: Confidence::Likely,
            subject: Subject {
                part: Part::Job,
                host: None,
            },
            claim: mtus.claim(),
            facts: Vec::new(),
            remedies: mtus.remedies(),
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
        finding.facts.push(UnequalMtus::meaning());
        Some(JobFinding::of(finding, self.users.into_values().flatten()))
    }
}
