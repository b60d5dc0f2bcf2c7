//! Buffers registered with io_uring, which are charged to VmPin as regions are.

use std::collections::BTreeSet;

use crate::{process::Proc, root::number};

/// The address and length of each.
pub fn buffers(process: Proc) -> Vec<(u64, u64)> {
    let descriptors = process.descriptors().unwrap_or_default().into_iter();
    let rings = descriptors.filter(|(_, link)| link == "anon_inode:[io_uring]");
    let about =
        rings.filter_map(|(descriptor, _)| process.text(&format!("fdinfo/{descriptor}")).ok());
    // One ring can be open under several descriptors.
    let distinct: BTreeSet<_> = about
        .map(|text| (number(&text, "ino"), listed(&text)))
        .collect();
    distinct
        .into_iter()
        .flat_map(|(_, buffers)| buffers)
        .collect()
}

/// Lines such as `    0: 0x7f12a000/65536`, under `UserBufs:`. An empty slot has no address.
fn listed(fdinfo: &str) -> Vec<(u64, u64)> {
    let lines = fdinfo
        .lines()
        .skip_while(|line| !line.starts_with("UserBufs:"))
        .skip(1);
    let slots = lines.map_while(|line| {
        line.trim_start()
            .split_once(": ")
            .filter(|(slot, _)| slot.parse::<u32>().is_ok())
    });
    let buffer = |text: &str| {
        let (address, length) = text.strip_prefix("0x")?.split_once('/')?;
        Some((u64::from_str_radix(address, 16).ok()?, length.parse().ok()?))
    };
    slots
        .filter_map(|(_, text)| buffer(text))
        .filter(|(address, length)| *length > 0 && (1..u64::MAX).contains(address))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn empty_slots_and_registered_files_are_not_buffers() {
        let fdinfo = "UserFiles:\t1\n    0: 0x1/2\nUserBufs:\t4\n    0: 0x7f00/4096\n    1: <none>\n\
                      \x20   2: 0xffffffffffffffff/1\n    3: 0x9000/8\nPollList:\n";
        assert_eq!(super::listed(fdinfo), [(0x7f00, 4096), (0x9000, 8)]);
    }
}
