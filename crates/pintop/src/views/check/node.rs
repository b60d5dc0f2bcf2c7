//! One node: its verdict, and a line for each thing that is in order.

use pintop_core::{
    Cause,
    checks::Check,
    evidence::{Adapter, IpcLock, LoopbackResult, OriginKind, ReadFrom, Snapshot},
    finding::Severity,
    judge::FleetDiagnosis,
    selection::network_settings,
    text::abridged,
    units::{count, counted},
    usage,
};

use super::adapter::{self, joined};
use crate::views::findings::line;

const SLINGSHOT_LIMITS: &str = "these do not speak verbs, so pintop cannot test them, trace their registrations or count their queues; `pintop explain` reads their messages in a job's log";

pub fn verdict(snapshot: &Snapshot, diagnosis: &FleetDiagnosis) -> String {
    let host = snapshot.host();
    match diagnosis.nodes.first().and_then(|node| node.severity) {
        Some(Severity::Error) => format!("{host} is not fit for RDMA jobs"),
        _ if snapshot.adapters.is_empty() && !snapshot.slingshot.is_empty() => {
            format!("{host} has Slingshot NICs, which pintop cannot check")
        }
        _ if snapshot.adapters.is_empty() => {
            format!("{host} has no RDMA device, so no limit on RDMA applies here")
        }
        Some(Severity::Warning) => format!("{host} is fit for RDMA jobs, with warnings"),
        None => format!("{host} is fit for RDMA jobs"),
    }
}

/// `memlock unlimited, mlx5_0 loopback ok, 251 GiB, Linux 6.1.0`
pub fn in_short(snapshot: &Snapshot) -> String {
    let names = abridged(
        snapshot
            .adapters
            .iter()
            .map(|adapter| adapter.device.name.clone()),
        4,
        " ",
    );
    let mut tests = snapshot
        .adapters
        .iter()
        .flat_map(|adapter| &adapter.loopbacks)
        .peekable();
    let passed = tests.peek().is_some() && tests.all(|test| test.result == LoopbackResult::Passed);
    let probed = snapshot
        .adapters
        .iter()
        .filter_map(|adapter| Some(adapter.probe.as_ref()?.registered))
        .min();
    joined([
        snapshot
            .process
            .memlock
            .map(|limit| format!("memlock {}", limit.soft)),
        (snapshot.process.ipc_lock == Some(IpcLock::Held)).then(|| "lifted by CAP_IPC_LOCK".into()),
        Some(names),
        (!snapshot.slingshot.is_empty())
            .then(|| format!("Slingshot {} (not checked)", snapshot.slingshot.join(" "))),
        passed.then(|| "loopback passed".into()),
        probed.map(|size| format!("registered {size}")),
        snapshot.node.ram().map(|ram| format!("{ram} of RAM")),
        snapshot
            .node
            .kernel
            .as_ref()
            .map(|kernel| format!("Linux {kernel}")),
    ])
}

