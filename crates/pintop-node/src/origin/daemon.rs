//! Daemons that pass their own limit on: a scheduler's, or any service.

use pintop_core::{
    evidence::{MemlockObstacle, Origin, OriginKind, SetIn},
    figure::Cap,
};

use super::{
    ancestor::Ancestor,
    engine,
    search::{OriginBuilder, Search, origin},
    systemd,
};

pub struct BatchDaemon {
    kind: OriginKind,
    /// The daemon first, then the helpers that it starts jobs through.
    processes: &'static [&'static str],
    /// Variables that all of its jobs have.
    variables: &'static [&'static str],
    /// Its own setting for the jobs' limit, if it has one.
    setting: Option<MemlockObstacle>,
}

const SCHEDULERS: &[BatchDaemon] = &[
    BatchDaemon {
        kind: OriginKind::PbsMom,
        processes: &["pbs_mom"],
        variables: &["PBS_JOBID"],
        setting: None,
    },
    BatchDaemon {
        kind: OriginKind::SgeExecd,
        processes: &["sge_execd", "sge_shepherd"],
        variables: &["JOB_ID", "SGE_ROOT"],
        setting: Some(MemlockObstacle::GridEngine),
    },
    BatchDaemon {
        kind: OriginKind::Lsf,
        processes: &["sbatchd", "res"],
        variables: &["LSB_JOBID"],
        setting: None,
    },
];

pub fn scheduler(process: &str) -> Option<&'static BatchDaemon> {
    SCHEDULERS
        .iter()
        .find(|scheduler| scheduler.processes.contains(&process))
}

/// `chain` begins at a process with this name and the limit in question.
pub fn scheduled(search: &Search, name: &str, chain: &[Ancestor]) -> Option<Origin> {
    let scheduler = scheduler(name)?;
    let eldest = chain
        .iter()
        .rfind(|member| scheduler.processes.contains(&member.name.as_str()))?;
    if eldest.limit != search.limit() {
        return set_for_the_job(search, eldest);
    }
    Some(started(search, scheduler.kind, eldest).obstacles(scheduler.setting.clone()))
}

/// A scheduler's daemon has another limit than the job that it started.
pub fn set_for_the_job(search: &Search, daemon: &Ancestor) -> Option<Origin> {
    let scheduler = scheduler(&daemon.name)?;
    let name = scheduler.processes[0];
    let found = match scheduler.setting.clone() {
        Some(setting) => {
            origin(scheduler.kind, format!("{name}, from its configuration")).obstacle(setting)
        }
        None => origin(
            scheduler.kind,
            format!("{name} as it started the job, or the job's script"),
        )
        .obstacles(super::shell::unseen_change(
            search,
            daemon,
            SetIn::JobScript,
        )),
    };
    Some(search.despite_limits_conf(
        found.note(format!("{daemon} has {}", daemon.limit)),
        "jobs do not go through PAM",
    ))
}

/// The ancestors are hidden, but the environment tells whose job this is.
pub fn by_environment(search: &Search) -> Option<Origin> {
    let has = |name: &&str| search.environment.contains_key(*name);
    let scheduler = SCHEDULERS
        .iter()
        .find(|scheduler| scheduler.variables.iter().all(has))?;
    let name = scheduler.processes[0];
    Some(match search.running(name).first() {
        Some(daemon) if daemon.limit == search.limit() => started(search, scheduler.kind, daemon),
        Some(daemon) => set_for_the_job(search, daemon)?,
        None => unseen(search, scheduler.kind, name),
    })
}

pub fn unseen(search: &Search, kind: OriginKind, name: &str) -> Origin {
    let found = origin(kind, format!("{name}, going by the job's environment"))
        .note(format!(
            "this user cannot see {name}; `pintop check --pid` on it, as root, says more"
        ))
        .obstacle(MemlockObstacle::UnseenDaemon { name: name.into() });
    search.despite_limits_conf(found, &format!("{name} does not go through PAM"))
}

/// The setting that a unit would get if it started now.
fn setting(search: &Search, unit: &str) -> Option<systemd::UnitLimit> {
    systemd::of_unit(search.root, unit).or_else(|| systemd::default(search.root))
}

/// Where a daemon has its own limit from.
pub fn source(search: &Search, daemon: &Ancestor) -> String {
    let Some(unit) = systemd::unit_of(daemon) else {
        return "the shell or script that started it".into();
    };
    match setting(search, &unit) {
        Some(set) if set.limit == daemon.limit => format!("`{}` at {}", set.place.text, set.place),
        Some(set) if daemon.predates(&set.place.file) => {
            format!("{unit} as it was when it started")
        }
        Some(_) => format!("the start script of {unit}"),
        None => format!("systemd's default, since {unit} has no valid LimitMEMLOCK"),
    }
}

/// The limit is this daemon's own.
pub fn started(search: &Search, kind: OriginKind, daemon: &Ancestor) -> Origin {
    let name = &daemon.name;
    let found = origin(
        kind,
        format!("{name}, which has it from {}", source(search, daemon)),
    );
    let found = search.despite_limits_conf(found, &format!("{name} does not go through PAM"));

    let Some(unit) = systemd::unit_of(daemon) else {
        if let Some(engine) = engine::around(search) {
            return engine;
        }
        let found = found.obstacle(MemlockObstacle::DaemonWithoutUnit { name: name.clone() });
        return match systemd::of_unit(search.root, &format!("{name}.service")) {
            Some(set) if set.limit.soft.exceeds(daemon.limit.soft) => found.note(format!(
                "{} says {}, but systemd did not start {daemon}",
                set.place, set.limit.soft
            )),
            _ => found,
        };
    };
    let in_unit = |at| MemlockObstacle::Unit {
        unit: unit.clone(),
        at,
    };
    let Some(set) = setting(search, &unit) else {
        return found.obstacle(in_unit(None));
    };
    let (place, is_default) = (&set.place, set.place.text.starts_with("Default"));
    let (ours, stale) = (
        !is_default && place.file.starts_with("/etc/"),
        daemon.predates(&place.file),
    );
    let edit = in_unit(ours.then(|| place.at()));
    if set.limit == daemon.limit {
        return found.read().obstacle(edit);
    }
    if !stale {
        let found = found.note(format!(
            "{place} says {}, yet {daemon} has {}",
            set.limit, daemon.limit
        ));
        return found.obstacle(MemlockObstacle::UnitScript { unit });
    }
    let found = found.note(format!(
        "{place} says {} now, but {name} has not been restarted since",
        set.limit
    ));
    match set.limit.soft {
        Cap::Unlimited => found.obstacle(MemlockObstacle::StaleUnit { unit, is_default }),
        Cap::Limit(_) => found.obstacle(edit),
    }
}
