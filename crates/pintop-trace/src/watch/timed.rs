//! Finds the user's launches on this node, and looks at one for a given time.

use std::{
    os::unix::fs::MetadataExt,
    sync::Arc,
    time::{Duration, Instant},
};

use pintop_core::{evidence::NodeLook, units::Pid};
use pintop_frames::symbols::Symbols;
use pintop_node::{Root, ranks::Launch};

use super::node::{Options, Watch};
use crate::identity::identify;

const LOOKS: u32 = 20;
/// On a busy node looks take longer than planned, and the time stretches for this many.
const LEAST_LOOKS: u32 = 6;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A state must have lasted for this share of the time.
const LEAST_SHARE: f64 = 0.6;

/// Root gets those of all users.
pub fn find_launches() -> Vec<Launch> {
    let (root, us, own) = (
        Root::live(),
        rustix::process::geteuid(),
        Pid(std::process::id()),
    );
    let is_the_users = |pid: &Pid| {
        let about = root.path(&root.process(*pid).file("")).metadata();
        us.is_root() || about.is_ok_and(|it| it.uid() == us.as_raw())
    };
    let mut pids = root.pids();
    pids.retain(|pid| *pid != own && is_the_users(pid));
    root.launches(&pids, identify)
}

/// No time at all gives one look. It stops early once `goes_on` says no.
pub fn watch_for(
    launch: Launch,
    time: Duration,
    asks_nccl: bool,
    symbols: Arc<Symbols>,
    mut goes_on: impl FnMut() -> bool,
) -> NodeLook {
    let options = Options {
        is_asked_for: true,
        asks_nccl,
        names_first: true,
        ranks_at_once: 256,
        most_recent: 2 * LOOKS as usize,
    };
    let mut watch = Watch::new(launch, options, symbols);
    let (began, pause) = (
        Instant::now(),
        (time / LOOKS).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
    );
    watch.look();
    let (mut looks, mut last, mut has_read) = (1, began, false);
    while !time.is_zero()
        && (last - began < time || looks < LEAST_LOOKS)
        && !watch.has_ended()
        && goes_on()
    {
        std::thread::sleep(pause.saturating_sub(last.elapsed()).max(pause / 4));
        last = Instant::now();
        watch.look();
        looks += 1;
        // A job on GPUs can stand still while its threads keep polling.
        if !has_read
            && (watch.has_a_still_rank() || looks == LEAST_LOOKS / 2 && watch.has_gpu_library())
        {
            watch.read_traffic();
            has_read = true;
        }
    }
    if has_read {
        watch.read_traffic();
    }
    watch.picture((last - began).as_secs_f64() * LEAST_SHARE)
}
