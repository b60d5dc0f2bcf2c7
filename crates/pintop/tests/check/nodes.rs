use std::{fs, time::Duration};

use pintop::fleet::Fold;
use pintop_core::{stacks::Version, units::Pid};
use pintop_node::{
    snapshot::{self, Options},
    ucx::installed_ucx,
};

use crate::{
    machine::{Machine, NONE},
    proc_files::like_ours,
};

fn with_card(name: &str) -> Machine {
    let machine = Machine::new("app", NONE);
    let port = format!("/sys/class/infiniband/{name}/ports/1");
    machine
        .file("/proc/sys/kernel/hostname", "node14\n")
        .file(
            "/proc/meminfo",
            &like_ours(
                "/proc/meminfo",
                "MemTotal: 2147483648 kB\nMemAvailable: 2000000000 kB\n",
            ),
        )
        .file(&format!("{port}/state"), "4: ACTIVE\n")
        .file("/sys/class/infiniband_verbs/uverbs0/ibdev", name)
        .file("/dev/infiniband/uverbs0", "");
    machine
}

/// The ids of what is wrong with it.
fn wrong(machine: &Machine) -> Vec<&'static str> {
    let checks = Options {
        pid: Some(Pid(1)),
        loopback: true,
        probe: None,
        step_timeout: Duration::from_secs(60),
    };
    let fold = Fold::new(
        &[snapshot::read(&machine.root, checks, || {}).unwrap()],
        &[],
        &[],
    );
    fold.findings
        .iter()
        .map(|it| it.what.cause.id())
        .chain(fold.problems.iter().map(|it| it.what.check))
        .collect()
}

#[test]
fn a_translation_table_is_held_against_the_ram() {
    let machine = with_card("mlx4_0");
    machine.file("/sys/module/mlx4_core/parameters/log_mtts_per_seg", "3\n");
    machine.file("/sys/module/mlx4_core/parameters/log_num_mtt", "20\n");
    assert_eq!(wrong(&machine), ["mtt"]);
    machine.file("/sys/module/mlx4_core/parameters/log_num_mtt", "27\n");
    assert_eq!(wrong(&machine), [""; 0]);
}

#[test]
fn gpus_need_peer_memory_and_a_transport_must_suit_the_card() {
    let mut machine = with_card("qib0");
    assert_eq!(wrong(&machine), [""; 0]);
    machine
        .own("environ", "OMPI_MCA_btl=openib,self\0")
        .file("/sys/module/nvidia/version", "");
    let mut found = wrong(&machine);
    found.sort_unstable();
    assert_eq!(found, ["gpu-memory", "wrong-transport"]);
}

#[test]
fn a_transport_need_suit_only_one_card_that_is_up() {
    let mut machine = with_card("mlx4_0");
    machine.own("environ", "UCX_TLS=dc,self\0");
    for (state, is_wrong) in [("1: DOWN\n", true), ("4: ACTIVE\n", false)] {
        machine.file("/sys/class/infiniband/mlx5_0/ports/1/state", state);
        assert_eq!(wrong(&machine).contains(&"wrong-transport"), is_wrong);
    }
}

#[test]
fn a_spare_port_may_be_down_but_a_device_file_may_not_be_missing() {
    let machine = with_card("mlx5_0");
    machine.file("/sys/class/infiniband/mlx5_0/ports/2/state", "1: DOWN\n");
    assert_eq!(wrong(&machine), [""; 0]);
    machine.file("/sys/class/infiniband/mlx5_0/ports/2/state", "2: INIT\n");
    fs::remove_file(machine.root.path("/dev/infiniband/uverbs0")).unwrap();
    assert_eq!(wrong(&machine), ["access", "port"]);
}

#[test]
fn a_machine_without_rdma_is_fine_unless_it_has_a_card() {
    let machine = Machine::new("app", crate::machine::LOW);
    assert_eq!(wrong(&machine), [""; 0]);
    machine.file("/sys/bus/pci/devices/0000:3b:00.0/class", "0x020700\n");
    assert_eq!(wrong(&machine), ["no-device"]);
}

#[test]
fn the_installed_ucx_is_unknown_where_the_candidates_disagree() {
    let machine = Machine::new("app", NONE);
    let with = |variables: &[(&str, &str)]| {
        let environment = variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        installed_ucx(&machine.root, None, &environment)
            .as_ref()
            .map(Version::to_string)
    };
    assert_eq!(with(&[]), None);
    machine
        .file("/usr/lib64/libucp.so.0", "\x001.13.1\0")
        .file("/opt/mpi/lib/libucp.so.0", "\x001.18.0\0");
    machine.file("/opt/mpi/bin/mpirun", "");
    assert_eq!(with(&[]).unwrap(), "1.13.1");
    assert_eq!(with(&[("PATH", "/opt/mpi/bin")]), None);
    assert_eq!(
        with(&[
            ("PATH", "/opt/mpi/bin"),
            ("LD_LIBRARY_PATH", "/opt/mpi/lib")
        ])
        .unwrap(),
        "1.18.0"
    );
}
