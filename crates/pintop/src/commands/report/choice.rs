//! Which run stands for a whole job.

use std::collections::HashSet;

use pintop_core::judge::job::State;
use pintop_record::job::{Run, Sources, Summary};

/// Each one that is looked at is read whole.
const MOST_CANDIDATES: usize = 32;

/// The place of the first step of the latest job that failed, or else of the last run. Later steps
/// often fail only for want of its output.
pub fn failed_step(runs: &[Run], sources: Sources) -> usize {
    let mut stopped = None;
    for place in candidates(runs).into_iter().take(MOST_CANDIDATES) {
        match Summary::of(&runs[place], sources, None).diagnosis.state {
            State::Failed => return place,
            State::EndedFromOutside => stopped = stopped.or(Some(place)),
            State::Finished | State::Ended | State::Unknown | State::Open => {}
        }
    }
    stopped.unwrap_or(runs.len().saturating_sub(1))
}

/// Outside a scheduler nothing says where a job begins. So the latest come first there, and a
/// failure no longer counts once the same program has been run again.
fn candidates(runs: &[Run]) -> Vec<usize> {
    let job = runs.last().and_then(|run| run.first.identity.job.as_ref());
    let mut places: Vec<usize> = (0..runs.len()).collect();
    places.retain(|place| runs[*place].first.identity.job.as_ref() == job);
    if job.is_none() {
        let mut programs = HashSet::new();
        places.reverse();
        places.retain(|place| programs.insert(&runs[*place].first.command));
    }
    places.retain(|place| runs[*place].may_have_failed);
    places
}
