//! Judges a job by what was said of each of its ranks.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    super::{
        order::{Moment, Standing, rank},
        process::usage,
        question::Question,
    },
    answer::{Death, JobDiagnosis, JobFinding, says_why},
    history::Fate,
    merged::{Member, Merged, RanksFindings},
    network::Network,
    rank::{Event, RankDiagnosis},
    trouble::{self, FirstToFail, Trouble},
};
use crate::{
    cause::Cause,
    evidence::{FirstFailure, RankId, SchedulerState, State},
    finding::{Confidence, Finding, Part, RuledOut, Severity, Subject},
    rules::{JobOutcome, RanksDraft, WholeJob},
    stacks::nccl::addresses::takes_the_peers_mtu,
    text::host_list,
};

/// The ranks of one run. It keeps only what the answer needs of each.
#[derive(Default)]
pub struct Ranks {
    /// What the scheduler says of the job, if that bears on these ranks.
    pub scheduler_state: Option<SchedulerState>,
    findings: RanksFindings,
    troubles: Vec<Trouble>,
    first_call: Option<FailedCall>,
    first_death: Option<SilentDeath>,
    fates: BTreeSet<Fate>,
    count: u64,
    /// As its launcher states it.
    size: Option<u64>,
    network: Network,
    mtus: BTreeMap<u32, Vec<RankId>>,
    negotiates_mtus: bool,
}

struct FailedCall {
    time: f64,
    failure: FirstFailure,
    /// The index of its rank's trouble.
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
        let mut stacks = rank
            .events
            .iter()
            .flat_map(|it| &it.evidence.process.stacks);
        let may_negotiate = !stacks.any(takes_the_peers_mtu);
        for traffic in rank.traffic.iter().flatten() {
            self.negotiates_mtus |= may_negotiate && traffic.mtus.len() > 1;
            for mtu in &traffic.mtus {
                self.mtus.entry(*mtu).or_default().push(rank.id.clone());
            }
        }
        let trouble = Trouble::of(rank);
        let index = trouble.is_some().then_some(self.troubles.len());
        let as_follower = trouble.as_ref().filter(|it| it.may_follow());
        let as_follower = index.zip(as_follower.map(Trouble::likeness));
        self.troubles.extend(trouble);
        let member = |number, pid, finding: &Finding| Member {
            id: RankId {
                rank: number,
                ..rank.id.clone()
            },
            pid,
            trouble: as_follower.filter(|_| finding.severity == Severity::Error),
        };
        for event in &rank.events {
            self.note_if_first(event, rank, index);
            self.size = self.size.max(event.evidence.job.ranks);
            let (process, diagnosis) = (&event.evidence.process, &event.diagnosis);
            for (position, finding) in diagnosis.findings.iter().enumerate() {
                let of = member(process.rank, process.pid, finding);
                let moment = Moment::new(event.time, position);
                self.findings.add(finding, &diagnosis.ruled_out, moment, of);
            }
        }
        for warning in &rank.warnings {
            let of = member(warning.rank, warning.pid, &warning.finding);
            let moment = Moment::new(warning.time, 0);
            self.findings.add(&warning.finding, &[], moment, of);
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
                place: None,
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
        let first = trouble::first(troubles);
        let is_echo = |index: usize| {
            first.is_some_and(|first| index != first && troubles[index].follows(&troubles[first]))
        };
        let followers = (0..troubles.len()).filter(|index| is_echo(*index));
        let followers: Vec<&Trouble> = followers.map(|index| &troubles[index]).collect();
        let first = first.map(|index| &troubles[index]);
        let with_errors = followers.iter().filter(|it| it.had_errors());
        let job = WholeJob {
            has_all_ranks: self.count > 1 && self.size == Some(self.count),
            first_to_fail: first.map(Trouble::as_failed_rank),
            is_first_certain: first.is_some_and(|it| it.is_surely_first(troubles)),
            followers: with_errors.map(|it| it.as_failed_rank()).collect(),
            rdma_hosts: &self.network.rdma_hosts,
            port_activity: (self.network.port_activity.iter())
                .map(|it| (it.host.as_str(), &it.activity))
                .collect(),
            mtus: &self.mtus,
            negotiates_mtus: self.negotiates_mtus,
        };
        let mut merged = self.findings.merged(|finding, member| {
            !member.trouble.is_some_and(|(index, _)| is_echo(index))
                && (finding.cause.rule().job.stands)(finding, &member.id.host, &job)
        });
        drop_guesses(&mut merged);

        let causes = || {
            merged
                .iter()
                .map(|it| &it.best.finding)
                .filter(|it| says_why(it))
        };
        let outcome = JobOutcome {
            state: match first.is_some() || causes().next().is_some() {
                true => State::Failed,
                false => state_without_failure(&self.fates, self.scheduler_state),
            },
            is_explained: causes().any(|it| it.confidence > Confidence::Possible),
        };
        let ruled_out = merged.first().map(|it| it.best.ruled_out.clone());
        let findings = with_those_across_ranks(merged, &job, outcome);

        let has_error = findings.iter().any(|it| says_why(&it.finding));
        let has_fatal_call = (self.first_call.as_ref())
            .is_some_and(|call| !call.failure.survived && !call.trouble.is_some_and(is_echo));
        let death = self.first_death.filter(|_| !has_error && !has_fatal_call);
        let of_death = death.as_ref().map(|it| it.ruled_out.clone());
        JobDiagnosis {
            state: if has_error {
                State::Failed
            } else {
                outcome.state
            },
            scheduler_state: self.scheduler_state,
            findings,
            ruled_out: of_death.or(ruled_out).unwrap_or_default(),
            first_failure: self.first_call.map(|call| call.failure),
            silent_death: death.map(|it| it.death),
            first_to_fail: first.map(|it| FirstToFail::new(it, troubles, &followers)),
            network: self.network.conclude(),
        }
    }
}

/// Other ranks' guesses add nothing to a cause that is confirmed. `merged` is best first.
fn drop_guesses(merged: &mut Vec<Merged>) {
    let best = merged.first().map(|it| it.standing);
    if best
        .is_some_and(|it| (it.severity, it.confidence) == (Severity::Error, Confidence::Confirmed))
    {
        merged.retain(|it| it.standing.confidence > Confidence::Possible);
    }
}

/// Adds what the rules see in the ranks side by side, dated after all that any one rank met.
fn with_those_across_ranks(
    merged: Vec<Merged>,
    job: &WholeJob,
    outcome: JobOutcome,
) -> Vec<JobFinding> {
    let of_ranks = |it: Merged| {
        let hosts = it.members.iter().map(|it| it.id.host.as_str());
        let finding = it.best.finding.avoiding(&host_list(hosts, usize::MAX));
        let processes = it.members.into_iter().map(|it| (it.id, it.pid));
        (it.standing, JobFinding::of(finding, processes.collect()))
    };
    let mut all: Vec<_> = merged.into_iter().map(of_ranks).collect();
    for &cause in Cause::ALL {
        if let Some(RanksDraft { draft, ranks }) = (cause.rule().job.across_ranks)(job, outcome) {
            all.retain(|(_, it)| it.finding.cause != cause);
            let standing = Standing::of(&draft, Moment::LAST);
            let processes = ranks.into_iter().map(|id| (id, None));
            all.push((
                standing,
                JobFinding::of(draft.finish(), processes.collect()),
            ));
        }
    }
    rank(&mut all, |(standing, _)| *standing);
    all.into_iter().map(|(_, finding)| finding).collect()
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
