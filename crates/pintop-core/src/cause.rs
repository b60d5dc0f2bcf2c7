//! The ids of the causes. Each has its rule in the file or folder of the same name in `causes/`.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Hands the list of causes to another macro. Causes that nothing else tells apart keep this order.
macro_rules! with_causes {
    ($then:ident) => {
        $then! {
            Memlock "memlock" memlock,
            MaxMr "max-mr" max_mr,
            MaxQp "max-qp" max_qp,
            MaxCq "max-cq" max_cq,
            MaxSrq "max-srq" max_srq,
            Mtt "mtt" mtt,
            NicPageLimit "nic-page-limit" nic_page_limit,
            HwContexts "hw-contexts" hw_contexts,
            RdmaCgroup "rdma-cgroup" rdma_cgroup,
            MaxMapCount "max-map-count" max_map_count,
            Nofile "nofile" nofile,
            HostOom "host-oom" host_oom,
            Shm "shm" shm,
            Hugepages "hugepages" hugepages,
            GpuMemory "gpu-memory" gpu_memory,
            BadAddress "bad-address" bad_address,
            QueueSize "queue-size" queue_size,
            WrongTransport "wrong-transport" wrong_transport,
            NicQueues "nic-queues" nic_queues,
            NoDevice "no-device" no_device,
            DeviceAccess "device-access" device_access,
            Provider "provider" provider,
            Addressing "addressing" addressing,
            LinkDown "link-down" link_down,
            PciIsolation "pci-isolation" pci_isolation,
            Bootstrap "bootstrap" bootstrap,
            GpuFault "gpu-fault" gpu_fault,
            SoftwareMismatch "software-mismatch" software_mismatch,
            PeerDied "peer-died" peer_died,
            RankBehind "rank-behind" rank_behind,
            CollectiveMismatch "collective-mismatch" collective_mismatch,
            Deadlock "deadlock" deadlock,
            TcpFallback "tcp-fallback" tcp_fallback,
            ReRegistration "re-registration" re_registration,
            GpudirectOff "gpudirect-off" gpudirect_off,
            SlowLink "slow-link" slow_link,
            CpuBinding "cpu-binding" cpu_binding,
            PacketLoss "packet-loss" packet_loss,
        }
    };
}
pub(crate) use with_causes;

macro_rules! define_ids {
    ($($cause:ident $id:literal $module:ident,)*) => {
        /// The id of a limit, or of another reason why a job fails.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        pub enum Cause {
            $(#[serde(rename = $id)] $cause,)*
        }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$cause),*];

            pub fn id(self) -> &'static str {
                [$($id),*][self as usize]
            }
        }
    };
}
with_causes!(define_ids);

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a cause; the causes are {ids}", ids = ids())]
pub struct UnknownCause(String);

fn ids() -> String {
    let ids: Vec<&str> = Cause::ALL.iter().map(|cause| cause.id()).collect();
    ids.join(", ")
}

impl FromStr for Cause {
    type Err = UnknownCause;
    fn from_str(id: &str) -> Result<Self, UnknownCause> {
        Self::ALL
            .iter()
            .copied()
            .find(|cause| cause.id() == id)
            .ok_or_else(|| UnknownCause(id.to_owned()))
    }
}
