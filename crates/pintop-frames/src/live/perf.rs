//! Two uses of perf, neither of which pauses a thread or sends it a signal. Each event turns itself
//! off after it has fired once, and ends with its descriptor.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io::Read,
    os::fd::{AsRawFd, FromRawFd},
    ptr,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use perf_event_open_sys::{
    bindings::{self as abi, perf_event_attr, perf_event_mmap_page},
    ioctls, perf_event_open,
};
use pintop_abi::event::Registers;
use pintop_core::units::Pid;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::stack::Copied;

/// The general registers, and the places of some among those, from `<asm/perf_regs.h>`.
#[cfg(target_arch = "x86_64")]
mod registers {
    pub const ALL: u64 = 0xff_01ff;
    pub const FP: usize = 6;
    pub const SP: usize = 7;
    pub const IP: usize = 8;
    pub const LINK: Option<usize> = None;
    pub const BREAKPOINT_LENGTH: u64 = 8;
}
#[cfg(target_arch = "aarch64")]
mod registers {
    pub const ALL: u64 = (1 << 33) - 1;
    pub const FP: usize = 29;
    pub const SP: usize = 31;
    pub const IP: usize = 32;
    pub const LINK: Option<usize> = Some(30);
    pub const BREAKPOINT_LENGTH: u64 = 4;
}

/// How long the thread runs before the sample.
const NANOSECONDS: u64 = 100_000;
/// More than a sample takes beside the stack.
const SAMPLE_HEAD: usize = 512;

/// It begins turned off.
fn open(thread: Pid, mut event: perf_event_attr) -> Option<File> {
    event.size = size_of::<perf_event_attr>() as u32;
    event.set_disabled(1);
    event.set_exclude_kernel(1);
    event.set_exclude_hv(1);
    let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the struct is as large as it says, and a new descriptor is ours.
    unsafe {
        let fd = perf_event_open(&mut event, thread.0 as i32, -1, -1, flags);
        (fd >= 0).then(|| File::from_raw_fd(fd))
    }
}

fn fire_once(event: &File) -> Option<()> {
    // SAFETY: the request takes a number.
    (unsafe { ioctls::REFRESH(event.as_raw_fd(), 1) } == 0).then_some(())
}

/// Takes one sample of a thread, when it next runs its own code.
pub struct Sampler {
    _event: File,
    ring: *mut u8,
    length: usize,
}

pub struct PerfSample {
    pub registers: Registers,
    /// All general registers but the instruction pointer.
    pub values: Vec<u64>,
    pub stack: Copied,
}

impl Sampler {
    /// `size` is a power of two up to 64 KiB, and nearly all of it is for the stack.
    pub fn start(thread: Pid, size: usize) -> Option<Self> {
        let mut event = perf_event_attr {
            type_: abi::PERF_TYPE_SOFTWARE,
            config: abi::PERF_COUNT_SW_TASK_CLOCK.into(),
            sample_type: abi::PERF_SAMPLE_REGS_USER as u64 | abi::PERF_SAMPLE_STACK_USER as u64,
            sample_regs_user: registers::ALL,
            sample_stack_user: (size - SAMPLE_HEAD) as u32,
            ..Default::default()
        };
        event.__bindgen_anon_1.sample_period = NANOSECONDS;
        let (event, page) = (open(thread, event)?, rustix::param::page_size());
        let (length, access) = (page + size.max(page), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping, where the kernel chooses.
        let ring = unsafe { mmap(ptr::null_mut(), length, access, MapFlags::SHARED, &event, 0) };
        let sampler = Self {
            ring: ring.ok()?.cast(),
            length,
            _event: event,
        };
        fire_once(&sampler._event).map(|()| sampler)
    }

    pub fn sample(&self) -> Option<PerfSample> {
        let (page, control) = (
            rustix::param::page_size(),
            self.ring.cast::<perf_event_mmap_page>(),
        );
        // SAFETY: the first page is that struct. The kernel has finished with the bytes before the
        // head, and does not write over them, since we never move the tail.
        let written = unsafe {
            let head = AtomicU64::from_ptr(&raw mut (*control).data_head).load(Ordering::Acquire);
            std::slice::from_raw_parts(self.ring.add(page), (head as usize).min(self.length - page))
        };
        parse(written)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: nothing points into the mapping any more.
        let _ = unsafe { munmap(self.ring.cast(), self.length) };
    }
}

/// The first sample among these records.
fn parse(mut records: &[u8]) -> Option<PerfSample> {
    fn take(bytes: &mut &[u8]) -> Option<u64> {
        Some(u64::from_ne_bytes(bytes.split_off(..8)?.try_into().ok()?))
    }
    loop {
        let [a, b, c, d, _, _, e, f] = take(&mut records)?.to_ne_bytes();
        let mut body =
            records.split_off(..usize::from(u16::from_ne_bytes([e, f])).checked_sub(8)?)?;
        if u32::from_ne_bytes([a, b, c, d]) != abi::PERF_RECORD_SAMPLE {
            continue;
        }
        take(&mut body).filter(|it| *it == abi::PERF_SAMPLE_REGS_ABI_64 as u64)?;
        let values = (0..registers::ALL.count_ones()).map(|_| take(&mut body));
        let mut values = values.collect::<Option<Vec<u64>>>()?;
        let size = take(&mut body)? as usize;
        let stack = body.split_off(..size)?;
        let registers = Registers {
            sp: values[registers::SP],
            fp: values[registers::FP],
            link: registers::LINK.map_or(0, |it| values[it]),
            ip: values.remove(registers::IP),
        };
        let stack = Copied {
            start: registers.sp,
            bytes: stack.get(..take(&mut body)? as usize)?.into(),
        };
        return Some(PerfSample {
            registers,
            values,
            stack,
        });
    }
}

/// A hardware breakpoint that only counts. On a call's return address, it tells a thread that stays
/// in one call from one that keeps making it.
pub struct Tripwire(File);

impl Tripwire {
    pub fn set(thread: Pid, address: u64) -> Option<Self> {
        // A virtual machine may accept a breakpoint and never deliver it.
        static WORKS: LazyLock<bool> = LazyLock::new(|| {
            let probe: fn() = std::hint::black_box(|| ());
            let wire = Tripwire::untested(Pid(0), probe as usize as u64);
            probe();
            wire.is_some_and(|it| it.was_passed())
        });
        WORKS.then(|| Self::untested(thread, address))?
    }

    fn untested(thread: Pid, address: u64) -> Option<Self> {
        let mut event = perf_event_attr {
            type_: abi::PERF_TYPE_BREAKPOINT,
            bp_type: abi::HW_BREAKPOINT_X,
            ..Default::default()
        };
        event.__bindgen_anon_1.sample_period = 1;
        event.__bindgen_anon_3.bp_addr = address;
        event.__bindgen_anon_4.bp_len = registers::BREAKPOINT_LENGTH;
        let event = open(thread, event)?;
        fire_once(&event).map(|()| Self(event))
    }

    pub fn was_passed(&self) -> bool {
        let mut count = [0; 8];
        (&self.0).read_exact(&mut count).is_err() || count != [0; 8]
    }
}
