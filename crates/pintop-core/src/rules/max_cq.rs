//! The device's table of completion queues.

use super::{
    rule::{Held, Rule, Scope},
    table,
};
use crate::{cause::Cause, evidence::Object, finding::Part};

pub static RULE: Rule = Rule {
    resource: "completion queues",
    claim: None,
    scope: Scope::Device,
    held: Held::Shared(Object::Cq),
    manual: "\
All processes of the node share one table of completion queues, `max_cq` in `ibv_devinfo -v`. MPI libraries \
make a few for each rank. NCCL makes one for each connection, so its all-to-all can fill the table.

Use fewer channels or communicators.",
    subject: Part::device,
    usage: |evidence| table::gauge(evidence, Object::Cq).reading(),
    test: |evidence| table::test(evidence, Object::Cq),
    remedies: |evidence| [table::library_remedies(Cause::MaxCq, evidence, Object::Cq), table::remedies(evidence, Object::Cq)].concat(),
    decide: |evidence| table::decide(evidence, Object::Cq),
};
