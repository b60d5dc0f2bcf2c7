//! The kernel's RDMA netlink interface, as `rdma resource` uses it. Numbers are from
//! `<rdma/rdma_netlink.h>`.
//!
//! Totals and the PD dump are cheap. The MR and QP dumps are quadratic and hold a kernel lock, and
//! the QP dump queries firmware, so nothing that repeats may use them on a large table.

use std::{collections::BTreeMap, io, os::fd::OwnedFd, time::Duration};

use netlink_packet_core::{
    DefaultMessage, DefaultNla, DoneBuffer, Emitable, ErrorBuffer, NLM_F_DUMP, NLM_F_REQUEST,
    NetlinkBuffer, NetlinkHeader, NetlinkMessage, Nla, NlasIterator,
};
use pintop_core::{
    evidence::Object,
    units::{Bytes, Pid},
};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, sockopt,
};

macro_rules! numbers {
    ($($name:ident = $value:literal,)*) => {
        $(const $name: u16 = $value;)*
        /// Each number with its name after `RDMA_NLDEV_`, for the test against the system's header.
        pub const NUMBERS: &[(&str, u16)] = &[$((stringify!($name), $value)),*];
    };
}

numbers! {
    CMD_GET = 1,
    CMD_RES_GET = 9,
    CMD_RES_QP_GET = 10,
    CMD_RES_CQ_GET = 12,
    CMD_RES_MR_GET = 13,
    CMD_RES_PD_GET = 14,
    CMD_RES_CTX_GET = 22,
    CMD_RES_SRQ_GET = 23,
    ATTR_DEV_INDEX = 1,
    ATTR_DEV_NAME = 2,
    ATTR_PORT_INDEX = 3,
    ATTR_RES_SUMMARY = 15,
    ATTR_RES_SUMMARY_ENTRY_NAME = 17,
    ATTR_RES_SUMMARY_ENTRY_CURR = 18,
    ATTR_RES_QP = 19,
    ATTR_RES_LQPN = 21,
    ATTR_RES_RQPN = 22,
    ATTR_RES_RQ_PSN = 23,
    ATTR_RES_SQ_PSN = 24,
    ATTR_RES_STATE = 27,
    ATTR_RES_PID = 28,
    ATTR_RES_KERN_NAME = 29,
    ATTR_RES_CQ = 35,
    ATTR_RES_USECNT = 38,
    ATTR_RES_MR = 40,
    ATTR_RES_MRLEN = 45,
    ATTR_RES_PD = 46,
    ATTR_RES_PDN = 60,
    ATTR_RES_CQN = 61,
    ATTR_RES_MRN = 62,
    ATTR_RES_CTXN = 64,
    ATTR_RES_CTX = 86,
    ATTR_RES_SRQ = 88,
    ATTR_RES_SRQN = 90,
}

const NLDEV: u16 = 5 << 10;
const NLMSG_DONE: u16 = libc::NLMSG_DONE as u16;
const NLMSG_ERROR: u16 = libc::NLMSG_ERROR as u16;
/// A dump of this many entries takes a few milliseconds.
pub(crate) const SMALL_TABLE: u64 = 5000;

/// What `rdma resource` calls an object's table.
pub fn table_name(object: Object) -> &'static str {
    ["mr", "qp", "cq", "srq", "ctx"][object as usize]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    ProtectionDomains,
    Of(Object),
}

/// One object in a dump.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// Its number in its table. A dump of a changing table can repeat or skip entries.
    pub number: Option<u32>,
    /// The thread that made it, unless that has exited or is in another PID namespace.
    pub thread: Option<Pid>,
    /// The module that made it, for the kernel's own.
    pub kernel: Option<String>,
    pub pd: Option<u32>,
    pub context: Option<u32>,
    /// For a PD: its MRs, QPs, SRQs and address handles together.
    pub users: Option<u64>,
    pub length: Option<Bytes>,
    /// For a QP: its port, its state, its peer's number, and the sequence numbers of the next packet
    /// that it sends and that it expects.
    pub port: Option<u32>,
    pub state: Option<u8>,
    pub peer: Option<u32>,
    pub sends: Option<u32>,
    pub expects: Option<u32>,
}

pub struct Netlink(OwnedFd);

