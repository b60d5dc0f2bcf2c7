//! How a message that speaks for or against a cause changes its rule's verdict.

use crate::{
    evidence::{Sign, Strength},
    finding::{Claim, Confidence, Fact},
    rules::{Case, Support, Verdict},
};

pub fn weigh(verdict: Verdict, sign: &Sign) -> Verdict {
    let (confidence, alone) = match sign.strength {
        Strength::Excludes => return exclude(verdict, sign),
        Strength::Allows => (Confidence::Possible, Support::Against),
        Strength::Hints => (Confidence::Possible, Support::Neutral),
        Strength::Suggests => (Confidence::Likely, Support::Neutral),
        Strength::Proves => (Confidence::Confirmed, Support::Neutral),
    };
    let (mut case, fails) = match verdict {
        Verdict::RuledOut(_) if confidence < Confidence::Confirmed => return verdict,
        Verdict::Fails(case) => (case, true),
        Verdict::Warns(case) if sign.advisory => (case, false),
        _ => (Case::new(confidence, alone), !sign.advisory),
    };
    case.confidence = case.confidence.max(confidence);
    let mut case = case
        .facts(sign.quote.clone().map(Fact::Quoted))
        .means(&sign.meaning);
    if fails {
        return case.fails();
    }
    // A limit's usual headline says that it ran out, which is wrong for a warning.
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
