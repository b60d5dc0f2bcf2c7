//! The list entries and event queues of a Slingshot NIC. From libfabric's `prov/cxi` at 2.3.

use crate::{
    finding::Part,
    remedy::{Action, Remedy, Step},
    rules::{Prior, Rule, Scope},
};

const MANUAL: &str = "\
A Slingshot NIC matches messages in hardware. Each posted receive and each unexpected message takes a list entry \
(LE) from a pool that the node's ranks share, and each completion a slot in an event queue. When either runs \
out, libfabric's `cxi` provider aborts the rank. Slingshot does not use verbs, so pintop cannot count these, and \
knows the cause only from the job's output.

Let matching move to software when entries run short, or enlarge the queue.";

pub static RULE: Rule = Rule {
    prior: Prior::Occasional,
    resource: "list entries or event queue slots",
    scope: Scope::Device,
    manual: MANUAL,
    subject: Part::device,
    remedies: |evidence| {
        let settings = &evidence.process.settings;
        let mode = settings.get("FI_CXI_RX_MATCH_MODE").map(String::as_str);
        let matching = match mode {
            Some("hybrid" | "software") => Remedy::user(
                Action::set("FI_CXI_RX_MATCH_MODE=software"),
                "for list entries: the CPU matches every message",
            ),
            _ => Remedy::user(
                Action::set("FI_CXI_RX_MATCH_MODE=hybrid"),
                "for list entries: the CPU matches once they run out",
            ),
        };
        // The default is 131,072 from libfabric 2.2.
        let size = settings
            .get("FI_CXI_DEFAULT_CQ_SIZE")
            .and_then(|size| size.parse::<u64>().ok());
        let larger = size.unwrap_or(0).max(131_072).saturating_mul(2);
        let queue = Action::set(&format!(
            "FI_CXI_DEFAULT_CQ_SIZE={larger} FI_CXI_CQ_FILL_PERCENT=20"
        ));
        vec![
            matching,
            Remedy::user(
                queue,
                "for an event queue: takes more memory, and holds senders back sooner",
            ),
        ]
    },
    decide: |_| {
        Step::new(
            Action::set("FI_LOG_LEVEL=warn FI_LOG_PROV=cxi"),
            "makes libfabric say what ran out",
        )
    },
    ..Rule::LIMIT
};
