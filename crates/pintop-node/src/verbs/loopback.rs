//! A reliable queue pair that is connected to itself, and one message through it.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    io, mem, ptr, slice, thread,
    time::{Duration, Instant},
};

use pintop_core::{
    evidence::{CallKind, Failure},
    units::Bytes,
};

use super::{
    library::function,
    objects::{Called, Domain, Owned, Region, failure},
};

/// Several packets at any MTU. Twice this fits in the 64 KiB that a forgotten memlock limit allows.
const MESSAGE: usize = 8192;
const MAX_WAIT: Duration = Duration::from_secs(3);

/// How a port addresses itself.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub port: u8,
    /// The entry of the GID table, where a LID will not do.
    pub gid_index: Option<u8>,
}

#[derive(Debug)]
pub enum LoopbackError {
    Refused(Box<Failure>),
    Undelivered(String),
}

impl From<Box<Failure>> for LoopbackError {
    fn from(failure: Box<Failure>) -> Self {
        Self::Refused(failure)
    }
}

// What follows are structs of <infiniband/verbs.h>. Fields that we leave zero are lumped together.

/// The start of `struct ibv_context`, whose table of operations the header's inline functions call.
#[repr(C)]
struct Operations {
    device_and_others: [usize; 12],
    poll_cq: unsafe extern "C" fn(*mut c_void, c_int, *mut Completion) -> c_int,
    others: [usize; 13],
    post_send: Post,
    post_recv: Post,
}

type Post = unsafe extern "C" fn(*mut c_void, *mut WorkRequest, *mut *mut WorkRequest) -> c_int;

#[repr(C)]
struct PortAttr {
    states: [u32; 2],
    active_mtu: u32,
    tables_and_counters: [u16; 11],
    lid: u16,
    rest: [u32; 8],
}

#[repr(C)]
struct QpInitAttr {
    context: usize,
    cqs: [*mut c_void; 2],
    srq: usize,
    cap: [u32; 5],
    qp_type: u32,
    signal_all: c_int,
}

#[repr(C)]
struct Qp {
    context_to_srq: [usize; 6],
    handle: u32,
    number: u32,
}

#[repr(C)]
#[derive(Default)]
struct AhAttr {
    dgid: [u64; 2],
    flow_label: u32,
    sgid_index: u8,
    hop_limit: u8,
    traffic_class: [u8; 2],
    dlid: u16,
    sl_path_rate: [u8; 3],
    is_global: u8,
    port: u8,
}

#[repr(C)]
#[derive(Default)]
struct QpAttr {
    state: u32,
    current_state: u32,
    path_mtu: u32,
    migration_qkey_psns: [u32; 4],
    dest_qp: u32,
    access_and_cap: [u32; 6],
    ah: AhAttr,
    alternative: AhAttr,
    pkeys_drains_atomics: [u8; 8],
    min_rnr_timer: u8,
    port: u8,
    timeout: u8,
    retries: u8,
    rnr_retries: u8,
    rest: [u8; 11],
}

#[repr(C)]
struct Sge {
    address: u64,
    length: u32,
    key: u32,
}

/// `struct ibv_send_wr`, which begins as `struct ibv_recv_wr` does.
#[repr(C)]
struct WorkRequest {
    id: u64,
    next: usize,
    list: *mut Sge,
    entries: c_int,
    opcode: u32,
    rest: [u64; 12],
}

#[repr(C)]
#[derive(Default)]
struct Completion {
    id: u64,
    status: c_int,
    rest: [u32; 9],
}

const QPT_RC: u32 = 2;
const WR_SEND: u32 = 2;
/// The states INIT, RTR and RTS, each with the `IBV_QP_*` attributes that an RC queue pair needs
/// for it.
const STEPS: [(u32, &[u32]); 3] = [
    (1, &[0, 3, 4, 5]),
    (2, &[0, 7, 8, 12, 15, 17, 20]),
    (3, &[0, 9, 10, 11, 13, 16]),
];

/// A call that returns 0, an errno, or -1 with errno set.
fn returned(call: &CStr, status: io::Result<c_int>) -> Called<()> {
    let error = match status {
        Ok(0) => return Ok(()),
        Ok(-1) => io::Error::last_os_error(),
        Ok(errno) => io::Error::from_raw_os_error(errno.abs()),
        Err(error) => error,
    };
    Err(failure(call, CallKind::Other, &error))
}

impl Domain<'_> {
    /// Registers a buffer, sends one half of it to the other, and compares them.
    pub fn send_to_self(&self, route: Route) -> Result<(), LoopbackError> {
        type CreateCq =
            unsafe extern "C" fn(*mut c_void, c_int, usize, usize, c_int) -> *mut c_void;
        type CreateQp = unsafe extern "C" fn(*mut c_void, *mut QpInitAttr) -> *mut c_void;
        let (region, context) = (
            self.register(Bytes(2 * MESSAGE as u64))?,
            self.context.0.as_ptr(),
        );
        // SAFETY: the types are those of <infiniband/verbs.h>. The queue pair is dropped first,
        // then its completion queue, and last the region that it writes to.
        unsafe {
            let names = [c"ibv_create_cq", c"ibv_destroy_cq"];
            let cq = Owned::new(names, CallKind::CompletionQueue, |create: CreateCq| {
                create(context, 2, 0, 0, 0)
            })?;
            let (cqs, cap) = ([cq.pointer(); 2], [1, 1, 1, 1, 0]);
            let mut init = QpInitAttr {
                context: 0,
                cqs,
                srq: 0,
                cap,
                qp_type: QPT_RC,
                signal_all: 1,
            };
            let create = |create: CreateQp| create(self.pd.pointer(), &mut init);
            let qp = Owned::new(
                [c"ibv_create_qp", c"ibv_destroy_qp"],
                CallKind::QueuePair,
                create,
            )?;
            connect(context, &qp, route)?;
            exchange(&*context.cast(), &qp, &cq, &region)
        }
    }
}

