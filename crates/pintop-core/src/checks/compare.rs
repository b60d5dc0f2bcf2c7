//! What nodes of one hardware type should have in common, and where they do not.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use super::id::Check;
use crate::{
    cause::Cause,
    evidence::{Adapter, Port, Snapshot},
    finding::{Claim, Difference, Draft, Fact, Part, Severity},
    rules::{Compared, NodesDraft, fleet::ComparedValue},
    text::abridged,
    units::{Bytes, counted},
};

const MTU: &str = "the MTU";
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
struct Property<'a> {
    check: Check,
    name: &'a str,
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

    fn entry<'a>(&mut self, check: Check, it: Compared<'a>) -> (Property<'a>, String) {
        let value = match it.value {
            ComparedValue::Text(text) => text,
            ComparedValue::Size(size) => self.roughly(size).to_string(),
        };
        (
            Property {
                check,
                name: it.name,
                device: it.device,
            },
            value,
        )
    }
}

/// What findings have said already. Those values must not make the sound nodes look odd.
pub struct Reported {
    /// Each node's findings.
    pub findings: HashSet<(usize, Check)>,
    /// The test between nodes reports unequal MTUs itself.
    pub has_pair_test: bool,
}

impl Reported {
    fn covers(&self, node: usize, check: Check, compared: &Compared) -> bool {
        compared.yields_to_a_finding && self.findings.contains(&(node, check))
            || self.has_pair_test && compared.name == MTU
    }
}

/// The values of one node: those of each cause's rule, and those that belong to no cause.
fn values(snapshot: &Snapshot) -> impl Iterator<Item = (Check, Compared<'_>)> {
    let (node, adapters) = (&snapshot.node, &snapshot.adapters);
    let names: Vec<&str> = adapters.iter().map(|it| it.device.name.as_str()).collect();
    let is_whole = !names.is_empty() && snapshot.stalled.is_none();
    let of_node = [
        (
            Check::Hardware,
            Compared::text("hardware", is_whole.then(|| hardware(snapshot))),
        ),
        (
            Check::Hardware,
            Compared::text("adapters", is_whole.then(|| names.join(", "))),
        ),
        (Check::Ram, Compared::size("RAM", node.ram())),
        (
            Check::Kernel,
            Compared::text("kernel", node.kernel.as_ref()),
        ),
        (Check::Kernel, Compared::text("page size", node.page_size)),
        (Check::Ucx, Compared::text("UCX", snapshot.ucx)),
    ];
    let each =
        |name, value: fn(&Adapter) -> Option<String>| Compared::of_adapters(name, snapshot, value);
    let of_adapters = [
        (
            Check::Firmware,
            each("firmware", |it| it.device.firmware.clone()),
        ),
        (Check::Driver, each("driver", driver_version)),
        (Check::Port, each("ports", links)),
        (Check::Port, each(MTU, smallest_mtu)),
        (Check::Parameters, parameters(snapshot)),
    ];
    let of_cause = |&cause: &Cause| (Check::Cause(cause), (cause.rule().fleet.compared)(snapshot));
    let lists = of_node
        .map(|(check, it)| (check, Vec::from_iter(it)))
        .into_iter()
        .chain(of_adapters)
        .chain(Cause::ALL.iter().map(of_cause));
    lists.flat_map(|(check, list)| list.into_iter().map(move |it| (check, it)))
}

fn driver_version(adapter: &Adapter) -> Option<String> {
    let version = adapter.driver_version.as_deref();
    Some(version.unwrap_or("the kernel's own").into())
}

fn links(adapter: &Adapter) -> Option<String> {
    let link = |port: &Port| match port.is_active() {
        true => format!("{} {}", port.link_layer, port.rate),
        false => port.state.clone(),
    };
    Some(Vec::from_iter(adapter.device.ports.iter().map(link)).join(", "))
}

fn smallest_mtu(adapter: &Adapter) -> Option<String> {
    let active = adapter.device.ports.iter().filter(|port| port.is_active());
    Some(active.filter_map(|port| port.mtu).min()?.to_string())
}

/// Parameters are the module's, so the first of its devices stands for all.
fn parameters(snapshot: &Snapshot) -> Vec<Compared<'_>> {
    let mut drivers = HashSet::new();
    let devices = snapshot.adapters.iter().map(|it| &it.device);
    let each = devices
        .filter(|it| drivers.insert(&it.driver))
        .flat_map(|device| {
            let module = device.driver.as_deref().unwrap_or(&device.name);
            device.parameters.iter().filter_map(move |(name, value)| {
                Some(Compared {
                    device: Some(module),
                    ..Compared::text(name, Some(value))?
                })
            })
        });
    each.collect()
}

/// How these nodes differ from the known-good one, or else from the majority among them.
pub fn differences(
    snapshots: &[Snapshot],
    nodes: &[usize],
    good: Option<&Snapshot>,
    reported: &Reported,
) -> Vec<NodesDraft<Check>> {
    let mut sizes = Sizes::default();
    let expected: Option<HashMap<Property, String>> = good.map(|good| {
        values(good)
            .map(|(check, it)| sizes.entry(check, it))
            .collect()
    });
    let mut holders: BTreeMap<Property, BTreeMap<String, Vec<usize>>> = BTreeMap::new();
    for &node in nodes {
        for (check, compared) in values(&snapshots[node]) {
            let is_reported = good.is_none() && reported.covers(node, check, &compared);
            let (property, value) = sizes.entry(check, compared);
            if !is_reported {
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
            (Some(expected), _) if expected.contains_key(&property) => {
                (expected[&property].clone(), None)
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
        .map(|((check, difference, nodes), devices)| {
            NodesDraft::together(
                finding(
                    check,
                    Difference {
                        devices,
                        ..difference
                    },
                ),
                nodes,
            )
        });
    each.collect()
}

fn finding(check: Check, difference: Difference) -> Draft<Check> {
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
