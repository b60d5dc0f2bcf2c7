//! The part of the test that runs on each node.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener},
    thread,
    time::{Duration, Instant},
};

use pintop_core::evidence::{CallKind, Errno, Failure, Snapshot};
use pintop_node::verbs::{Context, Domain, QueuePair};
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::{runtime, task::JoinSet, time::timeout};

use super::{
    link::{self, LONGEST_WAIT, Link, Side},
    protocol::{Invitation, NewQueuePair, Reply, Request},
    timed,
};

const TICK: Duration = Duration::from_millis(200);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Connections that have yet to show the key. One more drops them all.
const MOST_STRANGERS: usize = 64;

pub struct Agent {
    listener: TcpListener,
    pub invitation: Invitation,
}

type Made<T> = Result<T, Box<Failure>>;

impl Agent {
    pub fn listen(snapshot: &Snapshot) -> io::Result<Self> {
        let interfaces = snapshot.interfaces.iter().flatten().filter(|it| it.is_up);
        let addresses = interfaces.flat_map(|it| it.addresses.iter().flatten());
        let addresses = addresses.filter_map(|it| it.split('/').next()?.parse::<IpAddr>().ok());
        let is_link_local =
            |it: &IpAddr| matches!(it, IpAddr::V6(address) if address.is_unicast_link_local());
        let mut addresses: Vec<IpAddr> = addresses
            .filter(|it| !it.is_loopback() && !is_link_local(it))
            .collect();
        // IPv6 only where there is nothing else.
        let listener = match !addresses.is_empty() && addresses.iter().all(IpAddr::is_ipv6) {
            true => TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0))?,
            false => {
                addresses.retain(IpAddr::is_ipv4);
                TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))?
            }
        };
        listener.set_nonblocking(true)?;
        let (host, port) = (snapshot.host().to_owned(), listener.local_addr()?.port());
        Ok(Self {
            listener,
            invitation: Invitation {
                host,
                addresses,
                port,
                key: link::random()?,
            },
        })
    }

    /// Serves the one coordinator that knows the key, until it hangs up.
    pub fn serve(self) -> io::Result<()> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let mut link = self.accept().await?;
            loop {
                match link.request().await? {
                    Request::Create(wanted) => round(&mut link, &wanted).await?,
                    Request::CreateTimed(wanted) => timed::round(&mut link, &wanted, open).await?,
                    _ => return Ok(()),
                }
            }
        })
    }

    async fn accept(self) -> io::Result<Link> {
        let (listener, key) = (
            tokio::net::TcpListener::from_std(self.listener)?,
            self.invitation.key,
        );
        let (started, mut handshakes) = (Instant::now(), JoinSet::new());
        let mut pending = Vec::new();
        while started.elapsed() < LONGEST_WAIT && !has_launcher_gone() {
            let pause = if handshakes.is_empty() {
                TICK
            } else {
                TICK / 20
            };
            if let Ok(Ok((stream, peer))) = timeout(pause, listener.accept()).await {
                let handshake = handshakes.spawn(async move {
                    timeout(
                        HANDSHAKE_TIMEOUT,
                        Link::authenticate(stream, &key, Side::Agent),
                    )
                    .await
                });
                pending.push((peer.ip(), handshake));
                make_room(&mut pending);
            }
            while let Some(finished) = handshakes.try_join_next() {
                if let Ok(Ok(Ok(link))) = finished {
                    return Ok(link);
                }
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

/// Ends the oldest handshake of the host that has most, so that strangers crowd out only their own.
fn make_room(pending: &mut Vec<(std::net::IpAddr, tokio::task::AbortHandle)>) {
    pending.retain(|(_, handshake)| !handshake.is_finished());
    let from_its_host = |place: &usize| {
        pending
            .iter()
            .filter(|it| it.0 == pending[*place].0)
            .count()
    };
    let oldest = (0..pending.len()).rev().max_by_key(from_its_host);
    if let Some(place) = oldest.filter(|_| pending.len() > MOST_STRANGERS) {
        pending.remove(place).1.abort();
    }
}

/// ssh sends no signal when its connection ends; it only closes our output.
fn has_launcher_gone() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    rustix::event::poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

async fn round(link: &mut Link, wanted: &[NewQueuePair]) -> io::Result<()> {
    let mut contexts: BTreeMap<&str, Made<Context>> = BTreeMap::new();
    for it in wanted {
        contexts
            .entry(&it.device)
            .or_insert_with(|| open(&it.device));
    }
    let domains = contexts.iter().map(|(name, context)| {
        (
            *name,
            context
                .as_ref()
                .map_err(Clone::clone)
                .and_then(Context::domain),
        )
    });
    let domains: BTreeMap<&str, Made<Domain>> = domains.collect();
    let create = |it: &NewQueuePair| {
        domains[it.device.as_str()]
            .as_ref()
            .map_err(Clone::clone)?
            .queue_pair(it.route)
    };
    let mut qps: Vec<Made<QueuePair>> = wanted.iter().map(create).collect();
    let created = qps.iter().map(|qp| match qp {
        Ok(qp) => Reply::Created(qp.address()),
        Err(failure) => Reply::Failed(failure.clone()),
    });
    link.send(&created.collect::<Vec<_>>()).await?;
    loop {
        let request = link.request().await?;
        let replies = at_once(&mut qps, &request)?;
        link.send(&replies).await?;
        if matches!(request, Request::Finish(_)) {
            return Ok(());
        }
    }
}

fn open(device: &str) -> Made<Context> {
    Context::open(device).map_err(|error| {
        let errno = error.raw_os_error().map(Errno);
        Box::new(Failure {
            call: "ibv_open_device".into(),
            makes: CallKind::Context,
            errno,
            ..Failure::default()
        })
    })
}

fn step(request: &Request, index: usize, qp: &mut QueuePair) -> Option<Reply> {
    Some(match request {
        Request::Create(_) | Request::CreateTimed(_) | Request::Time(_) => return None,
        Request::Connect(peers) => qp
            .connect((*peers.get(index)?)?)
            .map_or_else(Reply::Failed, |()| Reply::Done),
        Request::Send(wanted) => Reply::Sent(wanted.get(index)?.then(|| qp.send())?),
        Request::Finish(peers) => qp
            .check_received((*peers.get(index)?)?)
            .map_or_else(Reply::ReceivedWrongly, |()| Reply::Done),
    })
}

/// A step on a dead path waits for seconds, so each queue pair gets a thread of its own.
fn at_once(qps: &mut [Made<QueuePair>], request: &Request) -> io::Result<Vec<Reply>> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (index, qp) in qps.iter_mut().enumerate() {
            let work = move || step(request, index, qp.as_mut().ok()?);
            threads.push(thread::Builder::new().spawn_scoped(scope, work)?);
        }
        let replies = threads
            .into_iter()
            .map(|thread| thread.join().ok().flatten());
        Ok(replies
            .map(|reply| reply.unwrap_or(Reply::Skipped))
            .collect())
    })
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpStream;

    use super::*;

    #[test]
    fn only_a_coordinator_with_the_key_is_served() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, key) = (listener.local_addr().unwrap(), link::random().unwrap());
        let invitation = Invitation {
            host: "n1".into(),
            addresses: Vec::new(),
            port: address.port(),
            key,
        };
        let served = thread::spawn(|| {
            Agent {
                listener,
                invitation,
            }
            .serve()
        });
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(async {
            let connect = async |key| {
                Link::authenticate(
                    TcpStream::connect(address).await.unwrap(),
                    &key,
                    Side::Coordinator,
                )
                .await
            };
            let _silent = TcpStream::connect(address).await.unwrap();
            assert!(connect([0; 32]).await.is_err());
            let mut link = connect(key).await.unwrap();
            link.send(&Request::Create(Vec::new())).await.unwrap();
            assert!(link.receive::<Vec<Reply>>().await.unwrap().is_empty());
            assert!(
                TcpStream::connect(address).await.is_err(),
                "it listens no longer"
            );
        });
        assert!(
            served.join().unwrap().is_err(),
            "it ends when the coordinator hangs up"
        );
    }
}
