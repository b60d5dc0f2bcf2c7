//! Links are up, but peers cannot reach each other.

mod hang;
mod log;
mod mtu;
mod pairs;

use self::mtu::{mtus_on_the_node, one_mtu, unequal};
use crate::{
    cause::Cause,
    evidence::{CallKind, Completion, Errno, Evidence, Failure, Port, Source},
    fabric::{self, DevicePort},
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{Case, FleetRule, JobRule, LogRule, Prior, Rule, Scope, Support, Verdict, blame},
    selection::{self, DEVICES, GID_INDEXES, Selection},
    stacks::{self, StackId, nccl::addresses::chooses_its_gid},
};

const MANUAL: &str = "\
The ports are active, but packets do not arrive. On RoCE each port has a table of addresses (GIDs), and both \
sides must pick entries of one RoCE version that have a route between them. Other causes are rails that are not \
wired to each other, a missing partition key, unequal MTUs, and one job on both InfiniBand and RoCE ports. \
Setting up a connection then times out, or the first transfer ends with status 12, \"retries exceeded\". A dead \
peer gives that status too.

`pintop check --via LAUNCHER --pairs` moves data between the nodes, and prints the setting that works.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "{subject} cannot reach its peer",
        "{subject} may have no path to its peer",
    )),
    scope: Scope::Device,
    manual: MANUAL,
    subject: Part::process,
    test,
    remedies,
    decide,
    log: LogRule {
        messages: log::MESSAGES,
        meaning: log::meaning,
        gather: log::gather,
        ..LogRule::PLAIN
    },
    job: JobRule {
        may_be_an_echo: true,
        stands: mtu::stands,
        across_ranks: mtu::across_ranks,
        ..JobRule::PLAIN
    },
    fleet: FleetRule {
        across_nodes: pairs::findings,
        ..FleetRule::WHOLE_NODE
    },
    hang: hang::RULE,
    ..Rule::FAULT
};

fn test(evidence: &Evidence) -> Verdict {
    let failure = fabric::fatal(evidence, &[CallKind::Connection, CallKind::Transfer]);
    (failure.map_or(Verdict::Unknown, |failure| after(failure, evidence)))
        .or_else(|| blame(fault(evidence), evidence))
        .or_else(|| doubtful_index(evidence))
        .or_else(|| mtus_on_the_node(evidence).map_or(Verdict::Unknown, |it| unequal(it).fails()))
}

fn lacks(port: &Port, index: u32) -> bool {
    port.gids.is_some() && port.gid(index).is_none()
}

fn no_such_gid(port: DevicePort, index: u32) -> Case {
    let claim = Claim::new("{subject} has no GID with index {}").with(u64::from(index));
    Case::confirmed()
        .about(port.part())
        .claim(claim)
        .fact(port.gids())
}

