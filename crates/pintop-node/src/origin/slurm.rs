//! Slurm. A task descends from slurmstepd, which has slurmd's limit but is not its child, and which
//! gives the task the submitting shell's soft limit unless slurm.conf says otherwise.

use pintop_core::{
    evidence::{MemlockObstacle, Origin, OriginKind},
    figure::Cap,
};

use super::{
    ancestor::Ancestor,
    daemon,
    files::{ConfigLine, lines},
    search::{OriginBuilder, Search, origin},
};

/// The last is where slurmd keeps its copy on a cluster without shared configuration.
const USUAL: [&str; 4] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

struct Configuration {
    file: String,
    places: Vec<ConfigLine>,
}

impl Configuration {
    fn read(search: &Search) -> Option<Self> {
        let named = search.environment.get("SLURM_CONF").map(String::as_str);
        let (file, own) = named
            .into_iter()
            .chain(USUAL)
            .find_map(|file| Some((file, lines(search.root, file)?)))?;
        let directory = file.rsplit_once('/').map_or("", |(directory, _)| directory);
        let places = own
            .into_iter()
            .flat_map(|place| match place.text.split_once(' ') {
                Some((key, other)) if key.eq_ignore_ascii_case("Include") => {
                    let other = if other.starts_with('/') {
                        other.into()
                    } else {
                        format!("{directory}/{other}")
                    };
                    lines(search.root, &other).unwrap_or_default()
                }
                _ => vec![place],
            });
        Some(Self {
            file: file.to_owned(),
            places: places.collect(),
        })
    }

    /// A key's line, and its value in capitals.
    fn get(&self, key: &str) -> Option<(&ConfigLine, String)> {
        self.places.iter().rev().find_map(|place| {
            let (name, value) = place.text.split_once('=')?;
            name.trim()
                .eq_ignore_ascii_case(key)
                .then(|| (place, value.trim().to_ascii_uppercase()))
        })
    }

    /// `None` if memlock is not propagated.
    fn propagation(&self, did_so: bool) -> Option<MemlockObstacle> {
        const EXCEPT: &str = "PropagateResourceLimitsExcept";
        let covers = |list: &str| {
            list.split(',')
                .any(|name| ["MEMLOCK", "ALL"].contains(&name.trim()))
        };
        let (line, is_exception) = match (self.get(EXCEPT), self.get("PropagateResourceLimits")) {
            (Some((_, list)), _) if covers(&list) => return None,
            (None, Some((_, list))) if !covers(&list) => return None,
            (Some(line), _) => (Some(line), true),
            (None, line) => (line, false),
        };
        let (at, list) = line.map(|(place, list)| (place.at(), list)).unzip();
        Some(MemlockObstacle::SlurmPropagates {
            file: Some(self.file.clone()),
            at,
            list,
            is_exception,
            did_so,
        })
    }
}

/// The task has slurmd's own limit. `holder` is its slurmstepd, or slurmd, if either can be seen.
pub fn inherited(search: &Search, holder: Option<&Ancestor>) -> Origin {
    let mut daemons = search.running("slurmd");
    let node = search.environment.get("SLURMD_NODENAME");
    daemons.sort_by_key(|slurmd| !node.is_some_and(|node| slurmd.words().contains(node)));
    let slurmd = holder
        .filter(|holder| holder.name == "slurmd")
        .or(daemons.first());
    let found = match slurmd {
        Some(slurmd) if slurmd.limit == search.limit() => {
            daemon::started(search, OriginKind::Slurmd, slurmd)
        }
        Some(slurmd) if holder.is_none() => {
            return propagated(search, slurmd)
                .unwrap_or_else(|| super::shell::guess(search, &search.ancestors[0], slurmd));
        }
        Some(slurmd) => origin(OriginKind::Slurmd, "slurmd, as it was when this step began")
            .note(format!("{slurmd} has {} now", slurmd.limit))
            .obstacle(MemlockObstacle::StaleStep),
        None => daemon::unseen(search, OriginKind::Slurmd, "slurmd"),
    };
    found.obstacles(Configuration::read(search).and_then(|it| it.propagation(false)))
}

/// The task has another limit than its slurmstepd. `None` if Slurm would not have done that.
pub fn propagated(search: &Search, stepd: &Ancestor) -> Option<Origin> {
    let configuration = Configuration::read(search);
    let uses_pam = configuration
        .as_ref()
        .and_then(|it| it.get("UsePAM"))
        .is_some_and(|(_, on)| on == "1" || on == "YES");
    if let Some(line) = search
        .configured
        .explains(search.limit())
        .filter(|_| uses_pam)
    {
        let found = origin(
            OriginKind::PamLimits,
            format!(
                "pam_limits, for Slurm: `{}` at {}",
                line.place.text, line.place
            ),
        );
        return Some(found.obstacles(search.configured.obstacle(true)));
    }
    if stepd.limit.hard != search.limit().hard {
        return None;
    }
    let propagation = match configuration {
        Some(configuration) => configuration.propagation(true)?,
        None => MemlockObstacle::SlurmPropagates {
            file: None,
            at: None,
            list: None,
            is_exception: false,
            did_so: true,
        },
    };
    let gets = if stepd.limit.soft == Cap::Unlimited {
        "no limit".into()
    } else {
        stepd.limit.soft.to_string()
    };
    let found = origin(
        OriginKind::SlurmPropagation,
        "the shell that submitted the job, whose limit Slurm propagates",
    )
    .note(format!("slurmd gives its tasks {gets} otherwise"))
    .obstacle(MemlockObstacle::SubmittingShell)
    .obstacle(propagation);
    Some(search.despite_limits_conf(found, "Slurm's tasks do not go through PAM"))
}
