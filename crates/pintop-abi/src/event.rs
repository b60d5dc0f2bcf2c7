//! What the library tells the collector.

macro_rules! coded {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            #[inline]
            fn from_code(code: u8) -> Option<Self> {
                const ALL: &[$name] = &[$($name::$variant),*];
                ALL.get(usize::from(code)).copied()
            }
        }
    };
}

coded! {
    What {
        Made,
        /// A region was registered again under its old handle.
        Changed,
        Destroyed,
        Failed,
        /// A uverbs descriptor is being closed.
        Closed,
        /// The device said what it can take; see [`Action::maxima`].
        Queried,
        /// libibverbs is listing the devices.
        Looked,
        /// A queue pair or an address handle got a peer; see [`Action::peer`].
        Connected,
        /// An rdma_cm id, which is in `handle`, was given its peer's address.
        Addressed,
        /// A TCP socket to another host is ending. `values[0]` is the bytes that it carried.
        Carried,
        /// The process is ending. `values[0]` is its exit status, `values[1]` a fatal signal or 0.
        Ending,
        /// `values[0]` is 1 as the process is about to become another program, and 0 if that failed.
        Replacing,
        /// The program is a launcher, whose own processes may run where the library is not.
        Launching,
    }
}

coded! {
    /// The call as its user knows it.
    Call {
        Other,
        OpenDevice,
        RegMr,
        ReregMr,
        RegDmabufMr,
        RegDmMr,
        CreateQp,
        CreateCq,
        CreateSrq,
        CreateCompChannel,
        AllocPd,
        CreateAh,
        ModifyQp,
        DevxUmem,
        DevxDmabufUmem,
        DevxMkey,
        DevxQp,
        DevxCq,
        DevxSrq,
        DevxPd,
        DevxModifyQp,
        AllocUar,
        ResolveAddress,
        ResolveRoute,
        RdmaConnect,
        TcpConnect,
        /// Any file, when descriptors ran out.
        Open,
    }
}

coded! {
    /// What the process waits for the collector to do.
    Awaits {
        Nothing,
        /// Read the process from `/proc`.
        Sample,
        /// Also read the node, write the record and print what it finds.
        Diagnosis,
    }
}

/// A decoded command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    pub what: What,
    pub call: Call,
    pub errno: u16,
    pub handle: u32,
    /// A region's access flags.
    pub access: u32,
    /// For a region: address, length, and for [`What::Changed`] the `IBV_REREG_MR_*` flags. For a
    /// queue: depth, scatter entries, inline bytes, and a QP's number. Other uses have methods.
    pub values: [u64; 5],
}

/// The other end of a connection, and the way to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    /// A GID, or an IP address in its IPv6 form; zeroes if the call gave neither.
    pub address: [u8; 16],
    /// An InfiniBand LID, or a TCP or rdma_cm port.
    pub lid_or_port: u16,
    /// The adapter's own port, or 0.
    pub local_port: u8,
    pub gid_index: u8,
    /// `enum ibv_mtu`, or 0.
    pub mtu: u8,
    pub qp_number: u32,
}

/// What a ConnectX's firmware answered to a command that it refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u8,
    pub syndrome: u32,
}

/// The most that a device takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Maxima {
    /// MRs, QPs, CQs and SRQs.
    pub tables: [u32; 4],
    /// `max_qp_wr`, `max_sge`, `max_cqe`, `max_srq_wr` and `max_srq_sge`.
    pub queues: [u32; 5],
    pub region_size: u64,
}

impl Action {
    pub const fn new(what: What, call: Call) -> Self {
        Self {
            what,
            call,
            errno: 0,
            handle: 0,
            access: 0,
            values: [0; 5],
        }
    }

    pub const fn failure(call: Call, errno: u16) -> Self {
        Self {
            errno,
            ..Self::new(What::Failed, call)
        }
    }

    pub fn maxima(&self) -> Maxima {
        let [region_size, a, b, c, d] = self.values;
        let ([mr, qp], [cq, srq]) = (halves(a), halves(b));
        let ([wr, sge], [cqe, srq_wr]) = (halves(c), halves(d));
        Maxima {
            tables: [mr, qp, cq, srq],
            queues: [wr, sge, cqe, srq_wr, self.access],
            region_size,
        }
    }

