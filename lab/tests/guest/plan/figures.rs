//! What is compared, and how closely.

use std::fmt;

use serde_json::Value;

/// For a whole node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    pub qps: u64,
    pub cqs: u64,
    pub srqs: u64,
    pub regions: u64,
    pub bytes: u64,
}

impl Figures {
    /// From `plan`'s JSON.
    pub fn of(amounts: &Value) -> Self {
        let field = |name: &str| amounts[name].as_u64().unwrap();
        Self {
            qps: field("qp_count"),
            cqs: field("cq_count"),
            srqs: field("srq_count"),
            regions: field("mr_count"),
            bytes: field("pinned_bytes"),
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            qps,
            cqs,
            srqs,
            regions,
            bytes,
        } = self;
        let mib = *bytes as f64 / 1_048_576.0;
        write!(f, "{qps} / {cqs} / {srqs} / {regions} | {mib:.1}")
    }
}

/// Counts must be exact, and pinned bytes within 5%.
pub fn compare(case: &str, planned: Figures, measured: Figures) {
    compare_with_spare_regions(case, planned, measured, 0);
}

/// The same, where `plan` may count up to so many regions more than the job holds.
pub fn compare_with_spare_regions(case: &str, planned: Figures, measured: Figures, spare: u64) {
    println!("| {case} | {planned} | {measured} |");
    assert_eq!(
        Figures {
            bytes: measured.bytes,
            regions: (measured.regions).clamp(planned.regions - spare, planned.regions),
            ..planned
        },
        measured,
        "{case}"
    );
    assert!(
        planned.bytes.abs_diff(measured.bytes) * 20 <= measured.bytes,
        "{case}: {planned} against {measured}"
    );
}
