//! What `run --fit` does before a command starts. It applies the remedies that a diagnosis would
//! print for each limit, so far as they are settings that pintop can work out.

use crate::{
    cause::Cause,
    evidence::{Environment, Evidence, Fabric, IpcLock, retain_usable},
    figure::Cap,
    remedy::Remedy,
    rules::Scope,
    stacks::{self, Stack},
    units::{Bytes, counted},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// The soft limit to raise memlock to.
    pub memlock: Option<Cap<Bytes>>,
    pub settings: Environment,
    /// What was set and what that may cost, and what was not and why.
    pub lines: Vec<String>,
}

/// The limits that settings can keep a job within. Memlock comes first, because the smaller pools
/// that it may call for change what the others count.
const CAUSES: [Cause; 5] = [
    Cause::Memlock,
    Cause::RdmaCgroup,
    Cause::MaxMr,
    Cause::MaxMapCount,
    Cause::Mtt,
];

/// `devices` has the evidence for each device, with the stack that is installed. It is never empty.
pub fn fit(mut devices: Vec<Evidence>) -> Fit {
    let fabric = Fabric {
        devices: devices.iter().filter_map(|it| it.device.clone()).collect(),
        ..Fabric::default()
    };
    retain_usable(&mut devices);
    for evidence in &mut devices {
        evidence.fabric = Some(fabric.clone());
    }
    let mut fit = Fit::default();
    raise_memlock(&mut devices, &mut fit);
    let stack = devices[0].process.stacks.first();
    // Each version of such a library has other variables.
    let needs_a_version = |stack: &Stack| !stack.id.library().usual_versions.is_empty();
    if devices[0].device.is_none() {
        fit.lines
            .push("set no cache bound: this node has no RDMA device".into());
    } else if stack.is_none_or(|stack| stack.version.is_none() && needs_a_version(stack)) {
        fit.lines
            .push("set no cache bound: cannot tell which UCX this command uses, if any".into());
    } else {
        apply_remedies(devices, &mut fit);
    }
    fit
}

fn raise_memlock(devices: &mut [Evidence], fit: &mut Fit) {
    let process = &devices[0].process;
    let Some(limit) = process
        .memlock
        .filter(|_| process.ipc_lock != Some(IpcLock::Held))
    else {
        return;
    };
    if let Some(hard) = limit.hard.filter(|hard| hard.exceeds(limit.soft)) {
        fit.memlock = Some(hard);
        fit.lines.push(format!(
            "raised the soft memlock limit from {} to {hard}",
            limit.soft
        ));
        for limit in devices.iter_mut().flat_map(|it| &mut it.process.memlock) {
            limit.soft = hard;
        }
    }
}

/// Each remedy is worked out with the earlier ones in force, so a later one only ever tightens.
fn apply_remedies(mut devices: Vec<Evidence>, fit: &mut Fit) {
    let users_own = devices[0].process.settings.clone();
    let mut applied: Vec<Applied> = Vec::new();
    for cause in CAUSES {
        for evidence in &mut devices {
            evidence.process.settings.extend(fit.settings.clone());
            let Some(allowance) = (cause.rule().allowance)(evidence) else {
                continue;
            };
            let Some(remedy) = stacks::settings_within(evidence, allowance) else {
                if stacks::is_too_small(evidence, allowance) {
                    note(
                        fit,
                        format!(
                            "no setting is enough for {cause}: the limit is too low for the library's own needs; see `pintop check`"
                        ),
                    );
                }
                continue;
            };
            for (name, value) in remedy.action.variables() {
                if users_own.contains_key(name) {
                    note(
                        fit,
                        format!("left your {name} alone; {cause} calls for {value}"),
                    );
                } else {
                    fit.settings.insert(name.clone(), value.clone());
                }
            }
            applied.push(Applied { cause, remedy });
        }
    }
    for applied in applied {
        let line = applied.line(&fit.settings, devices[0].local_ranks());
        line.into_iter().for_each(|line| note(fit, line));
    }
}

/// Several devices may give the same line.
fn note(fit: &mut Fit, line: String) {
    if !fit.lines.contains(&line) {
        fit.lines.push(line);
    }
}

struct Applied {
    cause: Cause,
    remedy: Remedy,
}

impl Applied {
    /// `None` if later remedies replaced all that it set.
    fn line(&self, settings: &Environment, ranks: u64) -> Option<String> {
        let variables = self.remedy.action.variables().iter();
        let in_force = variables.filter(|(name, value)| settings.get(name) == Some(value));
        let assignments: Vec<String> = in_force
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let among = match self.cause.rule().scope {
            Scope::Process => String::new(),
            _ => format!(", shared by {}", counted(ranks, "rank")),
        };
        let Self { cause, remedy } = self;
        (!assignments.is_empty()).then(|| {
            format!(
                "set {} to stay within {cause}{among} ({})",
                assignments.join(" "),
                remedy.cost
            )
        })
    }
}

#[cfg(test)]
mod tests;
