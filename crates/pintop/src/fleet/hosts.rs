//! Lists of hosts, as people and launchers write them.

use std::fs;

/// Several times the largest machine.
pub const MOST: usize = 200_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadHosts {
    #[error("`{0}` is not a list of hosts; write it like node[001-200,204],login1")]
    Malformed(String),
    #[error("it names more than {MOST} hosts")]
    TooMany,
}

/// `n[01-02],login` is n01, n02 and login.
pub fn expand(list: &str) -> Result<Vec<String>, BadHosts> {
    let malformed = || BadHosts::Malformed(list.to_owned());
    let list = list.split_whitespace().collect::<Vec<_>>().join(",");
    if count(&list).ok_or_else(malformed)? > MOST {
        return Err(BadHosts::TooMany);
    }
    let mut hosts = hostlist::expand(&list).map_err(|_| malformed())?;
    hosts.retain(|host| !host.is_empty());
    Ok(hosts)
}

/// How many hosts a list names; `None` if it is malformed. `hostlist` has no size limit, and
/// silently stops at a mistake.
fn count(list: &str) -> Option<usize> {
    let (mut total, mut in_this_pattern, mut rest) = (0usize, 1usize, list);
    while let Some(at) = rest.find([',', '[', ']']) {
        let (mark, after) = rest[at..].split_at(1);
        if mark == "," {
            (total, in_this_pattern, rest) = (total.saturating_add(in_this_pattern), 1, after);
            continue;
        }
        let (ranges, after) = after.split_once(']').filter(|_| mark == "[")?;
        let size = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let number = |text: &str| text.parse::<u32>().ok().filter(|n| *n < u32::MAX);
            Some(number(last)?.checked_sub(number(first)?)? as usize + 1)
        };
        let numbers = ranges.split(',').map(size).sum::<Option<usize>>()?;
        (in_this_pattern, rest) = (in_this_pattern.saturating_mul(numbers), after);
    }
    Some(total.saturating_add(in_this_pattern))
}

/// A name without its domain, as hosts are matched.
pub fn short(host: &str) -> String {
    let is_address = host.parse::<std::net::IpAddr>().is_ok();
    host.split('.')
        .next()
        .filter(|_| !is_address)
        .unwrap_or(host)
        .to_ascii_lowercase()
}

/// The name of the program in a launcher's command, past any assignments and wrappers that we know.
pub fn launcher_in(command: &str) -> &str {
    let mut names = command
        .split_whitespace()
        .filter(|word| !word.contains('='))
        .filter_map(|word| word.rsplit('/').next());
    let is_known = |name: &&str| {
        ["srun", "ssh", "pdsh", "clush", "prterun", "orterun"].contains(name)
            || name.starts_with("mpirun")
            || name.starts_with("mpiexec")
    };
    names
        .clone()
        .find(is_known)
        .or(names.next())
        .unwrap_or(command)
}

/// The hosts that a launcher's command names.
pub fn named_in(command: &str) -> Vec<String> {
    let words = shlex::split(command).unwrap_or_default();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let value_of = |options: &[&str]| {
        words
            .iter()
            .enumerate()
            .find_map(|(index, word)| match word.split_once('=') {
                Some((option, value)) => options.contains(&option).then_some(value),
                None => words
                    .get(index + 1)
                    .copied()
                    .filter(|_| options.contains(word)),
            })
    };
    let in_file = |file: &str| {
        let text = fs::read_to_string(file).unwrap_or_default();
        text.lines()
            .filter_map(|line| line.split('#').next()?.split_whitespace().next())
            .collect::<Vec<_>>()
            .join(",")
    };
    let list = match launcher_in(command) {
        "ssh" => words.last().map(|host| host.to_string()),
        "srun" | "pdsh" | "clush" => {
            value_of(&["-w", "--nodelist"]).map(|list| match list.strip_prefix('^') {
                None if !list.contains('/') => list.to_owned(),
                file => in_file(file.unwrap_or(list)),
            })
        }
        _ => value_of(&["-H", "-host", "--host", "-hosts", "--hosts"])
            .map(str::to_owned)
            .or_else(|| {
                value_of(&["-hostfile", "--hostfile", "-machinefile", "--machinefile"]).map(in_file)
            }),
    };
    let bare = |host: String| Some(host.rsplit('@').next()?.split(':').next()?.to_owned());
    // What the shell would expand cannot be known here.
    let is_literal = |host: &String| {
        host.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && !host.starts_with('-')
    };
    let excluded = value_of(&["-x", "--exclude"])
        .and_then(|list| expand(list).ok())
        .unwrap_or_default();
    let hosts = list
        .and_then(|list| expand(&list).ok())
        .unwrap_or_default()
        .into_iter()
        .filter_map(bare);
    hosts
        .filter(|host| is_literal(host) && !excluded.contains(host))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_expands_as_slurm_expands_it() {
        assert_eq!(
            expand("r[1-2]n[09-10]-ib,login").unwrap().join(" "),
            "r1n09-ib r1n10-ib r2n09-ib r2n10-ib login"
        );
        assert_eq!(expand("n[1-4000000000]"), Err(BadHosts::TooMany));
        for list in ["n[1", "n[3-1]", "n[a]", "n1]"] {
            assert_eq!(expand(list), Err(BadHosts::Malformed(list.into())));
        }
    }

    #[test]
    fn each_launchers_hosts_are_found_in_its_command() {
        for (command, hosts) in [
            ("srun -p x --nodelist='n[1-2]'", "n1 n2"),
            ("FOO=1 /opt/bin/mpirun -x PATH -H a:4,b:4", "a b"),
            ("pdsh -R ssh -w n[1-3] -x n2", "n1 n3"),
            ("ssh -p 22 me@login.example.org", "login.example.org"),
            ("srun -N 200", ""),
            ("pdsh -w $NODES", ""),
        ] {
            assert_eq!(named_in(command).join(" "), hosts, "{command}");
        }
    }
}
