//! The part of the test that runs where the user typed the command.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use pintop_core::{
    evidence::Snapshot,
    pairs::{self, PairTest},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::{
    net::{TcpStream, lookup_host},
    runtime,
    task::JoinSet,
    time::timeout,
};

use super::{
    link::{Link, Side},
    nodes::Nodes,
    protocol::Invitation,
};

/// For each of a node's addresses, since a firewall may drop a connection without a word.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_ADDRESSES: usize = 6;

/// A node that answered through the launcher, but could not be told what to test.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Unreached {
    pub host: String,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// A few small messages.
    Reach,
    /// Timed streams too, which load the fabric.
    Speed,
}

#[derive(Default)]
pub struct Tested {
    pub test: PairTest,
    pub unreached: Vec<Unreached>,
    /// How many snapshots there were when the test began.
    snapshots: usize,
}

impl Tested {
    /// Takes note of the snapshots that came later, and sorts them after the others.
    pub fn add_latecomers(&mut self, snapshots: &mut [Snapshot]) {
        let late = &mut snapshots[self.snapshots..];
        late.sort_by(|a, b| a.host().cmp(b.host()));
        let reason =
            "it was not running while the others were tested; all nodes must start at once";
        let unreached = |it: &Snapshot| Unreached {
            host: it.host().into(),
            reason: reason.into(),
        };
        self.unreached
            .extend(late.iter().filter(|it| takes_part(it)).map(unreached));
    }
}

pub fn takes_part(snapshot: &Snapshot) -> bool {
    !snapshot.adapters.is_empty() && snapshot.stalled.is_none()
}

/// Tests the nodes that have an invitation. A node that takes longer than `step_timeout` over one
/// request is left out from then on. `progress` gets the number of each round.
pub fn test(
    snapshots: &[Snapshot],
    invitations: &[Invitation],
    extent: Extent,
    step_timeout: Duration,
    interrupted: &AtomicBool,
    mut progress: impl FnMut(usize),
) -> io::Result<Tested> {
    // There is a socket for each node.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    );
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (mut nodes, mut unreached) = (
        Nodes {
            links: BTreeMap::new(),
            step_timeout,
        },
        Vec::new(),
    );
    for (node, link) in runtime.block_on(connect_all(snapshots, invitations)) {
        match link {
            Ok(link) => _ = nodes.links.insert(node, link),
            Err(error) => unreached.push(Unreached {
                host: snapshots[node].host().into(),
                reason: error.to_string(),
            }),
        }
    }
    let (reached, mut round): (Vec<usize>, _) = (nodes.links.keys().copied().collect(), 0);
    let mut test = pairs::run(snapshots, &reached, |attempts| {
        round += 1;
        progress(round);
        (!interrupted.load(Ordering::Relaxed))
            .then(|| runtime.block_on(nodes.round(attempts)))
            // The signal reaches the launcher too, so nodes that fell silent are not at fault.
            .filter(|_| !interrupted.load(Ordering::Relaxed))
    });
    test.speeds = (extent == Extent::Speed).then(|| {
        pairs::measure(snapshots, &test, |attempts| {
            round += 1;
            progress(round);
            (!interrupted.load(Ordering::Relaxed))
                .then(|| runtime.block_on(nodes.timed_round(attempts)))
                .filter(|_| !interrupted.load(Ordering::Relaxed))
        })
    });
    // A look-up of a name may still be waiting.
    runtime.shutdown_background();
    Ok(Tested {
        test,
        unreached,
        snapshots: snapshots.len(),
    })
}

async fn connect_all(
    snapshots: &[Snapshot],
    invitations: &[Invitation],
) -> BTreeMap<usize, io::Result<Link>> {
    let by_host: BTreeMap<&str, &Invitation> = invitations
        .iter()
        .map(|it| (it.host.as_str(), it))
        .collect();
    let mut tasks = JoinSet::new();
    for (node, snapshot) in snapshots.iter().enumerate() {
        let invitation = by_host.get(snapshot.host()).map(|it| (*it).clone());
        if takes_part(snapshot) {
            tasks.spawn(async move { (node, connect(invitation).await) });
        }
    }
    tasks.join_all().await.into_iter().collect()
}

