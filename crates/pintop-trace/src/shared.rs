//! The collector's side of the shared memory: one file in memory, with a doorbell and a ring for
//! each process. It has no name, so nothing is left on the node.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io::{self, IoSlice},
    mem::MaybeUninit,
    ops::Deref,
    os::{fd::AsFd, unix::net::UnixStream},
    ptr::NonNull,
    sync::{Arc, atomic::Ordering::*},
    time::Duration,
};

use pintop_abi::ring::{Doorbell, PART, Ring, STACK_BUFFERS};
use rustix::{
    fs::{MemfdFlags, SealFlags},
    mm::{Advice, MapFlags, ProtFlags},
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    thread::futex,
};

pub struct SharedFile {
    file: File,
    length: u64,
    pub bell: Bell,
}

/// Lets the collector's main thread sleep until a process, or another thread, has work for it.
#[derive(Clone, Copy)]
pub struct Bell(&'static Doorbell);

pub struct SharedRing(NonNull<Ring>);

// SAFETY: a ring is all atomics.
unsafe impl Send for SharedRing {}
// SAFETY: as above.
unsafe impl Sync for SharedRing {}

fn map<T>(file: &File, offset: u64) -> io::Result<NonNull<T>> {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping, where the kernel chooses.
    let address = unsafe {
        rustix::mm::mmap(
            std::ptr::null_mut(),
            PART,
            protection,
            MapFlags::SHARED,
            file,
            offset,
        )?
    };
    NonNull::new(address.cast()).ok_or(io::ErrorKind::OutOfMemory.into())
}

impl SharedFile {
    pub fn new() -> io::Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(rustix::fs::memfd_create("pintop-rings", flags)?);
        file.set_len(PART as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        // SAFETY: the file cannot shrink, the mapping is never removed, and any contents are valid.
        let bell = Bell(unsafe { map(&file, 0)?.as_ref() });
        Ok(Self {
            file,
            length: PART as u64,
            bell,
        })
    }

    /// A new ring, and its offset in the file.
    pub fn new_ring(&mut self) -> io::Result<(Arc<SharedRing>, u64)> {
        let offset = self.length;
        self.file.set_len(offset + PART as u64)?;
        self.length += PART as u64;
        Ok((Arc::new(SharedRing(map(&self.file, offset)?)), offset))
    }

    /// Gives a ring to the process at the other end of `socket`.
    pub fn send_ring(&self, offset: u64, socket: &UnixStream) {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, descriptors) =
            (SendAncillaryBuffer::new(&mut space), [self.file.as_fd()]);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let offset = offset.to_ne_bytes();
        let pieces = [IoSlice::new(&offset)];
        let _ = rustix::net::sendmsg(socket, &pieces, &mut control, SendFlags::NOSIGNAL);
    }
}

impl Bell {
    /// `how` is one of [`Doorbell`]'s states. It does not sleep if `has_work` by the time that
    /// others can see that state.
    pub fn sleep(self, how: u32, longest: Duration, has_work: impl FnOnce() -> bool) {
        let state = &self.0.state;
        state.store(how, SeqCst);
        if !has_work() {
            let timeout = longest.try_into().ok();
            let _ = futex::wait(state, futex::Flags::empty(), how, timeout.as_ref());
        }
        state.store(Doorbell::AWAKE, SeqCst);
    }

    pub fn ring(self) {
        self.0.state.store(Doorbell::AWAKE, SeqCst);
        let _ = futex::wake(&self.0.state, futex::Flags::empty(), 1);
    }

    /// Shows the processes that the main thread is at work.
    pub fn beat(self) {
        self.0.heartbeat.fetch_add(1, Relaxed);
    }

    /// Sleeps until some process begins to exit. One that does so between two calls is missed.
    pub fn await_exit(self) {
        let _ = futex::wait(&self.0.exits, futex::Flags::empty(), 0, None);
    }

    pub fn close(self) {
        self.0.is_closed.store(1, Relaxed);
    }
}

impl SharedRing {
    /// Wakes the threads that wait for room, or for an answer.
    pub fn announce_progress(&self) {
        self.progress.fetch_add(1, SeqCst);
        if self.waiters.load(SeqCst) != 0 {
            let _ = futex::wake(&self.progress, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Releases the threads that wait on an event before `position`.
    pub fn answer(&self, position: u64) {
        self.answered.fetch_max(position, Release);
        self.announce_progress();
    }

    /// Lets a process that lives on run at full speed.
    pub fn stop(&self) {
        self.stopped.store(1, Relaxed);
        self.announce_progress();
    }

    /// Gives back the pages of the buffers for stacks, which a process needs mostly as it starts.
    pub fn release_stack_buffers(&self) {
        let page = rustix::param::page_size();
        let free = std::iter::from_fn(|| self.take_stack_buffer());
        let taken: Vec<u16> = free.take(STACK_BUFFERS).collect();
        for buffer in taken.into_iter().map(|number| self.stack_buffer(number)) {
            let space = buffer.space.as_ptr_range();
            let start = space.start.map_addr(|it| it.next_multiple_of(page));
            let length = space.end.addr().saturating_sub(start.addr()) / page * page;
            // SAFETY: whole pages inside a buffer that is ours; they stay mapped, and read as 0.
            let _ = unsafe {
                rustix::mm::madvise(start.cast_mut().cast(), length, Advice::LinuxRemove)
            };
            buffer.give_back();
        }
        self.announce_progress();
    }

    /// Gives the memory back. Only for a process that has gone, or is in its exit.
    pub fn erase(&self) {
        // SAFETY: the mapping stays, and reads as an empty ring.
        let _ = unsafe { rustix::mm::madvise(self.0.as_ptr().cast(), PART, Advice::LinuxRemove) };
    }
}

impl Deref for SharedRing {
    type Target = Ring;
    fn deref(&self) -> &Ring {
        // SAFETY: the mapping lives as long as `self`, its file cannot shrink, and any contents are
        // valid.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SharedRing {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the ring any more.
        let _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), PART) };
    }
}
