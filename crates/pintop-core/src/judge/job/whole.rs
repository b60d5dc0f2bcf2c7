//! Judges a job by what was said of each of its ranks.

use std::collections::BTreeSet;

use super::{
    super::{process::usage, question::Question},
    answer::{Death, JobDiagnosis, JobFinding, State},
    history::Fate,
    mtu::Mtus,
    network::Network,
    order::{self, FirstToFail, Trouble},
    rank::{Event, RankDiagnosis},
    tally::{Member, Moment, Tallies, Tally},
};
use crate::{
    cause::Cause,
    evidence::{FirstFailure, SchedulerState},
    finding::{Claim, Confidence, Fact, Finding, Part, RuledOut, Severity, Subject},
};

/// The ranks of one run. It keeps only what the answer needs of each.
#[derive(Default)]
pub struct Ranks {
    /// What the scheduler says of the job, if that bears on these ranks.
    pub scheduler_state: Option<SchedulerState>,
    tallies: Tallies,
    troubles: Vec<Trouble>,
    first_call: Option<FailedCall>,
    first_death: Option<SilentDeath>,
    fates: BTreeSet<Fate>,
    count: u64,
    /// As its launcher states it.
    size: Option<u64>,
    network: Network,
    mtus: Mtus,
}

struct FailedCall {
    time: f64,
    failure: FirstFailure,
    /// The place of its rank's trouble.
    trouble: Option<usize>,
}

struct SilentDeath {
    time: f64,
    death: Death,
    ruled_out: Vec<RuledOut>,
}

impl Ranks {
    pub fn add(&mut self, rank: &RankDiagnosis) {
        self.fates.insert(rank.fate);
        self.count += 1;
        self.network.add(rank);
        self.mtus.add(rank);
        let trouble = Trouble::of(rank);
        let place = trouble.is_some().then_some(self.troubles.len());
        let may_follow = trouble.as_ref().is_some_and(Trouble::may_follow);
        self.troubles.extend(trouble);
        let member = |number, pid, finding: &Finding| Member {
            host: rank.id.host.clone(),
            rank: number,
            pid,
            void_with: place.filter(|_| may_follow && finding.severity == Severity::Error),
        };
        for event in &rank.events {
            self.note_if_first(event, rank, place);
            self.size = self.size.max(event.evidence.job.ranks);
            let (process, diagnosis) = (&event.evidence.process, &event.diagnosis);
            for (index, finding) in diagnosis.findings.iter().enumerate() {
                let of = member(process.rank, process.pid, finding);
                let moment = Moment::new(event.time, index);
                self.tallies.add(finding, &diagnosis.ruled_out, moment, of);
            }
        }
        for warning in &rank.warnings {
            let of = member(warning.rank, warning.pid, &warning.finding);
            let moment = Moment::new(warning.time, 0);
            self.tallies.add(&warning.finding, &[], moment, of);
        }
    }

    fn note_if_first(&mut self, event: &Event, rank: &RankDiagnosis, trouble: Option<usize>) {
        let (evidence, time) = (&event.evidence, event.time);
        if let Some(failure) = &evidence.failure {
            // A fatal call comes before any that was survived.
            let is_before =
                |it: &FailedCall| (failure.survived, time) < (it.failure.survived, it.time);
            if self.first_call.as_ref().is_none_or(is_before) {
                self.first_call = Some(FailedCall {
                    time,
                    failure: failure.into(),
                    trouble,
                });
            }
        } else if let Some(ending) = event.silent_death()
            && self.first_death.as_ref().is_none_or(|it| time < it.time)
        {
            let death = Death {
                who: Subject::new(Part::process(evidence), evidence),
                ending,
                usage: usage(evidence),
                has_all_calls: rank.has_all_calls,
            };
            self.first_death = Some(SilentDeath {
                time,
                death,
                ruled_out: event.diagnosis.ruled_out.clone(),
            });
        }
    }
}

impl Question for Ranks {
    type Answer = JobDiagnosis;

