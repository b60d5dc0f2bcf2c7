//! RLIMIT_MEMLOCK.

mod log;
mod origin;

pub use self::origin::{remedies_for, stored_remedies};
use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, Failure, IpcLock, ReadFrom, Rlimit, Snapshot, Source},
    figure::{Cap, Figure, Gauge},
    finding::{Claim, Confidence, Fact, Part},
    remedy::{Action, Inherited, RaisedIn, Remedy, Who},
    rules::{
        Case, CheckedNode, Compared, FleetRule, Held, LogRule, NodeCase, Prior, Rule, Scope,
        Support, Verdict, check_it, fleet, places,
    },
    stacks::{self, Allowance},
    units::Bytes,
};

const MANUAL: &str = "\
`ulimit -l` caps the bytes that one process may pin. Every registration is charged for each page that it \
touches, so a buffer registered twice, or on two devices, counts twice. On mlx4 and mlx5 the queues are charged \
too. On-demand and dma-buf regions are not. CAP_IPC_LOCK lifts the limit, but not inside a user namespace.

A rank inherits the limit from whatever started it (slurmd, sshd, a container engine), not from your login \
shell, and limits.conf reaches only sessions that go through PAM. `pintop check`, started through the job's \
launcher, shows the limit that ranks get and who set it.";

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    resource: "locked memory",
    scope: Scope::Process,
    held: Held::PinnedBytes,
    manual: MANUAL,
    subject: Part::process,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    decide: |evidence| check_it(evidence, "the limit that ranks get"),
    allowance,
    log: LogRule {
        meaning: log::meaning,
        ..LogRule::PLAIN
    },
    fleet: FleetRule {
        node: on_a_node,
        compared,
        ..FleetRule::EACH_ADAPTER
    },
    ..Rule::LIMIT
};

/// UCX's buffer pools alone take about this much for each rank and port.
const LEAST_USEFUL: Bytes = Bytes::mib(64);
/// No library starts with less, however short its queues are made.
const LEAST_WITH_SHORT_QUEUES: Bytes = Bytes::mib(8);
const SOON_OUTGROWN: Bytes = Bytes::gib(4);
/// More than any queue's buffer, whose size a failed call does not state.
const ANY_QUEUE: Bytes = Bytes::gib(1);

fn gauge(evidence: &Evidence) -> Gauge<Bytes> {
    let process = &evidence.process;
    let cap = process
        .memlock
        .filter(|limit| limit.read_from == ReadFrom::Rank)
        .map(|limit| limit.soft);
    let exempt = process.ipc_lock == Some(IpcLock::Held);
    Gauge {
        used: process.pinned,
        cap: if exempt { Some(Cap::Unlimited) } else { cap },
    }
}

/// Whether a rank's limit is too low for a library's first buffers, and may be what failed.
pub fn stops_any_job(evidence: &Evidence) -> bool {
    gauge(evidence)
        .limit()
        .is_some_and(|limit| limit.value <= LEAST_USEFUL)
        && matches!(test(evidence), Verdict::Fails(_))
}

fn test(evidence: &Evidence) -> Verdict {
    let failure = evidence
        .failure
        .as_ref()
        .filter(|failure| failure.makes.is_rdma());
    let verdict = match failure {
        Some(failure) => after(failure, evidence),
        None => by_itself(evidence),
    };
    let annotate = |mut case: Case| {
        if let Some(origin) = &evidence.process.memlock_origin {
            case.facts.push(Fact::SetBy {
                description: origin.description.clone(),
                inferred: origin.inferred,
            });
            case.facts
                .extend(origin.notes.iter().cloned().map(Fact::Remark));
        }
        let void =
            "CAP_IPC_LOCK is held only inside a user namespace, where it does not lift the limit";
        case.note_if(
            "note",
            (evidence.process.ipc_lock == Some(IpcLock::Void)).then(|| void.into()),
        )
    };
    verdict.map(annotate)
}

fn after(failure: &Failure, evidence: &Evidence) -> Verdict {
    let gauge = gauge(evidence);
    let zero = evidence
        .process
        .memlock
        .is_some_and(|limit| limit.soft.finite() == Some(Bytes(0)));
    if !zero
        && gauge.cap.is_none()
        && failure.makes == CallKind::Region
        && failure.errno == Some(Errno::EPERM)
    {
        return Case::possible(Support::Neutral)
            .means("the kernel gives this errno when a rank's limit is 0")
            .fails();
    }
    let errnos: &[Errno] = match (zero, gauge.cap) {
        (true, Some(_)) => &[Errno::EPERM],
        (true, None) => &[Errno::EPERM, Errno::ENOMEM],
        (false, _) => &[Errno::ENOMEM],
    };
    if !failure.gave(errnos) {
        return Verdict::Unknown;
    }
    if evidence.process.ipc_lock == Some(IpcLock::Held) {
        return Verdict::ruled_out("the process holds CAP_IPC_LOCK");
    }
    if gauge.cap == Some(Cap::Unlimited) {
        return Verdict::has_room(gauge);
    }
    match (failure.makes, evidence.driver()) {
        (CallKind::Context | CallKind::Handle | CallKind::DoorbellPage, _) => Verdict::Unknown,
        (CallKind::Region, _) if !failure.request.is_charged() => {
            Verdict::ruled_out("on-demand and dma-buf regions are not charged")
        }
        (makes, Some(driver)) if makes.is_queue() && driver.pins_queues == Some(false) => {
            Verdict::ruled_out(format!("{} does not charge queues to it", driver.name))
        }
        _ => match gauge.limit() {
            Some(limit) => against(limit.value, failure, evidence),
            None => without_the_ranks_limit(evidence),
        },
    }
}

