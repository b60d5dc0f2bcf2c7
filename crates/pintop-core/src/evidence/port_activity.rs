//! What a port's counters did while a job ran.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::figure::is_default;

/// Each is `None` where the driver has no such counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PortCounts {
    pub sent_bytes: Option<u64>,
    pub received_bytes: Option<u64>,
    pub sent_packets: Option<u64>,
    pub received_packets: Option<u64>,
    /// How often a peer missed a packet of this port's.
    pub gaps_in_sent: Option<u64>,
    /// How often this port missed one of a peer's.
    pub gaps_in_received: Option<u64>,
    /// How often it sent again because no acknowledgement came.
    pub timeouts: Option<u64>,
    /// Damaged packets, and times that the link had to recover.
    pub link_errors: Option<u64>,
    /// How often a receiver, on either side, had no buffer ready.
    pub not_ready: Option<u64>,
    /// Notices of congestion that it sent or obeyed.
    pub congestion_notices: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PortActivity {
    pub device: String,
    pub port: u32,
    /// Its line rate.
    pub gbit_per_second: Option<f64>,
    /// Between the first and the last reading.
    pub seconds: f64,
    /// Over those seconds, for all users of the port.
    #[serde(flatten)]
    pub counts: PortCounts,
    /// Processes of other jobs had the device open too.
    #[serde(skip_serializing_if = "is_default")]
    pub is_shared: bool,
}

impl PortCounts {
    /// A counter that has fallen was cleared meanwhile, and is unknown.
    pub fn since(self, before: Self) -> Self {
        let rise = |of: fn(Self) -> Option<u64>| of(self)?.checked_sub(of(before)?);
        Self {
            sent_bytes: rise(|it| it.sent_bytes),
            received_bytes: rise(|it| it.received_bytes),
            sent_packets: rise(|it| it.sent_packets),
            received_packets: rise(|it| it.received_packets),
            gaps_in_sent: rise(|it| it.gaps_in_sent),
            gaps_in_received: rise(|it| it.gaps_in_received),
            timeouts: rise(|it| it.timeouts),
            link_errors: rise(|it| it.link_errors),
            not_ready: rise(|it| it.not_ready),
            congestion_notices: rise(|it| it.congestion_notices),
        }
    }
}

impl PortActivity {
    /// What it sent and what it received, in Gb/s.
    pub fn throughput(&self) -> Option<[f64; 2]> {
        let each = [self.counts.sent_bytes?, self.counts.received_bytes?];
        (self.seconds > 0.0).then(|| each.map(|bytes| bytes as f64 * 8e-9 / self.seconds))
    }

    /// That of the busier direction.
    pub fn share_of_line_rate(&self) -> Option<f64> {
        let [sent, received] = self.throughput()?;
        Some(sent.max(received) / self.gbit_per_second.filter(|it| *it > 0.0)?)
    }
}
