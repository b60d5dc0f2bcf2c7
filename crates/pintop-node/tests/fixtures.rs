//! Nodes that the lab is not, as trees of files.

#[path = "common/proc_files.rs"]
mod proc_files;

use std::{fs, os::unix::fs::symlink};

use pintop_core::{
    evidence::{Access, Errno, Iommu, IpcLock, Object},
    platform::Container,
    units::{Bytes, Pid},
};
use pintop_node::Root;
use proc_files::like_ours;
use tempfile::TempDir;

fn node(files: &[(&str, &str)]) -> (TempDir, Root) {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match text.strip_prefix("-> ") {
            Some(target) => symlink(target, path).unwrap(),
            None => fs::write(path, text).unwrap(),
        }
    }
    let root = Root::at(directory.path());
    (directory, root)
}

#[test]
fn cgroup_v1_gives_the_tightest_ancestor_without_its_page_cache() {
    let (_files, root) = node(&[
        (
            "proc/7/cgroup",
            "0::/\n5:memory:/slurm/job_9/task_0\n3:rdma:/slurm/job_9\n",
        ),
        (
            "proc/self/mountinfo",
            "1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw\n2 0 0:2 /slurm /cg/memory rw - cgroup cgroup rw,memory\n\
             3 0 0:3 / /cg/rdma rw - cgroup cgroup rw,rdma\n",
        ),
        ("cg/memory/job_9/task_0/memory.usage_in_bytes", "100"),
        (
            "cg/memory/job_9/task_0/memory.limit_in_bytes",
            "9223372036854771712",
        ),
        (
            "cg/memory/job_9/task_0/memory.oom_control",
            "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
        ),
        ("cg/memory/job_9/memory.usage_in_bytes", "900"),
        ("cg/memory/job_9/memory.limit_in_bytes", "1000"),
        (
            "cg/memory/job_9/memory.stat",
            "active_file 1\ntotal_active_file 200\ntotal_inactive_file 100\n",
        ),
        (
            "cg/rdma/slurm/job_9/rdma.max",
            "mlx5_0 hca_handle=max hca_object=max\nmlx5_1 hca_handle=max hca_object=max\n",
        ),
        (
            "cg/rdma/slurm/rdma.max",
            "mlx5_0 hca_handle=max hca_object=400\n",
        ),
        (
            "cg/rdma/slurm/rdma.current",
            "mlx5_0 hca_handle=2 hca_object=399\n",
        ),
    ]);
    let process = root.process(Pid(7));
    let memory = process.memory_cgroup().unwrap();
    assert_eq!(
        (memory.memory.to_string(), memory.oom_kills),
        ("600 B of 1000 B".into(), Some(2))
    );
    let rdma = process.rdma_cgroups().unwrap();
    assert_eq!(
        rdma.iter()
            .map(|cgroup| format!("{} {}", cgroup.path, cgroup.objects))
            .collect::<Vec<_>>(),
        ["/cg/rdma/slurm 399 of 400"]
    );
    assert_eq!(process.identity().job.as_deref(), Some("9"));
}

#[test]
fn the_tightest_rdma_cgroup_has_the_least_room_and_not_the_largest_share() {
    let (_files, root) = node(&[
        ("proc/7/cgroup", "0::/jobs/9\n"),
        (
            "proc/self/mountinfo",
            "1 0 0:1 / /cg rw - cgroup2 cgroup2 rw\n",
        ),
        (
            "cg/jobs/9/rdma.max",
            "mlx5_0 hca_handle=max hca_object=200\n",
        ),
        (
            "cg/jobs/9/rdma.current",
            "mlx5_0 hca_handle=0 hca_object=0\n",
        ),
        ("cg/jobs/rdma.max", "mlx5_0 hca_handle=8 hca_object=10000\n"),
        (
            "cg/jobs/rdma.current",
            "mlx5_0 hca_handle=2 hca_object=50\n",
        ),
    ]);
    assert_eq!(
        root.process(Pid(7)).rdma_cgroups().unwrap()[0].path,
        "/cg/jobs/9"
    );
}

