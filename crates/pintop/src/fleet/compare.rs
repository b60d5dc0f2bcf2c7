//! What nodes of one hardware type should have in common, and where they do not.

use std::collections::BTreeSet;

use pintop_core::{
    evidence::Object,
    finding::Severity,
    units::{Bytes, count},
};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use pintop_core::evidence::Snapshot;

/// What `--ignore` takes for differences, beside the limits' own ids and `port`.
pub const CHECKS: [&str; 7] = [
    "hardware",
    "ram",
    "kernel",
    "driver",
    "firmware",
    "parameters",
    "ucx",
];

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Difference {
    /// What `--ignore` takes to silence it.
    pub check: &'static str,
    /// An error if it is from a known-good snapshot.
    pub severity: Severity,
    pub what: String,
    /// The devices that it concerns, if any.
    pub devices: Vec<String>,
    pub hosts: Vec<String>,
    pub value: String,
    /// What most nodes of this type have, or else the known-good one.
    pub usual: String,
    /// How many nodes have that; `None` for the known-good one.
    pub usual_nodes: Option<usize>,
}

/// A check, the thing compared, and the device that has it.
type Key<'a> = (&'static str, &'a str, &'a str);

/// Firmware keeps a little RAM, and not the same on every node; a lost DIMM is far more.
#[derive(Default)]
struct Sizes(Vec<Bytes>);

impl Sizes {
    fn roughly(&mut self, size: Bytes) -> String {
        let near = self
            .0
            .iter()
            .copied()
            .find(|known| known.0.abs_diff(size.0) <= known.0 / 100);
        self.0.extend(near.is_none().then_some(size));
        near.unwrap_or(size).to_string()
    }
}

/// The processor, the GPUs and the models of adapter.
pub fn hardware(snapshot: &Snapshot) -> String {
    let cards = snapshot.adapters.iter().map(|it| {
        it.device
            .driver
            .iter()
            .chain(&it.device.board)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" ")
    });
    let gpus = snapshot
        .node
        .gpus
        .as_ref()
        .and_then(|gpus| Some(format!("{} GPUs", gpus.vendor.as_ref()?)));
    let cards: BTreeSet<String> = cards.collect();
    snapshot
        .cpu
        .clone()
        .into_iter()
        .chain(gpus)
        .chain(cards)
        .collect::<Vec<_>>()
        .join(", ")
}

/// What is unknown is left out, and so never differs.
fn traits<'a>(snapshot: &'a Snapshot, sizes: &mut Sizes) -> Vec<(Key<'a>, String)> {
    let (node, process, mut traits) = (&snapshot.node, &snapshot.process, Vec::new());
    let mut add = |key, value: Option<String>| traits.extend(value.map(|value| (key, value)));
    let names: Vec<&str> = snapshot
        .adapters
        .iter()
        .map(|adapter| adapter.device.name.as_str())
        .collect();
    let whole = !names.is_empty() && snapshot.stalled.is_none();
    add(
        ("hardware", "hardware", ""),
        whole.then(|| hardware(snapshot)),
    );
    add(
        ("hardware", "adapters", ""),
        whole.then(|| names.join(", ")),
    );
    add(("ram", "RAM", ""), node.ram().map(|ram| sizes.roughly(ram)));
    add(("kernel", "kernel", ""), node.kernel.clone());
    add(
        ("kernel", "page size", ""),
        node.page_size.map(|size| size.to_string()),
    );
    add(
        ("ucx", "UCX", ""),
        snapshot.ucx.map(|version| version.to_string()),
    );
    add(
        ("memlock", "memlock", ""),
        process.memlock.map(|it| {
            it.soft
                .finite()
                .map_or("unlimited".into(), |size| sizes.roughly(size))
        }),
    );
    add(
        ("nofile", "open files", ""),
        process.nofile.map(|limit| limit.soft.to_string()),
    );
    add(
        ("max-map-count", "vm.max_map_count", ""),
        node.max_map_count.map(|most| most.to_string()),
    );
    add(
        ("shm", "/dev/shm", ""),
        node.shm.limit().map(|size| sizes.roughly(size.value)),
    );
    add(
        ("hugepages", "huge pages", ""),
        node.huge_pages
            .map(|pages| format!("{} x {}", count(pages.total), pages.size)),
    );
    let peer_memory = node.gpus.as_ref().and_then(|gpus| gpus.peer_memory);
    add(
        ("gpu-memory", "GPU peer memory", ""),
        peer_memory.map(|on| if on { "loaded" } else { "absent" }.into()),
    );
    for adapter in &snapshot.adapters {
        let (device, name) = (&adapter.device, adapter.device.name.as_str());
        add(("firmware", "firmware", name), device.firmware.clone());
        add(
            ("driver", "driver", name),
            Some(
                adapter
                    .driver_version
                    .clone()
                    .unwrap_or("the kernel's own".into()),
            ),
        );
        let ports = device.ports.iter().map(|port| match port.state.as_str() {
            "ACTIVE" => format!("{} {}", port.link_layer, port.rate),
            state => state.into(),
        });
        add(
            ("port", "ports", name),
            Some(ports.collect::<Vec<_>>().join(", ")),
        );
        let tables = [
            ("max-mr", "max_mr"),
            ("max-qp", "max_qp"),
            ("max-cq", "max_cq"),
            ("max-srq", "max_srq"),
        ];
        for ((check, what), object) in tables.into_iter().zip(Object::ALL) {
            add(
                (check, what, name),
                device.max[object].map(|most| most.to_string()),
            );
        }
        let cgroup = process
            .rdma_cgroups
            .as_ref()
            .map(|all| all.iter().find(|it| it.device == name)?.objects.limit());
        add(
            ("rdma-cgroup", "hca_object", name),
            cgroup.map(|most| most.map_or("unlimited".into(), |most| most.to_string())),
        );
        // Parameters are the module's, so the first of its devices stands for all.
        if snapshot
            .adapters
            .iter()
            .find(|it| it.device.driver == device.driver)
            .is_some_and(|it| it.device.name == name)
        {
            for (parameter, value) in &device.parameters {
                add(
                    (
                        "parameters",
                        parameter,
                        device.driver.as_deref().unwrap_or(name),
                    ),
                    Some(value.clone()),
                );
            }
        }
    }
    traits
}

