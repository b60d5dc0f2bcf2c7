//! A job that ran over TCP although it could have had RDMA.

use super::{addressing, device_access, link_down, no_device, provider};
use crate::{
    evidence::{Device, Evidence, Source},
    fabric,
    finding::{Claim, Confidence, Fact, Part, Subject},
    remedy::{Action, Remedy},
    rules::{Case, Class, JobRule, Prior, Rule, Scope, Support, Verdict, check_it},
    selection::{self, DEVICES, Reliance, Selection},
    stacks::{self, StackId},
    units::Bytes,
};

const MANUAL: &str = "\
NCCL, UCX and Open MPI go on over TCP when they find no usable adapter, or when a variable turns RDMA off. The \
job then works, several times slower. This warning needs a job on several hosts, a node with an adapter, and a \
rank that sent data to another host over TCP and reached no peer through RDMA.

Remove what the warning names. `NCCL_NET=IB`, or a `UCX_TLS` without `tcp`, makes such a job fail instead.";

pub static RULE: Rule = Rule {
    class: Class::Advice,
    prior: Prior::Occasional,
    claim: Some(Claim::hedged(
        "the job ran over TCP, not RDMA",
        "the job may have run over TCP, not RDMA",
    )),
    scope: Scope::Node,
    manual: MANUAL,
    subject: |_| Part::Job,
    test,
    remedies,
    decide: |evidence| check_it(evidence, "whether ranks can use RDMA"),
    job: JobRule {
        // A rank whose peers are all on its own node needs no adapter.
        stands: |_, host, job| !job.rdma_hosts.contains(host),
        ..JobRule::PLAIN
    },
    ..Rule::FAULT
};

/// More than a job's start-up sends over TCP.
const SURELY_DATA: Bytes = Bytes::mib(1);

fn test(evidence: &Evidence) -> Verdict {
    let process = &evidence.process;
    let Some(traffic) = process
        .traffic
        .as_ref()
        .filter(|_| evidence.source == Source::Job)
    else {
        return Verdict::Unknown;
    };
    let Some(bytes) = traffic.tcp_bytes.filter(|bytes| bytes.0 > 0) else {
        return Verdict::Unknown;
    };
    let devices = fabric::all_devices(evidence);
    let setting = turned_off_by(evidence);
    let communicates =
        traffic.looked_for_devices || !process.stacks.is_empty() || setting.is_some();
    let had_a_choice = evidence.job.spans_hosts() == Some(true) && !devices.is_empty();
    if !had_a_choice
        || !communicates
        || fabric::may_avoid_verbs(evidence)
        || traffic.reached_a_peer()
        || traffic.has_rdma_neighbour
    {
        return Verdict::Unknown;
    }
    let is_of_nccl = process
        .stacks
        .first()
        .is_some_and(|it| it.id == StackId::Nccl);
    let has_rc = |device: &Device| device.driver().is_none_or(|driver| driver.has_rc);
    let why = match (setting, node_fault(evidence)) {
        (Some(setting), _) => vec![setting.fact()],
        (None, Some(NodeFault { rule, case })) => {
            let subject = Subject::new(
                case.subject.unwrap_or_else(|| (rule.subject)(evidence)),
                evidence,
            );
            let claim = case.claim.or(rule.claim.clone());
            let because = claim
                .map(|claim| Fact::remark("because", claim.words(&subject, Confidence::Likely)));
            because.into_iter().chain(case.facts).collect()
        }
        // A rank may just have had no peer on another host, and fetched its input.
        (None, None) if bytes < SURELY_DATA => return Verdict::Unknown,
        // NCCL never prefers TCP to an adapter that it can use. It needs none inside one NVLink
        // domain, and PyTorch loads it also for a job that uses Gloo.
        (None, None) if is_of_nccl && devices.iter().any(has_rc) => return Verdict::Unknown,
        (None, None) => Vec::new(),
    };
    let confidence = match (why.is_empty(), bytes >= SURELY_DATA) {
        (true, _) => Confidence::Possible,
        (false, false) => Confidence::Likely,
        (false, true) => Confidence::Confirmed,
    };
    let seen = format!(
        "{} moved at least {bytes} over TCP between hosts, and reached no peer through RDMA",
        process.name()
    );
    Case::new(confidence, Support::For)
        .note("traffic", seen)
        .facts(why)
        .warns()
}

/// A list of transports without RDMA, or of devices with only IP interfaces.
fn turned_off_by(evidence: &Evidence) -> Option<Selection<'_>> {
    if let Reliance::Off(setting) = selection::reliance(evidence) {
        return Some(setting);
    }
    let has_none =
        !fabric::all_devices(evidence).is_empty() && fabric::chosen_devices(evidence).is_empty();
    let list = selection::in_force(DEVICES, evidence).into_iter().next();
    list.filter(|_| has_none && no_device::fault(evidence).is_none())
}

struct NodeFault {
    rule: &'static Rule,
    case: Case,
}

fn node_fault(evidence: &Evidence) -> Option<NodeFault> {
    let faults = [
        (&no_device::RULE, no_device::fault(evidence)),
        (&device_access::RULE, device_access::fault(evidence)),
        (&provider::RULE, provider::fault(evidence)),
        (&link_down::RULE, link_down::fault(evidence)),
        (&addressing::RULE, addressing::fault(evidence)),
    ];
    faults
        .into_iter()
        .find_map(|(rule, case)| Some(NodeFault { rule, case: case? }))
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    match (turned_off_by(evidence), node_fault(evidence)) {
        (Some(setting), _) => {
            let names = setting.to_unset();
            vec![Remedy::user(Action::unset(&names), "unless TCP was meant")]
        }
        (None, Some(node_fault)) => (node_fault.rule.remedies)(evidence),
        (None, None) => {
            let strict = |setting| {
                let cost = "the job then fails, and says why, if it cannot use RDMA";
                vec![Remedy::user(Action::set(setting), cost)]
            };
            let devices = fabric::all_devices(evidence).iter().chain(&evidence.device);
            let is_efa = devices.filter_map(Device::driver).any(|it| !it.has_rc);
            match evidence.process.stacks.first().map(|stack| stack.id) {
                Some(StackId::Nccl) if is_efa => {
                    vec![Remedy::user(
                        stacks::nccl::add_ofi_plugin(),
                        "NCCL needs it on EFA",
                    )]
                }
                Some(StackId::Nccl) => strict("NCCL_NET=IB"),
                Some(StackId::Ucx) => strict("UCX_TLS=^tcp"),
                _ => Vec::new(),
            }
        }
    }
}
