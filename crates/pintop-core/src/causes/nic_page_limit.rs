//! A cap on the pages that one adapter can have registered.

use crate::{
    evidence::{CallKind, Errno, Evidence, Source},
    figure::{Cap, Figure, Gauge},
    finding::{Claim, Part},
    remedy::{Action, Remedy, Takes},
    rules::{Case, Held, Prior, Rule, Scope, Support, Verdict},
    stacks::{self, Allowance},
    units::Bytes,
};

const MANUAL: &str = "\
Some adapters, EFA among them, can map only so many pages. `ibv_devinfo -v` gives the largest region as \
`max_mr_size`, which on EFA is that number of pages times the base page size. Huge pages stretch it, since one \
huge page takes one entry.

Back large registered buffers with huge pages, or register less at a time.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    resource: "registrable pages",
    scope: Scope::Device,
    held: Held::PinnedBytes,
    manual: MANUAL,
    subject: Part::device,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    ..Rule::LIMIT
};

fn gauge(evidence: &Evidence) -> Gauge<Bytes> {
    let Some(device) = evidence
        .device
        .as_ref()
        .filter(|d| d.driver().is_some_and(|d| d.caps_pages))
    else {
        return Gauge::default();
    };
    // Regions in huge pages take fewer entries than their size suggests.
    let used = device.registered.map(|registered| registered.at_most());
    Gauge {
        used,
        cap: device
            .caps
            .max_mr_size
            .map(|size| Cap::Limit(Figure::modelled(size))),
    }
}

fn test(evidence: &Evidence) -> Verdict {
    let largest = evidence
        .device
        .as_ref()
        .and_then(|device| device.caps.max_mr_size);
    let Some(failure) = evidence.failed(&[CallKind::Region], &[Errno::ENOMEM, Errno::EINVAL])
    else {
        return match (
            evidence.source,
            gauge(evidence).limit(),
            evidence.node.ram(),
        ) {
            (Source::Check, Some(limit), Some(ram)) if limit.value.times(2) < ram => {
                let claim = Claim::new("{subject} can register {} of the node's {} in base pages")
                    .with(limit)
                    .with(ram);
                Verdict::Warns(
                    Case::likely(Support::Neutral)
                        .claim(claim)
                        .note("limit", format!("max_mr_size is {}", limit.value)),
                )
            }
            _ => Verdict::Unknown,
        };
    };
    let length = failure.request.length;
    if let Some((length, largest)) = length
        .zip(largest)
        .filter(|(length, largest)| length > largest)
    {
        return Case::likely(Support::For)
            .note(
                "limit",
                format!("{length} requested; max_mr_size is {largest}"),
            )
            .fails();
    }
    if !evidence.driver().is_some_and(|driver| driver.caps_pages) || !failure.gave(&[Errno::ENOMEM])
    {
        return Verdict::Unknown;
    }
    let gauge = gauge(evidence);
    let case = if gauge.share() >= Some(0.9) {
        Case::likely(Support::Neutral)
    } else {
        Case::possible(Support::Neutral)
    };
    case.in_use(gauge, "").fails()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let share = gauge(evidence)
        .limit()
        .map(|limit| Allowance::Registered(Bytes(limit.value.0 / evidence.local_ranks())));
    let huge = Remedy::user(
        Action::task(
            "use-huge-pages",
            "put the large registered buffers in huge pages",
        ),
        "the node must have some reserved",
    );
    [
        vec![huge.takes(Takes::Rebuild)],
        stacks::stay_within(evidence, share),
    ]
    .concat()
}
