//! The device's table of shared receive queues.

use super::table;
use crate::{
    cause::Cause,
    evidence::Object,
    finding::Part,
    rules::{FleetRule, Held, Prior, Rule, Scope},
};

const MANUAL: &str = "\
All processes of the node share one table of shared receive queues, `max_srq` in `ibv_devinfo -v`: 1,024 on \
qib and about 65,000 on mlx4. A rank makes one to four for each port and worker.

Use fewer ports, workers or ranks on a node.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "shared receive queues",
    scope: Scope::Device,
    held: Held::Shared(Object::Srq),
    manual: MANUAL,
    subject: Part::device,
    usage: |evidence| table::gauge(evidence, Object::Srq).reading(),
    test: |evidence| table::test(evidence, Object::Srq),
    remedies: |evidence| {
        [
            table::library_remedies(Cause::MaxSrq, evidence, Object::Srq),
            table::remedies(evidence, Object::Srq),
        ]
        .concat()
    },
    decide: |evidence| table::decide(evidence, Object::Srq),
    fleet: FleetRule {
        compared: |snapshot| table::compared("max_srq", Object::Srq, snapshot),
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};
