//! What is wrong with a node without being a limit.

use pintop_core::{
    evidence::{Errno, Failure, Port},
    finding::{Note, Remedy, Severity},
    stacks::ucx,
    text::abridged,
};
use schemars::JsonSchema;
use serde::Serialize;

use pintop_core::evidence::{Adapter, LoopbackResult, OpenError, ProbeEnd, Snapshot};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Problem {
    /// What `--ignore` takes to silence it.
    pub check: &'static str,
    pub severity: Severity,
    pub summary: String,
    pub evidence: Vec<Note>,
    pub remedies: Vec<Remedy>,
}

pub const CHECKS: [&str; 8] = [
    "no-device",
    "access",
    "port",
    "loopback",
    "probe",
    "left-behind",
    "settings",
    "stalled",
];

impl Problem {
    fn error(check: &'static str, summary: String) -> Self {
        Self {
            check,
            severity: Severity::Error,
            summary,
            evidence: Vec::new(),
            remedies: Vec::new(),
        }
    }

    fn warning(check: &'static str, summary: String) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(check, summary)
        }
    }

    fn note(mut self, label: &str, text: impl Into<String>) -> Self {
        self.evidence.push(Note::new(label, text));
        self
    }

    fn remedy(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }
}

/// `needs_device` says that nodes like this one have an RDMA device.
pub fn problems(snapshot: &Snapshot, host: &str, needs_device: bool) -> Vec<Problem> {
    let stalled = snapshot.stalled.as_ref().map(|step| {
        Problem::error("stalled", format!("{host} hung in {step}"))
            .note("note", "nothing after that step was checked")
            .remedy(Remedy::admin(
                "dmesg | tail -50",
                "a hung adapter or file system is logged there",
            ))
    });
    let mut problems: Vec<Problem> = stalled.into_iter().collect();
    if snapshot.adapters.is_empty() {
        problems
            .extend(no_device(snapshot, host, needs_device).filter(|_| snapshot.stalled.is_none()));
        return problems;
    }
    problems.extend(ports(snapshot, host));
    for adapter in &snapshot.adapters {
        let device = format!("{} on {host}", adapter.device.name);
        problems.extend(
            adapter
                .closed
                .as_ref()
                .map(|closed| access(closed, &device, host)),
        );
        problems.extend(tests(adapter, host));
        if !adapter.left_behind.is_empty() {
            let problem = Problem::warning(
                "left-behind",
                format!("processes whose parents have gone hold objects of {device}"),
            )
            .note("held by", abridged(adapter.left_behind.clone(), 4, ", "))
            .remedy(Remedy::admin(
                "end them, if their jobs are over",
                "`pintop ps` shows what each one holds",
            ));
            problems.push(problem);
        }
    }
    problems.extend(ignored_settings(snapshot, host));
    problems.extend(unusable_ports(snapshot, host));
    problems
}

fn no_device(snapshot: &Snapshot, host: &str, needs_device: bool) -> Option<Problem> {
    let look = Remedy::admin(
        "dmesg | grep -iE 'mlx|infiniband|hfi1|rdma'; lspci -k",
        "shows why the driver made no device",
    );
    let problem = match (&snapshot.cards_without_driver[..], needs_device) {
        ([], false) => return None,
        ([], true) => Problem::error(
            "no-device",
            format!("{host} has no RDMA device, unlike the nodes that it is compared with"),
        ),
        (cards, _) => Problem {
            severity: if needs_device {
                Severity::Error
            } else {
                Severity::Warning
            },
            ..Problem::error(
                "no-device",
                format!("{host} has an InfiniBand card, but no RDMA device"),
            )
            .note("PCI", cards.join(", "))
        },
    };
    Some(problem.remedy(look))
}

fn access(closed: &OpenError, device: &str, host: &str) -> Problem {
    let cannot =
        |why: String| Problem::error("access", format!("{device} cannot be opened: {why}"));
    let container = || {
        Remedy::user(
            "docker run --device /dev/infiniband ...",
            "if this is a container",
        )
    };
    match closed {
        OpenError::NoUverbs => {
            cannot("the kernel offers no uverbs device".into()).remedy(Remedy::admin(
                "modprobe ib_uverbs",
                "at once; keep it in /etc/modules-load.d/",
            ))
        }
        OpenError::NoFile(file) => cannot(format!("{file} does not exist"))
            .remedy(container())
            .remedy(Remedy::admin(
                "udevadm trigger --subsystem-match=infiniband_verbs",
                "at once",
            )),
        OpenError::Denied(file) => cannot(format!("this user may not read and write {file}"))
            .remedy(Remedy::admin(
                format!("chmod 666 {file}"),
                "at once; rdma-core's udev rules do it at boot",
            )),
        OpenError::NoLibrary => Problem::warning(
            "access",
            format!("{host} has no libibverbs.so.1, so no device was tested"),
        )
        .remedy(Remedy::admin(
            "install libibverbs and its providers",
            "from rdma-core, unless jobs bring their own",
        )),
        OpenError::NoProvider => {
            cannot("libibverbs has no provider for it".into()).remedy(Remedy::admin(
                "install the provider for this card",
                "ibverbs-providers on Debian, libibverbs on Red Hat",
            ))
        }
        OpenError::Failed(failure) if failure.errno == Some(Errno::EPERM) => {
            cannot(failure.to_string())
                .note("note", "a device cgroup refuses in this way")
                .remedy(container())
        }
        OpenError::Failed(failure) => cannot(failure.to_string()),
    }
}

