//! Four hosts, each with a Soft-RoCE device of its own on a cable to one bridge.

use pintop_lab::Scratch;
use serde_json::{Value, json};

use super::{HOSTS, answer, notes, text};

/// `./on HOST COMMAND...` runs a command where sysfs lists only that host's device.
const SET_UP: &str = r#"
    printf '%s\n' '#!/bin/sh' 'exec unshare --uts --mount sh -ec '\''hostname $0; mount -t tmpfs none /sys/class/infiniband' \
      'ln -s /sys/devices/virtual/infiniband/roce_$0 /sys/class/infiniband' \
      'exec setpriv --reuid tester --regid tester --clear-groups "$@"'\'' "$@"' >on
    chmod +x on
    modprobe -d "$LAB_KERNEL" -a bridge veth
    ip link add switch type bridge mcast_snooping 0; ip link set switch up
    for i in 1 2 3 4; do
      ip link add nic$i mtu 9000 type veth peer name cable$i mtu 9000
      sysctl -qw net.ipv6.conf.nic$i.accept_dad=0 net.ipv6.conf.cable$i.disable_ipv6=1
      ip link set cable$i master switch up; ip link set nic$i up
      rdma link add roce_n$i type rxe netdev nic$i
    done
    for i in 1 2 3 4; do await "grep -q ACTIVE /sys/class/infiniband/roce_n$i/ports/1/state"; done
    chmod 666 /dev/infiniband/*
"#;
const CHECK: &str = "pintop check --via 'pdsh -R exec -w n[1-4] ./on %h' --pairs --ignore hardware";

struct Switch(Scratch);

impl Drop for Switch {
    fn drop(&mut self) {
        self.0.run("for i in 1 2 3 4; do rdma link delete roce_n$i; ip link delete nic$i; done; ip link delete switch");
    }
}

/// Each finding's severity, hosts and summary.
fn findings(answer: &Value) -> Vec<String> {
    let all = answer["findings"].as_array().unwrap().iter();
    all.map(|it| format!("{}: {}", text(&it["severity"]), text(&it["summary"])))
        .collect()
}

#[test]
fn a_bad_port_and_a_small_mtu_are_singled_out_among_four_hosts() {
    let switch = Switch(Scratch::new());
    let lab = &switch.0;
    lab.ok(&format!("set -e\n{HOSTS}{SET_UP}"));
    let check = |before: &str, status| answer(lab, &format!("{before}; {CHECK} --json"), status);

    let sound = check(":", 0);
    assert_eq!(
        (&sound["findings"], &sound["problems"]),
        (&json!([]), &json!([]))
    );
    assert_eq!(
        (
            &sound["pairs"]["trials"],
            &sound["pairs"]["rails"][0]["connected"]
        ),
        (&json!(6), &json!(4))
    );

    let planted = check("ip link set cable2 nomaster; ip link set nic3 mtu 1500", 1);
    assert_eq!(
        findings(&planted),
        [
            "error: port 1 of roce_n2 on n2 is active, but reaches no other node",
            "warning: port 1 of roce_n3 on n3 has an MTU of 1024, where other nodes have 4096",
        ]
    );
    assert!(notes(&planted["findings"][1]).contains("64 bytes arrive, 12 KiB do not"));

    // Only the switch's side is small now, which no port's state shows.
    let hidden = check(
        "ip link set cable2 master switch; ip link set nic3 mtu 9000; ip link set cable3 mtu 1500",
        1,
    );
    assert_eq!(
        findings(&hidden),
        ["error: port 1 of roce_n3 on n3 loses packets of its full MTU"]
    );
    let remedy = text(&hidden["findings"][0]["remedies"][0]["action"]);
    assert_eq!(remedy, "export UCX_IB_PATH_MTU=1024 MC_MTU=1024");
    assert_eq!(findings(&check(remedy, 0)), [""; 0]);

    let wrong_index = check("ip link set cable3 mtu 9000; export UCX_IB_GID_INDEX=7", 1);
    let of_the_rail = wrong_index["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["hosts"] == json!(["n1", "n2", "n3", "n4"]));
    assert_eq!(
        of_the_rail.unwrap()["remedies"][0]["action"],
        "export UCX_IB_GID_INDEX=0"
    );
    assert_eq!(
        lab.ok("rdma resource show qp | grep -c pintop || :").trim(),
        "0"
    );
}

#[test]
#[ignore = "two tests of four hosts"]
fn the_partition_and_the_range_of_addresses_are_those_of_an_nccl_job() {
    let switch = Switch(Scratch::new());
    let lab = &switch.0;
    lab.ok(&format!("set -e\n{HOSTS}{SET_UP}"));
    // Each host gets an address that is on no network of the others.
    lab.ok("for i in 1 2 3 4; do ip address add 10.$i.0.1/24 dev nic$i; done; sleep 1");
    let check = |setting: &str, status| {
        answer(
            lab,
            &format!("unset UCX_IB_GID_INDEX; {setting} {CHECK} --json"),
            status,
        )
    };
    let on_link_local = "NCCL_IB_ADDR_RANGE=172.16.0.0/12";
    check(&format!("{on_link_local} NCCL_IB_SL=3 NCCL_IB_TC=106"), 0);
    let broken = check(&format!("{on_link_local} NCCL_IB_PKEY=5"), 1);
    assert_eq!(broken["findings"][0]["cause"], "addressing");
}
