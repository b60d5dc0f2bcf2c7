//! The pool of reserved huge pages.

use crate::{
    cause::Cause,
    evidence::{Evidence, Snapshot, Source},
    figure::Gauge,
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{Case, Compared, FleetRule, Prior, Rule, Scope, Verdict},
    stacks,
    units::count,
};

const MANUAL: &str = "\
UCX and libfabric try to put their buffer pools in reserved huge pages. They fall back when the node has none, \
but can fail when huge pages exist and the process may not have them: a pod with no hugetlb quota, or a user \
outside `vm.hugetlb_shm_group`.

Tell the library not to use huge pages, or give the job access to them.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "huge pages",
    scope: Scope::Node,
    manual: MANUAL,
    subject: |_| Part::Node,
    usage: |evidence| {
        let pages = evidence
            .node
            .huge_pages
            .filter(|pages| pages.total > 0 && evidence.source == Source::Check)?;
        Gauge::measured(pages.total.saturating_sub(pages.free), Some(pages.total)).reading()
    },
    test,
    remedies,
    decide: |_| {
        Step::run(
            "grep -i huge /proc/meminfo; sysctl vm.hugetlb_shm_group",
            "on the node, inside the job",
        )
    },
    fleet: FleetRule {
        compared,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

/// The pool is meant to be used, so even a full one is only a warning.
fn test(evidence: &Evidence) -> Verdict {
    match evidence.node.huge_pages {
        Some(pages) if evidence.source == Source::Check && pages.total > 0 && pages.free == 0 => {
            Verdict::Warns(
                Case::confirmed()
                    .claim(Claim::new("{subject} has no free huge pages"))
                    .note(
                        "in use",
                        format!("all {} pages of {}", count(pages.total), pages.size),
                    ),
            )
        }
        _ => Verdict::Unknown,
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(Cause::Hugepages, evidence);
    let action = Action::task(
        "reserve-huge-pages",
        "raise vm.nr_hugepages, and let the job use them",
    );
    remedies.push(Remedy::admin(
        action,
        "vm.hugetlb_shm_group, or a pod's hugepages quota; takes RAM from other uses",
    ));
    remedies
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    let pool = snapshot
        .node
        .huge_pages
        .map(|pages| format!("{} x {}", count(pages.total), pages.size));
    Vec::from_iter(Compared::text("huge pages", pool))
}