/// A spare port is usually down, so one that is counts only where it is the last.
fn ports(snapshot: &Snapshot, host: &str) -> Option<Problem> {
    let all = snapshot
        .adapters
        .iter()
        .flat_map(|it| it.device.ports.iter().map(|port| (&it.device.name, port)));
    let list = |wanted: fn(&Port) -> bool| -> Vec<String> {
        all.clone()
            .filter(|(_, port)| wanted(port))
            .map(|(name, port)| format!("{name}:{} is {}", port.number, port.state))
            .collect()
    };
    let unmanaged = list(|port| ["INIT", "ARMED"].contains(&port.state.as_str()));
    let problem = match (
        list(|port| port.is_active()).is_empty(),
        unmanaged.is_empty(),
    ) {
        (true, _) if snapshot.stalled.is_none() && all.clone().next().is_some() => {
            Problem::error("port", format!("{host} has no active port"))
                .note("ports", list(|_| true).join(", "))
        }
        (false, false) => Problem::warning(
            "port",
            format!("a port of {host} has a link, but is not active"),
        )
        .note("ports", unmanaged.join(", ")),
        _ => return None,
    };
    Some(problem.remedy(match unmanaged.is_empty() {
        true => Remedy::admin(
            "check the cable and the switch's port",
            "on RoCE, also `ip link set INTERFACE up`",
        ),
        false => Remedy::admin(
            "sminfo",
            "INIT means that no subnet manager has set the port up",
        ),
    }))
}

fn tests(adapter: &Adapter, host: &str) -> Vec<Problem> {
    let name = &adapter.device.name;
    let loopbacks = adapter.loopbacks.iter().filter_map(|test| {
        let failed = Problem::error(
            "loopback",
            format!(
                "{name}:{} on {host} failed the loopback test, below MPI",
                test.port
            ),
        );
        match &test.result {
            LoopbackResult::Passed | LoopbackResult::RegisteredOnly => None,
            LoopbackResult::Refused(failure) => Some(failed.note("call", failure.to_string())),
            LoopbackResult::Undelivered(how) => {
                let look = Remedy::admin(
                    format!("dmesg | tail -50; ibv_devinfo -v -d {name}"),
                    "no limit does this",
                );
                Some(failed.note("send", how).remedy(look))
            }
        }
    });
    let probe = adapter.probe.as_ref().and_then(|probe| {
        let summary = |verb| {
            format!(
                "the probe of {name} on {host} {verb} short of {}",
                probe.wanted
            )
        };
        let (problem, why) = match &probe.stop {
            ProbeEnd::Reached => return None,
            ProbeEnd::Spared(pool) => (
                Problem::warning("probe", summary("stopped")),
                format!("more would leave too little of {pool}"),
            ),
            ProbeEnd::Refused(moment) => (
                Problem::error("probe", summary("was refused")),
                moment.failure.as_ref().map(Failure::to_string)?,
            ),
        };
        Some(
            problem
                .note("registered", probe.registered.to_string())
                .note("then", why),
        )
    });
    loopbacks.chain(probe).collect()
}

/// Cache settings under a name that the installed UCX does not have.
fn ignored_settings(snapshot: &Snapshot, host: &str) -> Vec<Problem> {
    let Some(version) = snapshot.ucx else {
        return Vec::new();
    };
    let problem = |(name, remedy)| {
        Problem::warning(
            "settings",
            format!("UCX {version} on {host} ignores {name}"),
        )
        .remedy(remedy)
    };
    ucx::ignored_settings(version, &snapshot.process.settings)
        .into_iter()
        .map(problem)
        .collect()
}

fn unusable_ports(snapshot: &Snapshot, host: &str) -> Option<Problem> {
    let list = snapshot
        .process
        .settings
        .get("UCX_NET_DEVICES")
        .filter(|list| !list.starts_with('^') && !list.contains('*'))?;
    let ports = snapshot
        .adapters
        .iter()
        .flat_map(|it| it.device.ports.iter().map(|port| (&it.device.name, port)));
    let active: Vec<String> = ports
        .filter(|(_, port)| port.is_active())
        .map(|(name, port)| format!("{name}:{}", port.number))
        .collect();
    let wrong: Vec<&str> = list
        .split(',')
        .filter(|word| word.contains(':') && !active.iter().any(|port| port == word))
        .collect();
    (!wrong.is_empty() && !active.is_empty() && snapshot.stalled.is_none()).then(|| {
        Problem::warning(
            "settings",
            format!(
                "UCX_NET_DEVICES names {}, which is not an active port of {host}",
                wrong.join(", ")
            ),
        )
        .remedy(Remedy::user(
            format!("export UCX_NET_DEVICES={}", active.join(",")),
            "the active ports",
        ))
    })
}
