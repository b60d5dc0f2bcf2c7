//! The device's table of queue pairs.

use super::{
    rule::{Held, Rule, Scope},
    table,
};
use crate::{
    cause::Cause,
    evidence::{Evidence, Object},
    finding::{Part, Remedy},
    stacks::{Stack, StackId},
};

pub static RULE: Rule = Rule {
    resource: "queue pairs",
    claim: None,
    scope: Scope::Device,
    held: Held::Shared(Object::Qp),
    manual: "\
A connected transport (RC) needs one or more queue pairs for each peer, so a node needs ranks on the node x \
peers x QPs a peer, and all its processes share one table. `ibv_devinfo -v` gives its size as `max_qp`: 16,384 \
on qib, 65,536 or more on mthca and mlx4, 131,072 or more on mlx5. Jobs fail at a certain number of ranks, \
often in their first all-to-all.

Use a transport whose need does not grow with the job (DC, UD, PSM) or grows only with its nodes (XRC), fewer \
QPs for each peer, or fewer ranks on a node. `pintop plan` does the arithmetic.",
    subject: Part::device,
    usage: |evidence| table::gauge(evidence, Object::Qp).reading(),
    test: |evidence| table::test(evidence, Object::Qp),
    remedies,
    decide: |evidence| table::decide(evidence, Object::Qp),
};

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let native = evidence.driver().and_then(|driver| driver.native);
    let is_mpi = |stack: &Stack| {
        matches!(
            stack.id,
            StackId::Openib | StackId::Ucx | StackId::Libfabric
        )
    };
    let without_queue_pairs = native
        .filter(|native| native.avoids_verbs && evidence.process.stacks.first().is_some_and(is_mpi))
        .map(|native| {
            Remedy::user(
                native.select,
                format!("the MPI must be built with {}", native.name),
            )
        });
    (without_queue_pairs.into_iter())
        .chain(table::library_remedies(Cause::MaxQp, evidence, Object::Qp))
        .chain(table::remedies(evidence, Object::Qp))
        .collect()
}
