//! The host memory behind a queue, on drivers that pin it. From rdma-core 65's `providers/mlx4` and
//! `providers/mlx5`, for one scatter entry.

use crate::{evidence::Object, units::Bytes};

/// A queue with the depths that a library asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// `recv` is 0 for a QP on a shared receive queue.
    Pair {
        send: u64,
        recv: u64,
        inline: u64,
    },
    /// A UD QP.
    Datagram {
        send: u64,
        recv: u64,
        inline: u64,
    },
    Completion(u64),
    Shared(u64),
}

impl Queue {
    pub fn object(self) -> Object {
        match self {
            Self::Pair { .. } | Self::Datagram { .. } => Object::Qp,
            Self::Completion(_) => Object::Cq,
            Self::Shared(_) => Object::Srq,
        }
    }
}

/// The larger of the two sizes that firmware offers.
const COMPLETION: u64 = 64;

/// The smallest that reaches `n`.
fn power_of_two(n: u64) -> u64 {
    n.checked_next_power_of_two().unwrap_or(u64::MAX)
}

fn receive_ring(recv: u64) -> Bytes {
    Bytes(if recv == 0 { 0 } else { 16 }).times(power_of_two(recv))
}

pub fn mlx4(queue: Queue) -> Bytes {
    match queue {
        Queue::Pair { send, recv, inline } | Queue::Datagram { send, recv, inline } => {
            let segments = (inline + 4 * ((inline + 91) / 60)).div_ceil(16).max(1);
            let entry = power_of_two(16 + (16 + 16 * segments).max(48));
            Bytes(entry).times(power_of_two(send + 2048 / entry + 1)) + receive_ring(recv)
        }
        Queue::Completion(entries) => Bytes(COMPLETION).times(power_of_two(entries + 1)),
        Queue::Shared(entries) => Bytes(32).times(power_of_two(entries + 1)),
    }
}

pub fn mlx5(queue: Queue) -> Bytes {
    let send_ring = |headers: u64, depth: u64, inline: u64| {
        let entry = (headers + (inline + 4).next_multiple_of(16)).next_multiple_of(64);
        Bytes(power_of_two(depth * entry))
    };
    match queue {
        Queue::Pair { send, recv, inline } => send_ring(192, send, inline) + receive_ring(recv),
        Queue::Datagram { send, recv, inline } => send_ring(64, send, inline) + receive_ring(recv),
        Queue::Completion(entries) => Bytes(COMPLETION).times(power_of_two(entries + 1)),
        Queue::Shared(entries) => Bytes(32).times(power_of_two(2 * entries + 1)),
    }
}

#[test]
fn an_mlx5_qp_of_256_and_256_entries_takes_17_pages() {
    assert_eq!(
        mlx5(Queue::Pair {
            send: 256,
            recv: 256,
            inline: 0
        }),
        Bytes(65_536 + 4096)
    );
}
