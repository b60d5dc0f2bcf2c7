//! The hosts n1 to n4, each with a Soft-RoCE device of its own on a cable to one bridge. Host n2 has
//! the device `roce_n2` on the interface `nic2`, and its port of the switch is `cable2`.

use crate::scratch::Scratch;

/// `./on HOST COMMAND...` runs a command where sysfs lists only that host's device.
const SET_UP: &str = r#"
    set -e
    grep -q n1 /etc/hosts || for i in 1 2 3 4; do echo "127.0.1.$i n$i"; done >>/etc/hosts
    printf '%s\n' '#!/bin/sh' 'exec unshare --uts --mount sh -ec '\''hostname $0; mount -t tmpfs none /sys/class/infiniband' \
      'ln -s /sys/devices/virtual/infiniband/roce_$0 /sys/class/infiniband' \
      'exec setpriv --reuid tester --regid tester --clear-groups "$@"'\'' "$@"' >on
    chmod +x on
    modprobe -d "$LAB_KERNEL" -a bridge veth sch_netem sch_tbf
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

/// `write_bw FROM TO` prints the megabits a second that `ib_write_bw` sends between two hosts.
const WRITE_BW: &str = r#"write_bw() {
    ib_write_bw -d roce_$2 -x 0 -F -n 400 >/dev/null 2>&1 &
    await 'grep -q ":4853 .* 0A " /proc/net/tcp /proc/net/tcp6'
    ib_write_bw -d roce_$1 -x 0 -F -n 400 localhost | awk '$1 == 65536 { print $4 * 8.388608 }'
    wait
}"#;

pub struct Switch(pub Scratch);

impl Switch {
    pub fn set_up() -> Self {
        let switch = Self(Scratch::new());
        switch.0.ok(SET_UP);
        switch
    }

    /// The command that tests these hosts, such as `n[1-4]`.
    pub fn check(hosts: &str) -> String {
        format!("pintop check --via 'pdsh -R exec -w {hosts} ./on %h' --pairs --ignore hardware")
    }

    /// The bandwidth that pintop measures between n1 and n2, over what `ib_write_bw` then does.
    pub fn bandwidth_over_perftests(&self) -> f64 {
        let check = format!("{} --bandwidth --json", Self::check("n[1-2]"));
        let ours = &self.0.run(&check).json()["pairs"]["speeds"]["peers"][0]["bytes_per_second"];
        let theirs = self.0.ok(&format!("{WRITE_BW}; write_bw n1 n2"));
        ours.as_f64().unwrap() * 8e-6 / theirs.trim().parse::<f64>().unwrap()
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        self.0.run("for i in 1 2 3 4; do rdma link delete roce_n$i; ip link delete nic$i; done; ip link delete switch");
    }
}