/// Leaves out what has a finding of its own.
pub fn passing(snapshot: &Snapshot, diagnosis: &FleetDiagnosis) -> String {
    let (node, process) = (&snapshot.node, &snapshot.process);
    let is_fine = |cause: Cause| {
        diagnosis
            .findings
            .iter()
            .all(|it| it.finding.cause != Check::Cause(cause) || it.finding.difference().is_some())
    };
    let whose = process
        .pid
        .zip(process.command.as_ref())
        .filter(|_| snapshot.by_pid)
        .map(|(pid, command)| {
            let inherit = process
                .memlock
                .is_some_and(|limit| limit.read_from == ReadFrom::Daemon);
            format!(
                "{command} (pid {pid}){}",
                if inherit {
                    ", whose limits ranks inherit"
                } else {
                    ""
                }
            )
        });
    let memlock = process
        .memlock
        .filter(|_| is_fine(Cause::Memlock))
        .map(|limit| {
            let origin = process
                .memlock_origin
                .as_ref()
                .filter(|origin| origin.kind != OriginKind::Unknown);
            let inferred = if origin.is_some_and(|origin| origin.inferred) {
                " (inferred)"
            } else {
                ""
            };
            let exempt = process.ipc_lock == Some(IpcLock::Held) && limit.soft.finite().is_some();
            let exempt = if exempt {
                "; CAP_IPC_LOCK lifts it here, but not for other users' ranks"
            } else {
                ""
            };
            let from = origin
                .map(|origin| format!(", set by {}{inferred}", origin.description))
                .unwrap_or_default();
            format!("{}{from}{exempt}", limit.soft)
        });
    let mut lines = vec![("process", whose), ("memlock", memlock)];
    if !snapshot.slingshot.is_empty() {
        lines.extend([
            ("Slingshot", Some(snapshot.slingshot.join(", "))),
            ("", Some(SLINGSHOT_LIMITS.into())),
        ]);
    }
    if snapshot.adapters.is_empty() {
        let hint = "to check a cluster's nodes from here: pintop check --via 'srun -N 4'";
        lines.push((
            "note",
            (diagnosis.nodes[0].severity.is_none() && !snapshot.by_pid).then(|| hint.into()),
        ));
        return lines
            .into_iter()
            .filter_map(|(label, text)| Some(line(label, &text?)))
            .collect();
    }
    for adapter in &snapshot.adapters {
        let labels = [adapter.device.name.as_str()]
            .into_iter()
            .chain(std::iter::repeat(""));
        lines.extend(
            labels.zip(
                adapter_lines(snapshot, adapter, is_fine)
                    .into_iter()
                    .map(Some),
            ),
        );
    }
    let cgroup = process
        .memory_cgroup
        .as_ref()
        .and_then(|cgroup| cgroup.memory.limit());
    let memory = joined([
        node.memory
            .reading()
            .map(|reading| format!("{reading} in use")),
        cgroup.map(|limit| format!("{limit} for this job")),
        node.shm
            .reading()
            .filter(|_| is_fine(Cause::Shm))
            .map(|reading| format!("/dev/shm {reading}")),
        node.huge_pages.map(|pages| match pages.total {
            0 => "no huge pages".into(),
            total => format!(
                "{} of {} free",
                count(pages.free),
                counted(total, "huge page")
            ),
        }),
    ]);
    let limits = joined([
        process
            .nofile
            .map(|limit| format!("{} open files", limit.soft)),
        node.max_map_count.map(|most| format!("{most} mappings")),
    ]);
    let gpus =
        node.gpus
            .as_ref()
            .filter(|_| is_fine(Cause::GpuMemory))
            .and_then(|gpus| {
                let state = gpus.peer_memory.map_or("unknown", |loaded| {
                    if loaded { "is loaded" } else { "is absent" }
                });
                Some(format!("{}; peer memory {state}", gpus.vendor.as_ref()?))
            });
    let software = joined([
        node.kernel.as_ref().map(|it| format!("Linux {it}")),
        snapshot.ucx.map(|it| format!("UCX {it}")),
    ]);
    lines.extend([
        ("memory", Some(memory)),
        ("limits", Some(limits)),
        ("GPUs", gpus),
        (
            "settings",
            Some(network_settings(&snapshot.node_evidence()).join(" ")),
        ),
        ("software", Some(software)),
    ]);
    lines
        .into_iter()
        .filter_map(|(label, text)| Some(line(label, &text.filter(|text| !text.is_empty())?)))
        .collect()
}

/// The adapter's own lines, then its other limits and its other users.
fn adapter_lines(
    snapshot: &Snapshot,
    adapter: &Adapter,
    is_fine: impl Fn(Cause) -> bool,
) -> Vec<String> {
    let of_device = [Cause::Mtt, Cause::NicPageLimit, Cause::RdmaCgroup];
    let mut limits = usage(&snapshot.adapter_evidence(adapter));
    limits.retain(|it| of_device.contains(&it.cause) && is_fine(it.cause));
    let holders = adapter.holders.iter().filter(|holder| holder.pid.is_some());
    let holders = abridged(holders.map(|holder| holder.name()), 2, ", ");
    let mut lines = adapter::lines(adapter);
    lines.push(joined(
        limits
            .iter()
            .map(|it| Some(format!("{} {}", it.cause, it.reading))),
    ));
    lines.extend((!holders.is_empty()).then(|| format!("also in use by {holders}")));
    lines.retain(|text| !text.is_empty());
    lines
}
