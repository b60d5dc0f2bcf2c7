//! Structs and numbers of `<infiniband/verbs.h>`. Fields that we leave zero are lumped together.

use std::ffi::{c_int, c_void};

/// The start of `struct ibv_context`, whose table of operations the header's inline functions call.
#[repr(C)]
pub struct Operations {
    device_and_others: [usize; 12],
    pub poll_cq: unsafe extern "C" fn(*mut c_void, c_int, *mut Completion) -> c_int,
    others: [usize; 13],
    pub post_send: Post,
    pub post_recv: Post,
}

pub type Post = unsafe extern "C" fn(*mut c_void, *mut WorkRequest, *mut *mut WorkRequest) -> c_int;

#[repr(C)]
pub struct PortAttr {
    states: [u32; 2],
    pub active_mtu: u32,
    tables_and_counters: [u16; 11],
    pub lid: u16,
    subnet_and_link: [u8; 11],
    pub flags: u8,
    rest: [u32; 5],
}

pub const QPF_GRH_REQUIRED: u8 = 1;

#[repr(C)]
pub struct QpInitAttr {
    pub context: usize,
    pub cqs: [*mut c_void; 2],
    pub srq: usize,
    pub cap: [u32; 5],
    pub qp_type: u32,
    pub signal_all: c_int,
}

#[repr(C)]
pub struct Qp {
    context_to_srq: [usize; 6],
    handle: u32,
    pub number: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct AhAttr {
    pub dgid: [u64; 2],
    flow_label: u32,
    pub sgid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
    padding: u8,
    pub dlid: u16,
    pub service_level: u8,
    path_and_rate: [u8; 2],
    pub is_global: u8,
    pub port: u8,
}

#[repr(C)]
#[derive(Default)]
pub struct QpAttr {
    pub state: u32,
    current_state: u32,
    pub path_mtu: u32,
    migration_and_qkey: [u32; 2],
    pub receive_psn: u32,
    pub send_psn: u32,
    pub dest_qp: u32,
    access_and_cap: [u32; 6],
    pub ah: AhAttr,
    alternative: AhAttr,
    pub pkey_index: u16,
    other_pkey_drains_atomics: [u8; 6],
    pub min_rnr_timer: u8,
    pub port: u8,
    pub timeout: u8,
    pub retries: u8,
    pub rnr_retries: u8,
    rest: [u8; 11],
}

#[repr(C)]
pub struct Sge {
    pub address: u64,
    pub length: u32,
    pub key: u32,
}

/// `struct ibv_send_wr`, which begins as `struct ibv_recv_wr` does.
#[repr(C)]
pub struct WorkRequest {
    pub id: u64,
    pub next: usize,
    pub list: *mut Sge,
    pub entries: c_int,
    pub opcode: u32,
    pub rest: [u64; 12],
}

#[repr(C)]
#[derive(Default)]
pub struct Completion {
    pub id: u64,
    pub status: c_int,
    opcode_and_vendor_error: [u32; 2],
    pub length: u32,
    rest: [u32; 6],
}

pub const QPT_RC: u32 = 2;
pub const WR_SEND: u32 = 2;
/// The states INIT, RTR and RTS, each with the `IBV_QP_*` attributes that an RC queue pair needs
/// for it.
pub const STEPS: [(u32, &[u32]); 3] = [
    (1, &[0, 3, 4, 5]),
    (2, &[0, 7, 8, 12, 15, 17, 20]),
    (3, &[0, 9, 10, 11, 13, 16]),
];