    fn answer(self) -> JobDiagnosis {
        let troubles = &self.troubles;
        let first = order::first(troubles);
        let is_echo = |place: usize| {
            first.is_some_and(|first| place != first && troubles[place].follows(&troubles[first]))
        };
        let has_all_ranks = self.count > 1 && self.size == Some(self.count);
        let had_no_dead_peer = |place| {
            has_all_ranks && Some(place) == first && troubles[place].is_surely_first(troubles)
        };
        let mut tallies = self.tallies.ranked(|cause, member| match cause {
            // A rank whose peers are all on its own node needs no adapter.
            Cause::TcpFallback => self.network.rdma_hosts.contains(&member.host),
            Cause::PeerDied if member.void_with.is_some_and(had_no_dead_peer) => true,
            _ => member.void_with.is_some_and(is_echo),
        });
        // One node's view of the MTUs gives way to that of all ranks, below, unless some rank's
        // record is too old to have its own.
        if self.mtus.are_several() {
            tallies.retain(|it| {
                (it.finding.cause, &it.finding.subject.part) != (Cause::Addressing, &Part::Job)
            });
        }
        drop_guesses(&mut tallies);

        let is_a_cause =
            |it: &Finding| it.severity == Severity::Error && it.cause != Cause::PeerDied;
        let has_error = tallies.iter().any(|it| is_a_cause(&it.finding));
        let state = match first.is_some() || has_error {
            true => State::Failed,
            false => state_without_failure(&self.fates, self.scheduler_state),
        };
        let is_explained = (tallies.iter().map(|it| &it.finding))
            .any(|it| is_a_cause(it) && it.confidence > Confidence::Possible);
        let first_ending = first.and_then(|place| troubles[place].ending);
        let mismatch = (self.mtus.mismatch(state, first_ending)).filter(|_| !is_explained);
        let has_error = has_error || mismatch.as_ref().is_some_and(|it| is_a_cause(&it.finding));
        let has_fatal_call = (self.first_call.as_ref())
            .is_some_and(|call| !call.failure.survived && !call.trouble.is_some_and(is_echo));
        let death = self.first_death.filter(|_| !has_error && !has_fatal_call);
        let ruled_out = match (&death, tallies.first()) {
            (Some(death), _) => death.ruled_out.clone(),
            (None, Some(best)) => best.ruled_out.clone(),
            (None, None) => Vec::new(),
        };

        let followers = (0..troubles.len()).filter(|place| is_echo(*place));
        let followers: Vec<&Trouble> = followers.map(|place| &troubles[place]).collect();
        let first = first.map(|place| FirstToFail::new(&troubles[place], troubles, &followers));
        let mut findings: Vec<JobFinding> = tallies.into_iter().map(Tally::into_finding).collect();
        if let Some(mismatch) = mismatch {
            findings.retain(|it| it.finding.cause != Cause::Addressing);
            let place =
                findings.partition_point(|it| it.finding.severity > mismatch.finding.severity);
            findings.insert(place, mismatch);
        }
        if let Some(echo) = first.as_ref().and_then(|it| peer_died(it, &followers)) {
            findings.retain(|it| it.finding.cause != Cause::PeerDied);
            let errors = findings.partition_point(|it| it.finding.severity == Severity::Error);
            findings.insert(errors, echo);
        }
        JobDiagnosis {
            state: if has_error { State::Failed } else { state },
            scheduler_state: self.scheduler_state,
            findings,
            ruled_out,
            first_failure: self.first_call.map(|call| call.failure),
            silent_death: death.map(|it| it.death),
            first_to_fail: first,
            network: self.network.conclude(),
        }
    }
}

/// Other ranks' guesses add nothing to a cause that is confirmed. `tallies` are best first.
fn drop_guesses(tallies: &mut Vec<Tally>) {
    let best = tallies.first().map(|tally| &tally.finding);
    if best
        .is_some_and(|it| (it.severity, it.confidence) == (Severity::Error, Confidence::Confirmed))
    {
        tallies.retain(|tally| tally.finding.confidence > Confidence::Possible);
    }
}

fn state_without_failure(fates: &BTreeSet<Fate>, scheduler: Option<SchedulerState>) -> State {
    if scheduler.is_some_and(SchedulerState::is_failure) {
        State::Failed
    } else if scheduler.is_some_and(SchedulerState::is_stop) {
        State::EndedFromOutside
    } else if fates.contains(&Fate::Running) {
        State::Open
    } else if fates.iter().any(|fate| fate.bad_ending().is_some()) {
        State::EndedFromOutside
    } else if fates.contains(&Fate::Unknown) {
        State::Unknown
    } else if fates.contains(&Fate::EndedUnseen) {
        State::Ended
    } else {
        State::Finished
    }
}

/// Says that the followers' errors need no looking into, if they had any.
fn peer_died(first: &FirstToFail, followers: &[&Trouble]) -> Option<JobFinding> {
    let with_errors = || followers.iter().filter(|follower| follower.had_errors());
    let earliest = with_errors().min_by(|a, b| a.began.total_cmp(&b.began))?;
    let part = |rank: Option<u32>| rank.map_or(Part::SomeRank, Part::Rank);
    let subject = |rank, host: &String| Subject {
        part: part(rank),
        host: Some(host.clone()),
    };
    let ended = |rank, ending: Option<_>| ending.map(|ending| Fact::Ended(part(rank), ending));
    let facts = [
        ended(first.rank, first.ending),
        ended(earliest.id.rank, earliest.ending),
    ];
    let claim = Claim::hedged(
        "{subject} failed only after {} had, so look there",
        "{subject} may have failed only because {} had",
    );
    let finding = Finding {
        cause: Cause::PeerDied,
        severity: Severity::Error,
        confidence: match first.is_certain {
            true => Confidence::Likely,
            false => Confidence::Possible,
        },
        subject: subject(earliest.id.rank, &earliest.id.host),
        claim: claim.with(subject(first.rank, &first.host).to_string()),
        facts: facts.into_iter().flatten().collect(),
        remedies: Vec::new(),
        decide: (!first.is_certain).then(|| "pintop explain OUTPUT    # the job's own".into()),
    };
    let member = |follower: &&Trouble| Member {
        host: follower.id.host.clone(),
        rank: follower.id.rank,
        pid: None,
        void_with: None,
    };
    Some(JobFinding::of(finding, with_errors().map(member)))
}
