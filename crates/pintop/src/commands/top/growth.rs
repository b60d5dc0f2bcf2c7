//! Which line of a program is behind a warning. Only the parent of a traced process knows.

use std::{thread, time::Duration};

use pintop_core::{
    Cause,
    call_path::{by_call_path, call_path},
    evidence::Site,
    rules::Held,
    units::Pid,
};
use pintop_trace::live;

/// A process that may be why a limit is running out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suspect {
    pub pid: Pid,
    pub cause: Cause,
}

/// Watches for that long. `None` if nothing grew, or the process is not under `pintop run`.
pub fn watch(Suspect { pid, cause }: Suspect, time: Duration) -> Option<Site> {
    let before = live::sites(pid);
    thread::sleep(time);
    fastest(cause.rule().held, &before?, &live::sites(pid)?)
}

/// The site that gained most of what is running out, as it is now.
fn fastest(of: Held, before: &[Site], now: &[Site]) -> Option<Site> {
    let key = |site: &Site| (site.object, call_path(&site.stack));
    let held = |sites: &[Site], like: &Site| -> u64 {
        sites
            .iter()
            .filter(|site| key(site) == key(like))
            .map(|site| of.weight(site))
            .sum()
    };
    let named = by_call_path(now.iter().filter(|site| !site.stack.is_empty()));
    let gains = named
        .into_iter()
        .map(|site| (held(now, &site).saturating_sub(held(before, &site)), site));
    gains
        .filter(|(gain, _)| *gain > 0)
        .max_by_key(|(gain, site)| (*gain, of.weight(site)))
        .map(|(_, site)| site)
}

#[cfg(test)]
mod tests {
    use pintop_core::{
        evidence::{Frame, Object},
        units::Bytes,
    };

    use super::*;

    #[test]
    fn the_site_that_grows_is_named_and_not_the_largest() {
        let site = |module: &str, count| Site {
            stack: vec![Frame {
                module: module.into(),
                ..Frame::default()
            }],
            count,
            ..Site::default()
        };
        let before = [site("pools", 900), site("leak", 10)];
        let now = [
            Site {
                bytes: Bytes::mib(1),
                ..site("pools", 901)
            },
            site("leak", 40),
        ];
        assert_eq!(
            fastest(Held::Objects, &before, &now).as_ref(),
            Some(&now[1])
        );
        assert_eq!(
            fastest(Held::PinnedBytes, &before, &now).as_ref(),
            Some(&now[0])
        );
        assert_eq!(fastest(Held::Shared(Object::Qp), &before, &now), None);
        assert_eq!(fastest(Held::Objects, &before, &before), None);
    }
}
