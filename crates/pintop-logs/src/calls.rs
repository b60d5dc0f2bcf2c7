//! The calls that logs name, and what each makes.

use pintop_core::evidence::CallKind::{self, *};

use crate::words::name_at;

/// By how their names begin; the first that fits counts.
const CALLS: &[(CallKind, &[&str])] = &[
    (
        Region,
        &[
            "ibv_reg_",
            "ibv_exp_reg_mr",
            "ibv_rereg_mr",
            "ibv_cmd_reg_mr",
            "rdma_reg_",
            "fi_mr_reg",
            "mlx5dv_create_mkey",
        ],
    ),
    (Umem, &["mlx5dv_devx_umem_reg"]),
    (
        QueuePair,
        &[
            "ibv_create_qp",
            "ibv_exp_create_qp",
            "ibv_exp_create_dct",
            "ibv_cmd_create_qp",
            "ibv_create_xrc_rcv_qp",
            "rdma_create_qp",
            "mlx5dv_create_qp",
            "efadv_create_qp",
            "efadv_create_driver_qp",
        ],
    ),
    (
        CompletionQueue,
        &[
            "ibv_create_cq",
            "ibv_exp_create_cq",
            "ibv_resize_cq",
            "mlx5dv_create_cq",
            "efadv_create_cq",
            "fi_cq_open",
        ],
    ),
    (
        SharedQueue,
        &[
            "ibv_create_srq",
            "ibv_exp_create_srq",
            "ibv_create_xrc_srq",
            "rdma_create_srq",
        ],
    ),
    (
        Context,
        &[
            "ibv_open_device",
            "mlx5dv_open_device",
            "assign_context",
            "psm_ep_open",
            "fi_domain",
        ],
    ),
    (
        Handle,
        &[
            "ibv_alloc_pd",
            "ibv_alloc_mw",
            "ibv_open_xrcd",
            "mlx5dv_devx_obj_create",
        ],
    ),
    (
        Endpoint,
        &[
            "fi_endpoint",
            "fi_enable",
            "fi_scalable_ep",
            "rdma_create_ep",
            "ucp_ep_create",
            "ucp_worker_create",
        ],
    ),
    (
        Descriptor,
        &[
            "ibv_create_comp_channel",
            "rdma_create_event_channel",
            "open",
        ],
    ),
    (
        SharedMemory,
        &["shmget", "shmat", "shm_open", "posix_fallocate"],
    ),
    (Mapping, &["mmap", "mremap", "madvise"]),
    (DoorbellPage, &["mlx5dv_devx_alloc_uar"]),
    (
        Connection,
        &[
            "ibv_modify_qp",
            "ibv_exp_modify_qp",
            "ibv_create_ah",
            "rdma_resolve_",
            "rdma_connect",
            "rdma_bind_",
            "fi_av_insert",
        ],
    ),
    (Transfer, &["ibv_poll_cq"]),
    (DeviceList, &["ibv_get_device_list", "fi_getinfo"]),
    (Socket, &["connect"]),
    (
        Other,
        &[
            "ibv_modify_",
            "ibv_exp_modify_",
            "ibv_post_",
            "ibv_poll_",
            "ibv_query_",
            "ibv_exp_query_",
            "ibv_fork_init",
            "ibv_dereg_",
            "ibv_destroy_",
            "ibv_alloc_",
            "ibv_create_",
            "mlx5dv_",
            "rdma_",
            "fi_",
            "mlock",
        ],
    ),
];

/// `None` for a word that is no call, such as `ibv_devinfo`.
pub fn makes(call: &str) -> Option<CallKind> {
    CALLS
        .iter()
        .find(|(_, starts)| starts.iter().any(|start| call.starts_with(start)))
        .map(|(makes, _)| *makes)
}

/// The call whose name these bytes begin with, unless it is a stack frame's or a source file's.
pub fn named_at(bytes: &[u8]) -> Option<&str> {
    let name = name_at(bytes);
    let is_a_frame_or_a_file = matches!(bytes[name.len()..], [b'+', ..] | [b'.', b'c' | b'h', ..]);
    Some(name).filter(|_| !is_a_frame_or_a_file && makes(name).is_some())
}

/// The name that users know: `ibv_reg_mr` for `ibv_reg_mr_iova2`.
pub fn usual_name(call: &str) -> &str {
    match makes(call) {
        _ if call.starts_with("fi_mr_reg") => "fi_mr_reg",
        _ if call.starts_with("fi_") || call.contains("dmabuf") || call.contains("resize") => call,
        Some(Region) => "ibv_reg_mr",
        Some(QueuePair) => "ibv_create_qp",
        Some(CompletionQueue) => "ibv_create_cq",
        Some(SharedQueue) => "ibv_create_srq",
        _ => call,
    }
}
