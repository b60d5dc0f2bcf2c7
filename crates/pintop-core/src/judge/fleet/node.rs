//! Judges one node by itself. No finding here names its host, so that nodes can share it.

use std::collections::HashSet;

use crate::{
    cause::Cause,
    checks::{Check, adapter, interruptions, settings},
    evidence::{Evidence, Snapshot},
    finding::Draft,
    judge::{
        candidate::Candidate,
        order::{Moment, Standing, rank},
        process::Weighed,
    },
    rules::{CheckedNode, NodeCase},
};

/// `needs_device` says that the nodes which it is compared with have an RDMA device.
pub fn findings(snapshot: &Snapshot, needs_device: bool) -> Vec<Draft<Check>> {
    let whole = anonymous(snapshot.node_evidence(), snapshot);
    let causes = of_the_causes(snapshot, &whole, needs_device).into_iter();
    let mut drafts: Vec<_> = causes.map(|it| it.map_cause(Check::Cause)).collect();
    drafts.extend(interruptions::of_a_node(snapshot));
    drafts.extend(snapshot.adapters.iter().flat_map(adapter::findings));
    if !snapshot.adapters.is_empty() && snapshot.stalled.is_none() {
        drafts.extend(settings::findings(snapshot.ucx, &whole));
    }
    drafts
}

fn anonymous(mut evidence: Evidence, snapshot: &Snapshot) -> Evidence {
    evidence.node.host = None;
    if !snapshot.by_pid {
        // pintop only stands in for a rank.
        (evidence.process.pid, evidence.process.rank) = (None, None);
    }
    evidence
}

fn of_the_causes(snapshot: &Snapshot, whole: &Evidence, needs_device: bool) -> Vec<Draft> {
    let of_adapter = |it| anonymous(snapshot.adapter_evidence(it), snapshot);
    let adapters: Vec<Evidence> = snapshot.adapters.iter().map(of_adapter).collect();
    // The tests ran under pintop's limits, which say nothing of another process's.
    let tested = snapshot
        .adapters
        .iter()
        .zip(&adapters)
        .filter(|_| !snapshot.by_pid);
    let calls = tested.flat_map(|(adapter, before)| adapter::failed_calls(adapter, before));
    let refusals: Vec<(Evidence, Candidate)> = calls.filter_map(|it| limit_behind(&it)).collect();

    let mut found = Vec::new();
    for &cause in Cause::ALL {
        let rule = cause.rule();
        let its_refusals = refusals.iter().filter(|(_, it)| it.cause == cause);
        let node = CheckedNode {
            snapshot,
            whole,
            adapters: &adapters,
            refusals: its_refusals
                .map(|(evidence, it)| (evidence, &it.case))
                .collect(),
            needs_device,
            test: &|evidence| rule.verdict(evidence),
        };
        for NodeCase { evidence, verdict } in (rule.fleet.node)(&node) {
            let candidate = Candidate::new(cause, verdict);
            found.extend(candidate.map(|it| (it.standing(), it.draft(&evidence, &[]))));
        }
    }
    // A job needs a working port before it meets any limit.
    rank(&mut found, |(standing, draft)| Standing {
        moment: Moment::new(0.0, usize::from(draft.cause.rule().is_limit())),
        ..*standing
    });
    // A limit of the process or the node is found once for each adapter.
    let mut said = HashSet::new();
    let drafts = found.into_iter().map(|(_, draft)| draft);
    drafts
        .filter(|it| said.insert((it.cause, it.subject.clone(), it.claim.clone())))
        .collect()
}

/// `None` if that is a guess: the failed call is reported in any case.
fn limit_behind(call: &Evidence) -> Option<(Evidence, Candidate)> {
    let weighed = Weighed::new(call);
    let best = weighed.candidates.into_iter().next()?;
    (best.cause.rule().is_limit() && best.is_known() && best.is_fatal(call))
        .then(|| (weighed.evidence.into_owned(), best))
}
