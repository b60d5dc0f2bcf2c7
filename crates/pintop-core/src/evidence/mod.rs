//! What is known about one process on one node at one moment. Every source fills the same types and
//! leaves out what it does not know. Records and snapshots store them, so a field is only ever
//! added.

mod all;
mod cpus;
mod device;
mod ending;
mod errno;
mod fabric;
mod failure;
mod frame;
mod holders;
mod incident;
mod job;
mod look;
mod memory;
mod node;
mod object;
mod origin;
mod pci;
mod port_activity;
mod process;
mod reuse;
mod rlimit;
mod scheduler;
mod sign;
mod snapshot;
mod status;

pub use all::{Evidence, Modelled, Source, retain_usable};
pub use cpus::{Cpus, Scheduling};
pub use device::{Access, DataDirect, Device, Gid, Iommu, Isolation, Port, QueueCaps};
pub use ending::Ending;
pub use errno::Errno;
pub use fabric::{Fabric, Interface, PortChange, PortUse, TcpFailure, Traffic};
pub use failure::{CallKind, Failure, FirstFailure, Path, Request};
pub use frame::Frame;
pub use holders::{Activity, Holder, Site};
pub use incident::Incident;
pub use job::{JobSize, RankId, State};
pub use look::{
    Exit, Launched, NcclLook, NetworkLook, NodeLook, Place, PortLook, QueueLook, RankProcess,
    RankState, Stay, Wait,
};
pub use memory::{Memory, MemoryKind};
pub use node::{Gpus, HugePages, Node, Processor};
pub use object::{Object, PerObject};
pub use origin::{MemlockObstacle, Origin, OriginKind, SetIn, StoredRemedy, UsePamOff};
pub use pci::{PciLink, PciMode, PciPath};
pub use port_activity::{PortActivity, PortCounts};
pub use process::{
    Environment, FileSetting, IpcLock, LargeRegions, MemoryCgroup, Process, RdmaCgroup,
};
pub use reuse::Reuse;
pub use rlimit::{ReadFrom, Rlimit};
pub use scheduler::{SchedulerAccount, SchedulerState, TaskEnd};
pub use sign::{Sign, Strength};
pub use snapshot::{Adapter, Loopback, LoopbackResult, OpenError, Probe, ProbeEnd, Snapshot};
pub use status::{Completion, FirmwareRefusal};
