//! Whether a process can open a device's file.

use std::os::unix::fs::MetadataExt;

use pintop_core::evidence::{Access, Errno};
use rustix::fs::{Mode, OFlags};

use crate::{process::Proc, root::Root};

const CLASS: &str = "/sys/class/infiniband_verbs";

/// The devices that are meant for programs. A multi-plane ConnectX-8 also has one such as `smi0` for
/// the subnet manager, which lies on the same PCI function and gets no uverbs file.
pub fn for_programs(view: &Root) -> Vec<String> {
    let with_file: Vec<String> = (view.names(CLASS).iter())
        .filter_map(|entry| view.line(&format!("{CLASS}/{entry}/ibdev")))
        .collect();
    let function = |name: &String| view.link(&format!("/sys/class/infiniband/{name}/device"));
    let is_served = |its: String| with_file.iter().filter_map(function).any(|it| it == its);
    let mut names = view.device_names();
    names.retain(|name| with_file.contains(name) || !function(name).is_some_and(is_served));
    names
}

pub fn to_file(process: Proc, view: &Root, device: &str) -> Access {
    let is_its = |entry: &String| {
        view.line(&format!("{CLASS}/{entry}/ibdev"))
            .is_some_and(|name| name == device)
    };
    let Some(entry) = view.names(CLASS).into_iter().find(is_its) else {
        return Access::NoUverbs;
    };
    let file = format!("/dev/infiniband/{entry}");
    let path = view.path(&file);
    let refusal = match path.metadata() {
        Err(error) if error.raw_os_error() == Some(libc::EACCES) => Some(Errno::EACCES),
        Err(_) => return Access::FileMissing { file },
        // A device cgroup shows only when the file is opened, which takes nothing from the adapter.
        Ok(_) if has_our_rights(process) => {
            let opened = rustix::fs::open(&path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
            let errno = opened.err().map(|errno| Errno(errno.raw_os_error()));
            errno.filter(|errno| [Errno::EACCES, Errno::EPERM].contains(errno))
        }
        Ok(about) => process.status().ok().and_then(|status| {
            let is_in_group =
                status.gids[3] == about.gid() || status.supplementary_groups.contains(&about.gid());
            let bits = match status.uid {
                0 => 0o6,
                uid if uid == about.uid() => about.mode() >> 6,
                _ if is_in_group => about.mode() >> 3,
                _ => about.mode(),
            };
            (bits & 0o6 != 0o6).then_some(Errno::EACCES)
        }),
    };
    refusal.map_or(Access::Usable, |errno| Access::FileRefused { file, errno })
}

/// Whether it has our user and our cgroup, and so may open the same files as we may.
fn has_our_rights(process: Proc) -> bool {
    let is_our_user = process
        .status()
        .is_ok_and(|status| status.uid == rustix::process::geteuid().as_raw());
    process.root.is_live()
        && is_our_user
        && process.text("cgroup").ok() == process.root.text("/proc/self/cgroup").ok()
}
