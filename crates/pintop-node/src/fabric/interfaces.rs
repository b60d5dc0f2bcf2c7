//! The IP interfaces of a process's network namespace.

use pintop_core::evidence::Interface;

use crate::{process::Proc, root::Root};

pub fn read(process: Proc, view: &Root) -> Option<Vec<Interface>> {
    let table = process
        .text("net/dev")
        .or_else(|_| process.root.text("/proc/self/net/dev"))
        .ok()?;
    // Only a process inside a namespace can ask for its addresses.
    let namespace = process.root.link(&process.file("ns/net"));
    let is_ours = process.root.is_live()
        && namespace.is_none_or(|its| Some(its) == process.root.link("/proc/self/ns/net"));
    let addresses = is_ours.then(if_addrs::get_if_addrs).and_then(Result::ok);
    let interface = |name: &str| {
        let file = |file: &str| format!("/sys/class/net/{name}/{file}");
        // `eth0:1` labels a further address of eth0.
        let is_its = |it: &&if_addrs::Interface| it.name.split(':').next() == Some(name);
        Some(Interface {
            name: name.to_owned(),
            // Loopback and many virtual interfaces say `unknown` while they work.
            is_up: ["up", "unknown"].contains(&view.line(&file("operstate"))?.as_str()),
            mtu: view.number(&file("mtu")).map(|mtu| mtu as u32),
            addresses: addresses
                .as_ref()
                .map(|all| all.iter().filter(is_its).map(with_prefix).collect()),
        })
    };
    let names = table
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0.trim()));
    // An interface that sysfs lacks means that sysfs was mounted in another namespace.
    names.map(interface).collect()
}

fn with_prefix(interface: &if_addrs::Interface) -> String {
    match &interface.addr {
        if_addrs::IfAddr::V4(address) => format!("{}/{}", address.ip, address.prefixlen),
        if_addrs::IfAddr::V6(address) => format!("{}/{}", address.ip, address.prefixlen),
    }
}
