//! The remedy for each thing that was found to hold the limit down.

use crate::{
    evidence::{MemlockObstacle, Origin, SetIn, StoredRemedy, UsePamOff},
    platform::Container,
    remedy::{Action, FileLine, Inherited, Remedy, Takes},
    units::Bytes,
};

const LIFTED: &str = "LimitMEMLOCK=infinity";

/// The changes to the node's own files and daemons that would lift the limit.
pub fn remedies_for(origin: &Origin) -> Vec<Remedy> {
    match origin.obstacles.is_empty() {
        true => origin.remedies.iter().map(restored).collect(),
        false => origin.obstacles.iter().filter_map(remedy).collect(),
    }
}

/// The same in words, for the scripts that read them from a snapshot.
pub fn stored_remedies(origin: &Origin) -> Vec<StoredRemedy> {
    let stored = |it: Remedy| StoredRemedy {
        who: it.who,
        action: it.action.to_string(),
        cost: it.cost,
        takes: it.takes,
    };
    remedies_for(origin).into_iter().map(stored).collect()
}

/// Files of releases up to 0.2.0 have only the words.
fn restored(stored: &StoredRemedy) -> Remedy {
    let action = match stored.action.strip_prefix("ulimit -l ").map(str::parse) {
        Some(Ok(kib)) => ulimit(Some(Bytes::kib(kib))),
        _ => Action::task("as-recorded", "{text}").with("text", &stored.action),
    };
    Remedy {
        who: stored.who,
        action,
        cost: stored.cost.clone(),
        takes: stored.takes,
    }
}

pub fn ulimit(to: Option<Bytes>) -> Action {
    Action::ulimit(Inherited::Memlock, to.map(|bytes| bytes.0))
}

fn add_line(text: &str, file: Option<&str>) -> Action {
    Action::PutLine {
        text: text.into(),
        file: file.map(str::to_owned),
        replaces: Vec::new(),
    }
}

fn replace_lines(text: &str, lines: &[FileLine]) -> Action {
    let file = lines.first().map(|it| it.file.clone());
    Action::PutLine {
        text: text.into(),
        file,
        replaces: lines.to_vec(),
    }
}

fn replace_line(text: &str, line: &FileLine) -> Action {
    replace_lines(text, std::slice::from_ref(line))
}

fn with_restart(action: Action, cost: impl Into<String>) -> Remedy {
    Remedy::admin(action, cost).takes(Takes::DaemonRestart)
}

fn restart_unit(unit: &str) -> String {
    format!("systemctl daemon-reload && systemctl restart {unit}")
}

fn restart_sshd(unit: Option<&str>) -> String {
    unit.map_or("restart sshd".into(), |it| {
        format!("systemctl restart {it}")
    })
}

fn by(is_for_an_admin: bool, action: Action, cost: String) -> Remedy {
    match is_for_an_admin {
        true => Remedy::admin(action, cost),
        false => Remedy::user(action, cost),
    }
}

