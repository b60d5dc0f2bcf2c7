//! The part of the test that runs where the user typed the command.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use pintop_core::{
    evidence::{Failure, Snapshot},
    pairs::{self, Attempt, Outcome, PairTest},
};
use pintop_node::verbs::{QpAddress, Route, Sent};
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
    protocol::{Invitation, NewQueuePair, Reply, Request},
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
    let test = pairs::run(snapshots, &reached, |attempts| {
        round += 1;
        progress(round);
        (!interrupted.load(Ordering::Relaxed))
            .then(|| runtime.block_on(nodes.round(attempts)))
            // The signal reaches the launcher too, so nodes that fell silent are not at fault.
            .filter(|_| !interrupted.load(Ordering::Relaxed))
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

struct Nodes {
    /// Those that still answer.
    links: BTreeMap<usize, Link>,
    step_timeout: Duration,
}

/// One of a node's queue pairs in a round: the attempt that it is for, and which end of it.
#[derive(Clone, Copy)]
struct Slot {
    attempt: usize,
    end: usize,
}

/// Both ends' replies for each attempt; `None` from a node that gave none.
type Replies = Vec<[Option<Reply>; 2]>;

impl Nodes {
    async fn round(&mut self, attempts: &[Attempt<'_>]) -> Vec<Outcome> {
        let mut slots: BTreeMap<usize, Vec<Slot>> = BTreeMap::new();
        for (attempt, it) in attempts.iter().enumerate() {
            for (end, it) in it.ends.iter().enumerate() {
                slots
                    .entry(it.endpoint.node)
                    .or_default()
                    .push(Slot { attempt, end });
            }
        }
        let mut outcomes: Vec<Option<Outcome>> = vec![None; attempts.len()];
        let create = |slots: &[Slot]| {
            Request::Create(
                slots
                    .iter()
                    .map(|slot| new_queue_pair(attempts, *slot))
                    .collect(),
            )
        };
        let created = self.ask(&slots, attempts.len(), create).await;
        let refused = |node, failure| Outcome::Refused { node, failure };
        settle(&mut outcomes, attempts, &created, refused);

        let peers = |outcomes: &[Option<Outcome>], slots: &[Slot]| -> Vec<Option<QpAddress>> {
            let peer = |slot: &Slot| match (
                &outcomes[slot.attempt],
                &created[slot.attempt][1 - slot.end],
            ) {
                (None, Some(Reply::Created(address))) => Some(*address),
                _ => None,
            };
            slots.iter().map(peer).collect()
        };
        let lost = |_, failure: Box<Failure>| Outcome::Lost(failure.to_string());
        let connected = self
            .ask(&slots, attempts.len(), |slots| {
                Request::Connect(peers(&outcomes, slots))
            })
            .await;
        settle(&mut outcomes, attempts, &connected, lost);
        let send = |slots: &[Slot]| {
            Request::Send(
                slots
                    .iter()
                    .map(|slot| outcomes[slot.attempt].is_none())
                    .collect(),
            )
        };
        let sent = self.ask(&slots, attempts.len(), send).await;
        settle(&mut outcomes, attempts, &sent, lost);
        let received = self
            .ask(&slots, attempts.len(), |slots| {
                Request::Finish(peers(&outcomes, slots))
            })
            .await;
        settle(&mut outcomes, attempts, &received, lost);
        outcomes
            .into_iter()
            .map(|it| it.unwrap_or(Outcome::Passed))
            .collect()
    }

    /// Asks every node at once, and drops those that do not answer in time.
    async fn ask(
        &mut self,
        slots: &BTreeMap<usize, Vec<Slot>>,
        attempts: usize,
        request: impl Fn(&[Slot]) -> Request,
    ) -> Replies {
        let mut tasks = JoinSet::new();
        for (&node, slots) in slots {
            let Some(mut link) = self.links.remove(&node) else {
                continue;
            };
            let request = request(slots);
            tasks.spawn(timeout(self.step_timeout, async move {
                link.send(&request).await?;
                let replies: Vec<Reply> = link.receive().await?;
                io::Result::Ok((node, link, replies))
            }));
        }
        let mut all: Replies = vec![[None, None]; attempts];
        for (node, link, replies) in tasks.join_all().await.into_iter().flatten().flatten() {
            self.links.insert(node, link);
            for (slot, reply) in slots[&node].iter().zip(replies) {
                all[slot.attempt][slot.end] = Some(reply);
            }
        }
        all
    }
}

/// Packets carry the peer's GID on InfiniBand too. Two fabrics can use the same LIDs, and a port
/// drops what has another's GID, so a trial across rails cannot reach another job's queue pair.
fn new_queue_pair(attempts: &[Attempt], slot: Slot) -> NewQueuePair {
    let end = attempts[slot.attempt].ends[slot.end];
    NewQueuePair {
        device: end.endpoint.device.clone(),
        route: Route {
            port: end.endpoint.port.number as u8,
            gid_index: Some(end.gid_index as u8),
            mtu: end.mtu,
            lane: end.endpoint.lane,
        },
    }
}

/// Gives an outcome to each open attempt that these replies end.
fn settle(
    outcomes: &mut [Option<Outcome>],
    attempts: &[Attempt],
    replies: &Replies,
    failed: impl Fn(usize, Box<Failure>) -> Outcome,
) {
    for ((outcome, attempt), replies) in outcomes.iter_mut().zip(attempts).zip(replies) {
        let node = |end: usize| attempt.ends[end].endpoint.node;
        let settled = match replies {
            // This replaces a failure, which the silent node may have caused.
            [None, _] => Outcome::Silent { node: node(0) },
            [_, None] => Outcome::Silent { node: node(1) },
            _ if outcome.is_some() => continue,
            [Some(Reply::Failed(failure)), _] => failed(node(0), failure.clone()),
            [_, Some(Reply::Failed(failure))] => failed(node(1), failure.clone()),
            [Some(Reply::Sent(first)), Some(Reply::Sent(second))] => match (first, second) {
                (Sent::Both, Sent::Both) => continue,
                // One side's failure stops its queue pair, so the other's small message may be lost too.
                (Sent::OnlySmall(reason), _) | (_, Sent::OnlySmall(reason)) => {
                    Outcome::LargeLost(reason.clone())
                }
                (Sent::Neither(reason), _) | (_, Sent::Neither(reason)) => {
                    Outcome::Lost(reason.clone())
                }
            },
            [Some(Reply::ReceivedWrongly(how)), _] | [_, Some(Reply::ReceivedWrongly(how))] => {
                Outcome::Corrupted(how.clone())
            }
            [Some(Reply::Skipped), _] => Outcome::Silent { node: node(0) },
            [_, Some(Reply::Skipped)] => Outcome::Silent { node: node(1) },
            _ => continue,
        };
        *outcome = Some(settled);
    }
}

#[cfg(test)]
mod tests {
    use std::{net::TcpListener, thread};

    use pintop_core::evidence::{Adapter, Gid, Port};

    use super::*;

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
