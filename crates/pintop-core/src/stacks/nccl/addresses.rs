//! How NCCL addresses its peers.

use std::net::{IpAddr, Ipv6Addr};

use crate::{
    evidence::{Environment, Gid, Port},
    stack_id::{Stack, StackId},
    version::Version,
};

const FAMILY: &str = "NCCL_IB_ADDR_FAMILY";
const RANGE: &str = "NCCL_IB_ADDR_RANGE";
const ROCE_VERSION: &str = "NCCL_IB_ROCE_VERSION_NUM";
/// The variables that steer its choice.
pub const STEERING: [&str; 3] = [FAMILY, RANGE, ROCE_VERSION];

/// Whether the side that accepts a connection takes its peer's MTU, even above its own port's.
pub fn takes_the_peers_mtu(stack: &Stack) -> bool {
    stack.id == StackId::Nccl
        && stack
            .version
            .is_some_and(|it| it.since(2, 24) && !it.since(2, 29))
}

/// Older versions take a RoCE port's first GID.
pub fn chooses_its_gid(version: Option<Version>) -> bool {
    version.is_some_and(|it| it.since(2, 21))
}

/// The first entry of the family and range, of the RoCE version if there is one; or else entry 0.
pub fn chosen_gid(port: &Port, settings: &Environment) -> u32 {
    let text = |name: &str| settings.get(name).map(|it| it.trim());
    let wants_ipv4 = text(FAMILY) != Some("AF_INET6");
    let version = text(ROCE_VERSION).and_then(|it| it.parse().ok());
    let suits = |gid: &&Gid| {
        gid.is_ipv4() == wants_ipv4
            && !gid.address.starts_with("fe80")
            && text(RANGE).and_then(|range| is_in(gid, range)) != Some(false)
    };
    let suited = port.gids.iter().flatten().filter(suits);
    let best = suited.min_by_key(|gid| gid.roce_version != Some(version.unwrap_or(2)));
    best.map_or(0, |gid| gid.index)
}

/// `None` for a range that NCCL ignores.
fn is_in(gid: &Gid, range: &str) -> Option<bool> {
    let (start, length) = range.split_once('/')?;
    let (start, width): (Ipv6Addr, u32) = match (start.parse().ok()?, gid.is_ipv4()) {
        (IpAddr::V4(start), true) => (start.to_ipv6_mapped(), 32),
        (IpAddr::V6(start), false) => (start, 128),
        _ => return None,
    };
    let differences = start.to_bits() ^ gid.address.parse::<Ipv6Addr>().ok()?.to_bits();
    let free_bits = width.checked_sub(length.parse().ok()?)?;
    Some(differences.checked_shr(free_bits).unwrap_or(0) == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_family_the_range_and_the_version_each_steer_the_choice() {
        let addresses = [
            "fe80::1",
            "::ffff:10.0.0.1",
            "::ffff:10.1.0.1",
            "2001:db8::1",
        ];
        let gid = |index: u32| Gid {
            index,
            address: addresses[index as usize / 2].into(),
            roce_version: Some(index as u8 % 2 + 1),
            interface: None,
        };
        let port = Port {
            gids: Some((0..8).map(gid).collect()),
            ..Port::default()
        };
        for (name, value, index) in [
            (FAMILY, "AF_INET", 3),
            (FAMILY, "AF_INET6", 7),
            (RANGE, "10.1.0.0/16", 5),
            (RANGE, "10.1.0.0", 3),
            (RANGE, "10.9.0.0/16", 0),
            (ROCE_VERSION, "1", 2),
        ] {
            let settings = Environment::from([(name.into(), value.into())]);
            assert_eq!(chosen_gid(&port, &settings), index, "{name}={value}");
        }
    }
}
