//! Which line of a program is behind a warning. Only the parent of a traced process knows.

use std::{thread, time::Duration};

use pintop_core::{
    evidence::{Site, by_call_path, call_path},
    units::Pid,
};
use pintop_trace::live;

/// Watches for that long. `None` if nothing grew, or the process is not under `pintop run`.
pub fn watch(pid: Pid, time: Duration) -> Option<Site> {
    let before = live::sites(pid);
    thread::sleep(time);
    fastest(&before?, &live::sites(pid)?)
}

/// The site that gained most objects, as it is now.
fn fastest(before: &[Site], now: &[Site]) -> Option<Site> {
    let key = |site: &Site| (site.object, call_path(&site.stack));
    let held = |sites: &[Site], like: &Site| -> u64 {
        sites.iter().filter(|site| key(site) == key(like)).map(|site| site.count).sum()
    };
    let named = by_call_path(now.iter().filter(|site| !site.stack.is_empty()));
    let gains = named.into_iter().map(|site| (held(now, &site).saturating_sub(held(before, &site)), site));
    gains.filter(|(gain, _)| *gain > 0).max_by_key(|(gain, site)| (*gain, site.count)).map(|(_, site)| site)
}

#[cfg(test)]
mod tests {
    use pintop_core::evidence::Frame;

    use super::*;

    #[test]
    fn the_site_that_grows_is_named_and_not_the_largest() {
        let site = |module: &str, count| Site {
            stack: vec![Frame { module: module.into(), ..Frame::default() }],
            count,
            ..Site::default()
        };
        let before = [site("pools", 900), site("leak", 10)];
        assert_eq!(fastest(&before, &[site("pools", 901), site("leak", 40)]), Some(site("leak", 40)));
        assert_eq!(fastest(&before, &before), None);
    }
}
