//! Another process's uverbs descriptors, and the two questions that we ask through a borrowed one.
#![allow(unsafe_code)]

use std::{
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    sync::Arc,
};

use pintop_abi::uverbs::{self, Attr, Header};
use pintop_core::units::Pid;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::{
    process::Proc,
    root::{Error, Result},
};

/// `UVERBS_OBJECT_AH`.
pub const OBJECT_AH: u16 = 6;
/// An attribute's length has 16 bits, and INFO_HANDLES stops there without saying so.
const MOST_LISTED: usize = u16::MAX as usize / size_of::<u32>();
/// Well past the end of `enum rdma_driver_id`.
const DRIVERS: u32 = 64;
const NO_SUCH_METHOD: u16 = 0xfff;
const KCMP_FILE: libc::c_long = 0;

/// An open device: one context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub number: i32,
    pub device: Arc<str>,
    /// Whether a lower descriptor is the same context.
    pub is_duplicate: bool,
    rdev: u64,
}

impl Proc<'_> {
    /// Each open descriptor with what it links to, in order.
    pub(crate) fn descriptors(&self) -> Result<Vec<(i32, String)>> {
        let path = self.root.path(&self.file("fd"));
        let mut links = Vec::new();
        for entry in fs::read_dir(&path).map_err(Error::at(&path))?.flatten() {
            let number = entry.file_name().to_string_lossy().parse::<i32>().ok();
            match fs::read_link(entry.path()).map_err(Error::at(&path)) {
                Ok(link) => {
                    links.extend(number.map(|number| (number, link.to_string_lossy().into_owned())))
                }
                Err(error) if error.is_gone() => {}
                Err(error) => return Err(error),
            }
        }
        links.sort();
        Ok(links)
    }

    pub(crate) fn uverbs_descriptors(&self) -> Result<Vec<Descriptor>> {
        let mut found: Vec<Descriptor> = Vec::new();
        for (number, link) in self.descriptors()? {
            let Some(name) = link
                .strip_prefix("/dev/infiniband/")
                .filter(|name| name.starts_with("uverbs"))
            else {
                continue;
            };
            let Ok(about) = fs::metadata(self.root.path(&self.file(&format!("fd/{number}"))))
            else {
                continue;
            };
            let rdev = about.rdev();
            let device = self
                .root
                .device_of(rustix::fs::major(rdev), rustix::fs::minor(rdev));
            let is_duplicate = found
                .iter()
                .any(|other| is_same_file(self.pid, other.number, number));
            found.push(Descriptor {
                number,
                device: device.as_deref().unwrap_or(name).into(),
                is_duplicate,
                rdev,
            });
        }
        Ok(found)
    }
}

fn is_same_file(pid: Pid, first: i32, second: i32) -> bool {
    let [pid, first, second] = [pid.0 as i32, first, second].map(libc::c_long::from);
    // SAFETY: with KCMP_FILE every argument is a plain number.
    unsafe { libc::syscall(libc::SYS_kcmp, pid, pid, KCMP_FILE, first, second) == 0 }
}

pub struct Handles {
    /// Newest first.
    pub list: Vec<u32>,
    pub complete: bool,
}

/// A copy of another process's descriptor. While it is open the context and its pinned pages cannot
/// be freed, so it is never kept.
pub struct Borrowed {
    file: OwnedFd,
    pub driver: u32,
}

impl Borrowed {
    /// Needs Linux 5.6, and the permission that a debugger needs.
    pub fn from(pid: Pid, descriptor: &Descriptor) -> io::Result<Self> {
        let owner = rustix::process::Pid::from_raw(pid.0 as i32).ok_or(rustix::io::Errno::SRCH)?;
        let owner = pidfd_open(owner, PidfdFlags::empty())?;
        let file = pidfd_getfd(owner, descriptor.number, PidfdGetfdFlags::empty())?;
        // The owner may have closed it, and opened something else under the same number.
        if rustix::fs::fstat(&file)?.st_rdev != descriptor.rdev {
            return Err(rustix::io::Errno::BADF.into());
        }
        // Each call must name the device's driver. The kernel checks that before it looks for the
        // method.
        let mut borrowed = Self { file, driver: 0 };
        loop {
            // SAFETY: there are no attributes.
            match unsafe { borrowed.call(uverbs::OBJECT_DEVICE, NO_SUCH_METHOD, []) } {
                Err(error)
                    if error.raw_os_error() == Some(libc::EINVAL) && borrowed.driver < DRIVERS =>
                {
                    borrowed.driver += 1;
                }
                Err(error) if error.raw_os_error() != Some(libc::EPROTONOSUPPORT) => {
                    return Err(error);
                }
                _ => return Ok(borrowed),
            }
        }
    }

