//! The device's table of completion queues.

use super::{Held, Limit, Scope, table};
use crate::{
    Cause,
    evidence::{Evidence, Object},
    stacks,
};

pub static LIMIT: Limit = Limit {
    resource: "completion queues",
    outcome: None,
    scope: Scope::Device,
    held: Held::Shared(Object::Cq),
    manual: "\
All processes of the node share one table of completion queues, `max_cq` in `ibv_devinfo -v`. MPI libraries \
make a few for each rank. NCCL makes one for each connection, so its all-to-all can fill the table.

Use fewer channels or communicators.",
    subject: Evidence::which_device,
    usage: |evidence| table::gauge(evidence, Object::Cq).reading(),
    test: |evidence| table::test(evidence, Object::Cq),
    remedies: |evidence| [stacks::remedies(Cause::MaxCq, evidence), table::remedies(evidence, Object::Cq)].concat(),
    decide: |evidence| table::decide(evidence, Object::Cq),
};
