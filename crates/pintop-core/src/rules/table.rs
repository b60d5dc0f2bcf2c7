//! What the device tables (MRs, QPs, CQs, SRQs) have in common.

use super::{Case, Verdict, memlock};
use crate::{
    evidence::{CallKind, Errno, Evidence, Object, Source},
    figure::{Basis, Bound, Gauge},
    finding::{Remedy, Takes},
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
            Case::possible(30).exhausted()
        } else {
            Verdict::Unknown
        };
    };
    let direct = failure.makes == object.made_by();
    let gauge = gauge(evidence, object);
    let case = match (gauge.used, gauge.limit(), gauge.share()) {
        // The job would not have come near what it may need.
        (Some(used), ..) if used.bound == Bound::AtMost && memlock::stops_any_job(evidence) => {
            Case::possible(45)
        }
        // Some drivers keep the first and last index of a table for themselves.
        (Some(used), Some(max), _) if used.value.saturating_add(2) >= max.value => {
            Case::reached(used.proves_at_least() && max.basis != Basis::Modelled)
        }
        (Some(used), _, Some(0.95..)) if used.proves_at_least() => Case::likely(80),
        (.., Some(0.4..)) if direct => Case::possible(75),
        (Some(used), _, Some(..0.1)) if used.proves_at_most() => Case::possible(15),
        _ if direct => Case::possible(if failure.with_neighbours { 65 } else { 55 }),
        _ if object == Object::Qp => Case::possible(45),
        _ => return Verdict::Unknown,
    };
    let usual = gauge
        .limit()
        .filter(|max| max.basis == Basis::Modelled)
        .map(|_| "; the driver's usual size");
    let together = "several processes of one node failed at the same instant, which suits a table that they share";
    let (label, numbers) = match gauge.used {
        Some(used) if used.basis == Basis::Modelled => (
            "may need",
            gauge.reading().map(|reading| reading.to_string()),
        ),
        Some(_) => ("in use", gauge.reading().map(|reading| reading.to_string())),
        None => ("limit", gauge.limit().map(|max| max.to_string())),
    };
    case.note_if(
        label,
        numbers.map(|numbers| format!("{numbers} on the device{}", usual.unwrap_or_default())),
    )
    .note_if("pattern", failure.with_neighbours.then(|| together.into()))
    .exhausted()
}

/// What is left for each of this job's ranks, after what others hold.
pub fn share_of_each_rank(evidence: &Evidence, object: Object) -> Option<u64> {
    let others = evidence.holders.iter().filter(|holder| !holder.same_job);
    let taken = others
        .filter_map(|holder| holder.objects[object])
        .fold(0u64, |sum, f| sum.saturating_add(f.value));
    Some(gauge(evidence, object).limit()?.value.saturating_sub(taken) / evidence.local_ranks())
}

/// The remedies that any full table has: fewer holders, or a larger table.
pub fn remedies(evidence: &Evidence, object: Object) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    let gauge = gauge(evidence, object);
    let large = |held: u64| gauge.limit().is_some_and(|max| held >= max.value / 10);
    if evidence
        .holders
        .iter()
        .any(|h| !h.same_job && h.objects[object].is_some_and(|held| large(held.value)))
    {
        remedies.push(Remedy::user(
            "ask for whole nodes (Slurm: --exclusive)",
            "other jobs share this table",
        ));
    }
    if evidence.local_ranks() > 1 || evidence.holders.is_empty() {
        remedies.push(Remedy::user(
            "run fewer ranks on each node",
            "the ranks of a node share the table; needs more nodes",
        ));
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
            (device.driver()?.enlarge)(object, wanted.saturating_mul(2), device)
        });
    remedies.extend(raise.map(|line| {
        Remedy::admin(line, "in /etc/modprobe.d/; the table takes more RAM")
            .takes(Takes::DriverReload)
    }));
    remedies
}

pub fn decide(evidence: &Evidence, object: Object) -> String {
    let short = object.short().to_lowercase();
    let device = evidence
        .device_name()
        .map(|name| format!(" -d {}", shell_word(name)))
        .unwrap_or_default();
    match gauge(evidence, object).used {
        Some(used) if used.basis == Basis::Measured => {
            "dmesg | tail -50    # as an admin: a firmware refusal is logged there".into()
        }
        Some(_) => format!("ibv_devinfo -v{device} | grep -w max_{short}"),
        None => format!(
            "ibv_devinfo -v{device} | grep -w max_{short}; rdma resource    # on the node, while the job runs"
        ),
    }
}
