//! The device's table of shared receive queues.

use super::{Held, Limit, Scope, table};
use crate::{
    Cause,
    evidence::{Evidence, Object},
    stacks,
};

pub static LIMIT: Limit = Limit {
    resource: "shared receive queues",
    outcome: None,
    scope: Scope::Device,
    held: Held::Shared(Object::Srq),
    manual: "\
All processes of the node share one table of shared receive queues, `max_srq` in `ibv_devinfo -v`: 1,024 on \
qib and about 65,000 on mlx4. A rank makes one to four for each port and worker.

Use fewer ports, workers or ranks on a node.",
    subject: Evidence::which_device,
    usage: |evidence| table::gauge(evidence, Object::Srq).reading(),
    test: |evidence| table::test(evidence, Object::Srq),
    remedies: |evidence| [stacks::remedies(Cause::MaxSrq, evidence), table::remedies(evidence, Object::Srq)].concat(),
    decide: |evidence| table::decide(evidence, Object::Srq),
};
