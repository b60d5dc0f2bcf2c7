//! The queues and buffer pools of one transport on one port. From `ib_iface.c`, `rc_iface.c`,
//! `dc_mlx5.c`, `ud_iface.c` and `ib_mlx5_dv.c`, and measured at 1.13 and 1.22.

use super::transports::{Kind, Transport};
use crate::{
    drivers::Queue,
    evidence::Object,
    model::{Amounts, Calculation, Error},
    units::Bytes,
    version::Version,
};

const HUGE_PAGE: u64 = 2 << 20;
/// What a chunk of a pool holds beside its buffers.
const CHUNK_HEADER: u64 = 112;
/// The receives that UD posts while it is idle.
const IDLE_RECEIVES: u64 = 128;
/// A completion of the mlx5 transports, which is twice the usual size.
const WIDE_COMPLETION: u64 = 128;

/// A transport with the job's settings applied.
pub struct Interface {
    pub transport: Transport,
    version: Version,
    send_depth: u64,
    receive_depth: u64,
    /// The most DC initiators that it makes.
    pub initiators: u64,
    pub receive_pool: Pool,
    pub send_pool: Pool,
    /// The pool that UD fills as it opens.
    pub idle_pool: Option<Pool>,
}

/// Buffers that are registered a chunk at a time.
#[derive(Clone, Copy)]
pub struct Pool {
    pub chunks: u64,
    pub buffers_per_chunk: u64,
    pub buffer: Bytes,
}

impl Pool {
    /// With enough chunks of `step` buffers to hold `wanted`.
    fn new(wanted: u64, step: u64, size: u64) -> Self {
        Self {
            chunks: wanted.div_ceil(step),
            buffers_per_chunk: step,
            buffer: Bytes(size),
        }
    }

    /// Huge pages are used unless they would double the chunk.
    pub fn chunk_length(self, version: Version) -> Bytes {
        let length = self.buffers_per_chunk * self.buffer.0 + CHUNK_HEADER;
        let huge = length.next_multiple_of(HUGE_PAGE);
        Bytes(if version.since(1, 7) && huge < 2 * length {
            huge
        } else {
            length
        })
    }
}

/// UCX reads a setting under the transport's name, its kind's, or that of all InfiniBand transports.
pub fn setting(
    calculation: &Calculation,
    transport: Transport,
    suffix: &str,
) -> Result<Option<u64>, Error> {
    let family = if transport.kind == Kind::Ud {
        "ud"
    } else {
        "rc"
    };
    let prefixes = [transport.name, transport.kind.word(), family, "ib"];
    let mut names = prefixes
        .iter()
        .map(|prefix| format!("UCX_{}_{suffix}", prefix.to_uppercase()));
    let name = names.find(|name| calculation.settings.text(name).is_some());
    name.map_or(Ok(None), |name| calculation.settings.number(&name))
}

impl Interface {
    pub fn new(calculation: &Calculation, transport: Transport) -> Result<Self, Error> {
        let (version, kind) = (calculation.version, transport.kind);
        let number = |suffix| {
            Ok::<_, Error>(setting(calculation, transport, suffix)?.filter(|value| *value > 0))
        };
        let receive_depth =
            number("RX_QUEUE_LEN")?.unwrap_or(if kind == Kind::Ud { 4096 } else { 4095 });
        let segment = number("SEG_SIZE")?.unwrap_or(8256);
        let payload = if kind == Kind::Ud {
            segment.min(calculation.driver.mtu)
        } else {
            segment
        };
        let with_header = |header| {
            payload
                + if kind == Kind::Ud || version.since(1, 7) {
                    header
                } else {
                    0
                }
        };
        let usual_step = if receive_depth < 1024 {
            1024
        } else {
            (receive_depth * 11 + 5) / 10
        };
        let step = number("RX_BUFS_GROW")?.unwrap_or(usual_step);
        let idle = if kind == Kind::Ud && version.since(1, 7) {
            receive_depth.min(IDLE_RECEIVES)
        } else {
            0
        };
        // Through verbs, RC posts a replacement while it still holds a buffer.
        let posted = receive_depth - idle + u64::from(kind == Kind::Rc && !transport.is_mlx5);
        let send_step = number("TX_BUFS_GROW")?.unwrap_or(1024);
        Ok(Self {
            transport,
            version,
            send_depth: number("TX_QUEUE_LEN")?.unwrap_or(if kind == Kind::Dc { 128 } else { 256 }),
            receive_depth,
            initiators: number("NUM_DCI")?.unwrap_or(if version.since(1, 18) { 32 } else { 8 }),
            receive_pool: Pool::new(posted, step, with_header(128)),
            send_pool: Pool::new(1, send_step, with_header(64)),
            idle_pool: (idle > 0).then(|| Pool::new(idle, idle, with_header(128))),
        })
    }

