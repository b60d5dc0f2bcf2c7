//! The failed calls of one process: the latest of each kind, with what was read at the time.

use std::ops::Range;

use pintop_abi::event::{Action, Call};
use pintop_core::{
    evidence::{CallKind, Errno, Evidence, Failure, FirmwareRefusal, Incident, Request},
    units::{Address, Bytes},
};

const MOST_KINDS: usize = 8;
/// Libraries try out dma-buf with a few pages, and do without it if that fails.
const LARGEST_TRIAL: u64 = 128 << 10;

struct Kind {
    call: Call,
    errno: u16,
    /// When it first failed after the last success.
    failing_since: f64,
    incident: Incident,
    /// The addresses of a dma-buf that the job needs, where the call states them.
    buffer: Option<Range<u64>>,
}

#[derive(Default)]
pub struct Failures(Vec<Kind>);

impl Failures {
    /// A failure that the process did not wait on keeps the older readings, which fit the older
    /// call, and only moves the time on. Returns false if there are none.
    pub fn repeat(&mut self, action: &Action, now: f64) -> bool {
        let kind = self
            .0
            .iter_mut()
            .find(|kind| (kind.call, kind.errno) == (action.call, action.errno));
        let Some(Kind {
            incident,
            failing_since,
            ..
        }) = kind
        else {
            return false;
        };
        if incident.carried_on {
            *failing_since = now;
        }
        (incident.last, incident.carried_on) = (now, false);
        incident
            .evidence
            .failure
            .iter_mut()
            .for_each(|failure| failure.repeats += 1);
        true
    }

    pub fn add(&mut self, action: &Action, mut evidence: Evidence, now: f64) {
        let same = self
            .0
            .iter()
            .position(|kind| (kind.call, kind.errno) == (action.call, action.errno));
        let unbroken = same
            .map(|index| &self.0[index])
            .filter(|kind| !kind.incident.carried_on);
        let failing_since = unbroken.map_or(now, |kind| kind.failing_since);
        let replaced = same
            .or((self.0.len() >= MOST_KINDS).then_some(0))
            .map(|index| self.0.remove(index).incident);
        let earlier = replaced.filter(|_| same.is_some());
        if let Some((failure, earlier)) = evidence
            .failure
            .as_mut()
            .zip(earlier.as_ref().and_then(|e| e.evidence.failure.as_ref()))
        {
            failure.repeats = earlier.repeats + 1;
        }
        let incident = Incident {
            first: earlier.map_or(now, |earlier| earlier.first),
            last: now,
            carried_on: false,
            evidence,
        };
        self.0.push(Kind {
            call: action.call,
            errno: action.errno,
            failing_since,
            incident,
            buffer: Some(range_of(action)).filter(|it| {
                action.call == Call::RegDmabufMr
                    && it.start != 0
                    && it.end - it.start > LARGEST_TRIAL
            }),
        });
    }

    #[inline]
    pub fn succeeded(&mut self, action: &Action) {
        if self.0.is_empty() {
            return;
        }
        let (call, range) = (action.call, range_of(action));
        // After a dma-buf has been refused, NCCL still registers its other buffers, which are the host's.
        let is_its_buffer = |kind: &Kind| {
            (kind.buffer.as_ref()).is_none_or(|it| it.start < range.end && range.start < it.end)
        };
        (self.0).retain(|kind| !(kind.falls_back_to(call) && is_its_buffer(kind)));
        // Successes of these two are not traced, so any success stands in.
        let is_untraced = |call| matches!(call, Call::Open | Call::CreateCompChannel);
        let outlived =
            (self.0.iter_mut()).filter(|kind| kind.call == call || is_untraced(kind.call));
        outlived.for_each(|kind| kind.incident.carried_on = true);
    }

    /// For how many seconds the latest kind of call has failed with no success between.
    pub fn failing_for(&self) -> f64 {
        self.0
            .last()
            .map_or(0.0, |kind| kind.incident.last - kind.failing_since)
    }

    /// Whether the latest failure is of a kind that libraries provoke, and have another way around.
    pub fn may_fall_back(&self) -> bool {
        let is_tentative =
            |kind: &Kind| kind.call == Call::ResolveAddress || kind.falls_back_to(Call::RegMr);
        self.0.last().is_some_and(is_tentative)
    }

    /// The latest last.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.0.iter().map(|kind| &kind.incident)
    }
}