fn after(failure: &Failure, evidence: &Evidence) -> Verdict {
    let (port, path) = (fabric::failed_port(evidence), failure.request.path.as_ref());
    if port.is_some_and(|it| !it.port.is_active()) {
        return Verdict::Unknown;
    }
    let index = path.and_then(|path| path.gid_index);
    // A RoCE port that goes down loses its addresses and routes before it changes its state.
    let may_be_going_down = match port.zip(index) {
        Some((port, index)) if lacks(port.port, index) => {
            let mut used = fabric::used_ports(evidence).into_iter();
            used.any(|it| it.is(&port.device.name, port.port.number))
        }
        _ => failure.errno == Some(Errno::ENETUNREACH) && fabric::reached_a_peer(evidence),
    };
    if may_be_going_down {
        return Case::possible(Support::Neutral)
            .facts(port.map(DevicePort::gids))
            .fails();
    }
    if let Some((port, index)) = port.zip(index)
        && lacks(port.port, index)
    {
        return no_such_gid(port, index).fails();
    }
    let unanswered = "the peer's address did not answer: the two have no route, or are on different rails or subnets";
    let case = match (fabric::completion_status(evidence), failure.errno) {
        (
            Some(
                Completion::REMOTE_ACCESS
                | Completion::REMOTE_OPERATION
                | Completion::RNR_RETRY_EXCEEDED,
            ),
            _,
        ) => {
            return Verdict::ruled_out("the peer answered");
        }
        (Some(Completion::RETRY_EXCEEDED), _) => Case::possible(Support::Neutral),
        (Some(Completion::REMOTE_INVALID_REQUEST | Completion::LOCAL_LENGTH), _) => {
            Case::possible(Support::Neutral).claim(Claim::hedged(
                "{subject} and its peer use different MTUs",
                "{subject} and its peer may use different MTUs",
            ))
        }
        _ if failure.makes == CallKind::Transfer => return Verdict::Unknown,
        (_, Some(Errno::ETIMEDOUT | Errno::ENETUNREACH | Errno::EHOSTUNREACH)) => {
            Case::likely(Support::Neutral).means(unanswered)
        }
        (_, Some(Errno::ENODATA | Errno::EADDRNOTAVAIL)) => Case::likely(Support::Neutral)
            .means("the port does not have the address that the call asked for"),
        (_, Some(Errno::EINVAL | Errno::ENODEV) | None) => Case::possible(Support::Neutral),
        _ => return Verdict::Unknown,
    };
    let settings = selection::in_force(GID_INDEXES, evidence);
    case.facts(port.map(DevicePort::gids))
        .facts(settings.iter().map(|it| it.fact()))
        .fails()
}

/// A GID index that the job sets, and the active ports to which it applies.
struct Forced<'a> {
    setting: Selection<'a>,
    index: u32,
    ports: Vec<DevicePort<'a>>,
}

fn forced(evidence: &Evidence) -> impl Iterator<Item = Forced<'_>> {
    selection::in_force(GID_INDEXES, evidence)
        .into_iter()
        .filter_map(|setting| {
            let mut ports = fabric::chosen_ports(evidence);
            // Only UCX uses the index on InfiniBand too.
            let is_ucx = setting.variable.reader == Some(StackId::Ucx);
            ports.retain(|it| it.port.is_active() && (is_ucx || it.port.is_roce()));
            let index = setting.value.parse().ok()?;
            Some(Forced {
                setting,
                index,
                ports,
            })
        })
}

pub(super) fn fault(evidence: &Evidence) -> Option<Case> {
    forced(evidence).find_map(
        |Forced {
             setting,
             index,
             ports,
         }| {
            let case = no_such_gid(*ports.first()?, index).fact(setting.fact());
            ports.iter().all(|it| lacks(it.port, index)).then_some(case)
        },
    )
}

