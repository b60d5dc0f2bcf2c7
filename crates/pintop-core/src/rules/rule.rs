//! Everything that a cause can supply. Most give only a few fields, and take the rest from
//! [`Rule::LIMIT`] or [`Rule::FAULT`].

use super::{
    case::{Case, Verdict},
    fleet::{self, CheckedNode, Compared, NodeCase, NodesDraft},
    gauge,
    job::{JobOutcome, RanksDraft, WholeJob},
    kinds::{Class, Held, Prior, Scope},
};
use crate::{
    evidence::{Evidence, Snapshot},
    figure::Reading,
    finding::{Claim, Fact, Finding, Part},
    hang::Picture,
    log::{Log, Printed},
    pairs::PairTest,
    remedy::{Action, Remedy, Step},
    stacks::{
        Allowance,
        message::{Meaning, Message},
    },
};

pub struct Rule {
    pub class: Class,
    pub prior: Prior,
    pub scope: Scope,
    /// The entry in the manual, as Markdown.
    pub manual: &'static str,
    /// The headline, where "ran out of" would mislead and the test gives none of its own.
    pub claim: Option<Claim>,
    /// Who runs out of it, or has the fault.
    pub subject: fn(&Evidence) -> Part,
    /// The test of one process. Every source is put to it: `evidence.source` says which.
    pub test: fn(&Evidence) -> Verdict,
    /// The narrowest fix first. The judge drops those that are in force already.
    pub remedies: fn(&Evidence) -> Vec<Remedy>,
    /// The one command that would turn `possible` into yes or no.
    pub decide: fn(&Evidence) -> Step,

    /// What runs out, to follow "ran out of". Empty where nothing does.
    pub resource: &'static str,
    /// What a table of use calls it, where the cause's id would read as a failure.
    pub use_label: Option<&'static str>,
    pub held: Held,
    /// Whether what the process holds had a part in it.
    pub holding_matters: fn(&Evidence) -> bool,
    /// Use against capacity. `ps`, `top`, forecasts and plans show it, and the judge warns when it
    /// is nearly full.
    pub usage: fn(&Evidence) -> Option<Reading>,
    /// Healthy jobs take all there is, so only needing more is worth a finding.
    pub is_full_by_design: bool,
    /// One rank's share, where a bound on its library's cache can keep it within that.
    pub allowance: fn(&Evidence) -> Option<Allowance>,
    /// The evidence with a model's figures for what nobody measured; `None` if it has none to add.
    pub with_estimates: fn(&Evidence) -> Option<Evidence>,

    pub log: LogRule,
    pub job: JobRule,
    pub fleet: FleetRule,
    pub hang: HangRule,
}

/// How a cause shows in a log.
pub struct LogRule {
    /// Lines that speak for it, beside those in each stack's table.
    pub messages: &'static [Message],
    /// What one of its messages means beside the log's other lines; `None` if it does not count.
    pub meaning: fn(Meaning, &Printed, &Log) -> Option<Meaning>,
    /// Adds the signs and remedies that only several lines together give.
    pub gather: fn(&Log, &mut Evidence),
    /// What to run when this cause fits the log best, but is only possible.
    pub next: fn(&Evidence) -> Vec<Step>,
}

/// How a cause shows in the records of a whole job.
pub struct JobRule {
    /// Libraries run into it on purpose, to find out what a device takes.
    pub is_probed: bool,
    /// A rank whose peer has died fails in the same way.
    pub may_be_an_echo: bool,
    /// Whether the finding of a rank on this host still holds, once the other ranks are known.
    pub stands: fn(&Finding, &str, &WholeJob) -> bool,
    /// What only the ranks side by side show. It replaces their own findings of this cause.
    pub across_ranks: fn(&WholeJob, JobOutcome) -> Option<RanksDraft>,
}

/// How a cause shows in `check`.
pub struct FleetRule {
    /// The test of one node, which is usually `test` on the whole node or on each adapter.
    pub node: for<'a> fn(&CheckedNode<'a>) -> Vec<NodeCase<'a>>,
    /// The values that nodes of one type should have in common.
    pub compared: fn(&Snapshot) -> Vec<Compared<'_>>,
    /// What only the nodes side by side show, with the data that moved between them if any did.
    pub across_nodes: fn(&[Snapshot], Option<&PairTest>) -> Vec<NodesDraft>,
    /// The id under which `problems[]` of `check --json` also lists a finding with these facts.
    pub problem_id: fn(&[Fact]) -> Option<&'static str>,
}

