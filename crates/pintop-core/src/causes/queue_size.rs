//! One queue that is larger than the device takes.

use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, Failure, FirmwareRefusal},
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{Case, JobRule, Prior, Rule, Scope, Support, Verdict},
    stacks,
    units::count,
};

const MANUAL: &str = "\
A device caps each queue's depth (`max_qp_wr`, `max_cqe`, `max_srq_wr`), its scatter entries (`max_sge`) and its \
inline data. Past them the call fails with `Invalid argument`. On mlx4 and mlx5 the real ceiling is lower than \
the advertised one, and their libraries refuse without a system call, so `pintop run` does not see that failure.

Ask for a smaller queue.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "queue entries",
    claim: Some(Claim::hedged(
        "{subject} asked for a queue that the adapter does not take",
        "{subject} may have asked for a queue that the adapter does not take",
    )),
    scope: Scope::Call,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies,
    decide: |_| {
        Step::run(
            "ibv_devinfo -v | grep -E 'max_(qp_wr|sge|cqe|srq_wr|srq_sge):'",
            "",
        )
    },
    job: JobRule {
        is_probed: true,
        ..JobRule::PLAIN
    },
    ..Rule::LIMIT
};

/// No driver takes more inline data than mlx4 (rdma-core 65, providers/mlx4/verbs.c).
const MOST_INLINE: u64 = 1024;

fn test(evidence: &Evidence) -> Verdict {
    // The kernel turns several of firmware's statuses into EINVAL, and only one is about a size.
    let fits = |failure: &&Failure| match failure.firmware {
        Some(refusal) => refusal.status == FirmwareRefusal::BAD_PARAMETER,
        None => failure.gave(&[Errno::EINVAL]),
    };
    let failure = evidence
        .failure
        .as_ref()
        .filter(|failure| failure.makes.is_queue());
    let Some(failure) = failure.filter(fits) else {
        return Verdict::Unknown;
    };
    let caps = evidence
        .device
        .as_ref()
        .map(|device| device.caps)
        .unwrap_or_default();
    let request = &failure.request;
    let asked = match failure.makes {
        CallKind::CompletionQueue => vec![("max_cqe", request.depth, caps.max_cqe)],
        CallKind::SharedQueue => vec![
            ("max_srq_wr", request.depth, caps.max_srq_wr),
            ("max_srq_sge", request.sge, caps.max_srq_sge),
        ],
        _ => vec![
            ("max_qp_wr", request.depth, caps.max_qp_wr),
            ("max_sge", request.sge, caps.max_sge),
        ],
    };
    let too_large = Claim::new("{subject} asked for a larger queue than {} takes")
        .with(evidence.device_name().unwrap_or("the adapter"));
    let known = asked
        .into_iter()
        .filter_map(|(name, asked, most)| Some((name, asked?, most?)));
    let numbers = |(name, asked, most): (&str, u64, u64)| {
        format!("{}, and {name} is {}", count(asked), count(most))
    };
    let known: Vec<_> = known.collect();
    if let Some(&over) = known.iter().find(|(_, asked, most)| asked > most) {
        return Case::confirmed()
            .claim(too_large)
            .note("asked for", numbers(over))
            .fails();
    }
    if let Some(inline) = request.inline.filter(|inline| *inline > MOST_INLINE) {
        let numbers = format!(
            "{} bytes of inline data; devices take {} at most",
            count(inline),
            count(MOST_INLINE)
        );
        return Case::likely(Support::For)
            .claim(too_large)
            .note("asked for", numbers)
            .fails();
    }
    Case::possible(if failure.errno.is_some() {
        Support::Neutral
    } else {
        Support::Against
    })
    .note_if("asked for", known.first().copied().map(numbers))
    .fails()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(Cause::QueueSize, evidence);
    if remedies.is_empty() {
        remedies.push(Remedy::user(
            Action::task(
                "use-smaller-queues",
                "ask for a smaller depth, fewer scatter entries or less inline data",
            ),
            "fewer messages in flight",
        ));
    }
    remedies
}
