//! Sockets: the one on which libibverbs lists the devices, and TCP connections to other hosts.

use core::ffi::{c_int, c_void};

use pintop_abi::{
    decode::socket_address,
    event::{Action, Call, What},
};

use super::next::{self, errno_of, keeping_errno};
use crate::{
    descriptors::{self, Mark},
    memory::Trusted,
    settings::settings,
    tcp, tracer,
};

/// # Safety
/// As socket(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    const AF_NETLINK: c_int = 16;
    const NETLINK_RDMA: c_int = 20;
    if (family, protocol) == (AF_NETLINK, NETLINK_RDMA) {
        keeping_errno(|| {
            if let Some(link) = tracer::link() {
                tracer::note(link, Action::new(What::Looked, Call::Other));
            }
        });
    }
    // SAFETY: that is socket's type.
    unsafe {
        next::SOCKET.get::<unsafe extern "C" fn(c_int, c_int, c_int) -> c_int>()(
            family, kind, protocol,
        )
    }
}

/// # Safety
/// As connect(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn connect(fd: c_int, address: *const c_void, length: u32) -> c_int {
    const EINPROGRESS: u16 = 115;
    type Connect = unsafe extern "C" fn(c_int, *const c_void, u32) -> c_int;
    // SAFETY: that is connect's type, and the arguments are the caller's.
    let result = unsafe { next::CONNECT.get::<Connect>()(fd, address, length) };
    let errno = errno_of(result as isize);
    // ENETUNREACH, ETIMEDOUT, ECONNREFUSED and EHOSTUNREACH. After these the kernel has read the
    // address.
    let has_failed = matches!(errno, 101 | 110 | 111 | 113);
    if settings().is_none() || !(has_failed || matches!(errno, 0 | EINPROGRESS)) {
        return result;
    }
    let peer = socket_address(&Trusted, address as u64, length.into());
    if let Some(peer) = peer.filter(|peer| !tcp::is_loopback(*peer) && tcp::is_tcp(fd)) {
        keeping_errno(|| match has_failed {
            true => tracer::link_if_under_run().into_iter().for_each(|link| {
                tracer::note(
                    link,
                    Action::failure(Call::TcpConnect, errno).with_peer(peer),
                );
            }),
            false if tcp::is_own_address(fd, peer) => {}
            false => watch(fd),
        });
    }
    result
}

fn watch(fd: c_int) {
    descriptors::set(fd, Mark::Socket);
    tracer::link_if_under_run();
}

fn accepted(fd: c_int) -> c_int {
    if fd >= 0 && settings().is_some() && tcp::leaves_host(fd) {
        keeping_errno(|| watch(fd));
    }
    fd
}

/// # Safety
/// As accept(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accept(fd: c_int, address: *mut c_void, length: *mut u32) -> c_int {
    type Accept = unsafe extern "C" fn(c_int, *mut c_void, *mut u32) -> c_int;
    // SAFETY: that is accept's type, and the arguments are the caller's.
    accepted(unsafe { next::ACCEPT.get::<Accept>()(fd, address, length) })
}

/// # Safety
/// As accept4(2).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accept4(
    fd: c_int,
    address: *mut c_void,
    length: *mut u32,
    flags: c_int,
) -> c_int {
    type Accept4 = unsafe extern "C" fn(c_int, *mut c_void, *mut u32, c_int) -> c_int;
    // SAFETY: that is accept4's type, and the arguments are the caller's.
    accepted(unsafe { next::ACCEPT4.get::<Accept4>()(fd, address, length, flags) })
}
