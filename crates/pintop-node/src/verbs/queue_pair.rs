//! A reliable queue pair that sends a small message and then a large one to its peer, and checks
//! the two that it receives. The peer may be itself.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    io, mem, ptr, slice, thread,
    time::{Duration, Instant},
};

use pintop_core::{evidence::CallKind, pairs::Lane, units::Bytes};
use serde::{Deserialize, Serialize};

use super::{
    context::Context,
    layouts::{
        AhAttr, Completion, Operations, PortAttr, QPF_GRH_REQUIRED, QPT_RC, Qp, QpAttr, QpInitAttr,
        STEPS, Sge, WR_SEND, WorkRequest,
    },
    library::function,
    objects::{Called, Domain, Owned, Region, failure},
};

/// One packet at any MTU.
const SMALL: usize = 64;
/// Several packets at any MTU. The buffers fit in the 64 KiB that a forgotten memlock limit allows.
const LARGE: usize = 12 * 1024 - SMALL;
const BOTH: usize = SMALL + LARGE;
/// The adapter gives up well before this; it only bounds a driver that never answers.
const MAX_SEND_WAIT: Duration = Duration::from_secs(10);
/// For a message whose sender has already seen it acknowledged.
const MAX_RECEIVE_WAIT: Duration = Duration::from_secs(3);

/// The size of a queue pair's memory and queues, and its patience with a receiver that is not ready.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub bytes: usize,
    pub sends: u32,
    pub receives: u32,
    pub rnr_retries: u8,
}

const FOR_TWO_MESSAGES: Shape = Shape {
    bytes: 2 * BOTH,
    sends: 2,
    receives: 2,
    rnr_retries: 3,
};

/// The port that a queue pair uses, and how.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Route {
    pub port: u8,
    /// The entry of the GID table; with `None`, packets are addressed by LID alone where the port
    /// allows that.
    pub gid_index: Option<u8>,
    /// In bytes; `None` for the port's own.
    pub mtu: Option<u32>,
    pub lane: Lane,
}

/// What a queue pair's peer has to know about it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct QpAddress {
    lid: u16,
    /// 0 if it has none.
    floating_lid: u16,
    gid: [u64; 2],
    number: u32,
    /// Random. It gives the first packet's sequence number, and the messages' contents.
    seed: u32,
}

impl QpAddress {
    /// From another InfiniBand subnet a port is reached by its floating LID, if it has one. Bytes 6
    /// and 7 of a GID are the subnet.
    fn lid_from(self, sender: Self) -> u16 {
        let subnet = |it: Self| u64::from_be(it.gid[0]) as u16;
        match self.floating_lid {
            1.. if subnet(self) != subnet(sender) => self.floating_lid,
            _ => self.lid,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sent {
    Both,
    /// With the reason why the large message was not delivered.
    OnlySmall(String),
    Neither(String),
}

/// The fields are dropped in this order.
pub struct QueuePair<'a> {
    qp: Owned,
    cq: Owned,
    /// The messages to send, then room for those to receive.
    region: Region<'a>,
    context: &'a Context,
    route: Route,
    shape: Shape,
    /// As `enum ibv_mtu` numbers it.
    mtu: u32,
    address: QpAddress,
    /// The messages that have arrived so far.
    received: usize,
}

// SAFETY: libibverbs lets any thread use an object, and its context from several at once.
unsafe impl Send for QueuePair<'_> {}

/// The id of a work request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    Send,
    Receive,
}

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

fn contents(seed: u32) -> Vec<u8> {
    let mut bytes = vec![0; BOTH];
    fastrand::Rng::with_seed(seed.into()).fill(&mut bytes);
    bytes
}

impl Context {
    fn port(&self, number: u8) -> Called<PortAttr> {
        type Query = unsafe extern "C" fn(*mut c_void, u8, *mut PortAttr) -> c_int;
        // SAFETY: the type is that of <infiniband/verbs.h>; the struct is all integers, and at
        // least as large as the header's.
        unsafe {
            let (call, mut port) = (c"ibv_query_port", mem::zeroed::<PortAttr>());
            returned(
                call,
                function(call).map(|query: Query| query(self.0.as_ptr(), number, &mut port)),
            )?;
            Ok(port)
        }
    }

    /// The MTU that a port uses now, in bytes.
    pub fn active_mtu(&self, port: u8) -> Option<u32> {
        let number = self.port(port).ok()?.active_mtu;
        (1..=5).contains(&number).then(|| 128 << number)
    }

    fn gid(&self, port: u8, index: u8) -> Called<[u64; 2]> {
        type Query = unsafe extern "C" fn(*mut c_void, u8, c_int, *mut [u64; 2]) -> c_int;
        let (call, mut gid) = (c"ibv_query_gid", [0; 2]);
        // SAFETY: the type is that of <infiniband/verbs.h>, and a GID has 16 bytes.
        let status = unsafe {
            function(call).map(|query: Query| query(self.0.as_ptr(), port, index.into(), &mut gid))
        };
        returned(call, status).map(|()| gid)
    }