/// # Safety
/// `qp` is a new RC queue pair of the open `context`.
unsafe fn connect(context: *mut c_void, qp: &Owned, route: Route) -> Called<()> {
    type QueryPort = unsafe extern "C" fn(*mut c_void, u8, *mut PortAttr) -> c_int;
    type QueryGid = unsafe extern "C" fn(*mut c_void, u8, c_int, *mut [u64; 2]) -> c_int;
    type Modify = unsafe extern "C" fn(*mut c_void, *mut QpAttr, c_int) -> c_int;
    // SAFETY: the types are those of <infiniband/verbs.h>; the structs are all integers, and at
    // least as large as the header's.
    unsafe {
        let (call, mut port) = (c"ibv_query_port", mem::zeroed::<PortAttr>());
        returned(
            call,
            function(call).map(|query: QueryPort| query(context, route.port, &mut port)),
        )?;
        let mut ah = AhAttr {
            dlid: port.lid,
            port: route.port,
            ..AhAttr::default()
        };
        if let Some(index) = route.gid_index {
            let (call, gid) = (c"ibv_query_gid", &mut ah.dgid);
            returned(
                call,
                function(call).map(|query: QueryGid| query(context, route.port, index.into(), gid)),
            )?;
            (ah.is_global, ah.sgid_index, ah.hop_limit) = (1, index, 1);
        }
        let mut attr = QpAttr {
            path_mtu: port.active_mtu,
            dest_qp: (*qp.pointer().cast::<Qp>()).number,
            ah,
            port: route.port,
            min_rnr_timer: 12,
            // 4.096 microseconds times 2 to this power: a quarter of a second.
            timeout: 16,
            retries: 3,
            rnr_retries: 3,
            ..QpAttr::default()
        };
        STEPS.into_iter().try_for_each(|(state, bits)| {
            let (call, mask) = (c"ibv_modify_qp", bits.iter().map(|bit| 1 << bit).sum());
            attr.state = state;
            returned(
                call,
                function(call).map(|modify: Modify| modify(qp.pointer(), &mut attr, mask)),
            )
        })
    }
}

/// # Safety
/// `qp` is connected to itself and completes on `cq`; `region` is of its domain and holds two
/// messages.
unsafe fn exchange(
    operations: &Operations,
    qp: &Owned,
    cq: &Owned,
    region: &Region,
) -> Result<(), LoopbackError> {
    type Describe = unsafe extern "C" fn(c_int) -> *const c_char;
    let message: Vec<u8> = (0..MESSAGE).map(|index| (index % 251 + 1) as u8).collect();
    // SAFETY: providers copy a work request before they return. The device writes only to the
    // second half of the region, which is read once both completions say that it has finished.
    unsafe {
        let (sent, received) = (region.start(), region.start().add(MESSAGE));
        ptr::copy_nonoverlapping(message.as_ptr(), sent, MESSAGE);
        let posts = [
            (c"ibv_post_recv", operations.post_recv, received),
            (c"ibv_post_send", operations.post_send, sent),
        ];
        for (call, post, half) in posts {
            let mut sge = Sge {
                address: half as u64,
                length: MESSAGE as u32,
                key: region.key(),
            };
            let mut request = WorkRequest {
                id: 0,
                next: 0,
                list: &mut sge,
                entries: 1,
                opcode: WR_SEND,
                rest: [0; 12],
            };
            returned(
                call,
                Ok(post(qp.pointer(), &mut request, &mut ptr::null_mut())),
            )?;
        }
        let (started, mut completed) = (Instant::now(), 0);
        while completed < 2 {
            let (late, mut completion) = (started.elapsed() > MAX_WAIT, Completion::default());
            let error = match (operations.poll_cq)(cq.pointer(), 1, &mut completion) {
                1 if completion.status == 0 => {
                    completed += 1;
                    continue;
                }
                0 if !late => {
                    thread::sleep(Duration::from_micros(200));
                    continue;
                }
                0 => format!("nothing completed in {} s", MAX_WAIT.as_secs()),
                1 => function(c"ibv_wc_status_str").map_or_else(
                    |_| format!("completion status {}", completion.status),
                    |describe: Describe| {
                        CStr::from_ptr(describe(completion.status))
                            .to_string_lossy()
                            .into()
                    },
                ),
                _ => "ibv_poll_cq failed".into(),
            };
            return Err(LoopbackError::Undelivered(error));
        }
        match slice::from_raw_parts(received, MESSAGE) == message {
            true => Ok(()),
            false => Err(LoopbackError::Undelivered(
                "the message arrived with other contents".into(),
            )),
        }
    }
}
