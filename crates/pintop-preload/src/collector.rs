//! Reaches the collector through its socket. Where the site traces every job, the first process to
//! come here starts it.

use core::{
    ffi::{c_char, c_int, c_void},
    ptr,
};

use pintop_abi::{
    event::MAX_WAIT,
    link::{COLLECT, Greeting, SOCKET_PREFIX},
    text::Text,
};

use crate::{
    arch, procfs,
    settings::{Settings, environ},
    system::{self, EAGAIN, EINTR, POLLIN, address, address_mut, call},
};

unsafe extern "C" {
    fn clone(
        run: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
        ...
    ) -> c_int;
}

const SOL_SOCKET: usize = 1;
/// A collector may have to start first, beside ranks that are all starting too.
const GREETING_WAIT: u64 = 2 * MAX_WAIT;
/// For a collector that is ready to run, on a node so busy that it does not get to.
const BUSY_GREETING_WAIT: u64 = 15 * MAX_WAIT;

/// The collector's shared memory, and where in it this process's ring is.
pub struct Welcome {
    pub fd: i32,
    pub offset: usize,
}

/// `struct sockaddr_un` with an abstract name.
type SocketAddress = Text<108>;

/// Why there was no welcome.
enum Refusal {
    /// Nobody listens, or a collector that has just lost its last process hung up.
    Absent,
    /// Another user has taken the name.
    Foreign,
    /// The collector is stopped, or too slow.
    Silent,
}

pub fn greet(settings: &Settings) -> Option<Welcome> {
    const AF_UNIX: u16 = 1;
    if is_under_a_new_filter(settings) {
        return None;
    }
    let mut name = SocketAddress::new();
    name.push(&AF_UNIX.to_ne_bytes())?;
    name.push(b"\0")?;
    name.push(SOCKET_PREFIX.as_bytes())?;
    name.push(settings.name.bytes())?;
    let (began, mut starts) = (system::now(), 0);
    for attempt in 0..20 {
        if !settings.is_under_run() && !adopts_orphans() {
            // A collector that finds the limits too tight ends at once.
            if starts == 3 {
                return None;
            }
            starts += u32::from(start_unless_running(&name, settings));
        }
        let socket = new_socket()?;
        let answer = talk(socket, &name, settings, began);
        system::close(socket);
        match answer {
            Ok(welcome) => return Some(welcome),
            Err(Refusal::Silent) => return None,
            Err(_) if settings.is_under_run() => return None,
            Err(Refusal::Absent) if attempt != 10 => system::sleep(5_000_000),
            // This process gets a collector of its own.
            Err(_) => name.push(&pintop_abi::ticks::ticks().to_ne_bytes())?,
        }
    }
    None
}

/// A seccomp filter can kill the process for a call that we need, such as `socket`, and there is no
/// safe way to ask. A container's filter has let `pintop run`, or the scheduler, make such calls.
fn is_under_a_new_filter(settings: &Settings) -> bool {
    match procfs::seccomp_filters(0) {
        0 => false,
        filters if settings.is_under_run() => filters > settings.filters,
        filters => filters > procfs::seccomp_filters(1),
    }
}

/// Such a process would become the collector's parent, and might wait for it for good.
fn adopts_orphans() -> bool {
    const PR_GET_CHILD_SUBREAPER: usize = 37;
    let mut is_subreaper = 0i32;
    // SAFETY: the call writes an int.
    unsafe {
        call(
            arch::PRCTL,
            [PR_GET_CHILD_SUBREAPER, address_mut(&mut is_subreaper)],
        )
    };
    is_subreaper != 0 || system::pid() == 1
}

fn new_socket() -> Option<i32> {
    const STREAM_NONBLOCK_CLOEXEC: usize = 1 | 0o4000 | 0o2000000;
    // SAFETY: touches no memory.
    let fd = unsafe { call(arch::SOCKET, [1, STREAM_NONBLOCK_CLOEXEC, 0]) };
    (fd >= 0).then_some(fd as i32)
}

fn talk(
    socket: i32,
    name: &SocketAddress,
    settings: &Settings,
    began: u64,
) -> Result<Welcome, Refusal> {
    const SO_PEERCRED: usize = 17;
    let (fd, waited) = (socket as usize, || system::now().wrapping_sub(began));
    let (mut credentials, mut length) = ([u32::MAX; 3], 12u32);
    // SAFETY: each pointer is to as many bytes as the call is told.
    unsafe {
        loop {
            match call(
                arch::CONNECT,
                [fd, address(name.bytes()), name.bytes().len()],
            ) {
                0 => break,
                EAGAIN | EINTR if settings.is_under_run() && waited() < GREETING_WAIT => {
                    system::sleep(2_000_000)
                }
                _ => return Err(Refusal::Absent),
            }
        }
        // Anybody can take an abstract name.
        let (to, size) = (address_mut(&mut credentials), address_mut(&mut length));
        call(arch::GETSOCKOPT, [fd, SOL_SOCKET, SO_PEERCRED, to, size]);
        if credentials[1] != call(arch::GETEUID, []) as u32 {
            return Err(Refusal::Foreign);
        }
    }
    let greeting = Greeting {
        command: settings.command,
    };
    send(socket, &greeting.to_bytes());
    // It is 0 for a collector in another pid namespace.
    let collector = Some(credentials[0]).filter(|pid| *pid != 0);
    let mut pause = 2_000_000;
    while system::poll(socket, POLLIN, pause) == 0 {
        let longest = match collector.and_then(procfs::state_of) {
            Some(b'T') => 0,
            Some(b'R') => BUSY_GREETING_WAIT,
            _ => GREETING_WAIT,
        };
        if waited() >= longest {
            return Err(Refusal::Silent);
        }
        pause = 100_000_000;
    }
    receive(socket).ok_or(Refusal::Absent)
}

