//! Logins: sshd, and the other services that may apply pam_limits.

use pintop_core::evidence::{MemlockObstacle, Origin, OriginKind, UsePamOff};

use super::{
    ancestor::Ancestor,
    daemon,
    files::{ConfigLine, files, lines},
    limits_conf::Configured,
    search::{OriginBuilder, Search, origin},
    systemd,
};
use crate::root::Root;

const MOST_NESTED: usize = 8;

pub fn is_service(name: &str) -> bool {
    ["login", "su", "sudo", "runuser", "cron", "crond", "atd"].contains(&name)
}

/// The line of a service's session stack that loads pam_limits; `Err` if the stack cannot be read.
fn pam_limits(root: &Root, service: &str, depth: usize) -> Result<Option<ConfigLine>, ()> {
    let paths = ["/etc/pam.d/", "/usr/lib/pam.d/", "/usr/etc/pam.d/"]
        .map(|directory| directory.to_owned() + service);
    let absolute = service.starts_with('/').then(|| service.to_owned());
    for place in absolute
        .iter()
        .chain(&paths)
        .find_map(|path| lines(root, path))
        .ok_or(())?
    {
        let words: Vec<&str> = place.text.trim_start_matches('-').split(' ').collect();
        let found = match words[..] {
            ["@include", other] | ["session", "include" | "substack", other]
                if depth < MOST_NESTED =>
            {
                pam_limits(root, other, depth + 1)?
            }
            ["session", ..] if words.iter().any(|word| word.ends_with("pam_limits.so")) => {
                Some(place.clone())
            }
            _ => None,
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// What the files that this pam_limits line reads give the user.
fn configured(search: &Search, module: Option<&ConfigLine>) -> Configured {
    let only = module.and_then(|place| {
        place
            .text
            .split(' ')
            .find_map(|word| word.strip_prefix("conf="))
    });
    Configured::read(search.root, &search.ancestors[0], only)
}

fn by_a_line(search: &Search, service: &str, configured: &Configured) -> Option<Origin> {
    let place = &configured.explains(search.limit())?.place;
    let mut found = origin(
        OriginKind::PamLimits,
        format!("pam_limits, for {service}: `{}` at {place}", place.text),
    );
    if let Some(lost) = &configured.overridden {
        found = found.note(format!(
            "that line overrides {}, which says {}",
            lost.place, lost.value
        ));
    }
    let value = place.text.split(' ').nth(3).unwrap_or_default();
    if value.starts_with(|c: char| c.is_ascii_digit()) && value.parse::<u64>().is_err() {
        found = found.note(format!(
            "pam_limits counts in KiB and ignores the letters in `{value}`"
        ));
    }
    Some(found.obstacles(configured.obstacle(false)))
}

/// `None` if the service only passed the limit on.
pub fn service(search: &Search, service: &Ancestor) -> Option<Origin> {
    let module = pam_limits(search.root, &service.name, 0).ok()??;
    let configured = configured(search, Some(&module));
    match by_a_line(search, &service.name, &configured) {
        Some(found) => Some(found.read()),
        // Without a matching line, these only pass on the caller's limit.
        None if ["su", "sudo", "runuser"].contains(&service.name.as_str()) => None,
        None => Some(without_a_line(&service.name, Some(service), &configured)),
    }
}

/// pam_limits ran, or may have, and limits.conf does not give this limit.
fn without_a_line(service: &str, session: Option<&Ancestor>, configured: &Configured) -> Origin {
    let kind = if service == "sshd" {
        OriginKind::Sshd
    } else {
        OriginKind::Login
    };
    let found = match (&configured.soft, &configured.hard) {
        (Some(line), _) if session.is_some_and(|session| session.predates(&line.place.file)) => {
            origin(
                kind,
                format!(
                    "{service}, in a session that began before {} last changed",
                    line.place.file
                ),
            )
            .note(format!("{} says {} now", line.place, line.value))
            .obstacle(MemlockObstacle::StaleSession)
        }
        (Some(line), _) => origin(kind, format!("{service}, or something that ran after it"))
            .note(format!(
                "{} says {}, which this session did not get",
                line.place, line.value
            ))
            .obstacle(MemlockObstacle::LimitsNotApplied),
        (None, Some(line)) => origin(
            kind,
            format!(
                "{service}'s default, since {} sets only the hard limit",
                line.place
            ),
        ),
        (None, None) => origin(
            kind,
            format!("{service}'s default, since limits.conf has no memlock line for this user"),
        ),
    };
    found.obstacles(configured.obstacle(false))
}

enum UsePam {
    /// With the line that says so, unless it is an option of the command.
    Stated(bool, Option<ConfigLine>),
    /// This file does not say, and the default is no.
    Unset(String),
    Unreadable,
}

fn use_pam(root: &Root, listener: Option<&Ancestor>) -> UsePam {
    let words = listener.map(Ancestor::words).unwrap_or_default();
    let command = words.join(" ").to_ascii_lowercase();
    if let Some((_, value)) = command.split_once("usepam") {
        return UsePam::Stated(
            value.trim_start_matches([' ', '=']).starts_with("yes"),
            None,
        );
    }
    let named = words.iter().skip_while(|word| *word != "-f").nth(1);
    let file = named.map_or("/etc/ssh/sshd_config", String::as_str);
    stated(root, file, 0).unwrap_or_else(|| UsePam::Unset(file.to_owned()))
}

/// sshd takes the first value that it meets.
fn stated(root: &Root, file: &str, depth: usize) -> Option<UsePam> {
    let Some(places) = lines(root, file) else {
        return Some(UsePam::Unreadable);
    };
    places.iter().find_map(|place| {
        let (key, value) = place.text.split_once([' ', '='])?;
        let value = value.trim_matches([' ', '=', '"']);
        if key.eq_ignore_ascii_case("UsePAM") {
            return Some(UsePam::Stated(
                value.eq_ignore_ascii_case("yes"),
                Some(place.clone()),
            ));
        }
        let patterns = value
            .split(' ')
            .filter(|_| key.eq_ignore_ascii_case("Include") && depth < MOST_NESTED);
        patterns.into_iter().find_map(|pattern| {
            let pattern = if pattern.starts_with('/') {
                pattern.into()
            } else {
                format!("/etc/ssh/{pattern}")
            };
            let Some((directory, ending)) = pattern.split_once("/*") else {
                return root
                    .path(&pattern)
                    .exists()
                    .then(|| stated(root, &pattern, depth + 1))?;
            };
            if root.path(directory).exists() && root.path(directory).read_dir().is_err() {
                return Some(UsePam::Unreadable);
            }
            files(root, directory, ending)
                .iter()
                .find_map(|file| stated(root, file, depth + 1))
        })
    })
}

/// `chain` begins at the session's sshd; it is empty if that is no longer an ancestor.
pub fn sshd(search: &Search, chain: &[Ancestor]) -> Origin {
    let (root, session) = (search.root, chain.first());
    let is_listener = |sshd: &Ancestor| sshd.words().iter().any(|word| word.ends_with("/sshd"));
    let listener = chain
        .iter()
        .take_while(|member| member.name.starts_with("sshd"))
        .last()
        .cloned()
        .or_else(|| {
            let listeners: Vec<Ancestor> = search
                .running("sshd")
                .into_iter()
                .filter(is_listener)
                .collect();
            // With several listeners, it is unknown which one this login came through.
            <[Ancestor; 1]>::try_from(listeners).ok().map(|[only]| only)
        });
    let (setting, stack) = (
        use_pam(root, listener.as_ref()),
        pam_limits(root, "sshd", 0),
    );
    let configured = configured(search, stack.as_ref().ok().and_then(Option::as_ref));
    let unit = listener.as_ref().and_then(systemd::unit_of);
    let without_pam = |why| MemlockObstacle::SshdWithoutPam {
        why,
        unit: unit.clone(),
    };
    let kept = listener
        .as_ref()
        .filter(|listener| listener.limit == search.limit());
    let (why, mut obstacles) = match &setting {
        UsePam::Stated(false, Some(place)) => (
            format!("{place} says `UsePAM no`"),
            vec![without_pam(UsePamOff::Line(place.at()))],
        ),
        UsePam::Stated(false, None) => (
            "sshd was started with `-o UsePAM=no`".into(),
            vec![without_pam(UsePamOff::Command)],
        ),
        UsePam::Unset(file) => (
            format!("{file} has no `UsePAM yes`"),
            vec![without_pam(UsePamOff::UnsetIn(file.clone()))],
        ),
        _ if stack == Ok(None) => (
            "/etc/pam.d/sshd does not load pam_limits".into(),
            Vec::new(),
        ),
        _ => {
            let certain =
                matches!(setting, UsePam::Stated(..)) && stack.is_ok() && session.is_some();
            if let Some(found) = by_a_line(search, "sshd", &configured) {
                return if certain { found.read() } else { found };
            }
            let newer = configured
                .soft
                .as_ref()
                .zip(session)
                .is_some_and(|(line, it)| it.predates(&line.place.file));
            match (
                &setting,
                kept.filter(|_| configured.soft.is_some() && !newer),
            ) {
                (UsePam::Stated(_, Some(place)), Some(sshd)) if sshd.predates(&place.file) => (
                    format!("sshd has not been restarted since {} changed", place.file),
                    vec![MemlockObstacle::StaleSshd {
                        at: place.at(),
                        unit: unit.clone(),
                    }],
                ),
                (UsePam::Unreadable, Some(_)) => (
                    "it seems not to use PAM (only root may read its configuration)".into(),
                    vec![without_pam(UsePamOff::Unreadable)],
                ),
                _ => return without_a_line("sshd", session, &configured),
            }
        }
    };
    if stack == Ok(None) {
        obstacles.push(MemlockObstacle::SshdWithoutPamLimits);
    }
    obstacles.extend(configured.obstacle(false));
    let mut found = search.despite_limits_conf(
        origin(
            OriginKind::Sshd,
            format!("sshd, which passes on its own limit: {why}"),
        ),
        "it takes PAM",
    );
    if let Some(sshd) = kept {
        found = found.note(format!(
            "sshd's own comes from {}",
            daemon::source(search, sshd)
        ));
    }
    found.obstacles(obstacles)
}
