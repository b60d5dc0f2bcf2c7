//! The memory translation table of mlx4 and mthca.

use super::table;
use crate::{
    drivers::Mtt,
    evidence::{CallKind, Errno, Evidence, Object, Source},
    figure::{Bound, Cap, Figure, Gauge},
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step, Takes},
    rules::{Case, Held, Prior, Rule, Scope, Support, Verdict, trace_it},
    stacks::{self, Allowance, StackId},
    units::{Bytes, count, percent},
};

const MANUAL: &str = "\
mlx4 and mthca keep one translation entry for each registered page, in a table that the node shares: \
2^log_num_mtt segments of 2^log_mtts_per_seg entries. A region or queue takes a power of two of entries and at \
least one segment, so up to half of the table is lost to rounding. Old drivers default to 32 GiB or less; newer \
ones size it to twice the RAM. No interface reports its use, so pintop models it from the regions that it sees.

The table should cover twice the node's RAM.";

pub static RULE: Rule = Rule {
    prior: Prior::Rare,
    resource: "address translation entries (MTT)",
    scope: Scope::Device,
    held: Held::PinnedBytes,
    manual: MANUAL,
    subject: Part::device,
    usage: |evidence| gauge(evidence).reading(),
    test,
    remedies,
    decide: |evidence| match mtt(evidence) {
        Some(_) => trace_it(evidence),
        None => Step::run("grep . /sys/module/mlx4_core/parameters/log_*mtt*", ""),
    },
    allowance,
    ..Rule::LIMIT
};

fn mtt(evidence: &Evidence) -> Option<Mtt> {
    (evidence.driver()?.mtt?)(evidence.device.as_ref()?, &evidence.node)
}

fn gauge(evidence: &Evidence) -> Gauge {
    let Some(mtt) = mtt(evidence) else {
        return Gauge::default();
    };
    let used = evidence
        .device
        .as_ref()
        .and_then(|device| device.mtt_entries);
    Gauge {
        used,
        cap: Some(Cap::Limit(Figure::modelled(mtt.entries))),
    }
}

fn test(evidence: &Evidence) -> Verdict {
    if evidence.driver().is_some_and(|driver| driver.mtt.is_none()) {
        return Verdict::Unknown;
    }
    let made = [
        CallKind::Region,
        CallKind::QueuePair,
        CallKind::CompletionQueue,
        CallKind::SharedQueue,
    ];
    let Some(failure) = evidence.failed(&made, &[Errno::ENOMEM]) else {
        return against_ram(evidence);
    };
    let Some(mtt) = mtt(evidence) else {
        // These stacks are mostly found on the cards of their time.
        let of_that_time = evidence
            .process
            .stacks
            .iter()
            .any(|stack| matches!(stack.id, StackId::Openib | StackId::Mvapich2));
        // A queue takes few entries.
        let fills_it = of_that_time && failure.makes == CallKind::Region;
        let case = Case::possible(if evidence.driver().is_some() || fills_it {
            Support::Neutral
        } else {
            Support::Against
        });
        return case
            .note(
                "applies",
                "to mlx4 and mthca only; its size is unknown here",
            )
            .fails();
    };
    let (page, gauge, request) = (evidence.page(), gauge(evidence), &failure.request);
    let covers = page.times(mtt.entries);
    let cost = request
        .length
        .map(|length| mtt.cost(length.pages(request.address.unwrap_or_default(), page)));
    let size = format!(
        "{} entries, which cover {covers} at best",
        count(mtt.entries)
    );
    if let Some(used) = gauge.used {
        let share = used.value.saturating_add(cost.unwrap_or(0)) as f64 / mtt.entries as f64;
        let case = match share {
            0.9.. => Case::likely(Support::For),
            ..0.25 if used.bound != Bound::AtLeast => {
                return Verdict::ruled_out(format!("{} used, modelled", percent(share)));
            }
            ..0.25 => Case::possible(Support::Against),
            _ => Case::possible(Support::For),
        };
        // The driver maps pages that happen to be contiguous with one entry, so the model can be high.
        let in_use = match used.value > mtt.entries {
            true => format!("all of {size}"),
            false => format!("{used} of {size}"),
        };
        let in_use = format!("{in_use}; modelled from the regions");
        return case.note("in use", in_use).fails();
    }
    if let (Some(cost), Some(length), Some(max)) = (
        cost,
        request.length,
        table::gauge(evidence, Object::Mr).limit(),
    ) {
        let regions = mtt.entries / cost;
        if regions > max.value.saturating_mul(4) && covers >= Bytes::gib(512) {
            let (regions, bytes) = (count(regions), length.times(regions));
            return Verdict::ruled_out(format!(
                "it holds {regions} such regions, or {bytes}; the MR table fills first"
            ));
        }
    }
    if request.length > Some(covers)
        || evidence
            .node
            .ram()
            .is_some_and(|ram| covers.times(2) <= ram)
    {
        return Case::likely(Support::Neutral).note("size", size).fails();
    }
    let small = covers < evidence.node.ram().unwrap_or(Bytes::gib(64));
    Case::possible(if small {
        Support::For
    } else {
        Support::Against
    })
    .note("size", size)
    .fails()
}

/// Open MPI's rule: a table that covers less than three quarters of RAM deserves a warning.
fn against_ram(evidence: &Evidence) -> Verdict {
    let (Some(mtt), Some(ram)) = (mtt(evidence), evidence.node.ram()) else {
        return Verdict::Unknown;
    };
    let covers = evidence.page().times(mtt.entries);
    if !matches!(evidence.source, Source::Check | Source::Log) || covers.times(4) >= ram.times(3) {
        return Verdict::Unknown;
    }
    let claim = Claim::new("{subject} can register at most {} of the node's {}")
        .with(covers)
        .with(ram);
    Verdict::Warns(Case::likely(Support::Neutral).claim(claim).note(
        "size",
        format!(
            "{} entries, from the driver's parameters",
            count(mtt.entries)
        ),
    ))
}

/// The bytes that one rank may keep registered, if rounding wastes half of the table.
fn allowance(evidence: &Evidence) -> Option<Allowance> {
    Some(Allowance::Registered(
        evidence
            .page()
            .times(mtt(evidence)?.entries / 2 / evidence.local_ranks()),
    ))
}

fn remedies(evidence: &Evidence) -> Vec<Remedy> {
    let mut remedies = stacks::stay_within(evidence, allowance(evidence));
    let now = mtt(evidence).map_or(0, |mtt| mtt.entries);
    let for_ram = evidence
        .node
        .ram()
        .map_or(1 << 27, |ram| ram.0 / evidence.page().0.max(1) * 2);
    let driver = evidence.driver().or(crate::drivers::find("mlx4"));
    let device = evidence.device.clone().unwrap_or_default();
    let options =
        driver.and_then(|driver| (driver.enlarge_mtt)(for_ram.max(now.saturating_mul(2)), &device));
    remedies.extend(options.map(|options| {
        Remedy::admin(
            Action::ModuleOptions(options),
            "in /etc/modprobe.d/; 8 bytes of RAM an entry",
        )
        .takes(Takes::DriverReload)
    }));
    remedies
}
