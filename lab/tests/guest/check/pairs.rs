//! Four hosts, each with a Soft-RoCE device of its own on a cable to one bridge.

use pintop_lab::Switch;
use serde_json::{Value, json};

use super::{answer, notes, text};

/// Each finding's severity, hosts and summary.
fn findings(answer: &Value) -> Vec<String> {
    let all = answer["findings"].as_array().unwrap().iter();
    all.map(|it| format!("{}: {}", text(&it["severity"]), text(&it["summary"])))
        .collect()
}

#[test]
fn a_bad_port_and_a_small_mtu_are_singled_out_among_four_hosts() {
    let switch = Switch::set_up();
    let lab = &switch.0;
    let command = Switch::check("n[1-4]");
    let check = |before: &str, status| answer(lab, &format!("{before}; {command} --json"), status);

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
fn the_range_of_addresses_is_that_of_an_nccl_job() {
    let switch = Switch::set_up();
    let lab = &switch.0;
    let command = Switch::check("n[1-4]");
    // Each host gets an address that is on no network of the others.
    lab.ok("for i in 1 2 3 4; do ip address add 10.$i.0.1/24 dev nic$i; done; sleep 1");
    let check = |setting: &str, status| {
        answer(
            lab,
            &format!("unset UCX_IB_GID_INDEX; {setting} {command} --json"),
            status,
        )
    };
    check(
        "NCCL_IB_ADDR_RANGE=172.16.0.0/12 NCCL_IB_SL=3 NCCL_IB_TC=106",
        0,
    );
    // Only n1 has such an address, and the others fall back on their first.
    let broken = check("NCCL_IB_ADDR_RANGE=10.1.0.0/16", 1);
    assert_eq!(broken["findings"][0]["hosts"], json!(["n1"]));
}
