//! What nodes of one hardware type should have in common, and where they do not.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::check::{Check, NodesFinding};
use crate::{
    cause::Cause,
    evidence::{Adapter, Iommu, Object, Port, Snapshot},
    finding::{Claim, Difference, Fact, Finding, Part, Severity},
    text::abridged,
    units::{Bytes, count, counted},
};

pub const MEMLOCK: &str = "memlock";
pub const MTU: &str = "the MTU";
const MOST_DEVICES: usize = 6;

/// Each node's hardware type, and the known-good snapshot that it is held against.
pub struct HardwareTypes {
    pub of_nodes: Vec<String>,
    known_good: Vec<Option<usize>>,
}

impl HardwareTypes {
    pub fn new(snapshots: &[Snapshot], good: &[Snapshot]) -> Self {
        // A node that has lost its adapters counts with the first that has its processor.
        let with_adapters = snapshots.iter().rev().filter(|it| !it.adapters.is_empty());
        let by_cpu: HashMap<_, _> = with_adapters.map(|it| (&it.cpu, it)).collect();
        let type_of = |it: &Snapshot| {
            hardware(
                by_cpu
                    .get(&it.cpu)
                    .filter(|_| it.adapters.is_empty())
                    .unwrap_or(&it),
            )
        };
        let of_nodes: Vec<String> = snapshots.iter().map(type_of).collect();
        let each_good = || good.iter().enumerate().rev();
        let by_host: HashMap<&str, usize> = each_good().map(|(at, it)| (it.host(), at)).collect();
        let by_type: HashMap<String, usize> =
            each_good().map(|(at, it)| (hardware(it), at)).collect();
        let matching = |(snapshot, its_type): (&Snapshot, &String)| {
            let first = (!good.is_empty()).then_some(0);
            by_host
                .get(snapshot.host())
                .or(by_type.get(its_type))
                .copied()
                .or(first)
        };
        let known_good = snapshots.iter().zip(&of_nodes).map(matching).collect();
        Self {
            of_nodes,
            known_good,
        }
    }

    /// The node's own, else the first of its type, else the first.
    pub fn known_good(&self, node: usize) -> Option<usize> {
        self.known_good[node]
    }
}

/// The processor, the GPUs and the models of adapter.
fn hardware(snapshot: &Snapshot) -> String {
    let model = |Adapter { device, .. }: &Adapter| {
        let words: Vec<&str> = device
            .driver
            .iter()
            .chain(&device.board)
            .map(String::as_str)
            .collect();
        words.join(" ")
    };
    let models: BTreeSet<String> = snapshot.adapters.iter().map(model).collect();
    let gpus = snapshot
        .node
        .gpus
        .as_ref()
        .and_then(|gpus| Some(format!("{} GPUs", gpus.vendor.as_ref()?)));
    let parts: Vec<String> = snapshot
        .cpu
        .clone()
        .into_iter()
        .chain(gpus)
        .chain(models)
        .collect();
    parts.join(", ")
}

/// Something that is compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Property<'a> {
    check: Check,
    pub name: &'a str,
    device: Option<&'a str>,
}

/// Firmware keeps a little RAM, and not the same on every node; a lost DIMM is far more. So a size
/// within 1% of one that was seen before counts as that one.
#[derive(Default)]
struct Sizes(Vec<Bytes>);

impl Sizes {
    fn roughly(&mut self, size: Bytes) -> Bytes {
        let near = self
            .0
            .iter()
            .copied()
            .find(|known| known.0.abs_diff(size.0) <= known.0 / 100);
        self.0.extend(near.is_none().then_some(size));
        near.unwrap_or(size)
    }
}

/// The values of one node. What is unknown is left out, and so never differs.
#[derive(Default)]
struct Values<'a>(Vec<(Property<'a>, String)>);

impl<'a> Values<'a> {
    fn add(
        &mut self,
        check: Check,
        name: &'a str,
        device: Option<&'a str>,
        value: Option<impl ToString>,
    ) {
        self.0.extend(value.map(|value| {
            (
                Property {
                    check,
                    name,
                    device,
                },
                value.to_string(),
            )
        }));
    }

