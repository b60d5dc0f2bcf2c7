//! A plan as text: the verdict, the limits, the ways out, and then the arithmetic.

use pintop_core::{
    Cause,
    figure::{Basis, Bound, Cap, Figure},
    finding::{Diagnosis, Note, Remedy, Usage, Who},
    model::{Amounts, Per},
    plan::{Alternative, Largest, Plan, Range},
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
        .map(|limit| name(limit.cause, plan))
        .collect();
    for of_bytes in [Cause::Memlock, Cause::HostOom].map(|cause| name(cause, plan)) {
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
        (None, true) => {
            "formulas that match runs of this stack on this driver, in pintop's lab".into()
        }
        (None, false) => {
            "formulas read from the library's source, not checked against a run like this".into()
        }
    };
    let mut notes = vec![Note::new("basis", basis)];
    notes.extend(
        plan.largest
            .map(|largest| Note::new("largest", largest_job(largest, plan))),
    );
    let regions = plan.budget.regions.map(|room| {
        format!(
            "{} ({})",
            counted(room.amount, "region"),
            name(room.cause, plan)
        )
    });
    let bytes = plan
        .budget
        .bytes
        .map(|room| format!("{} ({})", Bytes(room.amount), name(room.cause, plan)));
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
fn name(cause: Cause, plan: &Plan) -> &'static str {
    match cause {
        Cause::HostOom => "ram",
        Cause::HwContexts if plan.needs.per_node.doorbell_pages > 0 => "doorbell-pages",
        _ => cause.id(),
    }
}

fn largest_job(largest: Largest, plan: &Plan) -> String {
    let ppn = plan.job.ppn;
    match (largest.nodes, largest.cause) {
        (nodes, None) => format!("no known limit is reached at {}", counted(nodes, "node")),
        (0, Some(cause)) => format!(
            "not even one node of {} fits ({})",
            counted(ppn, "rank"),
            name(cause, plan)
        ),
        (nodes, Some(cause)) => {
            format!(
                "{} x {ppn} = {}, then {}",
                counted(nodes, "node"),
                counted(largest.ranks, "rank"),
                name(cause, plan)
            )
        }
    }
}

/// Remedies that were recomputed are shown once, among the alternatives.
fn diagnosis(plan: &Plan) -> String {
    let is_only_here = |remedy: &Remedy| plan.alternatives.iter().all(|it| it.remedy != *remedy);
    findings::diagnosis_with(&Diagnosis::of(plan.findings.clone()), is_only_here)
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
            Scope::Device | Scope::Cgroup | Scope::Node | Scope::Job => "node",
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
            name(cause, plan).into(),
            per.into(),
            needs,
            cap,
            gauge.share().map(percent).unwrap_or_default(),
        ]
    });
    table(2, &["limit", "per", ">needs", ">of", ">used"], rows)
}

fn pinned(amounts: Amounts) -> String {
    amounts
        .pinned_bytes
        .map_or("unknown".into(), |bytes| bytes.to_string())
}

struct Column {
    heading: &'static str,
    of: fn(&Amounts) -> u64,
}

const COLUMNS: [Column; 7] = [
    Column {
        heading: ">QPs",
        of: |amounts| amounts.qp_count,
    },
    Column {
        heading: ">CQs",
        of: |amounts| amounts.cq_count,
    },
    Column {
        heading: ">SRQs",
        of: |amounts| amounts.srq_count,
    },
    Column {
        heading: ">MRs",
        of: |amounts| amounts.mr_count,
    },
    Column {
        heading: ">contexts",
        of: |amounts| amounts.context_count,
    },
    Column {
        heading: ">MTT",
        of: |amounts| amounts.mtt_entries.unwrap_or(0),
    },
    Column {
        heading: ">UARs",
        of: |amounts| amounts.doorbell_pages,
    },
];
/// Shown only where the job has an rdma cgroup.
const CGROUP_COLUMN: Column = Column {
    heading: ">in cgroup",
    of: Amounts::cgroup_objects,
};

/// One line of a table of amounts.
struct Line {
    labels: Vec<String>,
    amounts: Amounts,
    /// Where only a part of the pinned bytes is known.
    at_least: Option<Bytes>,
}

