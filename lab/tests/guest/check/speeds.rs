//! `--bandwidth` among four Soft-RoCE hosts.

use pintop_lab::Switch;
use serde_json::{Value, json};

use super::{answer, notes, text};

fn timed(switch: &Switch, hosts: &str) -> Value {
    let command = format!("{} --bandwidth --json", Switch::check(hosts));
    answer(&switch.0, &command, 0)
}

#[track_caller]
fn assert_names(answer: &Value, host: &str) {
    let findings = answer["findings"].as_array().unwrap();
    let summaries: Vec<&str> = findings.iter().map(|it| text(&it["summary"])).collect();
    let expected = format!("port 1 of roce_{host} on {host} has less bandwidth than its peers");
    assert_eq!(summaries, [expected], "{}", answer["pairs"]);
    println!("{}", notes(&findings[0]));
}

#[test]
fn two_hosts_are_timed_and_leave_nothing_behind() {
    let switch = Switch::set_up();
    let answer = timed(&switch, "n[1-2]");
    let pair = &answer["pairs"]["speeds"]["peers"][0]["pairs"][0];
    for figure in ["bytes_per_second", "latency_nanoseconds"] {
        assert!(pair[figure].as_u64() > Some(0), "{}", answer["pairs"]);
    }
    let left = switch.0.ok("rdma resource show qp | grep -c pintop || :");
    assert_eq!(left.trim(), "0");
}

#[test]
#[ignore = "many timed rounds"]
fn a_throttled_host_is_named_while_they_poll() {
    let switch = Switch::set_up();
    let throttle = "tc qdisc add dev cable3 root tbf rate 10mbit burst 32k limit 4m";
    switch.0.ok(throttle);
    assert_names(&timed(&switch, "n[1-4]"), "n3");
}

/// By a real clock, other load on the machine could vary the figures by more than the loss does.
#[test]
#[ignore = "many timed rounds"]
fn a_host_that_drops_a_hundredth_of_its_packets_is_named() {
    let switch = Switch::set_up();
    switch.0.ok("tc qdisc add dev nic2 root netem loss 1%");
    assert_names(&timed(&switch, "n[1-4]"), "n2");
}

#[test]
#[ignore = "ten timed tests"]
fn sound_hosts_on_a_busy_machine_raise_no_warning_while_they_poll() {
    let switch = Switch::set_up();
    let in_bursts =
        "while :; do timeout 0.$RANDOM sh -c 'while :; do :; done'; sleep 0.$RANDOM; done";
    switch.0.ok(&format!("({in_bursts}) >/dev/null 2>&1 &"));
    for _ in 0..10 {
        let answer = timed(&switch, "n[1-4]");
        let speeds = &answer["pairs"]["speeds"];
        assert_eq!(answer["findings"], json!([]), "{speeds}");
        assert_eq!(speeds["peers"][0]["nodes"], json!([0, 1, 2, 3]));
        let undecided = &speeds["peers"][0]["undecided"];
        println!("{} rounds, {undecided} undecided", speeds["rounds"]);
    }
}
