//! One node: its verdict, and a line for each thing that is in order.

use pintop_core::{
    Cause,
    evidence::{Adapter, IpcLock, LoopbackResult, Object, ProbeEnd, ReadFrom, Snapshot},
    finding::Severity,
    text::abridged,
    units::{count, counted},
    usage,
};

use crate::{fleet::Fold, views::findings::line};

pub fn verdict(snapshot: &Snapshot, fold: &Fold) -> String {
    let host = snapshot.host();
    match fold.nodes.first().and_then(|node| node.severity) {
        Some(Severity::Error) => format!("{host} is not fit for RDMA jobs"),
        _ if snapshot.adapters.is_empty() => {
            format!("{host} has no RDMA device, so no limit on RDMA applies here")
        }
        Some(Severity::Warning) => format!("{host} is fit for RDMA jobs, with warnings"),
        None => format!("{host} is fit for RDMA jobs"),
    }
}

fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(", ")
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
pub fn passing(snapshot: &Snapshot, fold: &Fold) -> String {
    let (node, process) = (&snapshot.node, &snapshot.process);
    let is_fine = |cause: Cause| {
        !fold
            .findings
            .iter()
            .any(|finding| finding.what.cause == cause)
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
                .filter(|origin| origin.kind != "unknown");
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
    if snapshot.adapters.is_empty() {
        let hint = "to check a cluster's nodes from here: pintop check --via 'srun -N 4'";
        lines.push((
            "note",
            (fold.nodes[0].severity.is_none() && !snapshot.by_pid).then(|| hint.into()),
        ));
        return lines
            .into_iter()
            .filter_map(|(label, text)| Some(line(label, &text?)))
            .collect();
    }
    for (adapter, evidence) in snapshot.adapters.iter().zip(snapshot.evidence()) {
        lines.extend([
            (adapter.device.name.as_str(), Some(ports(adapter))),
            ("", Some(tables(adapter))),
        ]);
        let of_device = |cause: &Cause| {
            [Cause::Mtt, Cause::NicPageLimit, Cause::RdmaCgroup].contains(cause) && is_fine(*cause)
        };
        let others = usage(&evidence)
            .into_iter()
            .filter(|usage| of_device(&usage.cause));
        let holders = adapter
            .holders
            .iter()
            .filter(|holder| holder.pid.is_some())
            .map(|holder| holder.name());
        let holders = Some(abridged(holders, 2, ", "))
            .filter(|list| !list.is_empty())
            .map(|list| format!("also in use by {list}"));
        lines.extend([
            (
                "",
                Some(joined(
                    others.map(|it| Some(format!("{} {}", it.cause, it.reading))),
                )),
            ),
            ("", holders),
        ]);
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
        ("software", Some(software)),
    ]);
    lines
        .into_iter()
        .filter_map(|(label, text)| Some(line(label, &text.filter(|text| !text.is_empty())?)))
        .collect()
}

fn ports(adapter: &Adapter) -> String {
    let device = &adapter.device;
    let ports = device.ports.iter().map(|port| {
        let tested = adapter
            .loopbacks
            .iter()
            .find(|test| test.port == port.number)
            .and_then(|test| match test.result {
                LoopbackResult::Passed => Some("loopback passed".into()),
                LoopbackResult::RegisteredOnly => {
                    Some("registers memory (no loopback on this kind of device)".into())
                }
                LoopbackResult::Refused(_) | LoopbackResult::Undelivered(_) => None,
            });
        let link = port
            .is_active()
            .then(|| format!("{} {}", port.link_layer, port.rate));
        Some(joined([
            Some(format!(
                "port {} {}",
                port.number,
                port.state.to_lowercase()
            )),
            link,
            tested,
        ]))
    });
    let probe = adapter
        .probe
        .as_ref()
        .filter(|probe| probe.stop == ProbeEnd::Reached);
    joined(
        ports.chain([
            probe.map(|probe| format!("registered {}", probe.registered)),
            device
                .firmware
                .as_ref()
                .map(|version| format!("firmware {version}")),
            device
                .driver()
                .and_then(|driver| driver.native)
                .map(|native| format!("built for {}", native.name)),
        ]),
    )
}

fn tables(adapter: &Adapter) -> String {
    let table = |object: Object| {
        Some(format!(
            "{}s {}",
            object.short(),
            adapter.device.table(object).reading()?
        ))
    };
    joined([Object::Mr, Object::Qp, Object::Cq].map(table))
}
