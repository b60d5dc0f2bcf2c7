//! NCCL's configuration files, for one process. A home directory, and the directory of users, can hang,
//! so a thread of its own reads them.

use std::{
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use pintop_core::{evidence::Process, units::Pid};
use pintop_node::Root;

use crate::threads;

/// NCCL has mostly just read them, so they come from the cache.
const FIRST_WAIT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ConfigFiles(Option<Receiver<Process>>);

impl ConfigFiles {
    /// The first call starts the reading.
    pub fn add_to(&mut self, process: &mut Process, pid: Pid) {
        let wait = self.0.as_ref().map_or(FIRST_WAIT, |_| Duration::ZERO);
        let answer = self.0.get_or_insert_with(|| {
            let (sender, answer) = mpsc::channel();
            let _ = threads::spawn("pintop-files", move || {
                let mut read = Process::default();
                Root::live().process(pid).add_settings_from_files(&mut read);
                let _ = sender.send(read);
            });
            answer
        });
        if let Ok(read) = answer.recv_timeout(wait) {
            process.file_settings = read.file_settings;
        }
        for (name, setting) in &process.file_settings {
            let in_force = process.settings.entry(name.clone());
            in_force.or_insert_with(|| setting.value.clone());
        }
    }
}
