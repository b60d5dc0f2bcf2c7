//! How libraries mark their own errors, and what a mark tells even when its message is unknown.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub reporter: Reporter,
    pub level: Level,
    /// `None` where neither the source file nor the words tell.
    pub layer: Option<Layer>,
}

/// Who printed a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reporter {
    /// Or RCCL, or a plugin of theirs.
    Nccl,
    Ucx,
    OpenMpi,
    /// Or one of its family: MVAPICH, Intel MPI and Cray's.
    Mpich,
    Libfabric,
    Pmix,
    Gloo,
    Nvshmem,
    Pytorch,
    Mooncake,
    Launcher,
    Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// The library goes on.
    Warning,
    /// An error that often only repeats another, or that the library gets over. It leads an answer
    /// only where there is no other.
    Secondary,
    Error,
}

/// The part of the system that an error is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    Gpu,
    /// The library's map of a node's GPUs and adapters.
    Topology,
    Tcp,
    Rdma,
    /// Memory, shared memory, files and threads.
    Host,
    Launch,
    /// Arguments, settings and the library's own state.
    Usage,
    Program,
}

impl fmt::Display for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nccl => "NCCL",
            Self::Ucx => "UCX",
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "MPI",
            Self::Libfabric => "libfabric",
            Self::Pmix => "PMIx",
            Self::Gloo => "Gloo",
            Self::Nvshmem => "NVSHMEM",
            Self::Pytorch => "PyTorch",
            Self::Mooncake => "Mooncake",
            Self::Launcher => "the launcher",
            Self::Program => "the program",
        })
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gpu => "a GPU, its driver or NVLink",
            Self::Topology => "the layout of a node's GPUs and adapters",
            Self::Tcp => "a TCP connection",
            Self::Rdma => "RDMA",
            Self::Host => "the node's memory, files or threads",
            Self::Launch => "starting the ranks",
            Self::Usage => "its arguments, settings or own state",
            Self::Program => "the program's own code",
        })
    }
}
