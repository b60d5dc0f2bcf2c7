//! limits.conf, by the rules of linux-pam 1.7's `pam_limits.c`.

use pintop_core::{evidence::MemlockObstacle, figure::Cap, units::Bytes};

use super::{
    ancestor::{Ancestor, Limit},
    files::{ConfigLine, files, lines},
};
use crate::{process::user_name, root::Root};

const MAIN: &str = "/etc/security/limits.conf";
const DIRECTORY: &str = "/etc/security/limits.d";

/// How closely a line names a user. The closer line wins, whatever the order; among equals, the
/// last.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Closeness {
    Everybody,
    Group,
    User,
}

#[derive(Clone)]
pub struct Line {
    pub place: ConfigLine,
    pub value: Cap<Bytes>,
    closeness: Closeness,
}

/// The memlock lines that apply to one user.
#[derive(Default)]
pub struct Configured {
    pub soft: Option<Line>,
    pub hard: Option<Line>,
    /// A line that allows more, but that another line overrides.
    pub overridden: Option<Line>,
    is_root: bool,
    /// The one file that pam_limits was told to read.
    only: Option<String>,
}

impl Configured {
    pub fn read(root: &Root, user: &Ancestor, only: Option<&str>) -> Self {
        let paths = match only {
            Some(file) => vec![file.to_owned()],
            None => [vec![MAIN.to_owned()], files(root, DIRECTORY, ".conf")].concat(),
        };
        let none = || Self {
            is_root: user.uid == 0,
            only: only.map(str::to_owned),
            ..Self::default()
        };
        // Debian's pam_limits leaves root out of wildcards and groups.
        let by_name_only = user.uid == 0 && root.path("/etc/debian_version").exists();
        let (mut configured, mut generous) = (none(), Vec::new());
        for place in paths.iter().filter_map(|file| lines(root, file)).flatten() {
            let lower = place.text.to_ascii_lowercase();
            let applies = || {
                let closeness = closeness(place.text.split(' ').next()?, user)?;
                (closeness == Closeness::User || !by_name_only).then_some(closeness)
            };
            match lower.split(' ').collect::<Vec<_>>()[..] {
                [_, "-"] if applies().is_some() => return none(),
                [_, kind @ ("soft" | "hard" | "-"), "memlock", value, ..] => {
                    let Some((value, closeness)) = kibibytes(value).zip(applies()) else {
                        continue;
                    };
                    let line = Line {
                        place,
                        value,
                        closeness,
                    };
                    for (slot, other) in [
                        (&mut configured.soft, "hard"),
                        (&mut configured.hard, "soft"),
                    ] {
                        if kind != other
                            && slot.as_ref().is_none_or(|held| closeness >= held.closeness)
                        {
                            *slot = Some(line.clone());
                        }
                    }
                    generous.extend((kind != "hard").then_some(line));
                }
                _ => {}
            }
        }
        let soft = configured.soft.as_ref().map(|line| line.value);
        configured.overridden = generous
            .into_iter()
            .rfind(|line| soft.is_some_and(|soft| line.value.exceeds(soft)));
        configured
    }

    /// The line that gives a process this soft limit, if these lines give it exactly this limit.
    pub fn explains(&self, limit: Limit) -> Option<&Line> {
        if self
            .hard
            .as_ref()
            .is_some_and(|hard| hard.value != limit.hard)
        {
            return None;
        }
        match &self.soft {
            Some(soft) if soft.value == limit.soft => Some(soft),
            // A soft limit is cut down to the hard one.
            Some(soft) if !soft.value.exceeds(limit.soft) => None,
            _ => self.hard.as_ref().filter(|hard| hard.value == limit.soft),
        }
    }

    /// `None` if these lines lift both limits.
    pub fn obstacle(&self, is_for_slurm: bool) -> Option<MemlockObstacle> {
        let held: Vec<&Line> = self.soft.iter().chain(&self.hard).collect();
        if held.len() == 2 && held.iter().all(|line| line.value == Cap::Unlimited) {
            return None;
        }
        let closest = held
            .iter()
            .copied()
            .reduce(|a, b| if b.closeness > a.closeness { b } else { a });
        let anybody = if self.is_root { "root" } else { "*" };
        let domain = closest
            .and_then(|line| line.place.text.split(' ').next())
            .unwrap_or(anybody);
        let mut lines: Vec<_> = held.iter().map(|line| line.place.at()).collect();
        lines.dedup();
        Some(MemlockObstacle::LimitsConf {
            domain: domain.into(),
            lines,
            file: self.only.clone(),
            is_for_slurm,
        })
    }
}

/// Letters after the digits are ignored, so `4G` is 4 KiB.
fn kibibytes(value: &str) -> Option<Cap<Bytes>> {
    if ["unlimited", "infinity", "-1"].contains(&value) {
        return Some(Cap::Unlimited);
    }
    let digits = value.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(Cap::measured(Some(Bytes::kib(digits.parse().ok()?))))
}

fn closeness(domain: &str, user: &Ancestor) -> Option<Closeness> {
    let within =
        |range: (&str, &str), id: u32| match (range.0.parse::<u32>(), range.1.parse::<u32>()) {
            (Ok(least), Ok(most)) => (least..=most).contains(&id),
            (Ok(least), Err(_)) => id >= least,
            (Err(_), only) => only == Ok(id),
        };
    let Some(group) = domain.strip_prefix('@') else {
        return match domain.split_once(':') {
            _ if domain == "*" => Some(Closeness::Everybody),
            Some(range) => within(range, user.uid).then_some(Closeness::User),
            None => (domain == user_name(user.uid)).then_some(Closeness::User),
        };
    };
    let is_member = match group.split_once(':') {
        Some(range @ ("", _)) => user.groups.iter().any(|gid| within(range, *gid)),
        Some(range) => user.groups.first().is_some_and(|gid| within(range, *gid)),
        None => {
            uzers::get_group_by_name(group).is_some_and(|group| user.groups.contains(&group.gid()))
        }
    };
    is_member.then_some(Closeness::Group)
}
