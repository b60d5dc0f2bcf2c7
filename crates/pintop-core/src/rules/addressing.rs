//! Links are up, but peers cannot reach each other.

use super::{
    fabric::{self, DevicePort},
    rule::{Case, Fit, Held, Rule, Scope, Verdict},
    selection::{self, DEVICES, GID_INDEXES, Setting},
};
use crate::{
    cause::Cause,
    evidence::{CallKind, Completion, Ending, Errno, Evidence, Failure, Port, Source},
    finding::{Action, Claim, Fact, Part, Remedy},
    platform::Launcher,
    stacks::{self, StackId},
};

pub static RULE: Rule = Rule {
    resource: "",
    claim: Some(Claim::hedged("{subject} cannot reach its peer", "{subject} may have no path to its peer")),
    scope: Scope::Device,
    held: Held::Nothing,
    manual: "\
The ports are active, but packets do not arrive. On RoCE each port has a table of addresses (GIDs), and both \
sides must pick entries of one RoCE version that have a route between them. Other causes are rails that are not \
wired to each other, a missing partition key, unequal MTUs, and one job on both InfiniBand and RoCE ports. \
Setting up a connection then times out, or the first transfer ends with status 12, \"retries exceeded\". A dead \
peer gives that status too.

`pintop check --via LAUNCHER --pairs` moves data between the nodes, and prints the setting that works.",
    subject: Part::process,
    usage: |_| None,
    test,
    remedies,
    decide,
};

fn test(evidence: &Evidence) -> Verdict {
    let failure = fabric::fatal(evidence, &[CallKind::Connection, CallKind::Transfer]);
    (failure.map_or(Verdict::Unknown, |failure| after(failure, evidence)))
        .or_else(|| fabric::blame(fault(evidence), evidence))
        .or_else(|| doubtful_index(evidence))
        .or_else(|| mtus_on_the_node(evidence).map_or(Verdict::Unknown, |it| unequal(it).fails()))
}

/// The smallest and the largest MTU with which ranks connected, if they differ. No call fails then:
/// small messages arrive, and a large one fails or hangs.
#[derive(Clone, Copy)]
pub struct UnequalMtus(u32, u32);

impl UnequalMtus {
    /// `None` also if the first rank to end crashed. After a failed transfer a library exits or
    /// aborts.
    pub fn among<'a>(
        mtus: impl Iterator<Item = &'a u32> + Clone,
        ending: Option<Ending>,
    ) -> Option<Self> {
        let (smallest, largest) = (*mtus.clone().min()?, *mtus.max()?);
        let is_a_crash = |it: Ending| matches!(it, Ending::Signal(_)) && it != Ending::ABORT;
        (smallest < largest && !ending.is_some_and(is_a_crash)).then_some(Self(smallest, largest))
    }

    pub fn claim(self) -> Claim {
        let claim = Claim::new("the job's ranks connected with different MTUs, {} and {}");
        claim.with(self.0.to_string()).with(self.1.to_string())
    }

    pub fn meaning() -> Fact {
        Fact::Means("a message larger than the smaller MTU fails or hangs".into())
    }

    pub fn remedies(self) -> Vec<Remedy> {
        one_mtu(format!("make every rank use the MTU {}", self.0), self.0)
    }
}

fn one_mtu(action: String, mtu: u32) -> Vec<Remedy> {
    vec![
        Remedy::user(
            action,
            format!("UCX_IB_PATH_MTU={mtu}, MC_MTU={mtu}, or perftest's -m {mtu}"),
        ),
        Remedy::admin(
            "give every port and switch of the fabric the same MTU",
            "`pintop check` shows each port's",
        ),
    ]
}

fn mtus_on_the_node(evidence: &Evidence) -> Option<UnequalMtus> {
    let traffic = evidence
        .process
        .traffic
        .as_ref()
        .filter(|it| !it.mtus.is_empty() && evidence.died_in_silence())?;
    let ending = evidence.ending.filter(|it| !it.was_told_to())?;
    UnequalMtus::among(traffic.mtus_on_the_node.iter(), Some(ending))
}

fn unequal(mtus: UnequalMtus) -> Case {
    let case = Case::likely(Fit::Leading).about(Part::Job).of_the_ending();
    case.claim(mtus.claim()).fact(UnequalMtus::meaning())
}

