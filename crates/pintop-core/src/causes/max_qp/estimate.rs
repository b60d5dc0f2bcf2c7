//! What a job of this size needs by its stack's model, where nobody measured it. Nothing shows who
//! talks to whom, so the sums are for all-to-all, and are upper bounds.

use super::remedies;
use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, JobSize, Object, Sign, Source, Strength},
    figure::Figure,
    model::{Job, Needs},
    note::Note,
    remedy::{Action, Remedy},
    stack_id::StackId,
    stacks,
    units::{count, counted},
};

/// From about here on, all-to-all over a connected transport can fill the smallest table.
const MANY_RANKS: u64 = 128;

/// The evidence, with the model's figures for what is unknown in it.
pub fn with_needs(evidence: &Evidence) -> Option<Evidence> {
    let is_of_a_job = matches!(evidence.source, Source::Job | Source::Log);
    let is_measured = evidence.process.objects.qp.is_some();
    if !is_of_a_job || is_measured || evidence.job == JobSize::default() {
        return None;
    }
    let mut evidence = evidence.clone();
    let errnos = [Errno::ENOMEM, Errno::EAGAIN, Errno::EREMOTEIO];
    let connecting = evidence
        .failed(&[CallKind::QueuePair, CallKind::Endpoint], &errnos)
        .is_some();
    if connecting {
        evidence.signs.extend(sign_of_size(evidence.job));
    }
    if let Some(job) = job(&evidence, connecting) {
        add_sums(&job, connecting, &mut evidence);
        if connecting && evidence.job.ppn.is_some() {
            let fitting = fitting_remedies(&job, &evidence).into_iter();
            evidence
                .modelled
                .remedies
                .extend(fitting.map(|remedy| (Cause::MaxQp, remedy)));
        }
    }
    Some(evidence)
}

fn sign_of_size(size: JobSize) -> Option<Sign> {
    let ranks = counted(size.ranks.filter(|ranks| *ranks >= MANY_RANKS)?, "rank");
    let at_least = if size.at_least { "at least " } else { "" };
    Some(Sign {
        cause: Cause::MaxQp,
        strength: Strength::Hints,
        meaning: format!(
            "the need for queue pairs grows with the job, and this one has {at_least}{ranks}"
        ),
        quote: None,
        advisory: false,
    })
}

fn job(evidence: &Evidence, connecting: bool) -> Option<Job> {
    let size = evidence.job;
    let (nodes, ppn) = match (size.nodes.zip(size.ppn), size.ranks) {
        (Some(both), _) => both,
        (None, Some(ranks @ MANY_RANKS..)) if connecting => (ranks, 1),
        _ => return None,
    };
    let job = Job::all_to_all(evidence, nodes, ppn)?;
    // UCX leaves RC in a large job if it can, but this one did not.
    let is_on_rc = connecting && !evidence.failure.as_ref()?.request.connectionless;
    let is_ucx = job.stack.is_some_and(|stack| stack.id == StackId::Ucx);
    Some(
        match is_ucx && is_on_rc && !job.settings.contains_key("UCX_TLS") {
            true => job.with("UCX_TLS=rc,sm,self"),
            false => job,
        },
    )
}

fn add_sums(job: &Job, connecting: bool, evidence: &mut Evidence) {
    let made = evidence.failure.as_ref().map(|failure| failure.makes);
    let (object, cause) = match made {
        Some(CallKind::CompletionQueue) => (Object::Cq, Cause::MaxCq),
        Some(CallKind::SharedQueue) => (Object::Srq, Cause::MaxSrq),
        _ => (Object::Qp, Cause::MaxQp),
    };
    let mut sums = Vec::new();
    match stacks::needs(job, evidence) {
        Err(why) => sums.push((cause, format!("not modelled: {why}"))),
        Ok(needs) if evidence.job.ppn.is_none() => {
            sums.push((cause, for_one_rank(&needs, object, evidence)));
        }
        Ok(needs) => {
            if let Some(device) = &mut evidence.device
                && (connecting || made == Some(object.made_by()))
            {
                let most = Figure::modelled(needs.per_adapter.objects(object)).at_most();
                device.used[object].get_or_insert(most);
            }
            sums.push((cause, format!("{}, for all-to-all", needs.sum(object, job))));
            sums.extend(needs.per_rank.pinned_bytes.map(|bytes| {
                let rest = "for all-to-all, before the program's own buffers";
                (
                    Cause::Memlock,
                    format!("about {bytes} pinned in each rank {rest}"),
                )
            }));
        }
    }
    let notes = (sums.into_iter()).map(|(cause, sum)| (cause, Note::new("needs", sum)));
    evidence.modelled.sums.extend(notes);
}

fn for_one_rank(needs: &Needs, object: Object, evidence: &Evidence) -> String {
    let each = needs.per_rank.qp_count.max(1);
    let table = (evidence.device.as_ref()).and_then(|device| device.table(object).limit());
    let fills = table.map_or(String::new(), |max| {
        let ranks = counted(max.value / each + 1, "rank");
        format!(", so {ranks} on a node overfill it")
    });
    let each = count(each);
    format!("about {each} QPs a rank for all-to-all{fills}; --ppn gives a node's sum")
}

/// The remedies for a full QP table, without those under which a job of this size still fills nine tenths of it.
fn fitting_remedies(job: &Job, evidence: &Evidence) -> Vec<Remedy> {
    let table = (evidence.device.as_ref()).and_then(|device| device.table(Object::Qp).limit());
    let fits = |job: &Job| {
        let needs = stacks::needs(job, evidence);
        needs.is_ok_and(|needs| {
            table.is_none_or(|max| needs.per_adapter.qp_count < max.value / 10 * 9)
        })
    };
    if table.is_none() || fits(job) {
        return Vec::new();
    }
    let spread = |ppn: u64| Job {
        nodes: job.ranks().div_ceil(ppn),
        ppn,
        ..job.clone()
    };
    let tried = |remedy: Remedy| match &remedy.action {
        Action::Set { variables, .. } => {
            let mut job = job.clone();
            job.settings.extend(variables.iter().cloned());
            fits(&job).then_some(remedy)
        }
        Action::FewerRanksPerNode { .. } => {
            let even = (1..job.ppn)
                .rev()
                .filter(|ppn| job.ranks().is_multiple_of(*ppn));
            let job = even.map(spread).find(fits)?;
            let cost = format!("takes {}", counted(job.nodes, "node"));
            Some(Remedy::user(
                Action::FewerRanksPerNode {
                    ranks: Some(job.ppn),
                },
                cost,
            ))
        }
        _ => Some(remedy),
    };
    let on_verbs = remedies::on_verbs(evidence).into_iter().filter_map(tried);
    let native = remedies::without_verbs(evidence);
    native.into_iter().chain(on_verbs).collect()
}