    fn completion_queue(&self, entries: u32) -> Called<Owned> {
        type Create = unsafe extern "C" fn(*mut c_void, c_int, usize, usize, c_int) -> *mut c_void;
        let names = [c"ibv_create_cq", c"ibv_destroy_cq"];
        // SAFETY: the types are those of <infiniband/verbs.h>.
        unsafe {
            Owned::new(names, CallKind::CompletionQueue, |create: Create| {
                create(self.0.as_ptr(), entries as c_int, 0, 0, 0)
            })
        }
    }
}

impl Domain<'_> {
    /// Its memory is registered for local use only, so no peer can read or write it.
    pub fn queue_pair(&self, route: Route) -> Called<QueuePair<'_>> {
        self.shaped_queue_pair(route, FOR_TWO_MESSAGES)
    }

    pub(super) fn shaped_queue_pair(
        &self,
        mut route: Route,
        shape: Shape,
    ) -> Called<QueuePair<'_>> {
        type Create = unsafe extern "C" fn(*mut c_void, *mut QpInitAttr) -> *mut c_void;
        let (context, seed) = (self.context, fastrand::u32(..));
        let region = self.register(Bytes(shape.bytes.max(2 * BOTH) as u64))?;
        let cq = context.completion_queue(shape.sends + shape.receives)?;
        let mut init = QpInitAttr {
            context: 0,
            cqs: [cq.pointer(); 2],
            srq: 0,
            cap: [shape.sends, shape.receives, 1, 1, 0],
            qp_type: QPT_RC,
            signal_all: 1,
        };
        // SAFETY: the types are those of <infiniband/verbs.h>, and `ibv_create_qp` returns a
        // `struct ibv_qp`. The region is new, and at least twice as large as the contents.
        let (qp, number) = unsafe {
            ptr::copy_nonoverlapping(contents(seed).as_ptr(), region.start(), BOTH);
            let create = |create: Create| create(self.pd.pointer(), &mut init);
            let qp = Owned::new(
                [c"ibv_create_qp", c"ibv_destroy_qp"],
                CallKind::QueuePair,
                create,
            )?;
            let number = (*qp.pointer().cast::<Qp>()).number;
            (qp, number)
        };
        let port = context.port(route.port)?;
        if port.flags & QPF_GRH_REQUIRED != 0 {
            route.gid_index.get_or_insert(0);
        }
        let gid = route
            .gid_index
            .map(|index| context.gid(route.port, index))
            .transpose()?;
        // The subnet manager puts it into bytes 4 and 5 of the second GID. RoCE has no LIDs.
        let routable = (port.lid != 0)
            .then(|| context.gid(route.port, 1).ok())
            .flatten();
        let floating_lid = routable.map_or(0, |gid| (u64::from_be(gid[0]) >> 16) as u16);
        Ok(QueuePair {
            qp,
            cq,
            received: 0,
            region,
            context,
            route,
            shape,
            mtu: route
                .mtu
                .map_or(port.active_mtu, |bytes| (bytes / 128).max(2).ilog2()),
            address: QpAddress {
                lid: port.lid,
                floating_lid,
                gid: gid.unwrap_or_default(),
                number,
                seed,
            },
        })
    }
}

