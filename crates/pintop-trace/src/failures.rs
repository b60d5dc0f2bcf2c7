//! The failed calls of one process: the latest of each kind, with what was read at the time.

use pintop_abi::{
    decode::LIMITS_EXCEEDED,
    event::{Action, Call},
};
use pintop_core::{
    Cause,
    evidence::{CallKind, Errno, Evidence, Failure, Request, Sign, Strength},
    units::{Address, Bytes},
};
use pintop_record::Incident;

const MOST_KINDS: usize = 8;

struct Kind {
    call: Call,
    errno: u16,
    incident: Incident,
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
        let Some(Kind { incident, .. }) = kind else {
            return false;
        };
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
            incident,
        });
    }

    /// Successes of the lesser calls are not traced, so for those any success stands in.
    pub fn succeeded(&mut self, call: Call) {
        let is_lesser = |call| {
            matches!(
                call,
                Call::Open
                    | Call::AllocPd
                    | Call::CreateAh
                    | Call::CreateCompChannel
                    | Call::AllocUar
            )
        };
        let outlived = self
            .0
            .iter_mut()
            .filter(|kind| kind.call == call || is_lesser(kind.call));
        outlived.for_each(|kind| kind.incident.carried_on = true);
    }

    /// The latest last.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.0.iter().map(|kind| &kind.incident)
    }
}

/// The call and its arguments.
pub fn failure(action: &Action) -> Failure {
    let (call, makes) = match action.call {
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
        Call::CreateAh => ("ibv_create_ah", CallKind::Handle),
        Call::DevxUmem | Call::DevxDmabufUmem => ("mlx5dv_devx_umem_reg", CallKind::Umem),
        Call::DevxMkey => ("mlx5dv_devx_obj_create", CallKind::Region),
        Call::DevxQp => ("mlx5dv_devx_obj_create", CallKind::QueuePair),
        Call::DevxCq => ("mlx5dv_devx_obj_create", CallKind::CompletionQueue),
        Call::DevxSrq => ("mlx5dv_devx_obj_create", CallKind::SharedQueue),
        Call::AllocUar => ("mlx5dv_devx_alloc_uar", CallKind::Context),
        Call::Open | Call::Other => ("open", CallKind::Descriptor),
    };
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
        call: call.into(),
        makes,
        errno: Some(Errno(action.errno.into())),
        request,
        ..Failure::default()
    }
}

/// What the firmware itself said about a DEVX object.
pub fn firmware_sign(action: &Action) -> Option<Sign> {
    let cause = match action.call {
        Call::DevxMkey => Cause::MaxMr,
        Call::DevxQp => Cause::MaxQp,
        Call::DevxCq => Cause::MaxCq,
        Call::DevxSrq => Cause::MaxSrq,
        _ => return None,
    };
    let meaning = "the firmware refused it with the status \"limits exceeded\"".into();
    (action.values[4] == LIMITS_EXCEEDED).then_some(Sign {
        cause,
        strength: Strength::Proves,
        meaning,
        quote: None,
        advisory: false,
    })
}
