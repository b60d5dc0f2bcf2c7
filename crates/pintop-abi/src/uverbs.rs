//! The kernel's uverbs interface. The constants are tested against the system's UAPI headers.

/// `struct ib_uverbs_ioctl_hdr`; its attributes follow it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Header {
    pub length: u16,
    pub object: u16,
    pub method: u16,
    pub attrs: u16,
    pub reserved: u64,
    pub driver: u32,
    pub reserved2: u32,
}

/// `struct ib_uverbs_attr`. `data` is a handle, an input of up to 8 bytes, or else a pointer.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Attr {
    pub id: u16,
    pub length: u16,
    pub flags: u16,
    pub reserved: u16,
    pub data: u64,
}

pub const VERBS_IOCTL: u32 = 0xc018_1b01;
/// Marks a `write` command that has the longer header.
pub const EXTENDED: u32 = 0x8000_0000;

macro_rules! numbers {
    ($($prefix:literal { $($name:ident = $value:literal),* $(,)? })*) => {
        $($(pub const $name: u16 = $value;)*)*
        /// Each number with its name in the headers.
        pub const NUMBERS: &[(&str, u16)] = &[$($((concat!($prefix, stringify!($name)), $value)),*),*];
    };
}

numbers! {
    "IB_USER_VERBS_" {
        CMD_GET_CONTEXT = 0, CMD_QUERY_DEVICE = 1, CMD_ALLOC_PD = 3, CMD_CREATE_AH = 5, CMD_REG_MR = 9,
        CMD_REREG_MR = 11, CMD_DEREG_MR = 13, CMD_CREATE_COMP_CHANNEL = 17, CMD_CREATE_CQ = 18,
        CMD_DESTROY_CQ = 20, CMD_CREATE_QP = 24, CMD_DESTROY_QP = 27, CMD_CREATE_SRQ = 32,
        CMD_DESTROY_SRQ = 35, CMD_CREATE_XSRQ = 39, CMD_DEALLOC_PD = 4, CMD_MODIFY_QP = 26,
    }
    "UVERBS_" {
        OBJECT_DEVICE = 0, OBJECT_CQ = 3, OBJECT_QP = 4, OBJECT_SRQ = 5, OBJECT_MR = 7, OBJECT_ASYNC_EVENT = 16,
        METHOD_INVOKE_WRITE = 0, METHOD_INFO_HANDLES = 1, METHOD_GET_CONTEXT = 3,
        METHOD_CQ_CREATE = 0, METHOD_CQ_DESTROY = 1, METHOD_QP_CREATE = 0, METHOD_QP_DESTROY = 1,
        METHOD_SRQ_CREATE = 0, METHOD_SRQ_DESTROY = 1, METHOD_ASYNC_EVENT_ALLOC = 0,
        METHOD_DM_MR_REG = 0, METHOD_MR_DESTROY = 1, METHOD_QUERY_MR = 3, METHOD_REG_DMABUF_MR = 4,
        OBJECT_PD = 1, METHOD_PD_DESTROY = 0, ATTR_CREATE_QP_RESP_QP_NUM = 14,
        ATTR_F_MANDATORY = 1, ATTR_CORE_IN = 0, ATTR_CORE_OUT = 1, ATTR_WRITE_CMD = 2,
        ATTR_INFO_OBJECT_ID = 0, ATTR_INFO_TOTAL_HANDLES = 1, ATTR_INFO_HANDLES_LIST = 2,
        ATTR_QUERY_MR_HANDLE = 0, ATTR_QUERY_MR_RESP_LKEY = 1, ATTR_QUERY_MR_RESP_RKEY = 2,
        ATTR_QUERY_MR_RESP_LENGTH = 3, ATTR_QUERY_MR_RESP_IOVA = 4,
        ATTR_CREATE_CQ_CQE = 1, ATTR_CREATE_QP_CAP = 8, ATTR_CREATE_SRQ_MAX_WR = 5, ATTR_CREATE_SRQ_MAX_SGE = 6,
        ATTR_REG_DM_MR_LENGTH = 2, ATTR_REG_DMABUF_MR_LENGTH = 3, ATTR_REG_DMABUF_MR_IOVA = 4,
        ATTR_REG_DMABUF_MR_FD = 5, ATTR_REG_DMABUF_MR_ACCESS_FLAGS = 6,
    }
    "MLX5_IB_" {
        OBJECT_DEVX_OBJ = 0x1001, OBJECT_DEVX_UMEM = 0x1002, OBJECT_UAR = 0x1008,
        METHOD_DEVX_OBJ_CREATE = 0x1000, METHOD_DEVX_OBJ_DESTROY = 0x1001, METHOD_DEVX_UMEM_REG = 0x1000,
        METHOD_DEVX_UMEM_DEREG = 0x1001, METHOD_UAR_OBJ_ALLOC = 0x1000,
        ATTR_DEVX_OBJ_CREATE_HANDLE = 0x1000, ATTR_DEVX_OBJ_CREATE_CMD_IN = 0x1001,
        ATTR_DEVX_OBJ_CREATE_CMD_OUT = 0x1002, ATTR_DEVX_UMEM_REG_ADDR = 0x1001, ATTR_DEVX_UMEM_REG_LEN = 0x1002,
        ATTR_DEVX_UMEM_REG_ACCESS = 0x1003, METHOD_UAR_OBJ_DESTROY = 0x1001, METHOD_DEVX_OBJ_MODIFY = 0x1002,
        ATTR_DEVX_OBJ_MODIFY_CMD_IN = 0x1001, ATTR_DEVX_OBJ_MODIFY_CMD_OUT = 0x1002,
    }
    "RDMA_USER_" {
        CM_CMD_RESOLVE_IP = 3, CM_CMD_GET_EVENT = 12, CM_CMD_RESOLVE_ADDR = 21,
    }
}

/// Newer than Debian 12's headers; from rdma-core 65's copy of them.
pub mod recent {
    pub const METHOD_REG_MR: u16 = 5;
    pub const ATTR_REG_MR_IOVA: u16 = 3;
    pub const ATTR_REG_MR_ADDR: u16 = 4;
    pub const ATTR_REG_MR_LENGTH: u16 = 5;
    pub const ATTR_REG_MR_ACCESS_FLAGS: u16 = 6;
    pub const ATTR_REG_MR_FD: u16 = 7;
    pub const ATTR_DEVX_UMEM_REG_DMABUF_FD: u16 = 0x1006;
}

/// `enum rdma_driver_id`. Object numbers from 0x1000 mean something else to every driver.
pub const DRIVER_MLX5: u32 = 1;