#[test]
fn an_old_kernel_charges_vmlck_and_a_user_namespace_voids_the_capability() {
    let (_files, root) = node(&[
        (
            "proc/7/status",
            &like_ours(
                "/proc/self/status",
                "Name:\tray::app\nVmLck:\t  12 kB\nCapEff:\t0000003fffffffff\n",
            )
            .replace("VmPin", "Unknown"),
        ),
        (
            "proc/7/limits",
            &like_ours(
                "/proc/self/limits",
                "Max locked memory   65536   unlimited   bytes\n",
            ),
        ),
        ("proc/7/uid_map", "         0       1000          1\n"),
    ]);
    let process = root.process(Pid(7)).evidence().unwrap();
    assert_eq!(
        (process.pinned.unwrap().value, process.ipc_lock),
        (Bytes::kib(12), Some(IpcLock::Void))
    );
    assert_eq!(process.memlock.unwrap().soft.finite(), Some(Bytes::kib(64)));
    assert_eq!(process.command.as_deref(), Some("ray::app"));
    assert!(root.process(Pid(8)).evidence().unwrap_err().is_gone());
}

#[test]
fn a_renamed_mlx4_is_known_by_its_driver_and_sized_by_its_parameters() {
    let (_files, root) = node(&[
        (
            "sys/class/infiniband/ibp3s0/device/driver",
            "-> ../../bus/pci/drivers/mlx4_core",
        ),
        ("sys/class/infiniband/ibp3s0/ports/1/state", "4: ACTIVE\n"),
        ("sys/module/mlx4_core/parameters/log_num_mpt", "20\n"),
    ]);
    let device = root.device("ibp3s0");
    assert_eq!(
        (device.driver.as_deref(), device.ports[0].state.as_str()),
        (Some("mlx4"), "ACTIVE")
    );
    assert_eq!(device.table(Object::Mr).limit().unwrap().value, 1 << 20);
}

/// A ConnectX under a bridge, in a Docker container whose image has libibverbs.
fn container() -> (TempDir, Root) {
    let port = "sys/class/infiniband/mlx5_0/ports/1";
    let in_port = [
        ("state", "4: ACTIVE\n"),
        ("phys_state", "5: LinkUp\n"),
        ("link_layer", "Ethernet\n"),
        ("gids/0", "fe80:0000:0000:0000:0000:0000:0000:0007\n"),
        ("gid_attrs/types/0", "IB/RoCE v1\n"),
        ("gids/2", "0000:0000:0000:0000:0000:0000:0000:0000\n"),
        ("gids/10", "0000:0000:0000:0000:0000:ffff:c000:0201\n"),
        ("gid_attrs/types/10", "RoCE v2\n"),
        ("gid_attrs/ndevs/10", "eth2\n"),
    ]
    .map(|(name, text)| (format!("{port}/{name}"), text));
    let card = "sys/bus/pci/devices/0000:3b:00.0";
    let others = [
        ("sys/class/net/eth2/mtu", "4096\n"),
        ("sys/class/net/eth2/operstate", "up\n"),
        (
            "sys/class/infiniband/mlx5_0/device",
            "-> ../../../0000:3b:00.0",
        ),
        (
            card,
            "-> ../../../devices/pci0000:3a/0000:3a:01.0/0000:3b:00.0",
        ),
        (
            "sys/devices/pci0000:3a/0000:3a:01.0/0000:3b:00.0/iommu_group",
            "-> ../../../../kernel/iommu_groups/4",
        ),
        ("sys/kernel/iommu_groups/4/type", "DMA-FQ\n"),
        (
            "sys/bus/pci/devices/0000:3a:01.0/config",
            "only the first 64 bytes",
        ),
        ("sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0\n"),
        ("sys/class/cxi/cxi0/uevent", ""),
        ("usr/lib64/libibverbs.so.1", ""),
        (".dockerenv", ""),
    ]
    .map(|(name, text)| (name.to_owned(), text));
    let inside = in_port
        .into_iter()
        .chain(others)
        .map(|(name, text)| (format!("proc/7/root/{name}"), text));
    let inside: Vec<(String, &str)> = inside.collect();
    let status = like_ours(
        "/proc/self/status",
        "Uid:\t54321 54321 54321 54321\nGid:\t500 500 500 500\nGroups:\t500\n",
    );
    let mut files: Vec<(&str, &str)> = inside
        .iter()
        .map(|(name, text)| (name.as_str(), *text))
        .collect();
    files.extend([
        ("proc/7/status", status.as_str()),
        ("proc/7/net/dev", "Inter-|\n face |\n  eth2: 0 0\n"),
    ]);
    node(&files)
}

