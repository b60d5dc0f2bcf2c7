//! A `ulimit` in a script, a start-up file or a command line.

use pintop_core::{
    evidence::{Origin, OriginKind},
    figure::Cap,
    remedy::{Action, Inherited, RaisedIn, Remedy},
    units::Bytes,
};

use super::{
    ancestor::Ancestor,
    place::{Place, files, lines},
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
/// No script is larger; an argument that is may be a job's input.
const LARGEST_SCRIPT: u64 = 1 << 20;

/// The limit that a line of shell sets.
fn sets(place: &Place) -> Option<Cap<Bytes>> {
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
    let matches = |place: &Place| sets(place) == Some(search.limit().soft);
    let place = candidates.find_map(|file| lines(root, &file)?.into_iter().rfind(matches))?;
    // The rest of the line may be a command with its secrets, and this goes into records and
    // snapshots.
    let command = place
        .text
        .split([';', '&', '|', '#'])
        .find(|part| part.contains("ulimit"))?
        .trim();
    let what = if place.text.contains([';', '&', '|']) {
        "that `ulimit`"
    } else {
        "the line"
    };
    let found = origin(OriginKind::Shell, format!("`{command}` at {place}"));
    let found = if ran.as_ref() == Some(&place.file) {
        found.read()
    } else {
        found
    };
    let by_admin = place.file.starts_with("/etc/");
    let remedy = if by_admin {
        Remedy::admin
    } else {
        Remedy::user
    };
    let (now, before) = (search.limit(), parent.limit);
    if before.soft.exceeds(now.soft) {
        let delete = remedy(
            format!("delete {what} at {place}"),
            format!("the limit before it is {before}"),
        );
        return Some(search.despite_limits_conf(found.remedy(delete), "that line runs later"));
    }
    // The line raises the limit, so deleting it would make things worse.
    if !before.hard.exceeds(now.soft) {
        return Some(found.note("that line already raises it to the hard limit"));
    }
    let higher = remedy(
        ulimit(before.hard).to_string(),
        format!("in place of {what} at {place}"),
    );
    Some(search.despite_limits_conf(found.remedy(higher), "that line runs later"))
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
    .remedies(raise(search, parent, "in that shell or script"));
    search.despite_limits_conf(found, "it is changed later")
}

/// What the user can do about a limit that was changed below `parent`, in `place`. Only root can
/// take back a lowered hard limit, and a change that raised the limit must stay.
pub fn raise(search: &Search, parent: &Ancestor, place: &str) -> Option<Remedy> {
    let (now, before) = (search.limit(), parent.limit);
    if now.hard.exceeds(now.soft) && !before.hard.exceeds(now.hard) {
        return Some(Remedy::user(ulimit(now.hard), place));
    }
    let anew = "and start it anew: a hard limit cannot be raised";
    let remedy = match parent.uid == search.ancestors[0].uid {
        true => Remedy::user,
        false => Remedy::admin,
    };
    match before.soft.exceeds(now.soft) {
        true => Some(remedy(
            Action::from("take out the `ulimit -l`"),
            format!("{place}, {anew}"),
        )),
        false => before.hard.exceeds(now.soft).then(|| {
            remedy(
                ulimit(before.hard),
                format!("in place of the `ulimit -l` {place}, {anew}"),
            )
        }),
    }
}

fn ulimit(to: Cap<Bytes>) -> Action {
    Action::Raise(
        Inherited::Memlock,
        RaisedIn::Shell(to.finite().map(|bytes| bytes.0 / 1024)),
    )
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
        found = found.remedy(Remedy::user(ulimit(limit.hard), "where each rank starts"));
    }
    if limit.hard == Cap::Unlimited {
        return found;
    }
    let as_root = || {
        Remedy::admin(
            "ulimit -l unlimited",
            format!("as root, before {} starts", eldest.name),
        )
    };
    found.remedy(configured.remedy().unwrap_or_else(as_root))
}
