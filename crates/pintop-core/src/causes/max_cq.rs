//! The device's table of completion queues.

use super::table;
use crate::{
    cause::Cause,
    evidence::Object,
    finding::Part,
    rules::{FleetRule, Held, Prior, Rule, Scope},
};

const MANUAL: &str = "\
All processes of the node share one table of completion queues, `max_cq` in `ibv_devinfo -v`. MPI libraries \
make a few for each rank. NCCL makes one for each connection, so its all-to-all can fill the table.

Use fewer channels or communicators.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "completion queues",
    scope: Scope::Device,
    held: Held::Shared(Object::Cq),
    manual: MANUAL,
    subject: Part::device,
    usage: |evidence| table::gauge(evidence, Object::Cq).reading(),
    test: |evidence| table::test(evidence, Object::Cq),
    remedies: |evidence| {
        [
            table::library_remedies(Cause::MaxCq, evidence, Object::Cq),
            table::remedies(evidence, Object::Cq),
        ]
        .concat()
    },
    decide: |evidence| table::decide(evidence, Object::Cq),
    fleet: FleetRule {
        compared: |snapshot| table::compared("max_cq", Object::Cq, snapshot),
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};