/// The differences of one group of nodes from the known-good one, or else from each other. `skip`
/// takes a node's index in the group, and a check.
pub fn differences(
    group: &[&Snapshot],
    good: Option<&Snapshot>,
    skip: impl Fn(usize, &str) -> bool,
) -> Vec<Difference> {
    let mut sizes = Sizes::default();
    let expected: Option<FxHashMap<Key, String>> =
        good.map(|good| traits(good, &mut sizes).into_iter().collect());
    let mut values: FxHashMap<Key, FxHashMap<String, Vec<usize>>> = FxHashMap::default();
    for (index, snapshot) in group.iter().enumerate() {
        for (key, value) in traits(snapshot, &mut sizes)
            .into_iter()
            .filter(|(key, _)| !skip(index, key.0))
        {
            values
                .entry(key)
                .or_default()
                .entry(value)
                .or_default()
                .push(index);
        }
    }
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by_key(|(key, _)| *key);
    let mut all: Vec<Difference> = Vec::new();
    let mut merged: FxHashMap<_, usize> = FxHashMap::default();
    for (key @ (check, what, device), by_value) in values {
        let mut by_value: Vec<(String, Vec<usize>)> = by_value.into_iter().collect();
        by_value.sort_by_key(|(_, nodes)| (std::cmp::Reverse(nodes.len()), nodes[0]));
        let (usual, usual_nodes, severity) =
            match expected.as_ref().map(|expected| expected.get(&key)) {
                Some(Some(value)) => (value.clone(), None, Severity::Error),
                Some(None) => continue,
                None => (
                    by_value[0].0.clone(),
                    Some(by_value[0].1.len()),
                    Severity::Warning,
                ),
            };
        for (value, nodes) in by_value.into_iter().filter(|(value, _)| *value != usual) {
            let hosts = nodes
                .iter()
                .map(|index| group[*index].host().to_owned())
                .collect();
            let index = *merged
                .entry((what, value.clone(), usual.clone(), nodes))
                .or_insert(all.len());
            if index == all.len() {
                let (what, usual) = (what.to_owned(), usual.clone());
                all.push(Difference {
                    check,
                    severity,
                    what,
                    devices: Vec::new(),
                    hosts,
                    value,
                    usual,
                    usual_nodes,
                });
            }
            all[index]
                .devices
                .extend((!device.is_empty()).then(|| device.to_owned()));
        }
    }
    all
}