/// The rank's own limit is known and finite.
fn against(limit: Bytes, failure: &Failure, evidence: &Evidence) -> Verdict {
    let (page, gauge) = (evidence.page(), gauge(evidence));
    let request = &failure.request;
    let charge = request
        .length
        .map(|length| length.charge(request.address.unwrap_or_default(), page));
    let pinned = gauge.used.unwrap_or(Figure::measured(Bytes(0)).at_least());
    let room = page.times(limit.0 / page.0.max(1)) - pinned.value;
    let numbers = match (gauge.used, charge) {
        (Some(pinned), Some(charge)) => {
            format!("{pinned} pinned + {charge} requested, limit {limit}")
        }
        (Some(pinned), None) => format!("{pinned} pinned, limit {limit}"),
        (None, Some(charge)) => {
            format!("{charge} requested, limit {limit}; pinned before is unknown")
        }
        (None, None) => format!("the rank's limit is {limit}; how much was pinned is unknown"),
    };
    let case = match charge {
        Some(charge) if charge > room => Case::reached(pinned.proves_at_least()),
        None if room < page => Case::reached(pinned.proves_at_least()),
        // Another thread may have released a little between the call and the reading.
        _ if pinned.proves_at_most()
            && charge.unwrap_or(ANY_QUEUE) + Bytes(limit.0 / 10) <= room =>
        {
            return Verdict::has_room(gauge);
        }
        _ if gauge.used.is_none() && limit <= LEAST_USEFUL => Case::likely(Support::For),
        // With the use unknown, a limit that programs commonly outgrow fits better than any table
        // of the device.
        _ if gauge.used.is_none() && failure.errno.is_some() && limit <= SOON_OUTGROWN => {
            Case::likely(Support::For)
        }
        None if room < Bytes::mib(1) => Case::likely(Support::For),
        _ => Case::possible(Support::Neutral),
    };
    case.note("in use", numbers)
        .note_if("of that", untraced(evidence))
        .note_if(
            "note",
            stacks::no_setting_helps(evidence, Allowance::Pinned(limit)),
        )
        .fails()
}

fn untraced(evidence: &Evidence) -> Option<String> {
    let (pinned, traced) = (evidence.process.pinned?, evidence.process.traced?);
    let rest = pinned.value - traced.value;
    (rest > Bytes(0))
        .then(|| format!("{traced} is in traced regions and {rest} in queues or other pins"))
}

/// The rank's own limit is unknown; at best somebody else's is.
fn without_the_ranks_limit(evidence: &Evidence) -> Verdict {
    let case = match evidence.process.memlock {
        None => Case::possible(Support::Neutral),
        Some(limit) => match limit.soft.finite() {
            Some(soft) if soft <= LEAST_USEFUL => Case::likely(Support::Neutral),
            Some(_) => Case::possible(Support::Neutral),
            None => Case::possible(Support::Against),
        }
        .note("limit", described(limit)),
    };
    case.fails()
}

fn described(limit: Rlimit<Bytes>) -> String {
    let soft = limit.soft;
    match (limit.read_from, limit.hard) {
        (ReadFrom::Rank, Some(hard)) if hard != soft => format!("{soft} (hard limit {hard})"),
        (ReadFrom::Rank, _) => soft.to_string(),
        (ReadFrom::Daemon, _) => {
            format!("{soft} in the daemon that starts the ranks, which inherit it")
        }
        (ReadFrom::OtherRank, _) => format!("{soft} in another rank; this one may get another"),
        (ReadFrom::Shell, _) => format!("{soft} in a shell; ranks may get another"),
        (ReadFrom::Configuration, _) => {
            format!("{soft} in a configuration file, which may not reach the ranks")
        }
    }
}

