//! Which processes hold a device's objects, from the cheap netlink dumps.

use std::collections::BTreeMap;

use pintop_core::{
    evidence::{Holder, Object, PerObject},
    figure::Figure,
    units::Pid,
};

use crate::{
    netlink::{Netlink, SMALL_TABLE, Table},
    process::user_name,
    root::Root,
};

const MOST_DESCRIBED: usize = 8;

/// The largest holders of one kind of object that `is_ours` does not claim. MRs, QPs and SRQs are
/// bounded by the use counts of a process's PDs.
pub fn others(
    root: &Root,
    netlink: &Netlink,
    device: &str,
    object: Object,
    is_ours: impl Fn(Pid) -> bool,
) -> Vec<Holder> {
    let Some(index) = netlink.index_of(device) else {
        return Vec::new();
    };
    let by_pd = matches!(object, Object::Mr | Object::Qp | Object::Srq);
    let (table, name) = if by_pd {
        (Table::ProtectionDomains, "pd")
    } else {
        (Table::Of(object), crate::netlink::table_name(object))
    };
    if netlink
        .totals(index)
        .ok()
        .and_then(|totals| totals.get(name).copied())
        .is_none_or(|size| size > SMALL_TABLE)
    {
        return Vec::new();
    }
    let mut by_thread: BTreeMap<Option<Pid>, u64> = BTreeMap::new();
    let dumped = netlink.dump(index, table, |entry| {
        if entry.thread.is_some() || entry.kernel.is_some() {
            *by_thread.entry(entry.thread).or_default() +=
                if by_pd { entry.users.unwrap_or(0) } else { 1 };
        }
    });
    let mut by_process: BTreeMap<Option<Pid>, u64> = BTreeMap::new();
    for (thread, held) in by_thread.into_iter().filter(|_| dumped.is_ok()) {
        let pid = thread.map(|thread| {
            root.process(thread)
                .status()
                .map_or(thread, |status| status.tgid)
        });
        *by_process.entry(pid).or_default() += held;
    }
    let mut held: Vec<_> = by_process
        .into_iter()
        .filter(|(pid, held)| *held > 0 && !pid.is_some_and(&is_ours))
        .collect();
    held.sort_by_key(|(_, held)| std::cmp::Reverse(*held));
    held.truncate(MOST_DESCRIBED);
    let holder = |(pid, held): (Option<Pid>, u64)| {
        let figure = if by_pd {
            Figure::measured(held).at_most()
        } else {
            Figure::measured(held)
        };
        let objects = PerObject::from_fn(|kind| (kind == object).then_some(figure));
        Holder {
            pid,
            description: pid.and_then(|pid| describe(root, pid)),
            objects,
            ..Holder::default()
        }
    };
    held.into_iter().map(holder).collect()
}

fn describe(root: &Root, pid: Pid) -> Option<String> {
    let process = root.process(pid);
    let status = process.status().ok()?;
    let job = process
        .identity()
        .job
        .map(|job| format!(", job {job}"))
        .unwrap_or_default();
    Some(format!("{} of {}{job}", status.name, user_name(status.uid)))
}
