//! A port's counters. Each file can cost a firmware command, so read them seldom, and from a thread
//! that may block.

use std::{
    io::ErrorKind,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use pintop_core::evidence::PortCounts;

use crate::root::Root;

/// A restricted function logs each refusal in the kernel, so nothing is read after the first.
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

impl Root {
    /// The sum of those files that the port has. A name with no folder is in `hw_counters`.
    pub fn counter_sum(&self, device: &str, port: u32, files: &[&str]) -> Option<u64> {
        let read = |file: &&str| {
            let folder = if file.contains('/') {
                ""
            } else {
                "hw_counters/"
            };
            let path = format!("/sys/class/infiniband/{device}/ports/{port}/{folder}{file}");
            let text = (!WAS_REFUSED.load(Relaxed)).then(|| self.text(&path))?;
            let is_refused =
                (text.as_ref()).is_err_and(|it| it.cause.kind() != ErrorKind::NotFound);
            WAS_REFUSED.fetch_or(is_refused, Relaxed);
            text.ok()?.trim().parse::<u64>().ok()
        };
        files.iter().filter_map(read).reduce(u64::wrapping_add)
    }

    /// The totals. Each list has the names of mlx5 first, and then those of Soft-RoCE and EFA.
    pub fn port_counts(&self, device: &str, port: u32) -> PortCounts {
        let sum = |files: &[&str]| self.counter_sum(device, port, files);
        // InfiniBand counts its data in words of four bytes.
        let bytes = |words, bytes| {
            sum(&[words])
                .map(|it| it.wrapping_mul(4))
                .or_else(|| sum(&[bytes]))
        };
        let sent_bytes = bytes("counters/port_xmit_data", "tx_bytes");
        let received_bytes = bytes("counters/port_rcv_data", "rx_bytes");
        PortCounts {
            sent_bytes,
            received_bytes,
            sent_packets: sum(SENT),
            received_packets: sum(RECEIVED),
            gaps_in_sent: sum(&["packet_seq_err", "rcvd_seq_err"]),
            gaps_in_received: sum(&["out_of_sequence", "out_of_seq_request"]),
            timeouts: sum(&[
                "local_ack_timeout_err",
                "roce_adp_retrans",
                "retrans_timeout_events",
            ]),
            link_errors: sum(&["counters/port_rcv_errors", "counters/link_error_recovery"]),
            not_ready: sum(&[
                "rnr_nak_retry_err",
                "out_of_buffer",
                "rcvd_rnr_err",
                "send_rnr_err",
            ]),
            congestion_notices: sum(&["np_cnp_sent", "rp_cnp_handled"]),
        }
    }
}

pub const SENT: &[&str] = &["counters/port_xmit_packets", "sent_pkts", "tx_pkts"];
pub const RECEIVED: &[&str] = &["counters/port_rcv_packets", "rcvd_pkts", "rx_pkts"];