    /// Whether it lays out its own queues and hands them to firmware through DEVX.
    pub fn uses_devx(&self) -> bool {
        self.transport.is_mlx5 && self.transport.kind != Kind::Ud && self.version.since(1, 8)
    }

    /// An RC QP, a DC initiator or the UD QP.
    pub fn pair(&self, calculation: &Calculation) -> Amounts {
        let (send, recv) = (self.send_depth, self.receive_depth);
        if self.uses_devx() {
            let entry = if self.version.since(1, 14) { 256 } else { 272 };
            return through_devx(calculation, Object::Qp, send * entry);
        }
        calculation.queue(match self.transport.kind {
            Kind::Ud => Queue::Datagram {
                send,
                recv,
                inline: 64,
            },
            Kind::Rc | Kind::Dc => Queue::Pair {
                send,
                recv: 0,
                inline: 64,
            },
        })
    }

    /// The queues that it has by being open, without DC's initiators.
    pub fn own_queues(&self, calculation: &Calculation) -> Amounts {
        let (kind, receives) = (self.transport.kind, self.receive_depth);
        let sends = match kind {
            Kind::Ud => self.send_depth,
            // Each send can take four entries.
            Kind::Dc if self.version.since(1, 14) => {
                (4 * self.send_depth).saturating_mul(self.initiators)
            }
            Kind::Rc | Kind::Dc => 4096,
        };
        let completions = |entries: u64| match self.uses_devx() {
            true if self.version.since(1, 14) => through_devx(
                calculation,
                Object::Cq,
                entries.saturating_mul(WIDE_COMPLETION),
            ),
            true => calculation.queue(Queue::Completion(2 * entries)),
            false => calculation.queue(Queue::Completion(entries)),
        };
        let receive_queue = match kind {
            Kind::Ud => self.pair(calculation),
            _ if self.uses_devx() => through_devx(calculation, Object::Srq, 32 * receives),
            _ => calculation.queue(Queue::Shared(receives)),
        };
        let dc_target = calculation.objects(Object::Qp, (kind == Kind::Dc).into());
        completions(sends)
            .plus(completions(receives))
            .plus(receive_queue)
            .plus(dc_target)
    }
}

/// A queue whose ring holds at least so many bytes.
fn through_devx(calculation: &Calculation, object: Object, ring: u64) -> Amounts {
    let ring = Bytes(ring.checked_next_power_of_two().unwrap_or(u64::MAX));
    calculation.objects(object, 1).plus(calculation.umem(ring))
}

/// github.com/openucx/ucx: pull request 733 and issue 9902.
#[test]
fn chunks_have_the_published_lengths() {
    let length =
        |minor, buffers, size| Pool::new(1, buffers, size).chunk_length(Version::new(1, minor));
    assert_eq!(length(2, 4505, 8256), Bytes(37_193_392));
    assert_eq!(length(2, 4506, 4224), Bytes(19_033_456));
    assert_eq!(length(2, 1024, 4160), Bytes(4_259_952));
    assert_eq!(length(16, 4505, 8384), Bytes(39_845_864 + 24));
}
