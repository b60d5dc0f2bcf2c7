//! Nodes that the lab is not, as trees of files.

use std::{fs, os::unix::fs::symlink};

use pintop_core::{
    evidence::{IpcLock, Object},
    units::{Bytes, Pid},
};
use pintop_node::Root;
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
            "Name:\tapp\nVmLck:\t  12 kB\nVmRSS:\t 99 kB\nCapEff:\t0000003fffffffff\n",
        ),
        (
            "proc/7/limits",
            "Max open files   1024   4096   files\nMax locked memory   65536   unlimited   bytes\n",
        ),
        ("proc/7/uid_map", "         0       1000          1\n"),
    ]);
    let process = root.process(Pid(7)).evidence().unwrap();
    assert_eq!(
        (process.pinned.unwrap().value, process.ipc_lock),
        (Bytes::kib(12), Some(IpcLock::Void))
    );
    assert_eq!(process.memlock.unwrap().soft.finite(), Some(Bytes::kib(64)));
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
