//! How a message that speaks for or against a cause changes its rule's verdict.

use crate::{
    evidence::{Sign, Strength},
    finding::{Claim, Confidence, Fact},
    rules::{Case, Fit, Verdict},
};

/// Levels of `Fit` that a sign adds. A hint lifts even a rare cause above the usual ones.
const FOR_A_HINT: i32 = 4;
const FOR_AN_ALLOWANCE: i32 = 1;

pub fn weigh(verdict: Verdict, sign: &Sign) -> Verdict {
    let (confidence, alone, levels) = match sign.strength {
        Strength::Excludes => return exclude(verdict, sign),
        Strength::Allows => (Confidence::Possible, Fit::Rare, FOR_AN_ALLOWANCE),
        Strength::Hints => (Confidence::Possible, Fit::Plausible, FOR_A_HINT),
        Strength::Suggests => (Confidence::Likely, Fit::Plausible, FOR_A_HINT),
        Strength::Proves => (Confidence::Confirmed, Fit::Plausible, FOR_A_HINT),
    };
    let (mut case, fails) = match verdict {
        Verdict::RuledOut(_) if confidence < Confidence::Confirmed => return verdict,
        Verdict::Fails(case) => (case, true),
        Verdict::Warns(case) if sign.advisory => (case, false),
        _ => (Case::new(confidence, alone), !sign.advisory),
    };
    case.confidence = case.confidence.max(confidence);
    let mut case = case
        .shifted(levels)
        .facts(sign.quote.clone().map(Fact::Quoted))
        .means(&sign.meaning);
    if fails {
        return case.fails();
    }
    // A limit's usual headline says that it ran out.
    if sign.cause.rule().is_limit() {
        case.claim
            .get_or_insert_with(|| Claim::new("{}").with(sign.meaning.as_str()));
    }
    case.warns()
}

fn exclude(verdict: Verdict, sign: &Sign) -> Verdict {
    match verdict {
        Verdict::Fails(ref case) if case.confidence == Confidence::Confirmed => verdict,
        Verdict::Fails(mut case) if case.confidence == Confidence::Likely => {
            case.confidence = Confidence::Possible;
            case.fact(Fact::Against(sign.meaning.clone())).fails()
        }
        Verdict::RuledOut(_) => verdict,
        _ => Verdict::ruled_out(&sign.meaning),
    }
}