/// By the node's name first, and then at each address that it says it has.
async fn connect(invitation: Option<Invitation>) -> io::Result<Link> {
    let Invitation {
        host,
        addresses,
        port,
        key,
    } = invitation.ok_or_else(|| io::Error::other("it opened no port"))?;
    let named = timeout(CONNECT_TIMEOUT, lookup_host((host, port)))
        .await
        .into_iter()
        .flatten()
        .flatten();
    let own = addresses
        .into_iter()
        .map(|address| SocketAddr::new(address, port));
    let candidates: Vec<SocketAddr> = named.chain(own).take(MOST_ADDRESSES).collect();
    let mut first_error = None;
    for address in candidates {
        let attempt = async {
            Link::authenticate(TcpStream::connect(address).await?, &key, Side::Coordinator).await
        };
        match timeout(CONNECT_TIMEOUT, attempt)
            .await
            .unwrap_or(Err(io::ErrorKind::TimedOut.into()))
        {
            Ok(link) => return Ok(link),
            Err(error) => _ = first_error.get_or_insert(format!("{address}: {error}")),
        }
    }
    Err(io::Error::other(
        first_error.unwrap_or("it has no address".into()),
    ))
}

#[cfg(test)]
mod tests {
    use std::{net::TcpListener, thread};

    use pintop_core::{
        evidence::{Adapter, Gid, Port},
        pairs::Outcome,
    };

    use super::{
        super::protocol::{Reply, Request},
        *,
    };

    /// A node that refuses to make any queue pair, or one that hangs at the first request.
    fn node(host: &str, hangs: bool) -> (Snapshot, Invitation) {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let (address, key) = (listener.local_addr().unwrap(), [7; 32]);
        thread::spawn(move || {
            let stream = listener.accept()?.0;
            stream.set_nonblocking(true)?;
            runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(async {
                    let mut link =
                        Link::authenticate(TcpStream::from_std(stream)?, &key, Side::Agent).await?;
                    while link.receive::<Request>().await.is_ok() {
                        if !hangs {
                            link.send(&vec![Reply::Failed(Box::default()); 4]).await?;
                        }
                    }
                    io::Result::Ok(())
                })
        });
        let mut adapter = Adapter::default();
        let gids = Some(vec![Gid::default()]);
        adapter.device.ports.push(Port {
            state: "ACTIVE".into(),
            gids,
            ..Port::default()
        });
        let mut snapshot = Snapshot {
            adapters: vec![adapter],
            ..Snapshot::default()
        };
        snapshot.node.host = Some(host.into());
        (
            snapshot,
            Invitation {
                host: host.into(),
                addresses: Vec::new(),
                port: address.port(),
                key,
            },
        )
    }

    #[test]
    fn a_node_that_hangs_or_has_another_key_does_not_hold_up_the_test() {
        // Each is an address of this machine, so no name is looked up.
        let nodes = [
            ("127.0.0.1", false),
            ("127.0.0.2", true),
            ("127.0.0.3", false),
        ];
        let (snapshots, mut invitations): (Vec<_>, Vec<_>) = nodes
            .into_iter()
            .map(|(host, hangs)| node(host, hangs))
            .unzip();
        invitations[2].key = [8; 32];
        let tested = test(
            &snapshots,
            &invitations,
            Extent::Reach,
            Duration::from_secs(3),
            &AtomicBool::new(false),
            |_| {},
        )
        .unwrap();
        let outcomes: Vec<&Outcome> = tested.test.results.iter().map(|it| &it.outcome).collect();
        assert_eq!(outcomes, [&Outcome::Silent { node: 1 }]);
        assert_eq!(
            tested
                .unreached
                .iter()
                .map(|it| &it.host)
                .collect::<Vec<_>>(),
            ["127.0.0.3"]
        );
    }
}
