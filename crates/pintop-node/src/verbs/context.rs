//! An open device, and the maxima that it advertises.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    io,
    ptr::NonNull,
};

use pintop_core::{
    evidence::{PerObject, QueueCaps},
    figure::Figure,
    units::Bytes,
};

use super::library::function;

/// `struct ibv_device_attr`, as far as we read it.
#[repr(C)]
struct DeviceAttr {
    firmware_and_guids: [u8; 80],
    max_mr_size: u64,
    page_size_cap: u64,
    ids: [u32; 3],
    max_qp: u32,
    max_qp_wr: u32,
    flags: u32,
    max_sge: u32,
    max_sge_rd: u32,
    max_cq: u32,
    max_cqe: u32,
    max_mr: u32,
    between: [u32; 18],
    max_srq: u32,
    max_srq_wr: u32,
    max_srq_sge: u32,
    rest: [u8; 8],
}

/// An open device. It takes a context, which a busy node can be short of, so it is never kept.
pub struct Context(pub(super) NonNull<c_void>);

impl Context {
    pub fn open(name: &str) -> io::Result<Self> {
        type Device = *mut c_void;
        // SAFETY: the types are those of <infiniband/verbs.h>. The list has `count` devices, each
        // with a C string for a name, and is freed once, after which only an opened device
        // stays valid.
        unsafe {
            let get_list = function::<unsafe extern "C" fn(*mut c_int) -> *mut Device>(
                c"ibv_get_device_list",
            )?;
            let free_list = function::<unsafe extern "C" fn(*mut Device)>(c"ibv_free_device_list")?;
            let name_of =
                function::<unsafe extern "C" fn(Device) -> *const c_char>(c"ibv_get_device_name")?;
            let open = function::<unsafe extern "C" fn(Device) -> *mut c_void>(c"ibv_open_device")?;
            let mut count = 0;
            let list = NonNull::new(get_list(&mut count))
                .ok_or_else(io::Error::last_os_error)?
                .as_ptr();
            let mut devices = std::slice::from_raw_parts(list, count as usize).iter();
            let opened = match devices
                .find(|device| CStr::from_ptr(name_of(**device)).to_bytes() == name.as_bytes())
            {
                Some(device) => NonNull::new(open(*device))
                    .map(Self)
                    .ok_or_else(io::Error::last_os_error),
                None => Err(io::Error::new(
                    io::ErrorKind::NotFound,
                    "libibverbs does not list it",
                )),
            };
            free_list(list);
            opened
        }
    }

    /// What the device advertises.
    pub fn maxima(&self) -> io::Result<(PerObject<Option<Figure>>, QueueCaps)> {
        // SAFETY: the type is that of <infiniband/verbs.h>, the context is open, and `DeviceAttr`
        // is all integers and as large as the struct that the call fills.
        let attr = unsafe {
            let query = function::<unsafe extern "C" fn(*mut c_void, *mut DeviceAttr) -> c_int>(
                c"ibv_query_device",
            )?;
            let mut attr: DeviceAttr = std::mem::zeroed();
            match query(self.0.as_ptr(), &mut attr) {
                0 => attr,
                errno => return Err(io::Error::from_raw_os_error(errno)),
            }
        };
        let tables = [attr.max_mr, attr.max_qp, attr.max_cq, attr.max_srq];
        let queues = [
            attr.max_qp_wr,
            attr.max_sge,
            attr.max_cqe,
            attr.max_srq_wr,
            attr.max_srq_sge,
        ];
        Ok(maxima(tables, queues, attr.max_mr_size))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the type is that of <infiniband/verbs.h>, and the context is open and not used
        // again.
        unsafe {
            if let Ok(close) =
                function::<unsafe extern "C" fn(*mut c_void) -> c_int>(c"ibv_close_device")
            {
                close(self.0.as_ptr());
            }
        }
    }
}

/// A device's answer as evidence: its MR, QP, CQ and SRQ tables, and its caps in the order of
/// [`QueueCaps`]. A maximum of 0 means that it has no such thing.
pub fn maxima(
    tables: [u32; 4],
    queues: [u32; 5],
    max_mr_size: u64,
) -> (PerObject<Option<Figure>>, QueueCaps) {
    let stated = |n: u32| (n > 0).then_some(u64::from(n));
    let [max_qp_wr, max_sge, max_cqe, max_srq_wr, max_srq_sge] = queues.map(stated);
    let max_mr_size = (1..u64::MAX)
        .contains(&max_mr_size)
        .then_some(Bytes(max_mr_size));
    let max =
        PerObject::from_fn(|object| stated(*tables.get(object as usize)?).map(Figure::measured));
    (
        max,
        QueueCaps {
            max_qp_wr,
            max_sge,
            max_cqe,
            max_srq_wr,
            max_srq_sge,
            max_mr_size,
        },
    )
}
