//! Ports and paths that stayed slow when they were timed again.

use std::collections::BTreeSet;

use super::advice::warning;
use crate::{
    cause::Cause,
    evidence::Snapshot,
    finding::{Claim, Confidence, Draft, Fact, Part, Severity},
    pairs::{Endpoint, Inquiry, Metric, PairTest, Speed, Suspect, Timing},
    remedy::{Action, Remedy, Step},
    rules::NodesDraft,
    units::{counted, percent},
};

const MOST_EXAMPLES: usize = 3;
const OTHER_LOAD: &str = "another job's traffic on the same links would look the same";

pub fn findings(snapshots: &[Snapshot], test: &PairTest) -> Vec<NodesDraft> {
    let (results, mut drafts) = (Results { snapshots, test }, Vec::new());
    for peers in test.speeds.iter().flat_map(|it| &it.peers) {
        let mut paths = Vec::new();
        for inquiry in peers.slow() {
            match inquiry.suspect {
                Suspect::Port(port) => drafts.extend(results.of_a_port(port, inquiry)),
                Suspect::Path(_) => paths.push(inquiry),
            }
        }
        let by_metric = paths.chunk_by(|a, b| a.metric == b.metric);
        drafts.extend(by_metric.filter_map(|it| results.of_paths(it)));
    }
    drafts
}

fn likely(mut draft: Draft) -> Draft {
    draft.confidence = Confidence::Likely;
    draft.fact(Fact::remark("note", OTHER_LOAD))
}

/// pintop does not know how many switches a path crosses.
fn maybe_just_long(mut draft: Draft) -> Draft {
    let count = Action::task(
        "count-switches",
        "count the switches between these nodes, and between the sound pair",
    );
    draft.confidence = Confidence::Possible;
    draft.decide = Some(Step::new(count, "with `ibtracert`, or `tracepath` on RoCE"));
    draft.fact(Fact::Against(
        "each switch on a path adds to its latency".into(),
    ))
}

struct Results<'a> {
    snapshots: &'a [Snapshot],
    test: &'a PairTest,
}

fn part(endpoint: &Endpoint) -> Part {
    Part::Port(endpoint.device.clone(), endpoint.port.number)
}

fn best_try(inquiry: &Inquiry) -> Option<Timing> {
    Some(inquiry.metric.ranked(&inquiry.tries).pop()?.1)
}

/// The worst and the best figure of the sound pair.
fn control_range(inquiry: &Inquiry) -> Option<[f64; 2]> {
    let (metric, ranked) = (inquiry.metric, inquiry.metric.ranked(&inquiry.controls));
    let [worst, best] = [ranked.first()?, ranked.last()?].map(|it| metric.of(it.1.speed));
    Some([worst?, best?])
}

impl Results<'_> {
    fn host(&self, port: usize) -> &str {
        self.snapshots[self.test.endpoints[port].node].host()
    }

    fn of_a_port(&self, port: usize, inquiry: &Inquiry) -> Option<NodesDraft> {
        let endpoint = &self.test.endpoints[port];
        let claim = Claim::new(match inquiry.metric {
            Metric::Bandwidth => "{subject} has less bandwidth than its peers",
            Metric::Latency => "{subject} has a higher latency than its peers",
        });
        let partners = BTreeSet::from_iter(inquiry.tries.iter().map(|it| it.ends[1]));
        let tested = format!(
            "slow in all {} further tries, with {}",
            inquiry.tries.len(),
            counted(partners.len() as u64, "sound node")
        );
        let look = Action::task(
            "check-slow-port",
            "check its cable, and its switch port for errors, drops and rate limits",
        );
        let shows = match endpoint.port.is_roce() {
            true => "`rdma statistic` counts the packets that were sent again",
            false => "`perfquery` shows the link's errors",
        };
        let draft = warning(&self.snapshots[endpoint.node], part(endpoint), claim)
            .fact(self.measured(inquiry)?)
            .fact(self.compared(inquiry)?)
            .fact(Fact::remark("tested", tested))
            .remedy(Remedy::admin(look, shows));
        Some(NodesDraft::each(likely(draft), vec![endpoint.node]))
    }

    fn of_paths(&self, paths: &[&Inquiry]) -> Option<NodesDraft> {
        let tries = paths.iter().flat_map(|it| &it.tries);
        let ends: Vec<&Endpoint> = (tries.flat_map(|it| it.ends))
            .map(|end| &self.test.endpoints[end])
            .collect();
        let claim = Claim::new("the path between {} is slow, though {subject} is fast with others")
            .with(counted(paths.len() as u64, "pair") + " of nodes");
        let part = part(ends.first()?);
        let mut draft = Draft::confirmed(Cause::SlowLink, Severity::Warning, part, claim);
        let examples = paths.iter().take(MOST_EXAMPLES);
        (draft.facts).extend(examples.filter_map(|it| self.measured(it)));
        let tested = format!(
            "slow in all {} further tries, with no other pair sending",
            paths[0].tries.len()
        );
        let look = Action::task(
            "check-switch-links",
            "check the links and routes between these nodes' switches",
        );
        let sample = "only a sample of all pairs was timed, so more may be slow";
        let draft = draft
            .fact(self.compared(paths[0])?)
            .fact(Fact::remark("tested", tested))
            .remedy(Remedy::admin(look, sample));
        let draft = match paths[0].metric {
            Metric::Bandwidth => likely(draft),
            Metric::Latency => maybe_just_long(draft),
        };
        let nodes = ends.iter().map(|it| it.node).collect();
        Some(NodesDraft::together(draft, nodes))
    }

    /// `at best 24.1 Gb/s from n2 to n1, and 97.0 Gb/s back`
    fn measured(&self, inquiry: &Inquiry) -> Option<Fact> {
        let (metric, Timing { ends, speed }) = (inquiry.metric, best_try(inquiry)?);
        let [first, second] = ends.map(|end| self.host(end));
        let text = match metric {
            _ if speed == Speed::BROKE => {
                format!("the connection between {first} and {second} breaks under load")
            }
            Metric::Bandwidth => {
                let [out, back] = speed.sent.map(|it| metric.show(it));
                format!("at best {out} from {first} to {second}, and {back} back")
            }
            Metric::Latency => {
                let latency = metric.show(speed.latency?);
                format!("at best {latency} between {first} and {second}")
            }
        };
        Some(Fact::remark("measured", text))
    }

    /// `25% of what n3 and n4 had between those tries: 96.4 Gb/s to 97.1 Gb/s`
    fn compared(&self, inquiry: &Inquiry) -> Option<Fact> {
        let (metric, [worst, best]) = (inquiry.metric, control_range(inquiry)?);
        let share = metric.of(best_try(inquiry)?.speed)? / worst;
        let [first, second] = inquiry.controls.first()?.ends.map(|end| self.host(end));
        let (ratio, range) = match metric {
            Metric::Bandwidth => (format!("{} of", percent(share)), [worst, best]),
            Metric::Latency => (format!("{share:.1} times"), [best, worst]),
        };
        let range = match range.map(|it| metric.show(it)) {
            [low, high] if low == high => low,
            [low, high] => format!("{low} to {high}"),
        };
        let text = format!("{ratio} what {first} and {second} had between those tries: {range}");
        Some(Fact::remark("compared", text))
    }
}