    fn of(snapshot: &'a Snapshot, sizes: &mut Sizes) -> Self {
        let (node, process, mut values) = (&snapshot.node, &snapshot.process, Self::default());
        let limit = Check::Cause;
        let names: Vec<&str> = snapshot
            .adapters
            .iter()
            .map(|it| it.device.name.as_str())
            .collect();
        let is_whole = !names.is_empty() && snapshot.stalled.is_none();
        values.add(
            Check::Hardware,
            "hardware",
            None,
            is_whole.then(|| hardware(snapshot)),
        );
        values.add(
            Check::Hardware,
            "adapters",
            None,
            is_whole.then(|| names.join(", ")),
        );
        values.add(
            Check::Ram,
            "RAM",
            None,
            node.ram().map(|ram| sizes.roughly(ram)),
        );
        values.add(Check::Kernel, "kernel", None, node.kernel.as_ref());
        values.add(Check::Kernel, "page size", None, node.page_size);
        values.add(Check::Ucx, "UCX", None, snapshot.ucx);
        let memlock = process
            .memlock
            .map(|it| it.soft.finite().map(|size| sizes.roughly(size)));
        values.add(
            limit(Cause::Memlock),
            MEMLOCK,
            None,
            memlock.map(or_unlimited),
        );
        values.add(
            limit(Cause::Nofile),
            "open files",
            None,
            process.nofile.map(|it| it.soft),
        );
        values.add(
            limit(Cause::MaxMapCount),
            "vm.max_map_count",
            None,
            node.max_map_count,
        );
        values.add(
            limit(Cause::Shm),
            "/dev/shm",
            None,
            node.shm.limit().map(|size| sizes.roughly(size.value)),
        );
        let huge_pages = node
            .huge_pages
            .map(|pages| format!("{} x {}", count(pages.total), pages.size));
        values.add(limit(Cause::Hugepages), "huge pages", None, huge_pages);
        let peer_memory = node.gpus.as_ref().and_then(|gpus| gpus.peer_memory);
        let peer_memory = peer_memory.map(|on| if on { "loaded" } else { "absent" });
        values.add(
            limit(Cause::GpuMemory),
            "GPU peer memory",
            None,
            peer_memory,
        );
        snapshot
            .adapters
            .iter()
            .for_each(|adapter| values.add_adapter(adapter, snapshot));
        values
    }

    fn add_adapter(&mut self, adapter: &'a Adapter, snapshot: &Snapshot) {
        let (device, name) = (&adapter.device, Some(adapter.device.name.as_str()));
        self.add(Check::Firmware, "firmware", name, device.firmware.as_ref());
        self.add(
            Check::Driver,
            "driver",
            name,
            Some(
                adapter
                    .driver_version
                    .as_deref()
                    .unwrap_or("the kernel's own"),
            ),
        );
        let link = |port: &Port| match port.is_active() {
            true => format!("{} {}", port.link_layer, port.rate),
            false => port.state.clone(),
        };
        let links: Vec<String> = device.ports.iter().map(link).collect();
        self.add(Check::Port, "ports", name, Some(links.join(", ")));
        let active = device.ports.iter().filter(|port| port.is_active());
        self.add(
            Check::Port,
            MTU,
            name,
            active.filter_map(|port| port.mtu).min(),
        );
        let iommu = device.isolation.and_then(|it| it.iommu);
        self.add(
            Check::Cause(Cause::PciIsolation),
            "the IOMMU",
            name,
            iommu.map(Iommu::mode),
        );
        let tables = [
            (Cause::MaxMr, "max_mr", Object::Mr),
            (Cause::MaxQp, "max_qp", Object::Qp),
            (Cause::MaxCq, "max_cq", Object::Cq),
            (Cause::MaxSrq, "max_srq", Object::Srq),
        ];
        for (cause, table, object) in tables {
            self.add(Check::Cause(cause), table, name, device.max[object]);
        }
        let cgroups = snapshot.process.rdma_cgroups.as_ref();
        let most = cgroups.map(|all| {
            all.iter()
                .find(|it| it.device == device.name)?
                .objects
                .limit()
        });
        self.add(
            Check::Cause(Cause::RdmaCgroup),
            "hca_object",
            name,
            most.map(or_unlimited),
        );
        // Parameters are the module's, so the first of its devices stands for all.
        let first = snapshot
            .adapters
            .iter()
            .find(|it| it.device.driver == device.driver);
        if first.is_some_and(|it| it.device.name == device.name) {
            for (parameter, value) in &device.parameters {
                self.add(
                    Check::Parameters,
                    parameter,
                    device.driver.as_deref().or(name),
                    Some(value),
                );
            }
        }
    }
}