impl Kind {
    /// Whether a library that then succeeds with `other` has only tried the better way first.
    fn falls_back_to(&self, other: Call) -> bool {
        let Some(failure) = &self.incident.evidence.failure else {
            return false;
        };
        let is_on_demand = failure
            .request
            .access
            .is_some_and(|bits| bits & Request::ON_DEMAND != 0);
        let is_memory = matches!(other, Call::RegMr | Call::DevxUmem);
        // The firmware's "limits exceeded" and "no resources" are never what a library hoped for.
        let is_unsupported = failure
            .firmware
            .is_some_and(|it| !matches!(it.status, 0x8 | 0xf));
        match self.call {
            Call::RegDmabufMr | Call::DevxDmabufUmem | Call::RegDmMr => is_memory,
            Call::RegMr if is_on_demand => is_memory,
            _ => is_unsupported && described(other).makes == failure.makes,
        }
    }
}

/// Of a registration.
fn range_of(action: &Action) -> Range<u64> {
    let [address, length, ..] = action.values;
    address..address.saturating_add(length)
}

struct Description {
    name: &'static str,
    makes: CallKind,
}

fn described(call: Call) -> Description {
    let (name, makes) = match call {
        Call::OpenDevice => ("ibv_open_device", CallKind::Context),
        Call::RegMr => ("ibv_reg_mr", CallKind::Region),
        Call::ReregMr => ("ibv_rereg_mr", CallKind::Region),
        Call::RegDmabufMr => ("ibv_reg_dmabuf_mr", CallKind::Region),
        Call::RegDmMr => ("ibv_reg_dm_mr", CallKind::Handle),
        Call::CreateQp => ("ibv_create_qp", CallKind::QueuePair),
        Call::CreateCq => ("ibv_create_cq", CallKind::CompletionQueue),
        Call::CreateSrq => ("ibv_create_srq", CallKind::SharedQueue),
        Call::CreateCompChannel => ("ibv_create_comp_channel", CallKind::Descriptor),
        Call::AllocPd => ("ibv_alloc_pd", CallKind::Handle),
        Call::CreateAh => ("ibv_create_ah", CallKind::Connection),
        Call::ModifyQp => ("ibv_modify_qp", CallKind::Connection),
        Call::DevxModifyQp => ("mlx5dv_devx_obj_modify", CallKind::Connection),
        Call::ResolveAddress => ("rdma_resolve_addr", CallKind::Connection),
        Call::ResolveRoute => ("rdma_resolve_route", CallKind::Connection),
        Call::RdmaConnect => ("rdma_connect", CallKind::Connection),
        Call::TcpConnect => ("connect", CallKind::Socket),
        Call::DevxPd => ("mlx5dv_devx_obj_create", CallKind::Handle),
        Call::DevxUmem | Call::DevxDmabufUmem => ("mlx5dv_devx_umem_reg", CallKind::Umem),
        Call::DevxMkey => ("mlx5dv_devx_obj_create", CallKind::Region),
        Call::DevxQp => ("mlx5dv_devx_obj_create", CallKind::QueuePair),
        Call::DevxCq => ("mlx5dv_devx_obj_create", CallKind::CompletionQueue),
        Call::DevxSrq => ("mlx5dv_devx_obj_create", CallKind::SharedQueue),
        Call::AllocUar => ("mlx5dv_devx_alloc_uar", CallKind::DoorbellPage),
        Call::Open | Call::Other => ("open", CallKind::Descriptor),
    };
    Description { name, makes }
}

/// The call and its arguments, but for a connection's path.
pub fn failure(action: &Action) -> Failure {
    let (Description { name, makes }, errno) = (described(action.call), Errno(action.errno.into()));
    // An address handle is also an object, and can run out like any other.
    let ran_out = action.call == Call::CreateAh && [Errno::ENOMEM, Errno::EAGAIN].contains(&errno);
    let [first, second, third, ..] = action.values;
    let dmabuf = matches!(action.call, Call::RegDmabufMr | Call::DevxDmabufUmem);
    let request = match action.call {
        Call::CreateQp => Request {
            depth: Some(first),
            sge: Some(second),
            inline: Some(third),
            ..Request::default()
        },
        Call::CreateSrq => Request {
            depth: Some(first),
            sge: Some(second),
            ..Request::default()
        },
        Call::CreateCq => Request {
            depth: Some(first),
            ..Request::default()
        },
        Call::RegMr | Call::ReregMr | Call::DevxUmem | Call::RegDmabufMr | Call::DevxDmabufUmem => {
            Request {
                address: (!dmabuf).then_some(Address(first)),
                length: Some(Bytes(second)),
                access: Some(action.access),
                dmabuf,
                ..Request::default()
            }
        }
        _ => Request::default(),
    };
    Failure {
        call: name.into(),
        makes: if ran_out { CallKind::Handle } else { makes },
        errno: Some(errno),
        request,
        firmware: action.refusal().map(|refusal| FirmwareRefusal {
            status: refusal.status,
            syndrome: Some(refusal.syndrome),
        }),
        ..Failure::default()
    }
}
