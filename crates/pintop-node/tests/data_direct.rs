//! Grace Blackwell with ConnectX-8 Data Direct, set up as rdma-core's `rdma_topo` requires: ACS is
//! on, and the GPU shares an IOMMU group with the adapter's DMA function.

use std::{fs, os::unix::fs::symlink, path::Path};

use pintop_core::{
    Cause,
    evidence::{Evidence, Gpus, Source},
    finding::Finding,
    judge,
    units::Pid,
};
use pintop_node::Root;

const BUS: &str = "sys/bus/pci/devices";

fn write(root: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    fs::write(root.join(name), bytes).unwrap();
}

fn link(root: &Path, name: &str, target: &str) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    symlink(target, root.join(name)).unwrap();
}

/// `path` leads through the bridges above it. `ids` are its vendor, device and class.
fn add_function(root: &Path, path: &str, ids: [&str; 3], group: u32) {
    let directory = format!("sys/devices/{path}");
    for (name, id) in ["vendor", "device", "class"].into_iter().zip(ids) {
        write(root, &format!("{directory}/{name}"), format!("{id}\n"));
    }
    let group = format!("sys/kernel/iommu_groups/{group}");
    write(root, &format!("{group}/type"), "DMA-FQ\n");
    let target = root.join(group);
    let name = format!("{directory}/iommu_group");
    link(root, &name, target.to_str().unwrap());
    let address = path.rsplit('/').next().unwrap();
    let target = format!("../../../devices/{path}");
    link(root, &format!("{BUS}/{address}"), &target);
}

/// What `check` says of ACS on a node whose GPU is in IOMMU group 9.
fn isolation_finding(group_of_dma_function: Option<u32>) -> Option<Finding> {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    let bridge = "pci0000:00/0000:00:00.0";
    add_function(root, bridge, ["0x10de", "0x22b1", "0x060400"], 1);
    let mut configuration = vec![0; 4096];
    configuration[0x100..0x108].copy_from_slice(&[0x0d, 0, 1, 0, 0x1f, 0, 0x1d, 0]);
    write(root, &format!("sys/devices/{bridge}/config"), configuration);
    let adapter = format!("{bridge}/0000:03:00.0");
    add_function(root, &adapter, ["0x15b3", "0x1023", "0x020700"], 2);
    let device = "sys/class/infiniband/mlx5_0/device";
    link(root, device, "../../../0000:03:00.0");
    let gpu = "pci0009:00/0009:00:00.0/0009:06:00.0";
    add_function(root, gpu, ["0x10de", "0x31c2", "0x030200"], 9);
    if let Some(group) = group_of_dma_function {
        let dma = "pci0009:00/0009:00:00.0/0009:03:00.0";
        add_function(root, dma, ["0x15b3", "0x2100", "0x080100"], group);
    }

    let mut evidence = Evidence {
        source: Source::Check,
        fabric: Some(Root::at(root).process(Pid(7)).fabric()),
        ..Evidence::default()
    };
    evidence.node.gpus = Some(Gpus {
        vendor: Some("nvidia".into()),
        peer_memory: None,
    });
    let mut findings = judge(&evidence).findings.into_iter();
    findings.find(|it| it.cause == Cause::PciIsolation)
}

fn advice(finding: &Finding) -> String {
    let each = finding.remedies.iter();
    each.map(|it| format!("{}\n", it.action)).collect()
}

#[test]
fn a_node_that_is_set_up_for_data_direct_gets_no_warning() {
    assert_eq!(isolation_finding(Some(9)).as_ref().map(advice), None);
}

#[test]
fn one_that_is_not_set_up_yet_is_never_told_to_turn_acs_off() {
    let finding = isolation_finding(Some(10)).unwrap();
    assert_eq!(advice(&finding), "rdma_topo write-grub-acs\n");
}

#[test]
fn without_data_direct_acs_is_still_warned_of() {
    assert!(advice(&isolation_finding(None).unwrap()).starts_with("setpci "));
}