fn remedy(obstacle: &MemlockObstacle) -> Option<Remedy> {
    Some(match obstacle {
        MemlockObstacle::Container {
            engine: Container::Kubernetes,
        } => Remedy::user(
            add_line("securityContext: {capabilities: {add: [IPC_LOCK]}}", None),
            "in a pod that runs as root, if the cluster allows it; pods have no ulimit of their own",
        ),
        MemlockObstacle::Container { engine } => {
            let program = if *engine == Container::Podman {
                "podman"
            } else {
                "docker"
            };
            Remedy::user(
                Action::run(format!("{program} run --ulimit memlock=-1:-1 ...")),
                "start the container anew",
            )
        }
        MemlockObstacle::ContainerRuntime => {
            let unit = "containerd";
            let file = format!("/etc/systemd/system/{unit}.service.d/memlock.conf");
            let cost = format!(
                "on the host, under [Service] in {file}; then {}",
                restart_unit(unit)
            );
            with_restart(add_line(LIFTED, Some(&file)), cost)
        }
        MemlockObstacle::DockerDefault { at } => with_restart(
            replace_line(
                r#""memlock": {"Name": "memlock", "Soft": -1, "Hard": -1}"#,
                at,
            ),
            format!("in place of the entry at {at}; then systemctl restart docker"),
        ),
        MemlockObstacle::GridEngine => Remedy::admin(
            add_line("execd_params H_MEMORYLOCKED=infinity", None),
            "through `qconf -mconf`, beside any others; for new jobs",
        ),
        MemlockObstacle::UnseenDaemon { name } => with_restart(
            add_line(LIFTED, None),
            format!("under [Service] in {name}'s unit (`systemctl edit`); then restart {name}"),
        ),
        MemlockObstacle::DaemonWithoutUnit { name } => with_restart(
            ulimit(None),
            format!(
                "as root, in the shell or script that starts {name}; then restart {name} from it"
            ),
        ),
        MemlockObstacle::Unit { unit, at: Some(at) } => with_restart(
            replace_line(LIFTED, at),
            format!("in place of {at}; then {}", restart_unit(unit)),
        ),
        MemlockObstacle::Unit { unit, at: None } => {
            let file = format!("/etc/systemd/system/{unit}.d/memlock.conf");
            let cost = format!("under [Service] in {file}; then {}", restart_unit(unit));
            with_restart(add_line(LIFTED, Some(&file)), cost)
        }
        MemlockObstacle::UnitScript { unit } => with_restart(
            ulimit(None),
            format!(
                "in the script that {unit} runs, in place of its own ulimit; then {}",
                restart_unit(unit)
            ),
        ),
        MemlockObstacle::StaleUnit { unit, is_default } => {
            // systemd reads its own configuration only when it is executed anew.
            let command = match is_default {
                true => format!("systemctl daemon-reexec && systemctl restart {unit}"),
                false => restart_unit(unit),
            };
            with_restart(Action::run(command), "the file is right")
        }
        MemlockObstacle::LimitsConf {
            domain,
            lines,
            file,
            is_for_slurm,
        } => {
            let text = format!("{domain} - memlock unlimited");
            let file = file
                .as_deref()
                .unwrap_or("/etc/security/limits.d/99-rdma.conf");
            let each: Vec<String> = lines.iter().map(FileLine::to_string).collect();
            let (action, place) = match lines.is_empty() {
                true => (add_line(&text, Some(file)), format!("in {file}")),
                false => (
                    replace_lines(&text, lines),
                    format!("in place of {}", each.join(" and ")),
                ),
            };
            let then = if *is_for_slurm {
                "for new jobs"
            } else {
                "then log in again"
            };
            Remedy::admin(action, format!("{place}; {then}"))
        }
        MemlockObstacle::StaleSession => Remedy::user(
            Action::task("log-in-again", "log in again"),
            "also end ssh's shared connections (ssh -O exit HOST) and tmux",
        ),
        MemlockObstacle::LimitsNotApplied => Remedy::admin(
            Action::run("journalctl -g pam_limits"),
            "shows whether pam_limits ran, and could set it",
        ),
        MemlockObstacle::SshdWithoutPam { why, unit } => {
            use_pam(why, &restart_sshd(unit.as_deref()))
        }
        MemlockObstacle::StaleSshd { at, unit } => {
            let action = match unit {
                Some(unit) => Action::run(restart_sshd(Some(unit))),
                None => Action::task("restart-sshd", "restart sshd"),
            };
            with_restart(action, format!("{at} is right"))
        }
        MemlockObstacle::SshdWithoutPamLimits => Remedy::admin(
            add_line("session required pam_limits.so", Some("/etc/pam.d/sshd")),
            "at the end of /etc/pam.d/sshd; then log in again",
        ),
        MemlockObstacle::LoweringLine {
            at,
            has_other_commands,
            before,
        } => {
            let wording = match has_other_commands {
                true => "delete that `ulimit` at {file}:{line}",
                false => "delete the line at {file}:{line}",
            };
            let action = Action::task("delete-ulimit", wording)
                .with("file", &at.file)
                .with("line", at.line);
            let before = match before.hard.filter(|hard| *hard != before.soft) {
                Some(hard) => format!("{} (hard limit {hard})", before.soft),
                None => before.soft.to_string(),
            };
            by(
                is_the_sites(at),
                action,
                format!("the limit before it is {before}"),
            )
        }
        MemlockObstacle::LowLine {
            at,
            has_other_commands,
            hard,
        } => {
            let what = if *has_other_commands {
                "that `ulimit`"
            } else {
                "the line"
            };
            by(
                is_the_sites(at),
                ulimit(*hard),
                format!("in place of {what} at {at}"),
            )
        }
        MemlockObstacle::SoftLimit { hard, set_in } => Remedy::user(ulimit(*hard), place(*set_in)),
        MemlockObstacle::LoweredHardLimit {
            set_in,
            by_another_user,
        } => by(
            *by_another_user,
            Action::task("delete-ulimit", "take out the `ulimit -l`"),
            format!("{}, {ANEW}", place(*set_in)),
        ),
        MemlockObstacle::LowHardLimit {
            hard,
            set_in,
            by_another_user,
        } => by(
            *by_another_user,
            ulimit(*hard),
            format!("in place of the `ulimit -l` {}, {ANEW}", place(*set_in)),
        ),
        MemlockObstacle::OldestAncestor { name } => {
            Remedy::admin(ulimit(None), format!("as root, before {name} starts"))
        }
        MemlockObstacle::StaleStep => Remedy::user(
            Action::task("restart-job", "start the job again"),
            "a step keeps the limit that it began with",
        ),
        MemlockObstacle::SubmittingShell => Remedy::user(
            Action::run("srun --propagate=NONE"),
            "and the same for sbatch; your other limits, such as the stack's, stay behind too",
        ),
        MemlockObstacle::SlurmPropagates {
            file,
            at,
            list,
            is_exception,
            did_so,
        } => {
            let text = without_memlock(list.as_deref().unwrap_or_default(), *is_exception);
            let (action, place) = match at {
                Some(at) => (replace_line(&text, at), format!("in place of {at}")),
                None => (
                    add_line(&text, file.as_deref()),
                    format!("in {}", file.as_deref().unwrap_or("slurm.conf")),
                ),
            };
            let why = if *did_so {
                ""
            } else {
                "or a low limit comes along from the submitting shell; "
            };
            Remedy::admin(
                action,
                format!("{why}{place}, on every node; then scontrol reconfigure"),
            )
        }
        MemlockObstacle::Unknown => return None,
    })
}

