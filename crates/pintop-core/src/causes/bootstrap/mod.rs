//! The TCP side channel, through which ranks exchange their RDMA addresses.

mod log;

use crate::{
    evidence::{CallKind, Errno, Evidence, Interface, Source},
    fabric,
    finding::{Claim, Confidence, Part},
    platform::Launcher,
    remedy::{Action, Remedy, Step},
    rules::{Case, JobRule, LogRule, Prior, Rule, Scope, Support, Verdict},
    selection::{self, INTERFACES},
    stacks::StackId,
    text::abridged,
};

const MANUAL: &str = "\
Before any RDMA traffic, ranks exchange their addresses over TCP. That fails when the library picks an IP \
interface that other nodes cannot reach (a container's bridge, a management port), when the interface that the \
job names is not there, or when a firewall closes the ports. The adapter is not at fault.

Name an interface that all nodes share.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "{subject} could not make the TCP connection that sets RDMA up",
        "{subject} may be unable to make the TCP connection that sets RDMA up",
    )),
    scope: Scope::Node,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies,
    decide: |_| {
        Step::run(
            "ip -br address",
            "on two of the nodes; then ping one from the other on that interface",
        )
    },
    log: LogRule {
        messages: log::MESSAGES,
        gather: log::gather,
        ..LogRule::PLAIN
    },
    job: JobRule {
        may_be_an_echo: true,
        ..JobRule::PLAIN
    },
    ..Rule::FAULT
};

const MOST_NAMES: usize = 8;

fn interfaces(evidence: &Evidence) -> Option<impl Iterator<Item = &Interface>> {
    let all = evidence.fabric.as_ref()?.interfaces.as_ref()?;
    Some(
        all.iter()
            .filter(|it| it.is_up && it.addresses.as_ref().is_none_or(|all| !all.is_empty())),
    )
}

fn test(evidence: &Evidence) -> Verdict {
    let is_checked = evidence.source == Source::Check;
    let died_starting = evidence.died_in_silence() && !fabric::reached_a_peer(evidence);
    let failure = fabric::fatal(evidence, &[CallKind::Socket]);
    if let Some(case) = missing_interface(evidence) {
        match failure {
            _ if is_checked => return case.fails(),
            Some(_) => return case.fails(),
            None if died_starting => {
                return Case {
                    confidence: Confidence::Likely,
                    ..case
                }
                .of_the_ending()
                .fails();
            }
            None => {}
        }
    }
    if let Some(failure) = failure {
        return match failure.errno {
            Some(Errno::EHOSTUNREACH | Errno::ENETUNREACH | Errno::ETIMEDOUT) => {
                Case::likely(Support::Neutral).fails()
            }
            // A peer that has died refuses too.
            Some(Errno::ECONNREFUSED | Errno::EADDRNOTAVAIL) | None => {
                Case::possible(Support::Neutral).fails()
            }
            Some(_) => Verdict::Unknown,
        };
    }
    let traffic =
        (evidence.process.traffic.as_ref()).filter(|it| it.looked_for_devices && died_starting);
    let Some(tcp) = traffic.and_then(|traffic| traffic.tcp_failure.as_ref()) else {
        return Verdict::Unknown;
    };
    let outcome = tcp
        .errno
        .map_or("no answer".into(), |errno| errno.to_string());
    let case = Case::likely(Support::Neutral).note("TCP", format!("to {}: {outcome}", tcp.peer));
    case.of_the_ending().fails()
}

fn missing_interface(evidence: &Evidence) -> Option<Case> {
    let names: Vec<&str> = interfaces(evidence)?.map(|it| it.name.as_str()).collect();
    let lists = selection::in_force(INTERFACES, evidence);
    // Open MPI's list may hold subnets in place of names.
    let mut by_name = lists.into_iter().filter(|list| !list.value.contains('/'));
    let list = by_name.find(|list| !names.iter().any(|name| list.admits(name, None)))?;
    let claim =
        Claim::new("{} names no IP interface that is up on {host}").with(list.variable.name);
    let has = abridged(names.into_iter().map(str::to_owned), MOST_NAMES, ", ");
    Some(
        Case::confirmed()
            .about(Part::Node)
            .claim(claim)
            .fact(list.fact())
            .note("it has", has),
    )
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let is_local = |name: &str| {
        ["lo", "docker", "veth", "virbr", "br-", "cni"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let shared = interfaces(evidence).and_then(|mut all| all.find(|it| !is_local(&it.name)));
    let name = shared.map_or("INTERFACE", |interface| &interface.name);
    let cost = "an interface through which all nodes reach each other; `ip -br address` lists them";
    let set = |variable, cost: String| Remedy::user(Action::set_one(variable, name), cost);
    let stack = evidence.process.stacks.first().map(|stack| stack.id);
    let is_open_mpi = match stack {
        Some(stack) => matches!(stack, StackId::Ucx | StackId::Openib),
        None => {
            evidence.source == Source::Log
                && evidence.process.platform.launcher == Some(Launcher::Mpirun)
        }
    };
    let mut remedies = match (selection::to_set(INTERFACES, evidence), stack) {
        (Some(variable), _) => vec![set(variable.name, cost.into())],
        _ if is_open_mpi => vec![set(
            "OMPI_MCA_btl_tcp_if_include",
            format!("Open MPI; {cost}"),
        )],
        (None, _) if evidence.source == Source::Log => vec![
            set("NCCL_SOCKET_IFNAME", format!("NCCL; {cost}")),
            set(
                "OMPI_MCA_btl_tcp_if_include",
                "the same for Open MPI".into(),
            ),
        ],
        (None, _) => Vec::new(),
    };
    if missing_interface(evidence).is_none() {
        remedies.push(Remedy::user(
            Action::task(
                "check-peer-address",
                "check the peer's address and port, and that it has started",
            ),
            "every node must resolve its name alike",
        ));
        remedies.push(Remedy::admin(
            Action::task("open-firewall", "open the firewall between the job's nodes"),
            "libraries listen on any free TCP port",
        ));
    }
    remedies
}
