//! A rank that is bound to the wrong processors.

use crate::{
    evidence::{Cpus, Device, Evidence, Scheduling},
    fabric::{self, DevicePort},
    finding::{Claim, Part},
    platform::Launcher,
    remedy::{Action, Remedy},
    rules::{Case, Class, Rule, Scope, Support, Verdict},
    selection::{self, DEVICES},
    stack_id::StackId,
    text::ranges,
    units::{duration, percent},
};

const MANUAL: &str = "\
Launchers bind each rank to cores. Two launches on one node both start at core 0, a wrapper can bind all ranks \
alike, and a rank's threads all get its one core. This warning needs a rank that waited for a processor for 30% of \
a run of 5 s or more, while other processors of the job were idle. A node with more ranks than cores has none idle, \
and gets no warning. It is also given for a rank whose adapter is on another NUMA node, where it could have used a \
near one.

Turn the binding off, or give each rank as many cores as it has threads.";

pub static RULE: Rule = Rule {
    class: Class::Advice,
    scope: Scope::Node,
    manual: MANUAL,
    claim: Some(Claim::new(
        "{subject} waited for a core while others were idle",
    )),
    subject: Part::process,
    test,
    remedies,
    ..Rule::FAULT
};

const MOST_RUNS: usize = 8;

fn competing(evidence: &Evidence) -> Option<&Scheduling> {
    let scheduling = evidence.process.scheduling.as_ref();
    scheduling.filter(|it| it.has_waited_much() && !it.idle_elsewhere.0.is_empty())
}

struct Detour<'a> {
    allowed: &'a Cpus,
    used: DevicePort<'a>,
    nearer: DevicePort<'a>,
}

/// NCCL takes the adapter that is nearest to its GPU, wherever the rank runs.
fn detour(evidence: &Evidence) -> Option<Detour<'_>> {
    let process = &evidence.process;
    let scheduling = process
        .scheduling
        .as_ref()
        .filter(|it| it.seconds >= Scheduling::LEAST_TIME)?;
    let allowed = &scheduling.allowed;
    let is_near = |device: &Device| Some(!device.local_cpus.as_ref()?.0.is_disjoint(&allowed.0));
    let used = fabric::used_ports(evidence);
    let first = *used.first().filter(|_| fabric::reached_a_peer(evidence))?;
    let is_of_nccl = process.stacks.iter().any(|it| it.id == StackId::Nccl);
    if is_of_nccl || used.iter().any(|it| is_near(it.device) != Some(false)) {
        return None;
    }
    // One of another kind or rate is mostly on another network, such as that for storage.
    let is_alike = |it: &DevicePort| {
        it.port.is_active()
            && (&it.port.link_layer, &it.port.rate) == (&first.port.link_layer, &first.port.rate)
    };
    let mut others = fabric::all_ports(evidence).filter(is_alike);
    Some(Detour {
        allowed,
        used: first,
        nearer: others
            .find(|it| fabric::can_open(it.device) && is_near(it.device) == Some(true))?,
    })
}

fn test(evidence: &Evidence) -> Verdict {
    if let Some(it) = competing(evidence) {
        let share = percent((it.waiting / it.seconds).min(1.0));
        let waited = format!(
            "{} of {} ({share}), ready to run",
            duration(it.waiting),
            duration(it.seconds)
        );
        let sharers = ranges(it.sharers.iter().copied().map(u64::from), 0, MOST_RUNS);
        let with = match it.sharers.len() {
            0 => "its own threads or other programs".into(),
            1 => format!("rank {sharers}"),
            _ => format!("ranks {sharers}"),
        };
        return Case::confirmed()
            .note("waited", waited)
            .note("bound to", format!("{}, with {with}", it.allowed))
            .note("idle", it.idle_elsewhere.to_string())
            .warns();
    }
    let Some(Detour {
        allowed,
        used,
        nearer,
    }) = detour(evidence)
    else {
        return Verdict::Unknown;
    };
    let near_to = |it: DevicePort| {
        format!(
            "{}, near {}",
            it.device.name,
            it.device.local_cpus.clone().unwrap_or_default()
        )
    };
    Case::likely(Support::Neutral)
        .claim(Claim::new(
            "{subject} ran far from its adapter, although a nearer one exists",
        ))
        .note("bound to", allowed.to_string())
        .note("used", near_to(used))
        .note("unused", near_to(nearer))
        .facts(
            selection::in_force(DEVICES, evidence)
                .iter()
                .map(|it| it.fact()),
        )
        .warns()
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    if competing(evidence).is_some() {
        return unbind(evidence);
    }
    let list = selection::in_force(DEVICES, evidence).into_iter().next();
    let free = list.map(|it| {
        Remedy::user(
            Action::unset(&it.to_unset()),
            "each rank can then take its nearest adapter, if both reach the same nodes",
        )
    });
    let pin = detour(evidence)
        .and_then(|it| it.used.device.local_cpus.clone())
        .map(|cpus| {
            let action = Action::task(
                "bind-near-adapter",
                "bind the ranks that use this adapter to {cpus}",
            );
            Remedy::user(
                action.with("cpus", cpus),
                "if there are cores enough for them",
            )
        });
    free.into_iter().chain(pin).collect()
}

fn unbind(evidence: &Evidence) -> Vec<Remedy> {
    let process = &evidence.process;
    let is_mpi = |name: &str| process.mpi.as_ref().is_some_and(|it| it.starts_with(name));
    let by_launcher = match process.platform.launcher {
        _ if is_mpi("MVAPICH2") => Some(Action::set("MV2_ENABLE_AFFINITY=0")),
        Some(Launcher::Mpirun) if is_mpi("Intel MPI") => Some(Action::set("I_MPI_PIN=off")),
        Some(Launcher::Mpirun) => Some(Action::run("mpirun --bind-to none ...")),
        Some(Launcher::Srun) => Some(Action::run("srun --cpu-bind=none ...")),
        _ => None,
    };
    let cost =
        "in place of any binding option; the kernel then spreads the ranks and their threads";
    let wrapper = Action::task(
        "remove-binding",
        "take out any taskset or numactl that binds the ranks",
    );
    let by_launcher = by_launcher.map(|action| Remedy::user(action, cost));
    by_launcher
        .into_iter()
        .chain([Remedy::user(wrapper, "it overrides the launcher")])
        .collect()
}
