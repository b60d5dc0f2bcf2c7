//! `/proc/PID/net/tcp`, which lists the sockets of all processes in a network namespace.

use std::net::{IpAddr, SocketAddr};

use crate::process::Proc;

#[derive(Clone, Debug, PartialEq)]
pub struct Socket {
    pub inode: u64,
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub is_listening: bool,
    /// It has sent the same several times, and has had no answer.
    pub is_unanswered: bool,
}

/// The inode in a descriptor's file, such as `socket:[4242]`.
pub fn inode_of(file: &str) -> Option<u64> {
    file.strip_prefix("socket:[")?
        .strip_suffix(']')?
        .parse()
        .ok()
}

pub fn all(process: Proc) -> Vec<Socket> {
    let tables = ["net/tcp", "net/tcp6"].map(|it| process.text(it).unwrap_or_default());
    tables
        .iter()
        .flat_map(|it| it.lines())
        .filter_map(parse)
        .collect()
}

/// How many segments the whole namespace has received.
pub fn segments(process: Proc) -> Option<u64> {
    let text = process.text("net/snmp").ok()?;
    let mut lines = text.lines().filter(|it| it.starts_with("Tcp:"));
    let mut columns = lines.next()?.split(' ').zip(lines.next()?.split(' '));
    columns.find(|it| it.0 == "InSegs")?.1.parse().ok()
}

fn parse(line: &str) -> Option<Socket> {
    const LISTEN: &str = "0A";
    let words: Vec<&str> = line.split_whitespace().collect();
    let [_, local, peer, state, _, _, resent, _, probes, inode, ..] = words[..] else {
        return None;
    };
    let tries = u32::from_str_radix(resent, 16)
        .ok()?
        .max(probes.parse().ok()?);
    Some(Socket {
        inode: inode.parse().ok()?,
        local: address(local)?,
        peer: address(peer)?,
        is_listening: state == LISTEN,
        is_unanswered: tries >= 2,
    })
}

/// The kernel prints an address as words of 32 bits, in the processor's order of bytes.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |at| {
        Some(
            u32::from_str_radix(host.get(at..at + 8)?, 16)
                .ok()?
                .to_ne_bytes(),
        )
    };
    let words: Option<Vec<[u8; 4]>> = (0..host.len()).step_by(8).map(word).collect();
    let bytes = words?.concat();
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_keeps_resending_is_unanswered() {
        let line = "3: 010200C0:9C40 020200C0:0400 01 00000040:00000000 01:00000140 00000005 4242 0 7781 2";
        let socket = parse(line).unwrap();
        assert_eq!(socket.peer.to_string(), "192.0.2.2:1024");
        assert!(socket.is_unanswered && socket.inode == 7781);
        assert!(
            !parse(&line.replace("00000005", "00000000"))
                .unwrap()
                .is_unanswered
        );
    }
}