/// How a cause shows in looks at a job's ranks.
pub struct HangRule {
    /// Its case must have a claim.
    pub test: fn(&Picture) -> Verdict,
    pub remedies: fn(&Picture) -> Vec<Remedy>,
    pub decide: fn(&Picture) -> Step,
}

impl HangRule {
    pub const PLAIN: Self = Self {
        test: |_| Verdict::Unknown,
        remedies: |_| Vec::new(),
        decide: Picture::look_again,
    };
}

impl LogRule {
    pub const PLAIN: Self = Self {
        messages: &[],
        meaning: |meaning, _, _| Some(meaning),
        gather: |_, _| {},
        next: |_| Vec::new(),
    };
}

impl JobRule {
    pub const PLAIN: Self = Self {
        is_probed: false,
        may_be_an_echo: false,
        stands: |_, _, _| true,
        across_ranks: |_, _| None,
    };
}

impl FleetRule {
    pub const WHOLE_NODE: Self = Self {
        node: fleet::whole_node,
        compared: |_| Vec::new(),
        across_nodes: |_, _| Vec::new(),
        problem_id: |_| None,
    };
    pub const EACH_ADAPTER: Self = Self {
        node: fleet::each_adapter,
        ..Self::WHOLE_NODE
    };
}

impl Rule {
    pub const FAULT: Self = Self {
        class: Class::Fault,
        prior: Prior::Occasional,
        scope: Scope::Node,
        manual: "",
        claim: None,
        subject: |_| Part::Node,
        test: |_| Verdict::Unknown,
        remedies: |_| Vec::new(),
        decide: trace_it,
        resource: "",
        use_label: None,
        held: Held::Nothing,
        holding_matters: |_| true,
        usage: |_| None,
        is_full_by_design: false,
        allowance: |_| None,
        with_estimates: |_| None,
        log: LogRule::PLAIN,
        job: JobRule::PLAIN,
        fleet: FleetRule::WHOLE_NODE,
        hang: HangRule::PLAIN,
    };
    pub const LIMIT: Self = Self {
        class: Class::Limit,
        fleet: FleetRule::EACH_ADAPTER,
        ..Self::FAULT
    };

    pub fn is_limit(&self) -> bool {
        self.class == Class::Limit
    }

    /// What to list the holders of.
    pub fn held_in(&self, evidence: &Evidence) -> Held {
        match (self.holding_matters)(evidence) {
            true => self.held,
            false => Held::Nothing,
        }
    }

    /// Whether steady growth deserves an early warning. A node's memory does not: programs fill it
    /// for minutes and then stop.
    pub fn is_forecast(&self) -> bool {
        self.scope != Scope::Node
    }

    /// What its test says of one process, or else its gauge.
    pub fn verdict(&self, evidence: &Evidence) -> Verdict {
        let by_firmware = evidence.failure.iter().any(|it| it.firmware.is_some());
        let is_of_the_host = !matches!(self.scope, Scope::Device | Scope::Call);
        let tested = match (self.test)(evidence) {
            // A command reaches firmware only after the host's limits have let it through.
            Verdict::Fails(Case {
                of_the_ending: false,
                ..
            }) if by_firmware && is_of_the_host => Verdict::Unknown,
            tested => tested,
        };
        tested.or_else(|| match (self.usage)(evidence) {
            Some(reading) => gauge::verdict(
                reading,
                self.resource,
                self.is_full_by_design,
                evidence.source,
            ),
            None => Verdict::Unknown,
        })
    }
}

/// What decides nearly every open question.
pub fn trace_it(evidence: &Evidence) -> Step {
    let action = match evidence.process.traced {
        Some(_) => Action::task(
            "rerun-with-higher-limit",
            "run it again with this limit raised",
        ),
        None => Action::trace(evidence.process.platform),
    };
    Step::new(action, "")
}

/// `pintop check` as the ranks would run it, with a comment on what it shows.
pub fn check_it(evidence: &Evidence, shows: &str) -> Step {
    let purpose = format!("started as the job is; shows {shows}");
    Step::new(Action::check(evidence.process.platform), purpose)
}
