//! What a call gives the program to hold, and which call gives it back.

use crate::call_path::CallPath;

#[derive(Clone, Copy, Debug)]
pub struct Handle {
    pub noun: &'static str,
    pub freed_by: &'static str,
    /// It is on memory that the program allocated. A cache keeps that registered after the handle
    /// is freed, so the regions alone do not show which of the two has them.
    pub is_on_own_memory: bool,
    /// A healthy program may hold fewer objects than this from one line,
    pub least_count: u64,
    /// or make any number in fewer seconds than this as it starts.
    pub least_seconds: f64,
    /// It holds queues as well as regions.
    pub has_queues: bool,
}

const fn plain(noun: &'static str, freed_by: &'static str) -> Handle {
    Handle {
        noun,
        freed_by,
        is_on_own_memory: false,
        least_count: 8,
        least_seconds: 0.0,
        has_queues: false,
    }
}

const fn on_own_memory(noun: &'static str, freed_by: &'static str) -> Handle {
    Handle {
        is_on_own_memory: true,
        ..plain(noun, freed_by)
    }
}

/// Windows are large, and a few can fill a limit.
const fn window(is_on_own_memory: bool) -> Handle {
    Handle {
        is_on_own_memory,
        least_count: 3,
        ..plain("window", "MPI_Win_free")
    }
}

/// One call may connect to every peer.
const fn communicator(freed_by: &'static str) -> Handle {
    Handle {
        least_seconds: 30.0,
        has_queues: true,
        ..plain("communicator", freed_by)
    }
}

/// Programs register their pools in a loop.
const REGION: Handle = Handle {
    least_seconds: 1.0,
    ..plain("region", "ibv_dereg_mr")
};
const PERSISTENT: Handle = on_own_memory("persistent request", "MPI_Wait and MPI_Request_free");

const MAKE_COMMUNICATORS: &[&str] = &[
    "MPI_Comm_dup",
    "MPI_Comm_idup",
    "MPI_Comm_split",
    "MPI_Comm_create",
    "MPI_Cart_create",
    "MPI_Cart_sub",
    "MPI_Graph_create",
    "MPI_Dist_graph_create",
    "MPI_Intercomm_",
];
/// They begin like the calls that return a request, and return none.
const WITHOUT_A_REQUEST: &[&str] = &["MPI_Init", "MPI_Info", "MPI_Iprobe", "MPI_Improbe"];

impl Handle {
    /// `None` for a call that is done with its buffer when it returns. Only a cache keeps that.
    pub fn of(path: &CallPath) -> Option<Self> {
        let call = path.call.as_deref()?;
        let is = |starts: &[&str]| starts.iter().any(|start| call.starts_with(start));
        Some(match call {
            "MPI_Win_attach" => on_own_memory("attached buffer", "MPI_Win_detach"),
            "MPI_Alloc_mem" => plain("buffer", "MPI_Free_mem"),
            "ncclCommRegister" => plain("registration", "ncclCommDeregister"),
            "ibv_reg_mr" | "ibv_reg_dmabuf_mr" if path.library.is_none() => REGION,
            _ if is(&["MPI_Win_create"]) => window(true),
            _ if is(&["MPI_Win_allocate"]) => window(false),
            _ if is(MAKE_COMMUNICATORS) => communicator("MPI_Comm_free"),
            _ if is(&["ncclCommInit", "ncclCommSplit"]) => communicator("ncclCommDestroy"),
            _ if is(&["MPI_Start"]) || is(&["MPI_"]) && call.ends_with("_init") => PERSISTENT,
            _ if is(&["MPI_I"]) && !is(WITHOUT_A_REQUEST) => on_own_memory("request", "MPI_Wait"),
            _ => return None,
        })
    }
}
