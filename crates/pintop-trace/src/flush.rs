//! Waits until the collectors on this node have recorded every process that has ended. A process
//! that is killed cannot wait for its own record, so that is written a moment after its end.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    time::{Duration, Instant},
};

use pintop_abi::link::{SOCKET_PREFIX, client};
use pintop_node::Root;

use crate::protocol::{Answer, connect};

const MAX_WAIT: Duration = Duration::from_secs(3);

/// Asks all collectors of that user.
pub fn all_of(owner: u32) {
    let sockets = Root::live().text("/proc/net/unix").unwrap_or_default();
    let prefix = format!(" @{SOCKET_PREFIX}");
    let names = sockets.lines().filter_map(|line| line.split_once(&prefix));
    let names: BTreeSet<&str> = names.map(|(_, name)| name).collect();
    named(names, owner);
}

/// Asks those of these names that run, and are that user's.
pub fn named<'a>(names: impl IntoIterator<Item = &'a str>, owner: u32) {
    let deadline = Instant::now() + MAX_WAIT;
    let mut sockets: Vec<_> = (names.into_iter().flat_map(|name| connect(name, owner))).collect();
    sockets.retain_mut(|socket| socket.write_all(&[client::FLUSH]).is_ok());
    for socket in &sockets {
        // A collector answers by hanging up.
        let _ = Answer { socket, deadline }.read(&mut [0]);
    }
}
