//! What MVAPICH2 prints. Its "Failed to create QP" and "cannot create cq" are left to the general reader.

use crate::{Cause::*, evidence::Strength::*, stacks::message::*};

pub static MESSAGES: &[Message] = &[
    fails(
        "Cannot register vbuf region|fail to register rdma memory",
        "ibv_reg_mr",
    )
    .example("[src/mpid/ch3/channels/mrail/src/gen2/vbuf.c 400] Cannot register vbuf region"),
    fails(
        "Failed to create qp for rank|Fail to create qp on rank|Error in creating UD QP",
        "ibv_create_qp",
    )
    .example("[cn6:mpi_rank_40][cm_qp_conn_create] Failed to create qp for rank 7"),
    implies(
        "vbuf pool allocation failed|VBUF reagion allocation failed|unable to malloc vbufs",
        "ibv_reg_mr",
    )
    .example("[cn6:mpi_rank_40][allocate_vbufs] vbuf pool allocation failed"),
    sign(
        "Cannot register vbuf region",
        Excludes,
        BadAddress,
        "the buffer is MVAPICH2's own",
    )
    .example("[src/mpid/ch3/channels/mrail/src/gen2/vbuf.c 400] Cannot register vbuf region"),
    sign(
        "No active HCAs found on the system",
        Hints,
        LinkDown,
        "MVAPICH2 found no active port",
    )
    .or(&[NoDevice])
    .example("rdma_open_hca(600): No active HCAs found on the system!!!"),
    follows("MPI process died?", "the launcher lost a rank").example(
        "[cn6:mpispawn_2][readline] Unexpected End-Of-File on file descriptor 6. MPI process died?",
    ),
    follows("channel initialization failed", "MPI could not start")
        .example("MPID_Init(370): channel initialization failed"),
    noise(
        "Entries are being evicted from the InfiniBand",
        "the registration cache is evicting: it is full, or a registration failed",
    )
    .example("WARNING: Entries are being evicted from the InfiniBand registration cache."),
    noise(
        "Error in initializing MVAPICH2 ptmalloc",
        "MVAPICH2 runs without its registration cache",
    )
    .example("WARNING: Error in initializing MVAPICH2 ptmalloc library."),
    version("MVAPICH2").example("MVAPICH2 Version: 2.3.7"),
];
