//! The settings that NCCL reads from files, as its `src/misc/param.cc` does.

use pintop_core::{
    evidence::{FileSetting, Process},
    launch,
};
use uzers::os::unix::UserExt;

use crate::process::Proc;

const LARGEST: u64 = 1 << 20;

impl Proc<'_> {
    /// The environment overrides the user's file, and that the site's. A home directory can be slow
    /// to read, so this is not part of [`Self::evidence`].
    pub fn add_settings_from_files(&self, process: &mut Process) {
        let environment = self.environment().unwrap_or_default();
        let own_root = self.own_root();
        let view = own_root.as_ref().unwrap_or(self.root);
        let home = || {
            let user = uzers::get_user_by_uid(self.status().ok()?.uid);
            let listed = user.map(|it| it.home_dir().to_string_lossy().into_owned());
            listed.or(environment.get("HOME").cloned())
        };
        let named = environment
            .get("NCCL_CONF_FILE")
            .filter(|it| !it.is_empty());
        let users = (named.cloned()).or_else(|| Some(format!("{}/.nccl.conf", home()?)));
        for file in users.into_iter().chain(["/etc/nccl.conf".into()]) {
            let path = match file.starts_with('/') {
                true => view.path(&file),
                false => self.root.path(&self.file(&format!("cwd/{file}"))),
            };
            let is_plain = path
                .metadata()
                .is_ok_and(|it| it.is_file() && it.len() <= LARGEST);
            let bytes = is_plain
                .then(|| std::fs::read(path).ok())
                .flatten()
                .unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            // The first line for a name counts.
            let lines = text.lines().rev().filter_map(|line| line.split_once('='));
            let all = lines.map(|(name, value)| (name.into(), value.into()));
            for (name, value) in launch::settings(&all.collect()) {
                process
                    .settings
                    .entry(name.clone())
                    .or_insert(value.clone());
                let file = file.clone();
                (process.file_settings.entry(name)).or_insert(FileSetting { file, value });
            }
        }
    }
}
