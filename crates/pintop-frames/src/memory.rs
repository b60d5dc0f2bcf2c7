//! A process's memory. Where Yama keeps others out, a traced process opens it and lends the descriptor
//! to its collector.

use std::{
    collections::BTreeMap,
    fs::File,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use pintop_core::units::Pid;

fn all_lent() -> MutexGuard<'static, BTreeMap<Pid, Arc<File>>> {
    static LENT: Mutex<BTreeMap<Pid, Arc<File>>> = Mutex::new(BTreeMap::new());
    LENT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open_directly(pid: Pid) -> Option<Arc<File>> {
    File::open(format!("/proc/{pid}/mem")).ok().map(Arc::new)
}

/// Keeps the descriptor, unless we can open the memory ourselves.
pub fn lend(pid: Pid, memory: File) {
    match open_directly(pid) {
        Some(_) => forget(pid),
        None => _ = all_lent().insert(pid, Arc::new(memory)),
    }
}

pub fn forget(pid: Pid) {
    all_lent().remove(&pid);
}

pub(crate) fn lent(pid: Pid) -> Option<Arc<File>> {
    all_lent().get(&pid).cloned()
}

pub(crate) fn open(pid: Pid) -> Option<Arc<File>> {
    open_directly(pid).or_else(|| lent(pid))
}
