//! Takes a snapshot of this node. Any step can hang on a faulty node, so a thread does the work, and
//! its caller keeps whatever it has read so far.

use std::{
    io,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, SystemTime},
};

use pintop_core::{
    evidence::{
        Access, Adapter, CallKind, Device, Errno, Failure, Holder, IpcLock, Loopback,
        LoopbackResult, Object, OpenError, Port, Process, ReadFrom, Snapshot,
    },
    figure::Figure,
    stacks::{Stack, StackId, Version},
    units::{Bytes, Pid},
};

use super::probe::probe;
use crate::{
    devices,
    fabric::DeviceReader,
    holders,
    installed::installed_ucx,
    libraries,
    netlink::Netlink,
    process::Proc,
    root::{Result, Root, field},
    verbs::{Context, Route},
};

const MOST_GIDS_TRIED: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whose limits to read, if not our own.
    pub pid: Option<Pid>,
    pub loopback: bool,
    pub probe: Option<Bytes>,
    /// How long one step may take.
    pub step_timeout: Duration,
}

enum Progress {
    Begins(String, Box<Snapshot>),
    Ended(Result<Box<Snapshot>>),
}

/// Calls `advanced` whenever the work moves on. Fails only if the process cannot be read.
pub fn read(root: &Root, options: Options, mut advanced: impl FnMut()) -> Result<Snapshot> {
    let mut snapshot = Snapshot {
        pintop_snapshot: Snapshot::FORMAT,
        pintop: env!("CARGO_PKG_VERSION").into(),
        time: SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs(),
        by_pid: options.pid.is_some(),
        stalled: Some("reading the process".into()),
        ..Snapshot::default()
    };
    snapshot.node.host = root.host();
    let ((sender, receiver), root, start) = (mpsc::channel(), root.clone(), snapshot.clone());
    thread::spawn(move || {
        let begin = |step: String, so_far: &Snapshot| {
            drop(sender.send(Progress::Begins(step, Box::new(so_far.clone()))))
        };
        let _ = sender.send(Progress::Ended(
            read_in_steps(&root, options, start, &begin).map(Box::new),
        ));
    });
    loop {
        match receiver.recv_timeout(options.step_timeout) {
            Ok(Progress::Begins(step, so_far)) => {
                snapshot = Snapshot {
                    stalled: Some(step),
                    ..*so_far
                }
            }
            Ok(Progress::Ended(whole)) => {
                return Ok(Snapshot {
                    stalled: None,
                    ..*whole?
                });
            }
            Err(RecvTimeoutError::Timeout) => return Ok(snapshot),
            // A panic of ours must not be taken for a node that hangs, and drain it.
            Err(RecvTimeoutError::Disconnected) => {
                return Err(crate::root::Error {
                    path: "the node".into(),
                    cause: std::io::Error::other("pintop itself failed"),
                });
            }
        }
        advanced();
    }
}

fn read_in_steps(
    root: &Root,
    options: Options,
    mut snapshot: Snapshot,
    begin: &dyn Fn(String, &Snapshot),
) -> Result<Snapshot> {
    let subject = root.process(options.pid.unwrap_or(Pid(std::process::id())));
    snapshot.process = limits_of(subject)?;
    snapshot.node = root.node();
    snapshot.node.ranks = subject.identity().local_ranks;
    snapshot.cpu = cpu(root);
    begin("looking up who set the memlock limit".into(), &snapshot);
    snapshot.process.memlock_origin = subject.memlock_origin();
    begin("reading the network's interfaces".into(), &snapshot);
    let fabric = subject.fabric_without_devices();
    snapshot.cards_without_driver = fabric.adapters_without_device;
    snapshot.slingshot = fabric.slingshot;
    snapshot.interfaces = fabric.interfaces;
    let reader = DeviceReader::new(subject);
    let names = reader.names();
    if names.is_empty() {
        return Ok(snapshot);
    }
    snapshot.has_libibverbs = reader.has_libibverbs();
    begin("looking for UCX".into(), &snapshot);
    (snapshot.process.stacks, snapshot.ucx) = stacks(subject, &snapshot.process);
    let netlink = root.is_live().then(Netlink::open).and_then(io::Result::ok);
    for name in &names {
        begin(format!("reading {name}"), &snapshot);
        snapshot
            .adapters
            .push(adapter(subject, reader.read(name), netlink.as_ref()));
    }
    for (index, name) in names.iter().enumerate().filter(|_| root.is_live()) {
        begin(format!("opening {name}"), &snapshot);
        let context = open(&mut snapshot.adapters[index]);
        if !snapshot.by_pid {
            trust_the_attempt(&mut snapshot, index);
        }
        let Some(context) = context else {
            continue;
        };
        let ports = snapshot.adapters[index].device.ports.clone();
        for port in ports
            .iter()
            .filter(|port| options.loopback && port.is_active())
        {
            begin(
                format!("the loopback test on {name}:{}", port.number),
                &snapshot,
            );
            let result = loopback(root, &context, &snapshot.adapters[index], port);
            snapshot.adapters[index].loopbacks.push(Loopback {
                port: port.number,
                result,
            });
        }
        if let Some(wanted) = options.probe {
            let advance =
                |so_far: Bytes| begin(format!("the probe of {name}, at {so_far}"), &snapshot);
            let probed = probe(
                subject,
                &context,
                &snapshot.adapters[index].device,
                wanted,
                advance,
            );
            snapshot.adapters[index].probe = Some(probed);
        }
        begin(format!("closing {name}"), &snapshot);
    }
    Ok(snapshot)
}