    pub fn with_peer(mut self, peer: Peer) -> Self {
        let address = u128::from_be_bytes(peer.address);
        let way = u32::from_le_bytes([peer.local_port, peer.gid_index, peer.mtu, 0]);
        self.values[0] = (address >> 64) as u64;
        self.values[1] = address as u64;
        self.values[2] = pair(way, peer.lid_or_port.into());
        self.values[3] = peer.qp_number.into();
        self
    }

    pub fn peer(&self) -> Peer {
        let [high, low, way, qp_number, _] = self.values;
        let [way, lid_or_port] = halves(way);
        let [local_port, gid_index, mtu, _] = way.to_le_bytes();
        Peer {
            address: (u128::from(high) << 64 | u128::from(low)).to_be_bytes(),
            lid_or_port: lid_or_port as u16,
            local_port,
            gid_index,
            mtu,
            qp_number: qp_number as u32,
        }
    }

    pub fn with_refusal(mut self, refusal: Refusal) -> Self {
        self.values[4] = pair(refusal.status.into(), refusal.syndrome);
        self
    }

    /// Of a failed call.
    pub fn refusal(&self) -> Option<Refusal> {
        let [status, syndrome] = halves(self.values[4]);
        (status != 0).then_some(Refusal {
            status: status as u8,
            syndrome,
        })
    }
}

/// The registers that unwinding starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    pub link: u64,
}

/// Where an event's call stack is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// It has none, or there was no room for it.
    Missing,
    /// It is one that the collector has unwound before, by its number in [`crate::walks`].
    Known(u16),
    /// Its top is in this one of the ring's buffers.
    Copied(u16),
}

/// The most of a stack that is copied. MPI libraries put paths and tables on it.
pub const STACK_WORDS: usize = 32 * 1024 / 8;
/// The longest that any one call waits for the collector, in nanoseconds.
pub const MAX_WAIT: u64 = 2_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub action: Action,
    pub awaits: Awaits,
    pub fd: i32,
    /// The descriptor's `st_rdev`.
    pub device: u32,
    pub stack: Stack,
    /// For an event that awaits a diagnosis, and for an ending: when it was, in nanoseconds of
    /// CLOCK_MONOTONIC. For any other call: how long it took, in ticks of the processor's counter.
    pub time: u64,
}

pub(crate) const WORDS: usize = 9;

pub(crate) fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline]
fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

impl Event {
    pub fn new(action: Action, fd: i32, device: u32) -> Self {
        Self {
            action,
            awaits: Awaits::Nothing,
            fd,
            device,
            stack: Stack::Missing,
            time: 0,
        }
    }

    #[inline]
    pub(crate) fn to_words(self) -> [u64; WORDS] {
        let action = self.action;
        let (kind, number) = match self.stack {
            Stack::Missing => (0, 0),
            Stack::Known(number) => (1, number),
            Stack::Copied(number) => (2, number),
        };
        let codes = [
            action.what as u8,
            action.call as u8,
            self.awaits as u8,
            kind,
        ];
        let small = u32::from(action.errno) | u32::from(number) << 16;
        let [a, b, c, d, e] = action.values;
        [
            pair(u32::from_le_bytes(codes), small),
            pair(self.fd as u32, self.device),
            pair(action.handle, action.access),
            self.time,
            a,
            b,
            c,
            d,
            e,
        ]
    }

    #[inline]
    pub(crate) fn from_words(words: [u64; WORDS]) -> Option<Self> {
        let [codes, descriptor, object, time, values @ ..] = words;
        let [codes, small] = halves(codes);
        let ([fd, device], [handle, access]) = (halves(descriptor), halves(object));
        let [what, call, awaits, kind] = codes.to_le_bytes();
        let number = (small >> 16) as u16;
        Some(Self {
            action: Action {
                what: What::from_code(what)?,
                call: Call::from_code(call)?,
                errno: small as u16,
                handle,
                access,
                values,
            },
            awaits: Awaits::from_code(awaits)?,
            fd: fd as i32,
            device,
            stack: match kind {
                1 => Stack::Known(number),
                2 => Stack::Copied(number),
                _ => Stack::Missing,
            },
            time,
        })
    }
}
