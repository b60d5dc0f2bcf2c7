//! The device's table of memory regions.

use super::table;
use crate::{
    evidence::{Evidence, Object},
    finding::Part,
    remedy::{Action, Remedy, Takes},
    rules::{FleetRule, Held, Prior, Rule, Scope, Support, Verdict},
    stacks::{self, Allowance},
    units::{Bytes, count},
};

const MANUAL: &str = "\
Each registration takes one entry of a table on the adapter, whatever its size, and all processes of the node \
share that table. `ibv_devinfo -v` gives its size as `max_mr`: about 524,000 on mlx4, 65,536 on qib, and 16 \
million on mlx5, whose firmware may refuse much earlier. A registration cache with no bound fills it when a \
program sends from many separate buffers, so the job fails late, and sooner with more ranks on a node.

Bound the cache to each rank's share of the table, or send from fewer and larger buffers.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "memory regions",
    scope: Scope::Device,
    held: Held::Shared(Object::Mr),
    manual: MANUAL,
    subject: Part::device,
    usage: |evidence| table::gauge(evidence, Object::Mr).reading(),
    test,
    remedies,
    decide: |evidence| table::decide(evidence, Object::Mr),
    allowance,
    fleet: FleetRule {
        compared: |snapshot| table::compared("max_mr", Object::Mr, snapshot),
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

fn test(evidence: &Evidence) -> Verdict {
    let Verdict::Fails(mut case) = table::test(evidence, Object::Mr) else {
        return Verdict::Unknown;
    };
    let gauge = table::gauge(evidence, Object::Mr);
    let length = evidence
        .failure
        .as_ref()
        .and_then(|failure| failure.request.length);
    if let (None, Some(max), Some(length)) = (gauge.used, gauge.limit(), length) {
        let fills = length.times(max.value);
        // Regions so large that RAM ends before the table does cannot have filled it alone.
        if fills > evidence.node.ram().unwrap_or(Bytes::gib(1024)) {
            case.support = Support::Against;
        }
        let sum = format!(
            "{} x {length} = {fills} of such buffers fill it, over all ranks of the node",
            count(max.value)
        );
        case = case.note("arithmetic", sum);
    }
    if gauge.used.is_none() && gauge.limit().is_none() && length >= Some(Bytes::mib(64)) {
        case.support = Support::Against;
    }
    case.fails()
}

/// The regions that one rank may keep.
fn allowance(evidence: &Evidence) -> Option<Allowance> {
    table::share_of_each_rank(evidence, Object::Mr).map(Allowance::Regions)
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::stay_within(evidence, allowance(evidence));
    let fewer = Remedy::user(
        Action::task(
            "use-fewer-buffers",
            "send from fewer, larger buffers, and free those that are done with",
        ),
        "a change to the program",
    );
    remedies.push(fewer.takes(Takes::Rebuild));
    remedies.extend(table::remedies(evidence, Object::Mr));
    remedies
}
