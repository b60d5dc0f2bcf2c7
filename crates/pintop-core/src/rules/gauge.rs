//! What any limit's gauge says by itself, with no failed call to go on.

use super::case::{Case, Support, Verdict};
use crate::{
    evidence::Source,
    figure::Reading,
    finding::{Claim, Confidence, Fact},
};

/// The share of a limit from which it is worth a warning.
pub const CLOSE_CALL: f64 = 0.9;

pub fn verdict(
    reading: Reading,
    resource: &str,
    is_full_by_design: bool,
    source: Source,
) -> Verdict {
    let (Some(share @ CLOSE_CALL..), Some(used)) = (reading.gauge.share(), reading.gauge.used)
    else {
        return Verdict::Unknown;
    };
    let planned = source == Source::Plan;
    let (confidence, fact) = match (planned, used.proves_at_least()) {
        (true, _) => (Confidence::Likely, Fact::Needs(reading)),
        (false, true) => (Confidence::Confirmed, Fact::Share(reading)),
        (false, false) => (Confidence::Likely, Fact::Share(reading)),
    };
    let case = Case {
        share: Some(share),
        ..Case::new(confidence, Support::Neutral).fact(fact)
    };
    let claim = |wording| Claim::new(wording).with(resource);
    match share {
        ..=1.0 if planned && is_full_by_design => Verdict::Unknown,
        1.0.. if planned => case.claim(claim("{subject} would run out of {}")).fails(),
        1.0.. if source == Source::Check => case.fails(),
        _ if used.value == 0 => Verdict::Unknown,
        _ if planned => case
            .claim(claim("{subject} would be near its limit of {}"))
            .warns(),
        _ => case
            .claim(claim("{subject} is near its limit of {}"))
            .warns(),
    }
}
