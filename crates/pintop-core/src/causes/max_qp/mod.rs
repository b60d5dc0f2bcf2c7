//! The device's table of queue pairs.

mod estimate;
mod remedies;

use crate::{
    causes::table,
    evidence::{Evidence, Object},
    finding::Part,
    remedy::{Action, Step},
    rules::{FleetRule, Held, LogRule, Prior, Rule, Scope},
};

const MANUAL: &str = "\
A connected transport (RC) needs one or more queue pairs for each peer, so a node needs ranks on the node x \
peers x QPs a peer, and all its processes share one table. `ibv_devinfo -v` gives its size as `max_qp`: 16,384 \
on qib, 65,536 or more on mthca and mlx4, 131,072 or more on mlx5. Jobs fail at a certain number of ranks, \
often in their first all-to-all.

Use a transport whose need does not grow with the job (DC, UD, PSM) or grows only with its nodes (XRC), fewer \
QPs for each peer, or fewer ranks on a node. `pintop plan` does the arithmetic.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "queue pairs",
    scope: Scope::Device,
    held: Held::Shared(Object::Qp),
    manual: MANUAL,
    subject: Part::device,
    usage: |evidence| table::gauge(evidence, Object::Qp).reading(),
    test: |evidence| table::test(evidence, Object::Qp),
    remedies: remedies::all,
    decide: |evidence| table::decide(evidence, Object::Qp),
    with_estimates: estimate::with_needs,
    log: LogRule {
        next: for_a_large_job,
        ..LogRule::PLAIN
    },
    fleet: FleetRule {
        compared: |snapshot| table::compared("max_qp", Object::Qp, snapshot),
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

/// Where the job's size is the suspect: what it needs, and whether one node is to blame.
fn for_a_large_job(evidence: &Evidence) -> Vec<Step> {
    let Some(stack) = evidence.process.stacks.first().map(|stack| stack.id.name()) else {
        return Vec::new();
    };
    let driver = evidence.driver().map_or("DRIVER", |driver| driver.name);
    vec![
        Step::run(
            format!("pintop plan --stack {stack}@VERSION --device {driver} --nodes N --ppn P"),
            "what it pins, and what fits",
        ),
        Step::new(
            Action::check_nodes(evidence.process.platform, false),
            "with the job's options: each card's limits, and any odd node",
        ),
    ]
}
