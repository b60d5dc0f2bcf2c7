//! A node's part in a timed round, which has one queue pair.

use std::io;

use pintop_core::evidence::Failure;
use pintop_node::{
    Root,
    verbs::{Context, Stream},
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::{
    link::Link,
    protocol::{NewQueuePair, Reply, Request},
};

pub async fn round(
    link: &mut Link,
    wanted: &NewQueuePair,
    open: fn(&str) -> Result<Context, Box<Failure>>,
) -> io::Result<()> {
    let _near = NearTheAdapter::enter(&wanted.device);
    let context = open(&wanted.device);
    let domain = (context.as_ref().map_err(Clone::clone)).and_then(Context::domain);
    let mut stream = (domain.as_ref().map_err(Clone::clone)).and_then(|it| it.stream(wanted.route));
    link.send(&[match &stream {
        Ok(stream) => Reply::Created(stream.address()),
        Err(failure) => Reply::Failed(failure.clone()),
    }])
    .await?;
    loop {
        let request = link.request().await?;
        let reply = stream.as_mut().ok().and_then(|it| step(&request, it));
        link.send(&[reply.unwrap_or(Reply::Skipped)]).await?;
        if matches!(request, Request::Finish(_)) {
            return Ok(());
        }
    }
}

fn step(request: &Request, stream: &mut Stream) -> Option<Reply> {
    match request {
        Request::Connect(peers) => {
            let connected = stream.connect((*peers.first()?)?);
            Some(connected.map_or_else(Reply::Failed, |()| Reply::Done))
        }
        Request::Time(leads) => Some(Reply::Timed(stream.time((*leads)?))),
        _ => None,
    }
}

/// Keeps this thread, and so its new memory, on the adapter's NUMA node if it may run there. A node
/// would otherwise seem slow for where its agent happened to run.
struct NearTheAdapter {
    before: CpuSet,
}

impl NearTheAdapter {
    fn enter(device: &str) -> Option<Self> {
        let (before, mut near) = (sched_getaffinity(None).ok()?, CpuSet::new());
        for cpu in Root::live().cpus_near(device) {
            if cpu < CpuSet::MAX_CPU && before.is_set(cpu) {
                near.set(cpu);
            }
        }
        // The kernel refuses an empty set.
        sched_setaffinity(None, &near).ok()?;
        Some(Self { before })
    }
}

impl Drop for NearTheAdapter {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.before);
    }
}