#[test]
fn a_port_is_read_through_the_root_of_the_process() {
    let (_files, root) = container();
    let fabric = root.process(Pid(7)).fabric();
    let port = &fabric.devices[0].ports[0];
    let gids = port
        .gids
        .iter()
        .flatten()
        .map(|gid| (gid.index, gid.address.as_str(), gid.roce_version));
    assert_eq!(
        gids.collect::<Vec<_>>(),
        [(0, "fe80::7", Some(1)), (10, "::ffff:192.0.2.1", Some(2))]
    );
    // A frame of 4,096 bytes has no room for the headers.
    assert_eq!(
        (port.mtu, port.physical_state.as_deref()),
        (Some(2048), Some("LinkUp"))
    );
    assert_eq!(
        (fabric.slingshot, fabric.interfaces.unwrap()[0].is_up),
        (vec!["cxi0".to_owned()], true)
    );
    assert_eq!(
        root.process(Pid(7)).platform().container,
        Some(Container::Docker)
    );
    assert!(root.device_names().is_empty());
}

#[test]
fn each_thing_that_keeps_a_process_from_a_device_is_told_apart() {
    let (_files, root) = container();
    let access = || {
        root.process(Pid(7))
            .fabric()
            .devices
            .remove(0)
            .access
            .unwrap()
    };
    let add = |name: &str, mode| {
        let path = root.path(&format!("/proc/7/root{name}"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    };
    let file = String::from("/dev/infiniband/uverbs0");
    assert_eq!(access(), Access::FileMissing { file: file.clone() });
    add(&file, 0o600);
    assert_eq!(
        access(),
        Access::FileRefused {
            file: file.clone(),
            errno: Errno::EACCES
        }
    );
    add(&file, 0o666);
    assert_eq!(access(), Access::NoProvider);
    add("/usr/lib64/libibverbs/libmlx5-rdmav34.so", 0o644);
    assert_eq!(
        access(),
        Access::NoProvider,
        "libibverbs loads only those that /etc lists"
    );
    add("/etc/libibverbs.d/mlx5.driver", 0o644);
    assert_eq!(access(), Access::Usable);
}

#[test]
fn acs_is_unknown_unless_the_whole_configuration_can_be_read() {
    let (_files, root) = container();
    let isolation = || root.process(Pid(7)).fabric().devices[0].isolation.unwrap();
    assert_eq!(
        (isolation().iommu, isolation().acs),
        (Some(Iommu::Translating), None)
    );
    for (control, is_on) in [(0x1d, true), (0, false)] {
        let mut configuration = vec![0; 4096];
        // Advanced error reporting, and after it ACS, whose capabilities are all present.
        configuration[0x100..0x104].copy_from_slice(&0x1481_0001u32.to_le_bytes());
        configuration[0x148..0x150].copy_from_slice(&[0x0d, 0, 1, 0, 0x1f, 0, control, 0]);
        fs::write(
            root.path("/proc/7/root/sys/bus/pci/devices/0000:3a:01.0/config"),
            configuration,
        )
        .unwrap();
        assert_eq!(isolation().acs, Some(is_on));
    }
}