fn lacks(port: &Port, index: u32) -> bool {
    port.gids.is_some() && port.gid(index).is_none()
}

fn no_such_gid(port: DevicePort, index: u32) -> Case {
    let claim = Claim::new("{subject} has no GID with index {}").with(u64::from(index));
    fabric::measured()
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
        return Case::possible(Fit::Leading)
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
        (Some(Completion::RETRY_EXCEEDED), _) => Case::possible(Fit::Leading),
        (Some(Completion::REMOTE_INVALID_REQUEST | Completion::LOCAL_LENGTH), _) => {
            Case::possible(Fit::Usual).claim(Claim::hedged(
                "{subject} and its peer use different MTUs",
                "{subject} and its peer may use different MTUs",
            ))
        }
        _ if failure.makes == CallKind::Transfer => return Verdict::Unknown,
        (_, Some(Errno::ETIMEDOUT | Errno::ENETUNREACH | Errno::EHOSTUNREACH)) => {
            Case::likely(Fit::Leading).means(unanswered)
        }
        (_, Some(Errno::ENODATA | Errno::EADDRNOTAVAIL)) => Case::likely(Fit::Leading)
            .means("the port does not have the address that the call asked for"),
        (_, Some(Errno::EINVAL | Errno::ENODEV) | None) => Case::possible(Fit::Leading),
        _ => return Verdict::Unknown,
    };
    let settings = selection::in_force(GID_INDEXES, evidence);
    case.facts(port.map(DevicePort::gids))
        .facts(settings.iter().map(|it| it.fact()))
        .fails()
}

/// A GID index that the job sets, and the active ports to which it applies.
struct Forced<'a> {
    setting: Setting<'a>,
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
            ports.retain(|it| it.port.is_active() && (is_ucx || it.port.link_layer == "Ethernet"));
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
            "make the library use the smaller MTU on both sides".into(),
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
        Some(variable) => format!("set {} to ports that are on one subnet", variable.name),
        None => "use ports that are on one subnet".into(),
    };
    remedies.push(Remedy::user(
        ports,
        "on every node, and of one link layer; fewer rails give less bandwidth",
    ));
    remedies.push(
        match evidence.driver().is_some_and(|driver| driver.name == "efa") {
            true => Remedy::admin(
                "let the security group pass all traffic from and to itself",
                "a rule for 0.0.0.0/0 is not enough",
            ),
            false => Remedy::admin(
                "add a route between the two ports' subnets",
                "on InfiniBand, put both in one partition",
            ),
        },
    );
    remedies
}

fn another_gid(port: Option<DevicePort>, used: Option<u32>, evidence: &Evidence) -> Vec<Remedy> {
    let variable = selection::to_set(GID_INDEXES, evidence);
    let best = port.and_then(|it| it.port.best_gid());
    let remedy = match (best, variable) {
        (Some(best), _) if Some(best.index) == used => return Vec::new(),
        (Some(best), Some(variable)) => Remedy::user(
            Action::set_one(variable.name, best.index),
            format!(
                "{} on this node; the index must suit every node",
                best.address
            ),
        ),
        (Some(best), None) => Remedy::user(
            format!("tell the program to use GID index {}", best.index),
            format!("{} on this node", best.address),
        ),
        (None, Some(variable)) => Remedy::user(
            format!(
                "set {} to a RoCE v2 entry with an IP address, or unset it",
                variable.name
            ),
            "on RoCE; `pintop check` lists each port's GIDs",
        ),
        (None, None) => Remedy::user(
            "use the GID index of a RoCE v2 entry with an IP address",
            "on RoCE: MC_GID_INDEX, NVSHMEM_IB_GID_INDEX or perftest's -x; `pintop check` lists the GIDs",
        ),
    };
    vec![remedy]
}

fn decide(evidence: &Evidence) -> String {
    let launcher = match evidence.process.platform.launcher {
        Some(Launcher::Srun) => "srun",
        Some(Launcher::Torchrun | Launcher::Ray) => "'pdsh -w HOSTS'",
        _ => "mpirun",
    };
    format!(
        "pintop check --via {launcher} --pairs    # on the job's nodes; moves data over every port"
    )
}