impl Netlink {
    /// Open it only where sysfs shows a device: elsewhere the kernel would load its RDMA core for
    /// us.
    pub fn open() -> io::Result<Self> {
        let socket = net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            Some(netlink::RDMA),
        )?;
        sockopt::set_socket_timeout(
            &socket,
            sockopt::Timeout::Recv,
            Some(Duration::from_secs(5)),
        )?;
        Ok(Self(socket))
    }

    /// Each device's index and name.
    pub fn devices(&self) -> io::Result<Vec<(u32, String)>> {
        let mut devices = Vec::new();
        self.ask(CMD_GET, None, true, |message| {
            devices.extend(
                find(message, ATTR_DEV_INDEX)
                    .and_then(int)
                    .zip(find(message, ATTR_DEV_NAME).map(text)),
            );
        })?;
        Ok(devices
            .into_iter()
            .map(|(index, name)| (index as u32, name))
            .collect())
    }

    pub fn index_of(&self, device: &str) -> Option<u32> {
        self.devices()
            .ok()?
            .into_iter()
            .find(|(_, name)| name == device)
            .map(|(index, _)| index)
    }

    /// The size of each of a device's tables, by [`table_name`], with `pd` beside them.
    pub fn totals(&self, device: u32) -> io::Result<BTreeMap<String, u64>> {
        let mut totals = BTreeMap::new();
        self.ask(CMD_RES_GET, Some(device), false, |message| {
            for (_, entry) in attributes(find(message, ATTR_RES_SUMMARY).unwrap_or_default()) {
                let name = find(entry, ATTR_RES_SUMMARY_ENTRY_NAME).map(text);
                totals.extend(name.zip(find(entry, ATTR_RES_SUMMARY_ENTRY_CURR).and_then(int)));
            }
        })?;
        Ok(totals)
    }

    pub fn dump(&self, device: u32, table: Table, mut visit: impl FnMut(Entry)) -> io::Result<()> {
        self.ask(table.layout().0, Some(device), true, |message| {
            entries(message, table).for_each(&mut visit)
        })
    }

    fn ask(
        &self,
        command: u16,
        device: Option<u32>,
        dump: bool,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let request = request(command, device, dump).map_err(io::Error::other)?;
        net::send(&self.0, &request, SendFlags::empty())?;
        // The kernel sizes its batches to the reader's buffer, up to 32 KiB.
        let mut buffer = vec![0; 32 << 10];
        loop {
            let (received, _) = rustix::io::retry_on_intr(|| {
                net::recv(&self.0, &mut buffer[..], RecvFlags::empty())
            })?;
            for message in messages(&buffer[..received]) {
                let body = message.payload();
                let code = match message.message_type() {
                    NLMSG_DONE => DoneBuffer::new(body).ok().and_then(|done| done.code()),
                    NLMSG_ERROR => ErrorBuffer::new(body, message.flags())
                        .ok()
                        .map(|it| it.code()),
                    _ => {
                        visit(body);
                        continue;
                    }
                };
                return match code {
                    Some(code @ ..0) => Err(io::Error::from_raw_os_error(code.saturating_neg())),
                    _ => Ok(()),
                };
            }
            if !dump {
                return Ok(());
            }
        }
    }
}

impl Table {
    /// The command, the attribute that holds the entries, and the one that numbers each.
    fn layout(self) -> (u16, u16, u16) {
        match self {
            Self::ProtectionDomains => (CMD_RES_PD_GET, ATTR_RES_PD, ATTR_RES_PDN),
            Self::Of(Object::Mr) => (CMD_RES_MR_GET, ATTR_RES_MR, ATTR_RES_MRN),
            Self::Of(Object::Qp) => (CMD_RES_QP_GET, ATTR_RES_QP, ATTR_RES_LQPN),
            Self::Of(Object::Cq) => (CMD_RES_CQ_GET, ATTR_RES_CQ, ATTR_RES_CQN),
            Self::Of(Object::Srq) => (CMD_RES_SRQ_GET, ATTR_RES_SRQ, ATTR_RES_SRQN),
            Self::Of(Object::Context) => (CMD_RES_CTX_GET, ATTR_RES_CTX, ATTR_RES_CTXN),
        }
    }
}

fn request(
    command: u16,
    device: Option<u32>,
    dump: bool,
) -> Result<Vec<u8>, netlink_packet_core::EncodeError> {
    let (mut body, mut request) = (Vec::new(), Vec::new());
    if let Some(index) = device {
        DefaultNla::new(ATTR_DEV_INDEX, index.to_ne_bytes().into()).emit(&mut body)?;
    }
    let mut message = NetlinkMessage::from(DefaultMessage::new(NLDEV + command, body));
    message.header = NetlinkHeader::new(NLM_F_REQUEST | if dump { NLM_F_DUMP } else { 0 }, 0, 0);
    message.emit(&mut request)?;
    Ok(request)
}

/// Each message in a datagram.
pub fn messages(mut bytes: &[u8]) -> impl Iterator<Item = NetlinkBuffer<&[u8]>> {
    std::iter::from_fn(move || {
        let message = NetlinkBuffer::new(bytes).ok()?;
        let next = (message.length() as usize).next_multiple_of(4);
        bytes = bytes.get(next..).unwrap_or_default();
        Some(message)
    })
}

/// The objects in one message of a dump.
pub fn entries(message: &[u8], table: Table) -> impl Iterator<Item = Entry> {
    let (_, list, numbered) = table.layout();
    attributes(find(message, list).unwrap_or_default()).map(move |(_, fields)| {
        let mut entry = Entry::default();
        for (kind, value) in attributes(fields) {
            let small = int(value).map(|n| n as u32);
            match kind {
                ATTR_RES_PID => entry.thread = small.filter(|id| *id != 0).map(Pid),
                ATTR_RES_KERN_NAME => entry.kernel = Some(text(value)),
                ATTR_RES_PDN => entry.pd = small,
                ATTR_RES_CTXN => entry.context = small,
                ATTR_RES_USECNT => entry.users = int(value),
                ATTR_RES_MRLEN => entry.length = int(value).map(Bytes),
                ATTR_PORT_INDEX => entry.port = small,
                ATTR_RES_STATE => entry.state = value.first().copied(),
                ATTR_RES_RQPN => entry.peer = small,
                ATTR_RES_SQ_PSN => entry.sends = small,
                ATTR_RES_RQ_PSN => entry.expects = small,
                _ => {}
            }
            if kind == numbered {
                entry.number = small;
            }
        }
        entry
    })
}

fn attributes(bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    let each = NlasIterator::new(bytes).into_iter().flatten();
    each.map(|attribute| (attribute.kind_bare(), attribute.value()))
}

fn find(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    attributes(bytes).find_map(|(kind, value)| (kind == wanted).then_some(value))
}

fn int(value: &[u8]) -> Option<u64> {
    value
        .try_into()
        .map(u64::from_ne_bytes)
        .or_else(|_| value.try_into().map(|v| u32::from_ne_bytes(v).into()))
        .ok()
}

fn text(value: &[u8]) -> String {
    String::from_utf8_lossy(value)
        .trim_end_matches('\0')
        .to_owned()
}