    /// The live objects of one kind. This locks none of them, so the owner's calls cannot fail for
    /// it.
    pub fn handles(&self, object: u16) -> io::Result<Handles> {
        let (mut list, mut total) = (vec![0u32; MOST_LISTED], [0u32]);
        let attrs = [
            attr(uverbs::ATTR_INFO_OBJECT_ID, 8, object.into()),
            output(uverbs::ATTR_INFO_TOTAL_HANDLES, &mut total),
            output(uverbs::ATTR_INFO_HANDLES_LIST, &mut list),
        ];
        // SAFETY: both outputs outlive the call.
        unsafe { self.call(uverbs::OBJECT_DEVICE, uverbs::METHOD_INFO_HANDLES, attrs) }?;
        list.truncate(total[0] as usize);
        Ok(Handles {
            complete: list.len() < MOST_LISTED,
            list,
        })
    }

    /// The address and length of a region; `None` if the handle is free or another kind of
    /// object's.
    ///
    /// While this runs the owner's `ibv_dereg_mr` of that region fails, so every thread of the
    /// owner must be held.
    pub fn query_region(&self, handle: u32) -> io::Result<Option<(u64, u64)>> {
        let (mut local_key, mut remote_key, mut length, mut address) =
            ([0u32], [0u32], [0u64], [0u64]);
        let attrs = [
            attr(uverbs::ATTR_QUERY_MR_HANDLE, 0, handle.into()),
            output(uverbs::ATTR_QUERY_MR_RESP_LKEY, &mut local_key),
            output(uverbs::ATTR_QUERY_MR_RESP_RKEY, &mut remote_key),
            output(uverbs::ATTR_QUERY_MR_RESP_LENGTH, &mut length),
            output(uverbs::ATTR_QUERY_MR_RESP_IOVA, &mut address),
        ];
        // SAFETY: the four outputs outlive the call.
        match unsafe { self.call(uverbs::OBJECT_MR, uverbs::METHOD_QUERY_MR, attrs) } {
            Ok(()) => Ok(Some((address[0], length[0]))),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// # Safety
    /// The buffer behind each [`output`] must still be alive, and not borrowed.
    unsafe fn call<const N: usize>(
        &self,
        object: u16,
        method: u16,
        attrs: [Attr; N],
    ) -> io::Result<()> {
        #[repr(C)]
        struct Command<const N: usize>(Header, [Attr; N]);
        let length = size_of::<Command<N>>() as u16;
        let header = Header {
            length,
            object,
            method,
            attrs: N as u16,
            driver: self.driver,
            ..Header::default()
        };
        let mut command = Command(header, attrs);
        // SAFETY: the header states the command's size, and the caller vouches for the outputs.
        match unsafe {
            libc::ioctl(
                self.file.as_raw_fd(),
                uverbs::VERBS_IOCTL as _,
                &raw mut command,
            )
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn attr(id: u16, length: u16, data: u64) -> Attr {
    Attr {
        id,
        length,
        flags: uverbs::ATTR_F_MANDATORY,
        reserved: 0,
        data,
    }
}

fn output<T>(id: u16, buffer: &mut [T]) -> Attr {
    attr(
        id,
        size_of_val(buffer) as u16,
        buffer.as_mut_ptr().expose_provenance() as u64,
    )
}

/// How many objects of one kind a process has in these contexts; `None` if one cannot be borrowed.
/// The flag is whether that is all of them.
pub fn count<'a>(
    pid: Pid,
    contexts: impl Iterator<Item = &'a Descriptor>,
    object: u16,
) -> Option<(u64, bool)> {
    let mut sum = None;
    for descriptor in contexts.filter(|descriptor| !descriptor.is_duplicate) {
        let handles = Borrowed::from(pid, descriptor).ok()?.handles(object).ok()?;
        let (count, complete) = sum.unwrap_or((0, true));
        sum = Some((
            count + handles.list.len() as u64,
            complete && handles.complete,
        ));
    }
    sum
}