impl QueuePair<'_> {
    pub fn address(&self) -> QpAddress {
        self.address
    }

    /// Connects it, and makes it ready for the peer's messages. On RoCE this waits for the kernel
    /// to find the peer's Ethernet address.
    pub fn connect(&self, peer: QpAddress) -> Called<()> {
        self.join(peer)?;
        self.post(Work::Receive, BOTH, SMALL)?;
        self.post(Work::Receive, BOTH + SMALL, LARGE)
    }

    pub(super) fn join(&self, peer: QpAddress) -> Called<()> {
        type Modify = unsafe extern "C" fn(*mut c_void, *mut QpAttr, c_int) -> c_int;
        const PSN_BITS: u32 = 0xff_ffff;
        let mut ah = AhAttr::default();
        (ah.dlid, ah.port) = (peer.lid_from(self.address), self.route.port);
        if let Some(index) = self.route.gid_index {
            (ah.is_global, ah.dgid, ah.sgid_index, ah.hop_limit) = (1, peer.gid, index, 64);
        }
        let (lane, mut attr) = (self.route.lane, QpAttr::default());
        (ah.service_level, ah.traffic_class) = (lane.service_level, lane.traffic_class);
        attr.pkey_index = lane.partition;
        (attr.ah, attr.port, attr.path_mtu) = (ah, self.route.port, self.mtu);
        attr.dest_qp = peer.number;
        attr.receive_psn = peer.seed & PSN_BITS;
        attr.send_psn = self.address.seed & PSN_BITS;
        // 4.096 microseconds times 2 to this power: a quarter of a second for each try.
        attr.timeout = 16;
        (attr.retries, attr.rnr_retries, attr.min_rnr_timer) = (5, self.shape.rnr_retries, 12);
        for (state, bits) in STEPS {
            let (call, mask) = (c"ibv_modify_qp", bits.iter().map(|bit| 1 << bit).sum());
            attr.state = state;
            // SAFETY: the types are those of <infiniband/verbs.h>, and the queue pair is alive.
            returned(call, unsafe {
                function(call).map(|modify: Modify| modify(self.qp.pointer(), &mut attr, mask))
            })?;
        }
        Ok(())
    }

    /// Waits until the peer has acknowledged both messages, or the adapter has given up.
    pub fn send(&mut self) -> Sent {
        let mut send = |offset, length| {
            self.post(Work::Send, offset, length)
                .map_err(|failure| failure.to_string())?;
            while self.completion(MAX_SEND_WAIT)? != Work::Send {}
            Ok(())
        };
        match send(0, SMALL).map(|()| send(SMALL, LARGE)) {
            Ok(Ok(())) => Sent::Both,
            Ok(Err(reason)) => Sent::OnlySmall(reason),
            Err(reason) => Sent::Neither(reason),
        }
    }

    /// Call it once the peer has sent both messages. The error says what is wrong with them.
    pub fn check_received(&mut self, peer: QpAddress) -> Result<(), String> {
        while self.received < 2 {
            self.completion(MAX_RECEIVE_WAIT)?;
        }
        // SAFETY: this is the second half of the region, and both receives into it have completed.
        let received = unsafe { slice::from_raw_parts(self.region.start().add(BOTH), BOTH) };
        match received == contents(peer.seed) {
            true => Ok(()),
            false => Err("the message arrived with other contents".into()),
        }
    }

    fn operations(&self) -> &Operations {
        // SAFETY: an open context begins with these fields, which never change.
        unsafe { self.context.0.cast().as_ref() }
    }

    pub(super) fn post(&self, work: Work, offset: usize, length: usize) -> Called<()> {
        assert!(offset + length <= self.shape.bytes);
        let (call, post) = match work {
            Work::Send => (c"ibv_post_send", self.operations().post_send),
            Work::Receive => (c"ibv_post_recv", self.operations().post_recv),
        };
        let mut sge = Sge {
            address: self.region.start() as u64 + offset as u64,
            length: length as u32,
            key: self.region.key(),
        };
        let mut request = WorkRequest {
            id: work as u64,
            next: 0,
            list: &mut sge,
            entries: 1,
            opcode: WR_SEND,
            rest: [0; 12],
        };
        // SAFETY: providers copy a work request before they return, and the region outlives the
        // queue pair.
        returned(
            call,
            Ok(unsafe { post(self.qp.pointer(), &mut request, &mut ptr::null_mut()) }),
        )
    }

    /// The next piece of work that has completed, with its length if it is a message that arrived.
    pub(super) fn poll(&self) -> Result<Option<(Work, usize)>, String> {
        let mut completion = Completion::default();
        // SAFETY: the queue is of this context, and there is room for one completion.
        match unsafe { (self.operations().poll_cq)(self.cq.pointer(), 1, &mut completion) } {
            0 => Ok(None),
            1 if completion.status != 0 => Err(describe(completion.status)),
            1 if completion.id == Work::Send as u64 => Ok(Some((Work::Send, 0))),
            1 => Ok(Some((Work::Receive, completion.length as usize))),
            _ => Err("ibv_poll_cq failed".into()),
        }
    }

    fn completion(&mut self, max_wait: Duration) -> Result<Work, String> {
        let started = Instant::now();
        loop {
            let is_late = started.elapsed() > max_wait;
            match self.poll()? {
                Some((work, _)) => {
                    self.received += usize::from(work == Work::Receive);
                    return Ok(work);
                }
                None if is_late => {
                    return Err(format!("nothing completed in {} s", max_wait.as_secs()));
                }
                // The pause grows with the wait, so that a lost message does not keep a core busy.
                None => thread::sleep(Duration::from_micros(200).max(started.elapsed() / 8)),
            }
        }
    }
}

fn describe(status: c_int) -> String {
    type Describe = unsafe extern "C" fn(c_int) -> *const c_char;
    // SAFETY: the type is that of <infiniband/verbs.h>, and the function returns a static string.
    let words = unsafe {
        function(c"ibv_wc_status_str").map(|describe: Describe| CStr::from_ptr(describe(status)))
    };
    words.map_or_else(
        |_| format!("completion status {status}"),
        |words| words.to_string_lossy().into(),
    )
}
