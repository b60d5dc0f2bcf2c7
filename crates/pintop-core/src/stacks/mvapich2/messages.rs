//! What MVAPICH2 prints. Its "Failed to create QP" and "cannot create cq" are left to the general reader.

use crate::{Cause::*, evidence::Strength::*, stacks::message::*};

pub static MESSAGES: &[Message] = &[
    fails(
        "Cannot register vbuf region|fail to register rdma memory",
        "ibv_reg_mr",
    ),
    fails(
        "Failed to create qp for rank|Fail to create qp on rank|Error in creating UD QP",
        "ibv_create_qp",
    ),
    implies(
        "vbuf pool allocation failed|VBUF reagion allocation failed|unable to malloc vbufs",
        "ibv_reg_mr",
    ),
    sign(
        "Cannot register vbuf region",
        Excludes,
        BadAddress,
        "the buffer is MVAPICH2's own",
    ),
    sign(
        "No active HCAs found on the system",
        Hints,
        LinkDown,
        "MVAPICH2 found no active port",
    )
    .or(&[NoDevice]),
    follows("MPI process died?", "the launcher lost a rank"),
    follows("channel initialization failed", "MPI could not start"),
    noise(
        "Entries are being evicted from the InfiniBand",
        "the registration cache is evicting: it is full, or a registration failed",
    ),
    noise(
        "Error in initializing MVAPICH2 ptmalloc",
        "MVAPICH2 runs without its registration cache",
    ),
    version("MVAPICH2"),
];
