//! Packets were lost or damaged while the job ran.

use crate::{
    evidence::{Evidence, PortActivity},
    finding::{Claim, Confidence, Part},
    remedy::{Action, Remedy, Step},
    rules::{Case, Class, JobRule, Rule, Scope, Support, Verdict, WholeJob},
    units::{count, counted, duration},
};

const MANUAL: &str = "\
After one lost packet an adapter sends again all that followed it, so even a loss of 0.1% can cost much of the \
bandwidth. This warning needs at least 20 gaps in a port's sequence numbers, and one in 10,000 packets; or 10 link \
errors, and one in a million. A receiver that has no buffer ready also causes gaps, so they do not count where it \
explains them. Notices of congestion alone are no loss. Both ends of a bad path see it, and so does any job on the \
same port.

`report` names the nodes that have most of it. Leave them out, and have their cables and switch ports checked.";

pub static RULE: Rule = Rule {
    class: Class::Advice,
    scope: Scope::Device,
    manual: MANUAL,
    claim: Some(Claim::new("{subject} lost packets")),
    subject: Part::device,
    test,
    remedies,
    decide: |evidence| {
        Step::new(
            Action::check_nodes(evidence.process.platform, true),
            "on the job's nodes; moves data over every port",
        )
    },
    job: JobRule {
        stands: |_, host, job| is_among_the_worst(host, job),
        ..JobRule::PLAIN
    },
    ..Rule::FAULT
};

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    LinkErrors,
    GapsInSent,
    GapsInReceived,
    /// They are all that shows of a lost message of one packet. A peer that is stopped or gone causes
    /// them too.
    Timeouts,
}

struct Loss<'a> {
    activity: &'a PortActivity,
    sign: Sign,
    events: u64,
    packets: u64,
}

impl Loss<'_> {
    fn share(&self) -> f64 {
        self.events as f64 / self.packets.max(1) as f64
    }
}

/// The surest sign that is above its thresholds.
fn loss(activity: &PortActivity) -> Option<Loss<'_>> {
    let counts = &activity.counts;
    let (sent, received) = (counts.sent_packets, counts.received_packets);
    let signs = [
        (Sign::LinkErrors, counts.link_errors, received, 10, 1e-6),
        (Sign::GapsInSent, counts.gaps_in_sent, sent, 20, 1e-4),
        (
            Sign::GapsInReceived,
            counts.gaps_in_received,
            received,
            20,
            1e-4,
        ),
        (Sign::Timeouts, counts.timeouts, sent, 100, 5e-3),
    ];
    signs
        .into_iter()
        .find_map(|(sign, events, packets, least, least_share)| {
            let loss = Loss {
                activity,
                sign,
                events: events?,
                packets: packets?,
            };
            let is_by_a_slow_receiver =
                sign != Sign::LinkErrors && counts.not_ready > Some(loss.events / 10);
            (loss.events >= least && loss.share() >= least_share && !is_by_a_slow_receiver)
                .then_some(loss)
        })
}

fn worst(evidence: &Evidence) -> Option<Loss<'_>> {
    // When a rank dies or a port goes down, all that was under way is lost.
    let has_other_trouble = evidence.failure.is_some() || !evidence.port_changes.is_empty();
    let losses = evidence.port_activity.iter().filter_map(loss);
    (losses.max_by(|a, b| a.share().total_cmp(&b.share()))).filter(|_| !has_other_trouble)
}

/// Every peer of a bad node sees a part of its loss, and only one that has no other peer sees all.
fn is_among_the_worst(host: &str, job: &WholeJob) -> bool {
    let most = |only: Option<&str>| {
        let ports = job.port_activity.iter();
        let ports = ports.filter(|(host, _)| only.is_none_or(|it| it == *host));
        let losses = ports.filter_map(|(_, activity)| loss(activity));
        losses.map(|it| it.share()).fold(0.0, f64::max)
    };
    most(Some(host)) >= most(None) * 0.7
}

fn test(evidence: &Evidence) -> Verdict {
    let Some(loss) = worst(evidence) else {
        return Verdict::Unknown;
    };
    let (confidence, claim, noun) = match loss.sign {
        Sign::LinkErrors => (
            Confidence::Confirmed,
            "the link of {subject} damaged packets",
            "link error",
        ),
        Sign::GapsInSent => (
            Confidence::Likely,
            "packets that {subject} sent were lost",
            "gap",
        ),
        Sign::GapsInReceived => (
            Confidence::Likely,
            "packets were lost on their way to {subject}",
            "gap",
        ),
        Sign::Timeouts => (
            Confidence::Possible,
            "packets that {subject} sent may have been lost",
            "timeout",
        ),
    };
    let PortActivity {
        device,
        port,
        seconds,
        counts,
        is_shared,
        ..
    } = loss.activity;
    let counted_text = format!(
        "{} in {} over {}: one in {}",
        counted(loss.events, noun),
        counted(loss.packets, "packet"),
        duration(*seconds),
        count((loss.packets / loss.events).max(1))
    );
    let congestion = counts
        .congestion_notices
        .filter(|it| *it > 0)
        .map(|notices| {
            format!(
                "{}, so it may be congestion that is dropping them",
                counted(notices, "notice")
            )
        });
    let shared = "other jobs used this adapter too, and the counts include their packets";
    // The end of a bad path that also receives badly is the likelier one to be at fault.
    let is_both_ways = counts.gaps_in_sent > Some(0) && counts.gaps_in_received > Some(0);
    Case::new(
        confidence,
        if is_both_ways {
            Support::For
        } else {
            Support::Neutral
        },
    )
    .about(Part::Port(device.clone(), *port))
    .claim(Claim::new(claim))
    .note("counted", counted_text)
    .note_if("congestion", congestion)
    .note_if("note", is_shared.then(|| shared.into()))
    .warns()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let loss = worst(evidence);
    let is_of_the_link = loss.as_ref().is_some_and(|it| it.sign == Sign::LinkErrors);
    let is_congested = loss.is_some_and(|it| it.activity.counts.congestion_notices > Some(0));
    let avoid = Action::AvoidHosts {
        scheduler: evidence.process.platform.scheduler,
        hosts: evidence.node.host.clone(),
    };
    let cable = Action::task(
        "check-cable",
        "check the port's cable, and the error counters of its switch port",
    );
    match (is_of_the_link, is_congested) {
        (true, _) => vec![
            Remedy::user(avoid, "until the link is mended"),
            Remedy::admin(cable, "the errors arose on this link itself"),
        ],
        (false, true) => vec![Remedy::admin(
            Action::task(
                "check-lossless",
                "check that PFC and ECN cover the job's traffic class on every switch",
            ),
            "a lossless class pauses senders in place of dropping",
        )],
        (false, false) => vec![
            Remedy::user(
                avoid,
                "both ends of a bad path see it, so one of them may be sound",
            ),
            Remedy::admin(cable, "then the switches on the path"),
        ],
    }
}
