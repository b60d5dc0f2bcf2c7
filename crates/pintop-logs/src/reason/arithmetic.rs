//! What a job of this size needs, by the stack's model. A log does not show who talks to whom, so
//! the sums are for all-to-all, and are upper bounds.

use pintop_core::{
    Cause,
    evidence::{CallKind, Errno, Evidence, Object, Sign, Strength},
    figure::Figure,
    finding::{Note, Remedy},
    plan::{self, Job, Pattern},
    stacks::{Stack, StackId},
    units::{count, counted},
};

use super::Shape;

/// From about here on, all-to-all over a connected transport can fill the smallest table.
const MANY_RANKS: u64 = 128;

/// Adds the model's figures to the evidence, and gives the sums, each for the cause that it bears
/// on. `message` is the first error's.
pub fn apply(shape: Shape, message: &str, evidence: &mut Evidence) -> Vec<(Cause, Note)> {
    let errnos = [Errno::ENOMEM, Errno::EAGAIN, Errno::EREMOTEIO];
    let connecting = evidence
        .failed(&[CallKind::QueuePair, CallKind::Endpoint], &errnos)
        .is_some();
    let at_least = if shape.at_least { "at least " } else { "" };
    if let Some(ranks) = shape
        .ranks
        .filter(|ranks| *ranks >= MANY_RANKS && connecting)
    {
        let meaning = format!(
            "the need for queue pairs grows with the job, and this one has {at_least}{}",
            counted(ranks, "rank")
        );
        evidence.signs.push(Sign {
            cause: Cause::MaxQp,
            strength: Strength::Hints,
            meaning,
            quote: None,
            advisory: false,
        });
    }
    let Some(&stack) = evidence.process.stacks.first() else {
        return Vec::new();
    };
    let (object, cause) = match evidence.failure.as_ref().map(|failure| failure.makes) {
        Some(CallKind::CompletionQueue) => (Object::Cq, Cause::MaxCq),
        Some(CallKind::SharedQueue) => (Object::Srq, Cause::MaxSrq),
        _ => (Object::Qp, Cause::MaxQp),
    };
    let (nodes, ppn) = match (shape.nodes.zip(shape.ppn), shape.ranks) {
        (Some(both), _) => both,
        (None, Some(ranks @ MANY_RANKS..)) if connecting => (ranks, 1),
        _ => return Vec::new(),
    };
    let mut job = all_to_all(stack, nodes, ppn, evidence);
    // UCX leaves RC in a large job if it can, but this one did not.
    let on_rc = connecting
        && !["UD", "DC", "dci"]
            .iter()
            .any(|other| message.contains(other));
    if stack.id == StackId::Ucx && on_rc && !job.settings.contains_key("UCX_TLS") {
        job = job.with("UCX_TLS=rc,sm,self");
    }
    let needs = match plan::needs(&job, evidence) {
        Ok(needs) => needs,
        Err(why) => return vec![(cause, Note::new("needs", format!("not modelled: {why}")))],
    };
    if shape.ppn.is_none() {
        let each = needs.per_rank.qp_count.max(1);
        let table = evidence
            .device
            .as_ref()
            .and_then(|device| device.table(object).limit());
        let fills = table.map(|max| {
            format!(
                ", so {} on a node overfill it",
                counted(max.value / each + 1, "rank")
            )
        });
        let sum = format!(
            "about {} QPs a rank for all-to-all{}; --ppn gives a node's sum",
            count(each),
            fills.unwrap_or_default()
        );
        return vec![(cause, Note::new("needs", sum))];
    }
    let failed = evidence
        .failure
        .as_ref()
        .is_some_and(|failure| failure.makes == object.made_by() || connecting);
    if let Some(device) = evidence
        .device
        .as_mut()
        .filter(|device| failed && device.used[object].is_none())
    {
        device.used[object] = Some(Figure::modelled(needs.per_adapter.objects(object)).at_most());
    }
    let mut sums = vec![(
        cause,
        Note::new(
            "needs",
            format!("{}, for all-to-all", needs.sum(object, &job)),
        ),
    )];
    sums.extend(needs.per_rank.pinned_bytes.map(|bytes| {
        (
            Cause::Memlock,
            Note::new(
                "needs",
                format!("about {bytes} pinned in each rank for all-to-all, before the program's own buffers"),
            ),
        )
    }));
    sums
}

/// What `plan` finds would make a job of this size fit its device's QP table, the best first.
pub fn fitting_remedies(shape: Shape, evidence: &Evidence) -> Option<Vec<Remedy>> {
    let job = all_to_all(
        *evidence.process.stacks.first()?,
        shape.nodes?,
        shape.ppn?,
        evidence,
    );
    let alternatives = plan::plan(&job, evidence, None)
        .ok()?
        .alternatives
        .into_iter();
    let fitting = alternatives
        .filter(|other| other.fits != Some(false) && other.relieves.contains(&Cause::MaxQp));
    Some(fitting.map(|other| other.remedy).collect())
        .filter(|remedies: &Vec<_>| !remedies.is_empty())
}

fn all_to_all(stack: Stack, nodes: u64, ppn: u64, evidence: &Evidence) -> Job {
    Job {
        settings: evidence.process.settings.clone(),
        ..Job::new(stack, nodes, ppn, Pattern::AllToAll)
    }
}
