//! A `ulimit` in a script, a start-up file or a command line.

use pintop_core::{
    evidence::{MemlockObstacle, Origin, OriginKind, ReadFrom, Rlimit, SetIn},
    figure::Cap,
    units::Bytes,
};

use super::{
    ancestor::Ancestor,
    files::{ConfigLine, files, lines},
    search::{OriginBuilder, Search, origin},
};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh"];
const OWN_FILES: [&str; 7] = [
    ".bashrc",
    ".bash_profile",
    ".profile",
    ".zshenv",
    ".zshrc",
    ".cshrc",
    ".tcshrc",
];
const SITE_FILES: [&str; 4] = [
    "/etc/bash.bashrc",
    "/etc/bashrc",
    "/etc/profile",
    "/etc/csh.cshrc",
];
/// A larger file among a shell's arguments is the job's input, not a script.
const LARGEST_SCRIPT: u64 = 1 << 20;

/// The limit that a line of shell sets.
fn sets(place: &ConfigLine) -> Option<Cap<Bytes>> {
    let words: Vec<&str> = place.text.split([' ', ';']).collect();
    let from = words
        .iter()
        .position(|word| ["ulimit", "limit"].contains(word))?;
    let is_ours =
        |word: &str| word == "memorylocked" || word.starts_with('-') && word.ends_with('l');
    match words[from..].windows(2).find(|pair| is_ours(pair[0]))?[1] {
        "unlimited" => Some(Cap::Unlimited),
        kib => Some(Cap::measured(Some(Bytes::kib(kib.parse().ok()?)))),
    }
}

/// The script that a shell runs.
fn script(shell: &Ancestor) -> Option<String> {
    let arguments = shell.process.arguments().ok()?;
    let program = arguments
        .first()?
        .rsplit('/')
        .next()?
        .trim_start_matches('-');
    let file = arguments[1..]
        .iter()
        .find(|word| !word.starts_with('-'))
        .filter(|_| SHELLS.contains(&program))?;
    let root = shell.process.root;
    let file = if file.starts_with('/') {
        file.clone()
    } else {
        format!("{}/{file}", root.link(&shell.process.file("cwd"))?)
    };
    root.path(&file)
        .metadata()
        .is_ok_and(|about| about.is_file() && about.len() <= LARGEST_SCRIPT)
        .then_some(file)
}

/// A line that sets this very limit, in a file that one of `sharers` ran or may have run.
pub fn line(search: &Search, sharers: &[Ancestor], parent: &Ancestor) -> Option<Origin> {
    let (root, eldest) = (search.root, sharers.last()?);
    let ran = script(eldest);
    let home = search.environment.get("HOME");
    let own = OWN_FILES
        .iter()
        .filter_map(|name| Some(format!("{}/{name}", home?)));
    let site = SITE_FILES
        .map(str::to_owned)
        .into_iter()
        .chain(files(root, "/etc/profile.d", "sh"));
    // Slurm starts a task without a shell, and sshd's shell replaces itself with the command.
    let had_a_shell =
        SHELLS.contains(&eldest.name.as_str()) || ran.is_some() || parent.name.starts_with("sshd");
    let mut candidates = ran
        .clone()
        .into_iter()
        .chain(own.chain(site).filter(|_| had_a_shell));
    let matches = |place: &ConfigLine| sets(place) == Some(search.limit().soft);
    let place = candidates.find_map(|file| lines(root, &file)?.into_iter().rfind(matches))?;
    // The rest of the line may be a command with its secrets, and this goes into records and
    // snapshots.
    let command = place
        .text
        .split([';', '&', '|', '#'])
        .find(|part| part.contains("ulimit"))?
        .trim();
    let has_other_commands = place.text.contains([';', '&', '|']);
    let found = origin(OriginKind::Shell, format!("`{command}` at {place}"));
    let found = if ran.as_ref() == Some(&place.file) {
        found.read()
    } else {
        found
    };

    let (now, before) = (search.limit(), parent.limit);
    if before.soft.exceeds(now.soft) {
        let before = Rlimit {
            soft: before.soft,
            hard: Some(before.hard),
            read_from: ReadFrom::Shell,
        };
        let lowering = MemlockObstacle::LoweringLine {
            at: place.at(),
            has_other_commands,
            before,
        };
        return Some(search.despite_limits_conf(found.obstacle(lowering), "that line runs later"));
    }
    // The line raises the limit, so deleting it would make things worse.
    if !before.hard.exceeds(now.soft) {
        return Some(found.note("that line already raises it to the hard limit"));
    }
    let low = MemlockObstacle::LowLine {
        at: place.at(),
        has_other_commands,
        hard: before.hard.finite(),
    };
    Some(search.despite_limits_conf(found.obstacle(low), "that line runs later"))
}

/// The limit changed between `parent` and `child`, and no file shows how.
pub fn guess(search: &Search, child: &Ancestor, parent: &Ancestor) -> Origin {
    let found = origin(
        OriginKind::Shell,
        format!(
            "a `ulimit -l`, or a wrapper such as prlimit, in a command that `{}` started",
            parent.name
        ),
    )
    .note(format!(
        "{parent} has {}, and its descendant {child} has {}",
        parent.limit, child.limit
    ))
    .obstacles(unseen_change(search, parent, SetIn::Shell));
    search.despite_limits_conf(found, "it is changed later")
}

/// How the limit was changed below `parent`, where no file shows it. `None` if the change raised it
/// as far as it can go.
pub fn unseen_change(search: &Search, parent: &Ancestor, set_in: SetIn) -> Option<MemlockObstacle> {
    let (now, before) = (search.limit(), parent.limit);
    if now.hard.exceeds(now.soft) && !before.hard.exceeds(now.hard) {
        return Some(MemlockObstacle::SoftLimit {
            hard: now.hard.finite(),
            set_in,
        });
    }
    let by_another_user = parent.uid != search.ancestors[0].uid;
    match before.soft.exceeds(now.soft) {
        true => Some(MemlockObstacle::LoweredHardLimit {
            set_in,
            by_another_user,
        }),
        false => before
            .hard
            .exceeds(now.soft)
            .then(|| MemlockObstacle::LowHardLimit {
                hard: before.hard.finite(),
                set_in,
                by_another_user,
            }),
    }
}

/// Every ancestor that can be seen has the same limit.
pub fn unexplained(search: &Search, eldest: &Ancestor) -> Origin {
    let (limit, configured) = (search.limit(), search.configured);
    let mut found = match configured.explains(limit) {
        Some(line) => origin(
            OriginKind::PamLimits,
            format!("pam_limits: `{}` at {}", line.place.text, line.place),
        ),
        None => {
            let found = origin(
                OriginKind::Unknown,
                format!(
                    "whatever started {}, the oldest ancestor that has it",
                    eldest.name
                ),
            );
            search.despite_limits_conf(found, "no login that read it is among the ancestors")
        }
    };
    if limit.hard.exceeds(limit.soft) {
        found = found.obstacle(MemlockObstacle::SoftLimit {
            hard: limit.hard.finite(),
            set_in: SetIn::Unknown,
        });
    }
    if limit.hard == Cap::Unlimited {
        return found;
    }
    let oldest = || MemlockObstacle::OldestAncestor {
        name: eldest.name.clone(),
    };
    found.obstacle(configured.obstacle(false).unwrap_or_else(oldest))
}
