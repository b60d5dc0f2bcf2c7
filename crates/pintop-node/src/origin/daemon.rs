//! Daemons that pass their own limit on: a scheduler's, or any service.

use pintop_core::{
    evidence::{Origin, OriginKind},
    figure::Cap,
    finding::{Remedy, Takes},
};

use super::{
    ancestor::Ancestor,
    engine,
    search::{OriginBuilder, Search, origin},
    systemd,
};

pub struct Scheduler {
    kind: OriginKind,
    /// The daemon first, then the helpers that it starts jobs through.
    processes: &'static [&'static str],
    /// Variables that all of its jobs have.
    variables: &'static [&'static str],
    /// Its own setting for the jobs' limit, and where that goes.
    setting: Option<[&'static str; 2]>,
}

const SCHEDULERS: &[Scheduler] = &[
    Scheduler {
        kind: OriginKind::PbsMom,
        processes: &["pbs_mom"],
        variables: &["PBS_JOBID"],
        setting: None,
    },
    Scheduler {
        kind: OriginKind::SgeExecd,
        processes: &["sge_execd", "sge_shepherd"],
        variables: &["JOB_ID", "SGE_ROOT"],
        setting: Some([
            "execd_params H_MEMORYLOCKED=infinity",
            "through `qconf -mconf`, beside any others; for new jobs",
        ]),
    },
    Scheduler {
        kind: OriginKind::Lsf,
        processes: &["sbatchd", "res"],
        variables: &["LSB_JOBID"],
        setting: None,
    },
];

pub fn scheduler(process: &str) -> Option<&'static Scheduler> {
    SCHEDULERS
        .iter()
        .find(|scheduler| scheduler.processes.contains(&process))
}

impl Scheduler {
    fn own_remedy(&self) -> Option<Remedy> {
        self.setting.map(|[line, place]| Remedy::admin(line, place))
    }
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
    Some(
        scheduler
            .own_remedy()
            .into_iter()
            .fold(started(search, scheduler.kind, eldest), Origin::remedy),
    )
}

/// A scheduler's daemon has another limit than the job that it started.
pub fn set_for_the_job(search: &Search, daemon: &Ancestor) -> Option<Origin> {
    let scheduler = scheduler(&daemon.name)?;
    let name = scheduler.processes[0];
    let found = match scheduler.own_remedy() {
        Some(remedy) => {
            origin(scheduler.kind, format!("{name}, from its configuration")).remedy(remedy)
        }
        None => origin(
            scheduler.kind,
            format!("{name} as it started the job, or the job's script"),
        )
        .remedies(super::shell::raise(
            search,
            daemon,
            "in the job's script, or where it is submitted",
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
    let cost = format!("under [Service] in {name}'s unit (`systemctl edit`); then restart {name}");
    let found = origin(kind, format!("{name}, going by the job's environment"))
        .note(format!(
            "this user cannot see {name}; `pintop check --pid` on it, as root, says more"
        ))
        .remedy(Remedy::admin("LimitMEMLOCK=infinity", cost).takes(Takes::DaemonRestart));
    search.despite_limits_conf(found, &format!("{name} does not go through PAM"))
}

/// The setting that a unit would get if it started now.
fn setting(search: &Search, unit: &str) -> Option<systemd::Setting> {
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
    let restarting =
        |action: &str, cost: String| Remedy::admin(action, cost).takes(Takes::DaemonRestart);
    let Some(unit) = systemd::unit_of(daemon) else {
        if let Some(engine) = engine::around(search) {
            return engine;
        }
        let cost = format!(
            "as root, in the shell or script that starts {name}; then restart {name} from it"
        );
        let found = found.remedy(restarting("ulimit -l unlimited", cost));
        return match systemd::of_unit(search.root, &format!("{name}.service")) {
            Some(set) if set.limit.soft.exceeds(daemon.limit.soft) => found.note(format!(
                "{} says {}, but systemd did not start {daemon}",
                set.place, set.limit.soft
            )),
            _ => found,
        };
    };
    let restart = format!("systemctl daemon-reload && systemctl restart {unit}");
    let lift =
        |place: String| restarting("LimitMEMLOCK=infinity", format!("{place}; then {restart}"));
    let drop_in = || {
        lift(format!(
            "under [Service] in /etc/systemd/system/{unit}.d/memlock.conf"
        ))
    };
    let Some(set) = setting(search, &unit) else {
        return found.remedy(drop_in());
    };
    let (place, is_default) = (&set.place, set.place.text.starts_with("Default"));
    let (ours, stale) = (
        !is_default && place.file.starts_with("/etc/"),
        daemon.predates(&place.file),
    );
    let edit = if ours {
        lift(format!("in place of {place}"))
    } else {
        drop_in()
    };
    if set.limit == daemon.limit {
        return found.read().remedy(edit);
    }
    if !stale {
        let cost =
            format!("in the script that {unit} runs, in place of its own ulimit; then {restart}");
        let found = found.note(format!(
            "{place} says {}, yet {daemon} has {}",
            set.limit, daemon.limit
        ));
        return found.remedy(restarting("ulimit -l unlimited", cost));
    }
    let found = found.note(format!(
        "{place} says {} now, but {name} has not been restarted since",
        set.limit
    ));
    match set.limit.soft {
        // systemd reads its own configuration only when it is executed anew.
        Cap::Unlimited if is_default => found.remedy(restarting(
            &restart.replace("reload", "reexec"),
            "the file is right".into(),
        )),
        Cap::Unlimited => found.remedy(restarting(&restart, "the file is right".into())),
        Cap::Limit(_) => found.remedy(edit),
    }
}