fn limits_of(subject: Proc) -> Result<Process> {
    let mut process = subject.evidence()?;
    subject.add_settings_from_files(&mut process);
    process.mappings = subject.count_mappings().ok().map(Figure::measured);
    if subject.starts_ranks() {
        // Ranks get its limit, and not its capabilities.
        process.ipc_lock = Some(IpcLock::Absent);
        process
            .memlock
            .iter_mut()
            .for_each(|limit| limit.read_from = ReadFrom::Daemon);
    }
    Ok(process)
}

fn cpu(root: &Root) -> Option<String> {
    use io::Read;
    // The kernel writes this file one processor at a time, so stop after the first.
    let mut start = Vec::new();
    std::fs::File::open(root.path("/proc/cpuinfo"))
        .ok()?
        .take(1024)
        .read_to_end(&mut start)
        .ok()?;
    let text = String::from_utf8_lossy(&start);
    let model = ["model name", "CPU part", "cpu\t"]
        .into_iter()
        .find_map(|key| field(&text, key))?;
    Some(
        model
            .trim_start_matches(':')
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// What a running rank has loaded, or else what the settings select; and the version of UCX.
fn stacks(subject: Proc, process: &Process) -> (Vec<Stack>, Option<Version>) {
    let code = subject
        .mappings()
        .unwrap_or_default()
        .into_iter()
        .filter(|mapping| mapping.is_code());
    let files: Vec<_> = code
        .map(|mapping| {
            subject
                .root
                .path(&subject.file(&format!("root{}", mapping.name)))
        })
        .collect();
    let loaded = libraries::stacks_among(&files);
    if !loaded.is_empty() {
        let ucx = loaded
            .iter()
            .find(|stack| stack.id == StackId::Ucx)
            .and_then(|stack| stack.version);
        return (loaded, ucx);
    }
    let ucx = installed_ucx(
        subject.root,
        None,
        &subject.environment().unwrap_or_default(),
    );
    let selects = |name: &str, component: &str| {
        let list = process
            .settings
            .get(name)
            .filter(|list| !list.starts_with('^'));
        list.is_some_and(|list| list.split(',').any(|word| word == component))
    };
    let selected = match () {
        _ if selects("OMPI_MCA_pml", "ucx") => Some(Stack {
            id: StackId::Ucx,
            version: ucx,
        }),
        _ if selects("OMPI_MCA_btl", "openib") => Some(Stack {
            id: StackId::Openib,
            version: None,
        }),
        _ => None,
    };
    (selected.into_iter().collect(), ucx)
}

/// What can be told without opening it.
fn adapter(subject: Proc, mut device: Device, netlink: Option<&Netlink>) -> Adapter {
    let (root, name) = (subject.root, &device.name.clone());
    let modules = device.driver().map_or(&[][..], |driver| driver.modules);
    let driver_version = modules
        .iter()
        .find_map(|module| root.line(&format!("/sys/module/{module}/version")));
    let mut holders: Vec<Holder> = Vec::new();
    if let Some(netlink) = netlink {
        device.used = devices::count(netlink, &device);
        let (job, parent) = (subject.identity().job, |it: Proc| {
            it.status().ok().map(|status| status.parent)
        });
        let is_ours = |pid| {
            let other = root.process(pid);
            let is_sibling = || parent(other) == parent(subject) && other.identity().rank.is_some();
            pid == subject.pid || job.is_some() && other.identity().job == job || is_sibling()
        };
        for object in [Object::Mr, Object::Qp, Object::Cq] {
            for found in holders::others(root, netlink, name, object, is_ours) {
                match holders.iter_mut().find(|known| known.pid == found.pid) {
                    Some(known) => known.objects[object] = found.objects[object],
                    None => holders.push(found),
                }
            }
        }
    }
    let abandoned = holders.iter().filter(|holder| {
        holder
            .pid
            .is_some_and(|pid| is_abandoned(root.process(pid)))
    });
    let left_behind = abandoned
        .filter_map(|it| Some(format!("pid {} ({})", it.pid?, it.description.as_ref()?)))
        .collect();
    Adapter {
        closed: file_error(&device),
        pci: root.pci_path(name),
        device,
        driver_version,
        holders,
        left_behind,
        ..Adapter::default()
    }
}

/// A user's process that pid 1 has adopted. Services such as opensm are its children by design.
fn is_abandoned(process: Proc) -> bool {
    const FIRST_USER: u32 = 1000;
    let is_orphan = process
        .status()
        .is_ok_and(|status| status.parent == Pid(1) && status.uid >= FIRST_USER);
    let cgroups = process.text("cgroup").unwrap_or_default();
    let is_service = cgroups.contains("/system.slice/") && cgroups.contains(".service");
    is_orphan && (!is_service || process.identity().job.is_some())
}

fn file_error(device: &Device) -> Option<OpenError> {
    match device.access.clone()? {
        Access::NoUverbs => Some(OpenError::NoUverbs),
        Access::FileMissing { file } => Some(OpenError::NoFile(file)),
        Access::FileRefused { file, .. } => Some(OpenError::Denied(file)),
        Access::Usable | Access::NoProvider => None,
    }
}

/// What libibverbs did when pintop opened a device is surer than what its files suggest.
fn trust_the_attempt(snapshot: &mut Snapshot, index: usize) {
    let adapter = &mut snapshot.adapters[index];
    let (has_libibverbs, access) = match adapter.closed {
        None => (true, Access::Usable),
        Some(OpenError::NoProvider) => (true, Access::NoProvider),
        Some(OpenError::NoLibrary) => (false, Access::Usable),
        Some(_) => return,
    };
    adapter.device.access = Some(access);
    snapshot.has_libibverbs = Some(has_libibverbs);
}

fn open(adapter: &mut Adapter) -> Option<Context> {
    if adapter.closed.is_some() {
        return None;
    }
    let opened = Context::open(&adapter.device.name).inspect_err(|error| {
        let (call, errno) = ("ibv_open_device".into(), error.raw_os_error().map(Errno));
        adapter.closed = Some(match (errno, error.kind()) {
            (None, io::ErrorKind::NotFound) => OpenError::NoProvider,
            (None, _) => OpenError::NoLibrary,
            _ => OpenError::Failed(Box::new(Failure {
                call,
                errno,
                makes: CallKind::Context,
                ..Failure::default()
            })),
        });
    });
    let context = opened.ok()?;
    (adapter.device.max, adapter.device.caps) = context.maxima().unwrap_or_default();
    for port in &mut adapter.device.ports {
        port.mtu = context.active_mtu(port.number as u8).or(port.mtu);
    }
    Some(context)
}

fn loopback(root: &Root, context: &Context, adapter: &Adapter, port: &Port) -> LoopbackResult {
    let domain = match context.domain() {
        Ok(domain) => domain,
        Err(failure) => return LoopbackResult::Refused(failure),
    };
    let class = format!("/sys/class/infiniband/{}", adapter.device.name);
    // iWARP (an RNIC) connects only through a TCP listener, and EFA and usNIC have no reliable
    // queue pairs.
    let is_channel_adapter = root
        .line(&format!("{class}/node_type"))
        .is_some_and(|kind| kind.ends_with(": CA"));
    if !is_channel_adapter || adapter.device.driver().is_some_and(|driver| !driver.has_rc) {
        return domain
            .register(Bytes::kib(16))
            .map_or_else(LoopbackResult::Refused, |_| LoopbackResult::RegisteredOnly);
    }
    let send = |gid_index| {
        domain.send_to_self(Route {
            port: port.number as u8,
            gid_index,
            mtu: None,
            lane: Default::default(),
        })
    };
    if !port.is_roce() {
        return send(None);
    }
    // Not every kind of GID loops back.
    let mut results = port
        .gids
        .iter()
        .flatten()
        .take(MOST_GIDS_TRIED)
        .map(|gid| send(Some(gid.index as u8)));
    match results.next() {
        None => LoopbackResult::Undelivered(
            "the port has no GID; its network interface needs an address".into(),
        ),
        Some(first) if first == LoopbackResult::Passed => first,
        Some(first) => results
            .find(|it| *it == LoopbackResult::Passed)
            .unwrap_or(first),
    }
}
