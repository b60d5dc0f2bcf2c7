//! A plan as text: the verdict, the limits, the ways out, and then the arithmetic.

use pintop_core::{
    Cause,
    figure::{Basis, Bound, Cap, Figure},
    finding::{Diagnosis, Finding, Note, Usage, Who},
    plan::{Alternative, Amounts, Largest, Per, Plan, Range},
    rules::Scope,
    text::printable,
    units::{Bytes, count, counted, percent},
};

use super::{
    findings::{self, BOLD, DIM},
    table::table,
};

pub fn plan(plan: &Plan) -> String {
    let blocks = [
        verdict(plan),
        diagnosis(plan),
        limits(plan),
        plan.range
            .as_ref()
            .map(|range| projection(plan, range))
            .unwrap_or_default(),
        alternatives(plan),
        arithmetic(plan),
        findings::notes(
            &plan
                .needs
                .assumptions
                .iter()
                .map(|text| Note::new("assumes", text))
                .collect::<Vec<_>>(),
        ),
    ];
    blocks
        .into_iter()
        .filter(|block| !block.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn verdict(plan: &Plan) -> String {
    let Plan { job, needs, .. } = plan;
    let has_limit = |limit: &&Usage| limit.reading.gauge.cap.is_some();
    let mut open: Vec<&str> = plan
        .limits
        .iter()
        .filter(|limit| !has_limit(limit))
        .map(|limit| name(limit.cause))
        .collect();
    for of_bytes in [Cause::Memlock, Cause::HostOom].map(name) {
        if needs.per_rank.pinned_bytes.is_none() && !open.contains(&of_bytes) {
            open.push(of_bytes);
        }
    }
    let verdict = match plan.fits {
        Some(false) => "Does not fit",
        Some(true) if open.is_empty() => "Fits",
        Some(true) => "Fits the known limits",
        None => "No limit is known",
    };
    let stack = needs
        .stack
        .map_or("plain verbs".into(), |stack| match stack.to_string() {
            title if needs.transport.starts_with(&title) => needs.transport.clone(),
            title => format!("{title} ({})", needs.transport),
        });
    let subject = format!(
        "{job}, {}, {stack} on {}",
        job.pattern,
        plan.device.as_deref().unwrap_or("an unknown device")
    );
    let basis = match (&plan.range, needs.checked) {
        (Some(range), _) => format!(
            "projected from {}",
            counted(range.runs.len() as u64, "traced run")
        ),
        (None, true) => "formulas that match real runs of this stack on this driver".into(),
        (None, false) => {
            "formulas from the library's source, not checked against a run like this".into()
        }
    };
    let mut notes = vec![Note::new("basis", basis)];
    notes.extend(
        plan.largest
            .map(|largest| Note::new("largest", largest_job(largest, job.ppn))),
    );
    let regions = plan
        .budget
        .regions
        .map(|room| format!("{} ({})", counted(room.amount, "region"), name(room.cause)));
    let bytes = plan
        .budget
        .bytes
        .map(|room| format!("{} ({})", Bytes(room.amount), name(room.cause)));
    let rooms: Vec<String> = regions.into_iter().chain(bytes).collect();
    if !rooms.is_empty() && (plan.fits == Some(true) || job.buffers.is_some()) {
        let whose = if plan.range.is_some() {
            "left to each rank"
        } else {
            "for each rank's own buffers"
        };
        notes.push(Note::new(
            "budget",
            format!("{whose}: {}", rooms.join(" and ")),
        ));
    }
    if !open.is_empty() {
        notes.push(Note::new(
            "unknown",
            format!("{}; see --limit, --param and --device", open.join(", ")),
        ));
    }
    format!(
        "{BOLD}{verdict}{BOLD:#}: {}\n{}",
        printable(&subject),
        findings::notes(&notes)
    )
}

/// As `--limit` calls it.
fn name(cause: Cause) -> &'static str {
    if cause == Cause::HostOom {
        "ram"
    } else {
        cause.id()
    }
}

fn largest_job(largest: Largest, ppn: u64) -> String {
    match (largest.nodes, largest.cause) {
        (nodes, None) => format!("no known limit is reached at {}", counted(nodes, "node")),
        (0, Some(cause)) => format!(
            "not even one node of {} fits ({})",
            counted(ppn, "rank"),
            name(cause)
        ),
        (nodes, Some(cause)) => {
            format!(
                "{} x {ppn} = {}, then {}",
                counted(nodes, "node"),
                counted(largest.ranks, "rank"),
                name(cause)
            )
        }
    }
}

/// Remedies that were recomputed are shown once, among the alternatives.
fn diagnosis(plan: &Plan) -> String {
    let findings = plan.findings.iter().cloned().map(|mut finding: Finding| {
        finding.remedies.retain(|remedy| {
            plan.alternatives
                .iter()
                .all(|other| other.remedy != *remedy)
        });
        finding
    });
    findings::diagnosis(&Diagnosis::of(findings.collect()))
}

fn limits(plan: &Plan) -> String {
    if plan.limits.is_empty() {
        return String::new();
    }
    let rows = plan.limits.iter().map(|&Usage { cause, reading }| {
        let gauge = reading.gauge;
        let cap = match gauge.cap {
            Some(Cap::Limit(most)) if most.basis == Basis::Modelled => {
                format!("about {}", reading.unit.show(most.value))
            }
            Some(Cap::Limit(most)) => reading.unit.show(most.value),
            Some(Cap::Unlimited) => "unlimited".into(),
            None => "unknown".into(),
        };
        let per = match cause.rule().scope {
            Scope::Call | Scope::Process => "rank",
            Scope::Device | Scope::Cgroup if plan.job.adapters > 1 => "adapter",
            Scope::Device | Scope::Cgroup | Scope::Node => "node",
        };
        let hedge = |used: Figure| {
            if used.bound == Bound::AtLeast {
                used.hedge()
            } else {
                ""
            }
        };
        let needs = gauge
            .used
            .map(|used| format!("{}{}", hedge(used), reading.unit.show(used.value)))
            .unwrap_or_default();
        vec![
            name(cause).into(),
            per.into(),
            needs,
            cap,
            gauge.share().map(percent).unwrap_or_default(),
        ]
    });
    table(2, &["limit", "for each", ">needs", ">of", ">used"], rows)
}

fn pinned(amounts: Amounts) -> String {
    amounts
        .pinned_bytes
        .map_or("unknown".into(), |bytes| bytes.to_string())
}

/// Rows of amounts, without the columns that are empty throughout.
fn amounts(heading: &str, rows: Vec<(String, Amounts)>) -> String {
    type Column = (&'static str, fn(&Amounts) -> u64);
    let columns: [Column; 6] = [
        (">QPs", |amounts| amounts.qp_count),
        (">CQs", |amounts| amounts.cq_count),
        (">SRQs", |amounts| amounts.srq_count),
        (">MRs", |amounts| amounts.mr_count),
        (">contexts", |amounts| amounts.context_count),
        (">MTT", |amounts| amounts.mtt_entries.unwrap_or(0)),
    ];
    let columns: Vec<_> = columns
        .into_iter()
        .filter(|(_, of)| rows.iter().any(|(_, amounts)| of(amounts) > 0))
        .collect();
    let headings: Vec<&str> = [heading]
        .into_iter()
        .chain(columns.iter().map(|column| column.0))
        .chain([">pinned"])
        .collect();
    let rows = rows.into_iter().map(|(what, amounts)| {
        let counts = columns.iter().map(|(_, of)| {
            if of(&amounts) == 0 {
                String::new()
            } else {
                count(of(&amounts))
            }
        });
        let bytes = if amounts.pinned_bytes == Some(Bytes(0)) {
            String::new()
        } else {
            pinned(amounts)
        };
        [what].into_iter().chain(counts).chain([bytes]).collect()
    });
    table(2, &headings, rows)
}

fn arithmetic(plan: &Plan) -> String {
    let terms = plan.needs.arithmetic.iter().map(|term| match term.per {
        Per::Rank => (term.what.clone(), term.amounts),
        Per::Node => (format!("{} (a node)", term.what), term.amounts),
    });
    let node = format!("= each node of {}", counted(plan.job.ppn, "rank"));
    amounts(
        "arithmetic",
        terms
            .chain([
                ("= each rank".into(), plan.needs.per_rank),
                (node, plan.needs.per_node),
            ])
            .collect(),
    )
}

fn projection(plan: &Plan, range: &Range) -> String {
    let runs = range
        .runs
        .iter()
        .map(|run| (format!("measured at {}", run.job), run.peak));
    let bounds = [
        ("low", range.per_rank_low),
        ("estimate", plan.needs.per_rank),
        ("high", range.per_rank_high),
    ];
    let bounds = bounds.map(|(which, amounts)| (format!("{which} for {}", plan.job), amounts));
    amounts("the busiest rank", runs.chain(bounds).collect())
}

fn alternatives(plan: &Plan) -> String {
    if plan.alternatives.is_empty() {
        let none = "  No setting that pintop can compute eases this.\n";
        return if plan.fits == Some(false) {
            none.into()
        } else {
            String::new()
        };
    }
    let numbered = || (1..).zip(&plan.alternatives);
    let rows = numbered().map(|(number, alternative): (u32, &Alternative)| {
        let tightest = alternative
            .tightest
            .and_then(|limit| Some((limit.cause, limit.reading.gauge.share()?)));
        vec![
            format!("{number}. {}", alternative.title),
            alternative
                .fits
                .map_or("unknown", |fits| if fits { "yes" } else { "no" })
                .into(),
            count(alternative.per_node.qp_count),
            count(alternative.per_node.mr_count),
            pinned(alternative.per_node),
            tightest
                .map(|(cause, share)| format!("{} {}", name(cause), percent(share)))
                .unwrap_or_default(),
            alternative.largest.map_or(String::new(), |largest| {
                largest.cause.map_or("any".into(), |_| count(largest.ranks))
            }),
        ]
    });
    let mut text = table(
        2,
        &[
            "alternative",
            "fits",
            ">QPs a node",
            ">MRs",
            ">pinned",
            "tightest",
            ">most ranks",
        ],
        rows,
    ) + "\n";
    for (number, Alternative { remedy, .. }) in numbered() {
        let who = if remedy.who == Who::Admin {
            "an admin: "
        } else {
            ""
        };
        let (action, cost) = (remedy.action.to_string(), findings::cost(remedy));
        let action = printable(&action);
        let gap = if action.len() + cost.len() + who.len() > 100 {
            "\n       "
        } else {
            "  "
        };
        text += &format!(
            "  {number}. {action}{gap}{DIM}# {who}{}{DIM:#}\n",
            printable(&cost)
        );
    }
    text
}
