//! What the device tables (MRs, QPs, CQs, SRQs) have in common.

use super::memlock;
use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, Evidence, FirmwareRefusal, Object, Snapshot, Source},
    figure::{Basis, Bound, Gauge},
    finding::Fact,
    remedy::{Action, Remedy, Step, Takes},
    rules::{Case, Compared, Support, Verdict},
    stacks,
    text::shell_word,
};

pub fn gauge(evidence: &Evidence, object: Object) -> Gauge {
    evidence
        .device
        .as_ref()
        .map(|device| device.table(object))
        .unwrap_or_default()
}

/// A table is never ruled out for being under its advertised size: firmware has refused at half of
/// it.
pub fn test(evidence: &Evidence, object: Object) -> Verdict {
    let errnos = evidence.driver().map_or(
        &[Errno::ENOMEM, Errno::EAGAIN, Errno::EREMOTEIO][..],
        |driver| driver.table_full,
    );
    let Some(failure) = evidence.failed(&[object.made_by(), CallKind::Endpoint], errnos) else {
        // Older drivers and their libraries turn any refusal into EINVAL.
        let masked = evidence
            .failed(&[object.made_by()], &[Errno::EINVAL])
            .is_some();
        return if masked && evidence.source == Source::Log {
            Case::possible(Support::Against).fails()
        } else {
            Verdict::Unknown
        };
    };
    let direct = failure.makes == object.made_by();
    let gauge = gauge(evidence, object);
    let status = failure.firmware.map(|refusal| refusal.status);
    let case = match (gauge.used, gauge.limit(), gauge.share()) {
        _ if direct && status == Some(FirmwareRefusal::LIMITS_EXCEEDED) => Case::confirmed(),
        _ if direct && status == Some(FirmwareRefusal::NO_RESOURCES) => {
            Case::likely(Support::Neutral)
        }
        _ if status.is_some() => return Verdict::Unknown,
        // Memlock would have stopped the job long before it filled the table.
        (Some(used), ..) if used.bound == Bound::AtMost && memlock::stops_any_job(evidence) => {
            Case::possible(Support::Against)
        }
        // Some drivers keep the first and last index of a table for themselves.
        (Some(used), Some(max), _) if used.value.saturating_add(2) >= max.value => {
            Case::reached(used.proves_at_least() && max.basis != Basis::Modelled)
        }
        (Some(used), _, Some(0.95..)) if used.proves_at_least() => Case::likely(Support::For),
        (.., Some(0.4..)) if direct => Case::possible(Support::For),
        (Some(used), _, Some(..0.1)) if used.proves_at_most() => Case::possible(Support::Against),

        // A rank has a handful of these, and their tables hold 65,000 or more.
        _ if direct
            && evidence.source == Source::Log
            && matches!(object, Object::Cq | Object::Srq)
            && gauge.used.is_none() =>
        {
            Case::possible(Support::Against)
        }
        _ if direct => Case::possible(if failure.with_neighbours {
            Support::For
        } else {
            Support::Neutral
        }),
        _ if object == Object::Qp => Case::possible(Support::Neutral),
        _ => return Verdict::Unknown,
    };
    let is_usual = gauge
        .limit()
        .is_some_and(|max| max.basis == Basis::Modelled);
    let which = match is_usual {
        true => " on the device; the driver's usual size",
        false => " on the device",
    };
    let case = match (gauge.used, gauge.limit()) {
        (Some(used), _) if used.basis == Basis::Modelled => {
            case.note("may need", format!("{gauge}{which}"))
        }
        (Some(_), _) => case.in_use(gauge, which),
        (None, max) => case.note_if("limit", max.map(|max| format!("{max}{which}"))),
    };
    let early = "firmware has a lower limit than the device advertises, which no interface shows";
    let together = "several processes of one node failed at the same instant, which suits a table that they share";
    let is_beyond =
        gauge.used.is_some_and(|used| used.basis == Basis::Measured) && gauge.share() > Some(1.0);
    let beyond =
        is_beyond.then(|| Fact::Means("the driver handed out more than it advertises".into()));
    let is_early = status.is_some() && gauge.share().is_some_and(|share| share < 0.95);
    case.facts(beyond)
        .facts(is_early.then(|| Fact::Means(early.into())))
        .note_if("pattern", failure.with_neighbours.then(|| together.into()))
        .fails()
}

/// How many the table holds. Where firmware has quotas, that is how many it held when it refused.
fn capacity(evidence: &Evidence, object: Object) -> Option<u64> {
    let gauge = gauge(evidence, object);
    let has_quotas = (evidence.driver()).is_some_and(|driver| driver.firmware_has_quotas);
    let was_refused = (evidence.failure.as_ref()).is_some_and(|it| it.makes == object.made_by());
    let held =
        (gauge.used).filter(|used| has_quotas && was_refused && used.basis == Basis::Measured);
    let figures = held.into_iter().chain(gauge.limit());
    figures.map(|figure| figure.value).min()
}