const ANEW: &str = "and start it anew: a hard limit cannot be raised";

fn is_the_sites(line: &FileLine) -> bool {
    line.file.starts_with("/etc/")
}

fn place(set_in: SetIn) -> &'static str {
    match set_in {
        SetIn::Shell => "in that shell or script",
        SetIn::JobScript => "in the job's script, or where it is submitted",
        SetIn::Unknown => "where each rank starts",
    }
}

fn use_pam(why: &UsePamOff, restart: &str) -> Remedy {
    const ON: &str = "UsePAM yes";
    let (action, place) = match why {
        UsePamOff::Line(at) => (replace_line(ON, at), format!("in place of {at}")),
        UsePamOff::Command => (
            add_line(ON, None),
            "in sshd_config, and take that option off sshd's command".into(),
        ),
        UsePamOff::UnsetIn(file) => (add_line(ON, Some(file)), format!("at the top of {file}")),
        UsePamOff::Unreadable => (
            add_line(ON, Some("/etc/ssh/sshd_config")),
            "in /etc/ssh/sshd_config, if `sshd -T | grep usepam` says no".into(),
        ),
    };
    with_restart(action, format!("{place}; then {restart}"))
}

/// The line of slurm.conf that propagates the same limits as one with this list, but for memlock.
fn without_memlock(list: &str, is_exception: bool) -> String {
    match (list, is_exception) {
        ("", _) | ("NONE", true) | ("ALL", false) => "PropagateResourceLimitsExcept=MEMLOCK".into(),
        (_, true) => format!("PropagateResourceLimitsExcept={list},MEMLOCK"),
        (_, false) => {
            let names = list.split(',');
            let rest: Vec<&str> = names
                .filter(|it| !["MEMLOCK", "ALL"].contains(&it.trim()))
                .collect();
            match rest.is_empty() {
                true => "PropagateResourceLimits=NONE".into(),
                false => format!("PropagateResourceLimits={}", rest.join(",")),
            }
        }
    }
}
