//! What systemd's files give a service.

use std::collections::BTreeMap;

use pintop_core::{figure::Cap, units::Bytes};

use super::{
    ancestor::{Ancestor, Limit},
    files::{ConfigLine, files, lines},
};
use crate::root::Root;

/// The first has the highest priority.
const DIRECTORIES: [&str; 5] = [
    "/etc/systemd",
    "/run/systemd",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
    "/lib/systemd",
];

pub struct UnitLimit {
    pub place: ConfigLine,
    pub limit: Limit,
}

/// The system service that a process belongs to.
pub fn unit_of(member: &Ancestor) -> Option<String> {
    let cgroups = member.process.text("cgroup").ok()?;
    let ours = cgroups
        .lines()
        .filter(|line| line.starts_with("0::") || line.contains(":name=systemd:"));
    ours.flat_map(|line| line.split('/'))
        .find(|part| part.ends_with(".service"))
        .map(str::to_owned)
}

/// `LimitMEMLOCK=` in a unit's file or its drop-ins.
pub fn of_unit(root: &Root, unit: &str) -> Option<UnitLimit> {
    let template = unit
        .split_once('@')
        .map(|(stem, _)| format!("system/{stem}@.service"));
    let names: Vec<String> = [format!("system/{unit}")]
        .into_iter()
        .chain(template)
        .collect();
    last(root, &names, &["system/service".into()], "LimitMEMLOCK")
}

/// `DefaultLimitMEMLOCK=`, for units that set none.
pub fn default(root: &Root) -> Option<UnitLimit> {
    last(root, &["system.conf".into()], &[], "DefaultLimitMEMLOCK")
}

/// The last assignment in the first file with one of these names, followed by the drop-ins in the
/// order of their own names.
fn last(
    root: &Root,
    names: &[String],
    also_drop_ins_of: &[String],
    key: &str,
) -> Option<UnitLimit> {
    let paths = |name: &String| DIRECTORIES.map(|directory| format!("{directory}/{name}"));
    let main = names
        .iter()
        .flat_map(paths)
        .find(|path| root.path(path).exists());
    let mut drop_ins = BTreeMap::new();
    for stem in names.iter().chain(also_drop_ins_of).flat_map(paths) {
        for file in files(root, &format!("{stem}.d"), ".conf") {
            drop_ins
                .entry(file.rsplit('/').next()?.to_owned())
                .or_insert(file);
        }
    }
    let places = main
        .into_iter()
        .chain(drop_ins.into_values())
        .filter_map(|file| lines(root, &file))
        .flatten();
    let mut settings = places.filter_map(|place| {
        let value = place
            .text
            .strip_prefix(key)?
            .trim_start()
            .strip_prefix('=')?
            .trim();
        let (soft, hard) = value.split_once(':').unwrap_or((value, value));
        // systemd does not know `unlimited`, and skips a line that says it.
        let cap = |text: &str| match text {
            "infinity" => Some(Cap::Unlimited),
            _ => text
                .parse::<Bytes>()
                .ok()
                .map(|bytes| Cap::measured(Some(bytes))),
        };
        Some(UnitLimit {
            limit: Limit {
                soft: cap(soft)?,
                hard: cap(hard)?,
            },
            place,
        })
    });
    settings.next_back()
}