/// The library's remedies, without those under which its model still needs more than the table has.
/// Of several degrees of one remedy, the mildest stays.
pub fn library_remedies(cause: Cause, evidence: &Evidence, object: Object) -> Vec<Remedy> {
    let mut remedies = stacks::remedies(cause, evidence);
    if let Some(capacity) = capacity(evidence, object) {
        let capacity = capacity.saturating_sub(held_by_others(evidence, object).unwrap_or(0));
        remedies.retain(|remedy| {
            stacks::least_with(remedy, object, evidence).is_none_or(|least| least <= capacity)
        });
    }
    remedies.dedup_by(|next, kept| next.cost == kept.cost);
    remedies
}

/// What the kernel and other jobs hold; `None` unless the holders include all of the job's ranks.
fn held_by_others(evidence: &Evidence, object: Object) -> Option<u64> {
    let own = evidence.holders.iter().filter(|holder| holder.same_job);
    let own: Vec<u64> = own
        .filter_map(|it| Some(it.objects[object]?.value))
        .collect();
    let used = gauge(evidence, object)
        .used
        .filter(|it| it.proves_at_least())?;
    (own.len() as u64 >= evidence.local_ranks())
        .then(|| used.value.saturating_sub(own.iter().sum()))
}

/// What is left for each of this job's ranks, after what others hold.
pub fn share_of_each_rank(evidence: &Evidence, object: Object) -> Option<u64> {
    let others = evidence.holders.iter().filter(|holder| !holder.same_job);
    let taken = others
        .filter_map(|holder| holder.objects[object])
        .fold(0u64, |sum, f| sum.saturating_add(f.value));
    Some(capacity(evidence, object)?.saturating_sub(taken) / evidence.local_ranks())
}

/// The remedies that any full table has: fewer holders, or a larger table.
pub fn remedies(evidence: &Evidence, object: Object) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    let gauge = gauge(evidence, object);
    let large = |held: u64| gauge.limit().is_some_and(|max| held >= max.value / 10);
    // The kernel, which has no pid, keeps its objects on a whole node too.
    let mut other_jobs = (evidence.holders.iter()).filter(|h| !h.same_job && h.pid.is_some());
    if other_jobs.any(|h| h.objects[object].is_some_and(|held| large(held.value))) {
        remedies.push(Remedy::user(
            Action::WholeNodes {
                scheduler: evidence.process.platform.scheduler,
            },
            "other jobs share this table",
        ));
    }
    if evidence.local_ranks() > 1 || evidence.holders.is_empty() {
        remedies.push(Remedy::user(
            Action::FewerRanksPerNode { ranks: None },
            "the ranks of a node share the table; needs more nodes",
        ));
    }
    if evidence.process.stacks.is_empty() && object != Object::Mr {
        let fewer = Action::task(
            "make-fewer-objects",
            "make fewer {object}s, and destroy those that are done with",
        )
        .with("object", object.noun());
        remedies.push(Remedy::user(fewer, "a change to the program").takes(Takes::Rebuild));
    }
    let wanted = [gauge.used, gauge.limit()]
        .into_iter()
        .flatten()
        .map(|figure| figure.value)
        .max();
    let raise = evidence
        .device
        .as_ref()
        .zip(wanted)
        .and_then(|(device, wanted)| {
            let (driver, wanted) = (device.driver()?, wanted.saturating_mul(2));
            let mut options = (driver.enlarge)(object, wanted, device)?;
            let regions =
                (driver.enlarge)(Object::Mr, wanted.saturating_add(driver.usual.mr), device)
                    .filter(|_| driver.queues_take_regions && object != Object::Mr);
            options
                .parameters
                .extend(regions.into_iter().flat_map(|it| it.parameters));
            Some(Action::ModuleOptions(options))
        });
    remedies.extend(raise.map(|action| {
        Remedy::admin(action, "in /etc/modprobe.d/; the table takes more RAM")
            .takes(Takes::DriverReload)
    }));
    remedies
}

pub fn decide(evidence: &Evidence, object: Object) -> Step {
    let short = object.short().to_lowercase();
    let device = evidence
        .device_name()
        .map(|name| format!(" -d {}", shell_word(name)))
        .unwrap_or_default();
    let size = format!("ibv_devinfo -v{device} | grep -w max_{short}");
    match gauge(evidence, object).used {
        // The kernel logs a refusal only for a context without DEVX; debugfs has every one.
        Some(used)
            if used.basis == Basis::Measured
                && evidence
                    .driver()
                    .is_some_and(|driver| driver.firmware_has_quotas) =>
        {
            Step::run(
                "grep . /sys/kernel/debug/mlx5/*/commands/*/last_failed_*",
                "as an admin: what firmware last refused",
            )
        }
        Some(used) if used.basis == Basis::Measured => Step::run(
            "dmesg | tail -50",
            "as an admin: a firmware refusal is logged there",
        ),
        Some(_) => Step::run(size, ""),
        None => Step::run(size + "; rdma resource", "on the node, while the job runs"),
    }
}

pub fn compared<'a>(name: &'a str, object: Object, snapshot: &'a Snapshot) -> Vec<Compared<'a>> {
    Compared::of_adapters(name, snapshot, |it| it.device.max[object])
}
