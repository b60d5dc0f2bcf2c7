//! What the library tells its parent.

macro_rules! coded {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            fn from_code(code: u8) -> Option<Self> {
                [$(Self::$variant),*].get(usize::from(code)).copied()
            }
        }
    };
}

coded! {
    What {
        /// The library was loaded, so the process has just run `exec`.
        Started,
        Made,
        /// A region was registered anew under its old handle.
        Changed,
        Destroyed,
        Failed,
        /// A uverbs descriptor is being closed.
        Closed,
        /// The device said what it can take; see [`Action::maxima`].
        Queried,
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
        DevxUmem,
        DevxDmabufUmem,
        DevxMkey,
        DevxQp,
        DevxCq,
        DevxSrq,
        AllocUar,
        /// Any file, when descriptors ran out.
        Open,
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
    /// queue: depth, scatter entries, inline bytes. A failure ends with [`Self::failed_at`],
    /// and for DEVX the firmware's status.
    pub values: [u64; 5],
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

    pub fn set_failed_at(&mut self, nanoseconds: u64) {
        self.values[3] = nanoseconds;
    }

    /// On CLOCK_MONOTONIC, in nanoseconds. The call's [`PATIENCE`] runs from then.
    pub fn failed_at(&self) -> u64 {
        self.values[3]
    }

    /// The tables (MR, QP, CQ, SRQ), the queue caps (`max_qp_wr`, `max_sge`, `max_cqe`,
    /// `max_srq_wr`, `max_srq_sge`), and `max_mr_size`.
    pub fn maxima(&self) -> ([u32; 4], [u32; 5], u64) {
        let [size, a, b, c, d] = self.values;
        let ([mr, qp], [cq, srq], [wr, sge], [cqe, srq_wr]) =
            (halves(a), halves(b), halves(c), halves(d));
        ([mr, qp, cq, srq], [wr, sge, cqe, srq_wr, self.access], size)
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

/// Where in the ring's arena a copy of the stack's top lies; no words if it was dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StackCopy {
    pub position: u64,
    pub words: u32,
}

/// The longest that any one call waits for the parent, in nanoseconds.
pub const PATIENCE: u64 = 2_000_000_000;

/// What the process is waiting for its parent to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaits {
    Sample,
    Diagnosis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub action: Action,
    pub awaits: Option<Awaits>,
    pub pid: u32,
    pub fd: i32,
    /// The descriptor's `st_rdev`.
    pub device: u32,
    pub registers: Registers,
    pub stack: StackCopy,
}

pub(crate) const WORDS: usize = 14;

pub(crate) fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

impl Event {
    pub fn new(action: Action, pid: u32, fd: i32, device: u32) -> Self {
        Self {
            action,
            awaits: None,
            pid,
            fd,
            device,
            registers: Registers::default(),
            stack: StackCopy::default(),
        }
    }

    pub(crate) fn to_words(self) -> [u64; WORDS] {
        let Action {
            what,
            call,
            errno,
            handle,
            access,
            values: [a, b, c, d, e],
        } = self.action;
        let Registers { ip, sp, fp, link } = self.registers;
        let codes = u32::from_le_bytes([
            what as u8,
            call as u8,
            self.awaits.map_or(0, |awaits| awaits as u8 + 1),
            0,
        ]);
        let (who, which) = (pair(self.pid, self.fd as u32), pair(self.device, handle));
        let sizes = pair(access, self.stack.words);
        [
            pair(codes, errno.into()),
            who,
            which,
            sizes,
            self.stack.position,
            ip,
            sp,
            fp,
            link,
            a,
            b,
            c,
            d,
            e,
        ]
    }

    pub(crate) fn from_words(words: [u64; WORDS]) -> Option<Self> {
        let [
            codes,
            who,
            which,
            sizes,
            position,
            ip,
            sp,
            fp,
            link,
            values @ ..,
        ] = words;
        let ([codes, errno], [pid, fd]) = (halves(codes), halves(who));
        let ([device, handle], [access, words]) = (halves(which), halves(sizes));
        let [what, call, awaits, _] = codes.to_le_bytes();
        let (what, call) = (What::from_code(what)?, Call::from_code(call)?);
        Some(Self {
            action: Action {
                what,
                call,
                errno: errno as u16,
                handle,
                access,
                values,
            },
            awaits: *[None, Some(Awaits::Sample), Some(Awaits::Diagnosis)]
                .get(usize::from(awaits))?,
            pid,
            fd: fd as i32,
            device,
            registers: Registers { ip, sp, fp, link },
            stack: StackCopy { position, words },
        })
    }
}
