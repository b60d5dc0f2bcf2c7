//! What `pintop run` says on the job's stderr.

use pintop_core::{
    call_path::call_path,
    evidence::{Ending, Evidence},
    finding::{Diagnosis, Note, Usage},
    judge,
    text::{printable, shell_word},
    units::{counted, percent},
    usage,
};
use pintop_record::Record;
use pintop_trace::{Notice, RecordLocation};

use super::findings::{self, BOLD, line};

pub fn notice(notice: &Notice, place: &RecordLocation) -> String {
    let report = match place {
        RecordLocation::Directory(path) => Some(format!(
            "pintop report {}",
            shell_word(&path.to_string_lossy())
        )),
        RecordLocation::Spool(job) => Some(format!("pintop report --job {}", shell_word(job))),
        RecordLocation::Nowhere => None,
    };
    let see = report
        .as_ref()
        .map(|report| format!("; see `{report}`"))
        .unwrap_or_default();
    let whole_job = report
        .map(|report| line("whole job", &report))
        .unwrap_or_default();
    let block = |body: String| format!("\npintop: {body}{whole_job}\n");
    let one_line = |text: &str| format!("pintop: {}\n", printable(text));
    match notice {
        Notice::Failed(evidence, diagnosis) => block(account(evidence, diagnosis)),
        Notice::Forecast(finding) | Notice::Obstacle(finding) | Notice::Stuck(finding) => {
            block(findings::diagnosis(&Diagnosis::of(vec![*finding.clone()])))
        }
        Notice::Levelled { cause, subject } => one_line(&format!(
            "the use of {} by {subject} has stopped growing; the warning no longer holds",
            cause.rule().resource
        )),
        Notice::Finished { warned: true, .. } => one_line(&format!(
            "the command finished all the same, so that failed call is only a warning{see}"
        )),
        Notice::Finished {
            record,
            warned: false,
        } => {
            let rank = judge(record.history());
            match Diagnosis::of(rank.warnings().cloned().collect()) {
                warnings if warnings.findings.is_empty() => {
                    one_line(&format!("{}{see}", peaks(record)))
                }
                warnings => block(findings::diagnosis(&warnings)),
            }
        }
        Notice::Remark(remark) => one_line(remark),
        Notice::AlsoHere {
            finding,
            first_host,
        } => format!(
            "pintop: {}, as on {}\n",
            findings::headline(finding),
            printable(&format!("{first_host}{see}"))
        ),
    }
}

fn account(evidence: &Evidence, diagnosis: &Diagnosis) -> String {
    let fatal = evidence
        .failure
        .as_ref()
        .filter(|failure| !failure.survived);
    let opening = match (fatal, evidence.ending) {
        _ if diagnosis.has_error() => return findings::diagnosis(diagnosis),
        (Some(failure), _) => {
            let headline = printable(&failure.to_string()).into_owned();
            format!(
                "{BOLD}{headline}{BOLD:#}\n{}{}",
                line("cause", NO_LIMIT),
                line("from", &call_path(&failure.stack))
            )
        }
        (None, ending) => {
            let headline = silent_death(&evidence.who(), ending.unwrap_or(Ending::FromOutside));
            format!("{BOLD}{}{BOLD:#}\n", printable(&headline))
        }
    };
    let warnings = if diagnosis.findings.is_empty() {
        findings::ruled_out(&diagnosis.ruled_out)
    } else {
        findings::diagnosis(diagnosis)
    };
    opening + &nearness(&usage(evidence)) + &warnings
}

pub const NO_LIMIT: &str = "no limit that pintop knows fits it";

pub fn silent_death(who: &str, ending: Ending) -> String {
    format!("{who} {ending}, with no failed RDMA call seen")
}

/// A limit of which less was in use had nothing to do with a death.
const RELEVANT_SHARE: f64 = 0.5;

/// The limits that a process was near, the nearest first.
pub fn nearness(usage: &[Usage]) -> String {
    let mut known: Vec<&Usage> = usage
        .iter()
        .filter(|usage| usage.reading.gauge.share() >= Some(RELEVANT_SHARE))
        .collect();
    known.sort_by(|a, b| {
        b.reading
            .gauge
            .share()
            .unwrap_or(-1.0)
            .total_cmp(&a.reading.gauge.share().unwrap_or(-1.0))
    });
    let each = known.iter().map(|Usage { cause, reading }| {
        let share = reading.gauge.share().map(percent).unwrap_or_default();
        let name = findings::limit_name(*cause);
        Note::new("in use", format!("{name:<13} {share:>5}  {reading}"))
    });
    findings::notes(&each.collect::<Vec<_>>())
}

fn peaks(record: &Record) -> String {
    let Some(most) = record
        .processes
        .iter()
        .max_by_key(|process| process.peaks.pinned)
    else {
        return "finished".into();
    };
    let (pinned, objects) = (most.peaks.pinned.unwrap_or_default(), most.peaks.objects);
    match (objects.context, objects.mr.zip(objects.qp)) {
        (Some(1..), Some((mrs, qps))) => {
            format!(
                "{} peaked at {pinned} pinned, {} and {}",
                most.last.process.name(),
                counted(mrs, "MR"),
                counted(qps, "QP")
            )
        }
        _ => format!(
            "{} finished, and no verbs call was seen",
            most.last.process.name()
        ),
    }
}
