//! A port's addresses, and the MTU that follows from their interface.

use std::net::Ipv6Addr;

use pintop_core::evidence::{Gid, Port};

use crate::root::Root;

/// What RoCE's headers take of an Ethernet frame (`iboe_get_mtu` in Linux 6.12).
const ROCE_HEADERS: u64 = 96;

pub fn add(view: &Root, device: &str, port: &mut Port) {
    let directory = format!("/sys/class/infiniband/{device}/ports/{}", port.number);
    let is_roce = port.link_layer == "Ethernet";
    let entry = |index: u32| {
        // An unused entry is zero, or only the subnet's prefix, or cannot be read.
        let address: Ipv6Addr = view
            .line(&format!("{directory}/gids/{index}"))?
            .parse()
            .ok()?;
        let attribute = |name| view.line(&format!("{directory}/gid_attrs/{name}/{index}"));
        (address.to_bits() as u64 != 0).then(|| Gid {
            index,
            address: address.to_string(),
            roce_version: is_roce
                .then(|| attribute("types"))
                .flatten()
                .map(|kind| if kind.ends_with("v2") { 2 } else { 1 }),
            interface: is_roce.then(|| attribute("ndevs")).flatten(),
        })
    };
    let names = view.names(&format!("{directory}/gids"));
    let mut gids: Vec<Gid> = names
        .iter()
        .filter_map(|name| entry(name.parse().ok()?))
        .collect();
    gids.sort_by_key(|gid| gid.index);
    let interface = gids.iter().find_map(|gid| gid.interface.as_ref());
    let frame = interface.and_then(|name| view.number(&format!("/sys/class/net/{name}/mtu")));
    port.mtu = frame.and_then(|frame| {
        let fits = |mtu: &u32| u64::from(*mtu) + ROCE_HEADERS <= frame;
        [4096, 2048, 1024, 512, 256].into_iter().find(fits)
    });
    port.gids = (!names.is_empty()).then_some(gids);
}
