//! Has a job's collector make the looks for `stuck`. Where Yama keeps other processes out of the
//! ranks, the collector can still read them, and it hands out only the picture.

use std::{io::Write, os::unix::net::UnixStream, sync::Arc, time::Duration};

use pintop_core::units::Pid;
use pintop_frames::symbols::Symbols;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{
    threads,
    watch::{find_launches, watch_for},
};

/// Looks at the launch of that process, in a thread of its own, for as long as the client listens.
pub fn serve(
    pid: Pid,
    time: Duration,
    asks_nccl: bool,
    mut socket: UnixStream,
    symbols: Arc<Symbols>,
) {
    let _ = threads::spawn("pintop-stuck", move || {
        let mut launches = find_launches().into_iter();
        let Some(launch) = launches.find(|it| it.processes.iter().any(|it| it.pid == pid)) else {
            return;
        };
        let listens = || {
            poll(
                &mut [PollFd::new(&socket, PollFlags::RDHUP)],
                Some(&Timespec::default()),
            ) == Ok(0)
        };
        let picture = watch_for(launch, time, asks_nccl, symbols, listens);
        let _ = socket.set_write_timeout(Some(Duration::from_secs(5)));
        let _ = serde_json::to_vec(&picture).map(|it| socket.write_all(&it));
    });
}