/// An index that only some ports have, or whose packets no router passes on.
fn doubtful_index(evidence: &Evidence) -> Verdict {
    let doubt = |Forced {
                     setting,
                     index,
                     ports,
                 }| {
        let case = ports.into_iter().find_map(|it: DevicePort| {
            let is_v1 = it
                .port
                .gid(index)
                .is_some_and(|gid| gid.roce_version == Some(1));
            let has_v2 = it
                .port
                .best_gid()
                .is_some_and(|gid| gid.roce_version == Some(2));
            let claim = Claim::new("GID {} of {subject} is RoCE v1, which does not cross routers");
            match lacks(it.port, index) {
                true => Some(no_such_gid(it, index)),
                false => (is_v1 && has_v2)
                    .then(|| no_such_gid(it, index).claim(claim.with(u64::from(index)))),
            }
        })?;
        Some(case.fact(setting.fact()))
    };
    match forced(evidence).find_map(doubt) {
        Some(case) if evidence.source == Source::Check => case.warns(),
        _ => Verdict::Unknown,
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let path = evidence
        .failure
        .as_ref()
        .and_then(|failure| failure.request.path.as_ref());
    let status = fabric::completion_status(evidence);
    if matches!(
        status,
        Some(Completion::REMOTE_INVALID_REQUEST | Completion::LOCAL_LENGTH)
    ) {
        return one_mtu(
            Action::task(
                "use-smaller-mtu",
                "make the library use the smaller MTU on both sides",
            ),
            1024,
        );
    }
    if let Some(mtus) = mtus_on_the_node(evidence) {
        return mtus.remedies();
    }
    let failed = fabric::failed_port(evidence);
    let port = failed.or_else(|| {
        fabric::chosen_ports(evidence)
            .into_iter()
            .find(|it| it.port.is_active())
    });
    let used = path
        .and_then(|path| path.gid_index)
        .or(forced(evidence).next().map(|it| it.index));
    let mut remedies = another_gid(port, used, evidence);
    let is_the_index = port
        .zip(used)
        .is_some_and(|(it, index)| lacks(it.port, index));
    if is_the_index || evidence.source == Source::Check {
        return remedies;
    }
    remedies.extend(stacks::remedies(Cause::Addressing, evidence));
    let ports = match selection::to_set(DEVICES, evidence) {
        Some(variable) => Action::task(
            "use-one-subnet",
            "set {variable} to ports that are on one subnet",
        )
        .with("variable", variable.name),
        None => Action::task("use-one-subnet", "use ports that are on one subnet"),
    };
    remedies.push(Remedy::user(
        ports,
        "on every node, and of one link layer; fewer rails give less bandwidth",
    ));
    remedies.push(
        match evidence.driver().is_some_and(|driver| driver.name == "efa") {
            true => Remedy::admin(
                Action::task(
                    "open-security-group",
                    "let the security group pass all traffic from and to itself",
                ),
                "a rule for 0.0.0.0/0 is not enough",
            ),
            false => Remedy::admin(
                Action::task("add-route", "add a route between the two ports' subnets"),
                "on InfiniBand, put both in one partition",
            ),
        },
    );
    remedies
}

fn another_gid(port: Option<DevicePort>, used: Option<u32>, evidence: &Evidence) -> Vec<Remedy> {
    let variable = selection::to_set(GID_INDEXES, evidence);
    let best = port.and_then(|it| it.port.best_gid());
    // On InfiniBand every library takes index 0 unless it is told otherwise.
    let used = used.or(port.filter(|it| !it.port.is_roce()).map(|_| 0));
    let (process, name) = (&evidence.process, variable.map_or("", |it| it.name));
    let mut nccl = process.stacks.iter().filter(|it| it.id == StackId::Nccl);
    let could_choose = name == "NCCL_IB_GID_INDEX" && nccl.any(|it| chooses_its_gid(it.version));
    let remedy = match (best, variable) {
        (Some(best), _) if Some(best.index) == used => return Vec::new(),
        _ if could_choose && process.settings.contains_key(name) => Remedy::user(
            Action::unset(&[name]),
            "from 2.21, NCCL finds the RoCE v2 entry on each node by itself",
        ),
        (Some(best), Some(variable)) => Remedy::user(
            Action::set_one(variable.name, best.index),
            format!(
                "{} on this node; the index must suit every node",
                best.address
            ),
        ),
        (Some(best), None) => Remedy::user(
            Action::task("use-gid", "tell the program to use GID index {index}")
                .with("index", best.index),
            format!("{} on this node", best.address),
        ),
        (None, Some(variable)) => Remedy::user(
            Action::task(
                "use-routable-gid",
                "set {variable} to a RoCE v2 entry with an IP address, or unset it",
            )
            .with("variable", variable.name),
            "on RoCE; `pintop check` lists each port's GIDs",
        ),
        (None, None) => Remedy::user(
            Action::task(
                "use-routable-gid",
                "use the GID index of a RoCE v2 entry with an IP address",
            ),
            "on RoCE: MC_GID_INDEX, NVSHMEM_IB_GID_INDEX or perftest's -x; `pintop check` lists the GIDs",
        ),
    };
    vec![remedy]
}

fn decide(evidence: &Evidence) -> Step {
    Step::new(
        Action::check_nodes(evidence.process.platform, true),
        "on the job's nodes; moves data over every port",
    )
}