/// Leaves out the columns and lines that are empty throughout.
fn amounts_table(headings: &[&str], lines: &[Line], with_cgroup: bool) -> String {
    let columns = COLUMNS
        .into_iter()
        .chain(with_cgroup.then_some(CGROUP_COLUMN));
    let is_used = |column: &Column| lines.iter().any(|line| (column.of)(&line.amounts) > 0);
    let columns: Vec<Column> = columns.filter(is_used).collect();
    let mut headings = headings.to_vec();
    headings.extend(
        columns
            .iter()
            .map(|column| column.heading)
            .chain([">pinned"]),
    );
    let rows = lines.iter().filter_map(
        |Line {
             labels,
             amounts,
             at_least,
         }| {
            let counts = columns
                .iter()
                .map(|column| Some((column.of)(amounts)).filter(|it| *it > 0).map(count));
            let bytes = (amounts.pinned_bytes != Some(Bytes(0))).then(|| pinned(*amounts));
            let bytes = at_least.map(|least| format!("at least {least}")).or(bytes);
            let cells: Vec<Option<String>> = counts.chain([bytes]).collect();
            let has_any = cells.iter().any(Option::is_some);
            let cells = cells.into_iter().map(Option::unwrap_or_default);
            has_any.then(|| labels.iter().cloned().chain(cells).collect())
        },
    );
    table(2, &headings, rows)
}

fn arithmetic(plan: &Plan) -> String {
    let Plan { job, needs, .. } = plan;
    let line = |what: &str, per: &str, amounts, at_least| Line {
        labels: vec![what.into(), per.into()],
        amounts,
        at_least,
    };
    let terms = |per: Per, word| {
        let terms = needs.arithmetic.iter().filter(move |term| term.per == per);
        terms.map(move |term| line(&term.what, word, term.amounts, None))
    };
    let mut lines: Vec<Line> = terms(Per::Rank, "rank")
        .chain(terms(Per::Node, "node"))
        .collect();
    let ranks = counted(job.ppn, "rank");
    let (of_a_rank, of_a_node) = match terms(Per::Node, "node").next() {
        None => ("= total".into(), format!("= total x {ranks}")),
        Some(_) => (
            format!("= a rank's rows + 1/{} of the node's", job.ppn),
            format!("= {ranks} x a rank's rows + the node's"),
        ),
    };
    let least = needs.pinned_at_least.filter(|it| it.per_node.0 > 0);
    lines.push(line(
        &of_a_rank,
        "rank",
        needs.per_rank,
        least.map(|it| it.per_rank),
    ));
    lines.push(line(
        &of_a_node,
        "node",
        needs.per_node,
        least.map(|it| it.per_node),
    ));
    if job.adapters > 1 {
        lines.push(line(
            &format!("= the fullest of {} adapters", job.adapters),
            "adapter",
            needs.per_adapter,
            least.map(|it| it.per_adapter),
        ));
    }
    let with_cgroup = plan
        .limits
        .iter()
        .any(|limit| limit.cause == Cause::RdmaCgroup);
    amounts_table(&["arithmetic", "per"], &lines, with_cgroup)
}

fn projection(plan: &Plan, range: &Range) -> String {
    let line = |label: String, amounts| Line {
        labels: vec![label],
        at_least: None,
        amounts: Amounts {
            doorbell_pages: 0,
            ..amounts
        },
    };
    let runs = range
        .runs
        .iter()
        .map(|run| line(format!("measured at {}", run.job), run.peak));
    let projected = [
        line(format!("low for {}", plan.job), range.per_rank_low),
        line(format!("estimate for {}", plan.job), plan.needs.per_rank),
        line(format!("high for {}", plan.job), range.per_rank_high),
    ];
    amounts_table(
        &["the busiest rank"],
        &runs.chain(projected).collect::<Vec<_>>(),
        false,
    )
}

fn alternatives(plan: &Plan) -> String {
    if plan.alternatives.is_empty() {
        let none = "  No setting that pintop can compute is enough.\n";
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
                .map(|(cause, share)| format!("{} {}", name(cause, plan), percent(share)))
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
