//! The device's table of queue pairs.

use super::{Held, Limit, Scope, table};
use crate::{
    Cause,
    evidence::{Evidence, Object},
    stacks,
};

pub static LIMIT: Limit = Limit {
    resource: "queue pairs",
    outcome: None,
    scope: Scope::Device,
    held: Held::Shared(Object::Qp),
    manual: "\
A connected transport (RC) needs one or more queue pairs for each peer, so a node needs ranks on the node x \
peers x QPs a peer, and all its processes share one table. `ibv_devinfo -v` gives its size as `max_qp`: 16,384 \
on qib, 65,536 or more on mthca and mlx4, 131,072 or more on mlx5. Jobs fail at a certain number of ranks, \
often in their first all-to-all.

Use a transport whose need does not grow with the job (DC, UD, PSM) or grows only with its nodes (XRC), fewer \
QPs for each peer, or fewer ranks on a node. `pintop plan` does the arithmetic.",
    subject: Evidence::which_device,
    usage: |evidence| table::gauge(evidence, Object::Qp).reading(),
    test: |evidence| table::test(evidence, Object::Qp),
    remedies: |evidence| [stacks::remedies(Cause::MaxQp, evidence), table::remedies(evidence, Object::Qp)].concat(),
    decide: |evidence| table::decide(evidence, Object::Qp),
};