/// No RDMA call is known to have failed: is the limit too low in itself?
fn by_itself(evidence: &Evidence) -> Verdict {
    let Some(limit) = evidence.process.memlock else {
        return Verdict::Unknown;
    };
    let exempt = evidence.process.ipc_lock == Some(IpcLock::Held);
    let Some(soft) = limit.soft.finite().filter(|_| !exempt) else {
        return Verdict::Unknown;
    };
    let case = |confidence| Case::new(confidence, Support::For).note("limit", described(limit));
    let too_low =
        Claim::new("ranks on {host} may lock only {}, too little for an RDMA job").with(soft);
    match (evidence.source, limit.read_from) {
        (Source::Check, _) if soft <= LEAST_USEFUL => {
            case(Confidence::Confirmed).claim(too_low).fails()
        }
        (Source::Check, _) => match evidence.node.ram().filter(|ram| soft.times(2) < *ram) {
            Some(ram) => Verdict::Warns(
                case(Confidence::Confirmed).claim(
                    Claim::new("a rank on {host} may lock only {} of its {} of RAM")
                        .with(soft)
                        .with(ram),
                ),
            ),
            None => Verdict::Unknown,
        },
        (Source::Log, _) if soft > LEAST_USEFUL => Verdict::Unknown,
        (Source::Log, ReadFrom::Rank | ReadFrom::Daemon) if evidence.failure.is_none() => {
            case(Confidence::Likely).claim(too_low).fails()
        }
        (Source::Log, _) => {
            Verdict::Warns(case(Confidence::Possible).claim(
                Claim::new("a memlock limit of {} is too low, if the ranks get it").with(soft),
            ))
        }
        _ => Verdict::Unknown,
    }
}

/// What one rank may pin.
fn allowance(evidence: &Evidence) -> Option<Allowance> {
    Some(Allowance::Pinned(gauge(evidence).limit()?.value))
}

/// What the failed call needed in all, or what any MPI library does. No limit below can be enough.
fn least_needed(evidence: &Evidence) -> Bytes {
    let request = evidence
        .failure
        .as_ref()
        .and_then(|failure| failure.request.length);
    let pinned = evidence
        .process
        .pinned
        .filter(|pinned| pinned.proves_at_least());
    let needed =
        pinned.map(|pinned| pinned.value).unwrap_or_default() + request.unwrap_or_default();
    match evidence.process.stacks.is_empty() {
        true => needed,
        false => needed.max(LEAST_WITH_SHORT_QUEUES),
    }
}

fn may_be_enough(remedy: &Remedy, evidence: &Evidence) -> bool {
    match remedy.action {
        Action::Raise {
            place: RaisedIn::Shell { to: Some(bytes) },
            ..
        } => Bytes(bytes) >= least_needed(evidence),
        _ => true,
    }
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let process = &evidence.process;
    let mut remedies = process
        .memlock_origin
        .as_ref()
        .map(remedies_for)
        .unwrap_or_default();
    remedies.retain(|remedy| may_be_enough(remedy, evidence));
    let hard = process
        .memlock
        .and_then(|limit| limit.hard.filter(|hard| hard.exceeds(limit.soft)));
    let has_no_origin = remedies.is_empty();
    // Whoever set the soft limit, each rank may raise its own.
    if !remedies.iter().any(|it| it.who == Who::User) {
        let raise = hard.map(|hard| {
            Remedy::user(
                origin::ulimit(hard.finite()),
                "where each rank starts; `pintop run --fit` does it",
            )
        });
        remedies.extend(raise.filter(|raise| may_be_enough(raise, evidence)));
    }
    if has_no_origin {
        // A log shows the soft limit at most. A container engine sets both limits alike.
        let only_soft_is_known = process
            .memlock
            .is_some_and(|limit| limit.hard.is_none() && limit.soft.finite().is_some());
        if only_soft_is_known && process.platform.isolating_container().is_none() {
            remedies.push(Remedy::user(
                origin::ulimit(None),
                "where each rank starts; works only if the hard limit allows it",
            ));
        }
        if hard != Some(Cap::Unlimited) {
            remedies.extend(places::lift_hard_limit(
                Inherited::Memlock,
                process.platform,
            ));
        }
    }
    if hard != Some(Cap::Unlimited)
        && evidence.source != Source::Check
        && let Some(allowance) = allowance(evidence)
        && !stacks::is_too_small(evidence, allowance)
    {
        remedies.extend(stacks::stay_within(evidence, Some(allowance)));
        remedies.extend(stacks::remedies(Cause::Memlock, evidence));
    }
    remedies
}

fn compared(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    let value = match snapshot.process.memlock.map(|it| it.soft) {
        Some(Cap::Limit(limit)) => Compared::size("memlock", Some(limit.value)),
        other => Compared::text("memlock", other),
    };
    Vec::from_iter(value.map(|it| Compared {
        yields_to_a_finding: true,
        ..it
    }))
}

fn on_a_node<'a>(node: &CheckedNode<'a>) -> Vec<NodeCase<'a>> {
    let cases = fleet::each_adapter(node);
    if node.snapshot.by_pid || node.snapshot.process.is_of_a_launcher() {
        return cases;
    }
    let caveat = "for ranks that are started as this check was; another launcher may give them another limit";
    let with_caveat = |verdict: Verdict| verdict.map(|case| case.note("holds", caveat));
    cases.into_iter().map(|it| it.map(with_caveat)).collect()
}