/// `struct cmsghdr` with one descriptor.
#[repr(C)]
#[derive(Default)]
struct Control {
    length: usize,
    level: i32,
    kind: i32,
    fd: i32,
}

/// The greeting goes with a descriptor of our memory, for reading. Yama would keep the collector,
/// which is no ancestor of ours, from opening that itself.
fn send(socket: i32, greeting: &[u8]) {
    const MSG_NOSIGNAL: usize = 0x4000;
    const SCM_RIGHTS: i32 = 1;
    let memory = system::open(c"/proc/self/mem".as_ptr());
    let control = Control {
        length: core::mem::offset_of!(Control, fd) + size_of::<i32>(),
        level: SOL_SOCKET as i32,
        kind: SCM_RIGHTS,
        fd: memory.unwrap_or(-1),
    };
    let iovec = [address(greeting), greeting.len()];
    let msghdr = [
        0,
        0,
        address(&iovec),
        1,
        address(&control),
        size_of::<Control>(),
        0,
    ];
    // SAFETY: `msghdr` is that struct, and describes live buffers.
    unsafe {
        let fd = socket as usize;
        // The kernel limits how many descriptors a user may have on their way.
        if memory.is_none() || call(arch::SENDMSG, [fd, address(&msghdr), MSG_NOSIGNAL]) < 0 {
            call(
                arch::SENDTO,
                [fd, address(greeting), greeting.len(), MSG_NOSIGNAL],
            );
        }
    }
    memory.into_iter().for_each(system::close);
}

fn receive(socket: i32) -> Option<Welcome> {
    const MSG_CMSG_CLOEXEC: usize = 0x4000_0000;
    let (mut offset, mut control) = (0usize, Control::default());
    let iovec = [address_mut(&mut offset), 8];
    let mut msghdr = [
        0,
        0,
        address(&iovec),
        1,
        address_mut(&mut control),
        size_of::<Control>(),
        0,
    ];
    // SAFETY: `msghdr` is that struct, and describes live buffers.
    let received = unsafe {
        call(
            arch::RECVMSG,
            [socket as usize, address_mut(&mut msghdr), MSG_CMSG_CLOEXEC],
        )
    };
    (received == 8 && control.length >= 20).then_some(Welcome {
        fd: control.fd,
        offset,
    })
}

/// Whoever gets the name starts the collector, and hands it the listening socket. Others can
/// connect at once, and wait in its queue. True if we got it.
fn start_unless_running(name: &SocketAddress, settings: &Settings) -> bool {
    let Some(listener) = new_socket() else {
        return false;
    };
    let fd = listener as usize;
    // SAFETY: the name has that many bytes.
    let is_ours = unsafe {
        call(arch::BIND, [fd, address(name.bytes()), name.bytes().len()]) == 0
            && call(arch::LISTEN, [fd, 4096]) == 0
    };
    if is_ours {
        let mut launch = Launch {
            listener,
            program: settings.program.as_ptr(),
        };
        system::with_blocked(u64::MAX, || {
            const WCLONE: usize = 0x8000_0000;
            if let child @ 1.. = run_in_child(start_orphan, &raw mut launch, 0) {
                // SAFETY: touches no memory.
                unsafe { call(arch::WAIT4, [child as usize, 0, WCLONE, 0]) };
            }
        });
    }
    system::close(listener);
    is_ours
}

struct Launch {
    listener: i32,
    program: *const c_char,
}

/// Runs `work` in a child that shares our memory, and returns when that has exited or become another
/// program. The child sends no SIGCHLD, and the job's own `wait` does not see it.
fn run_in_child(
    work: extern "C" fn(*mut c_void) -> c_int,
    launch: *mut Launch,
    depth: usize,
) -> c_int {
    const CLONE_VM_VFORK: c_int = 0x100 | 0x4000;
    static mut STACKS: [[u128; 1024]; 2] = [[0; 1024]; 2];
    // SAFETY: only the one thread that is attaching comes here, and each depth has its own stack.
    unsafe {
        let top = ptr::addr_of_mut!(STACKS)
            .cast::<[u128; 1024]>()
            .add(depth + 1);
        clone(work, top.cast(), CLONE_VM_VFORK, launch.cast())
    }
}

/// The collector is this one's child, and so nobody's once this has exited.
extern "C" fn start_orphan(launch: *mut c_void) -> c_int {
    run_in_child(become_collector, launch.cast(), 1);
    0
}

extern "C" fn become_collector(launch: *mut c_void) -> c_int {
    const F_SETFD: usize = 2;
    // SAFETY: `run_in_child` passes a `Launch`, and the lists end with null.
    unsafe {
        let Launch { listener, program } = *launch.cast::<Launch>();
        call(arch::SETSID, []);
        call(arch::DUP3, [listener as usize, 0, 0]);
        call(arch::FCNTL, [0, F_SETFD, 0]);
        let arguments = [c"pintop".as_ptr(), COLLECT.as_ptr(), ptr::null()];
        call(
            arch::EXECVE,
            [program as usize, address(&arguments), environ as usize],
        );
    }
    127
}
