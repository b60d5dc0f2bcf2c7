//! The device's table of memory regions.

use super::{
    rule::{Held, Rule, Scope, Verdict},
    table,
};
use crate::{
    evidence::{Evidence, Object},
    finding::{Part, Remedy, Takes},
    stacks::{self, Allowance},
    units::{Bytes, count},
};

pub static RULE: Rule = Rule {
    resource: "memory regions",
    claim: None,
    scope: Scope::Device,
    held: Held::Shared(Object::Mr),
    manual: "\
Each registration takes one entry of a table on the adapter, whatever its size, and all processes of the node \
share that table. `ibv_devinfo -v` gives its size as `max_mr`: about 524,000 on mlx4, 65,536 on qib, and 16 \
million on mlx5, whose firmware may refuse much earlier. A registration cache with no bound fills it when a \
program sends from many separate buffers, so the job fails late, and sooner with more ranks on a node.

Bound the cache to each rank's share of the table, or send from fewer and larger buffers.",
    subject: Part::device,
    usage: |evidence| table::gauge(evidence, Object::Mr).reading(),
    test,
    remedies,
    decide: |evidence| table::decide(evidence, Object::Mr),
};

/// Levels of `Fit` for regions of a size that can fill the table, and of a size that cannot.
const IF_REACHABLE: i32 = 1;
const IF_TOO_LARGE: i32 = -3;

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
        let reachable = fills <= evidence.node.ram().unwrap_or(Bytes::gib(1024));
        case.shift += if reachable {
            IF_REACHABLE
        } else {
            IF_TOO_LARGE
        };
        let sum = format!(
            "{} x {length} = {fills} of such buffers fill it, over all ranks of the node",
            count(max.value)
        );
        case = case.note("arithmetic", sum);
    }
    if gauge.used.is_none() && gauge.limit().is_none() && length >= Some(Bytes::mib(64)) {
        case.shift += IF_TOO_LARGE;
    }
    case.fails()
}

/// The regions that one rank may keep.
pub fn allowance(evidence: &Evidence) -> Option<Allowance> {
    table::share_of_each_rank(evidence, Object::Mr).map(Allowance::Regions)
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::stay_within(evidence, allowance(evidence));
    let fewer = Remedy::user(
        "send from fewer, larger buffers, and free those that are done with",
        "a change to the program",
    );
    remedies.push(fewer.takes(Takes::Rebuild));
    remedies.extend(table::remedies(evidence, Object::Mr));
    remedies
}