fn or_unlimited(limit: Option<impl ToString>) -> String {
    limit.map_or("unlimited".into(), |it| it.to_string())
}

/// How these nodes differ from the known-good one, or else from the majority among them.
pub fn differences(
    snapshots: &[Snapshot],
    nodes: &[usize],
    good: Option<&Snapshot>,
    skip: impl Fn(usize, &Property) -> bool,
) -> Vec<NodesFinding> {
    let mut sizes = Sizes::default();
    let expected: Option<HashMap<Property, String>> =
        good.map(|good| Values::of(good, &mut sizes).0.into_iter().collect());
    let mut holders: BTreeMap<Property, BTreeMap<String, Vec<usize>>> = BTreeMap::new();
    for &node in nodes {
        for (property, value) in Values::of(&snapshots[node], &mut sizes).0 {
            if !skip(node, &property) {
                holders
                    .entry(property)
                    .or_default()
                    .entry(value)
                    .or_default()
                    .push(node);
            }
        }
    }
    // The same difference on several devices of the same nodes is said once.
    let mut devices: BTreeMap<(Check, Difference, Vec<usize>), Vec<String>> = BTreeMap::new();
    for (property, by_value) in holders {
        let majority = by_value
            .iter()
            .max_by_key(|(_, nodes)| (nodes.len(), Reverse(nodes[0])));
        let (usual, usual_nodes) = match (&expected, majority) {
            (Some(expected), _) if let Some(value) = expected.get(&property) => {
                (value.clone(), None)
            }
            (None, Some((value, nodes))) => (value.clone(), Some(nodes.len())),
            _ => continue,
        };
        for (value, nodes) in by_value.into_iter().filter(|(value, _)| *value != usual) {
            let difference = Difference {
                what: property.name.into(),
                devices: Vec::new(),
                value,
                usual: usual.clone(),
                usual_nodes,
            };
            devices
                .entry((property.check, difference, nodes))
                .or_default()
                .extend(property.device.map(str::to_owned));
        }
    }
    let each = devices
        .into_iter()
        .map(|((check, difference, nodes), devices)| NodesFinding {
            finding: finding(
                check,
                Difference {
                    devices,
                    ..difference
                },
            ),
            nodes,
        });
    each.collect()
}

fn finding(check: Check, difference: Difference) -> Finding<Check> {
    let what = match difference.devices.is_empty() {
        true => difference.what.clone(),
        false => format!(
            "{} of {}",
            difference.what,
            abridged(difference.devices.clone(), MOST_DEVICES, ", ")
        ),
    };
    let claim = |wording| {
        Claim::new(wording)
            .with(what)
            .with(&*difference.value)
            .with(&*difference.usual)
    };
    let (severity, claim) = match difference.usual_nodes {
        Some(nodes) => (
            Severity::Warning,
            claim("{} is {} on {host}, and {} on {}").with(counted(nodes as u64, "other node")),
        ),
        None => (
            Severity::Error,
            claim("{} is {} on {host}, where {} is expected"),
        ),
    };
    check
        .finds(severity, Part::Node, claim)
        .fact(Fact::Differs(Box::new(difference)))
}
