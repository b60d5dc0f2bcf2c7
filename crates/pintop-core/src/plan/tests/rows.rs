//! The arithmetic as a reader would check it: from its text.

use super::*;
use crate::model::Term;

/// The value of `2,040 peers`, `128 KiB` or `1.9 MiB of rounding`.
fn value(text: &str) -> f64 {
    let mut words = text.trim_matches(['(', ')']).split(' ');
    let number: f64 = words.next().unwrap().replace(',', "").parse().unwrap();
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"]
        .iter()
        .position(|unit| words.clone().next() == Some(unit));
    number * 1024f64.powi(unit.unwrap_or(0) as i32)
}

fn check(term: &Term) {
    let sum = term.what.rsplit(": ").next().unwrap();
    let (factors, last) = sum.rsplit_once(" x ").unwrap();
    let factors: f64 = factors.split(" x ").map(value).product();
    let parts: Vec<&str> = last.trim_matches(['(', ')']).split(" + ").collect();
    if parts[0].ends_with('B') {
        let bytes =
            factors * value(parts[0]) + parts.get(1).map_or(0.0, |rounding| value(rounding));
        let pinned = term.amounts.pinned_bytes.unwrap().0 as f64;
        return assert!((bytes / pinned - 1.0).abs() < 0.02, "{term:?}");
    }
    for part in parts {
        let column = match part.trim_end_matches('s').rsplit(' ').next().unwrap() {
            "QP" | "initiator" => term.amounts.qp_count,
            "CQ" => term.amounts.cq_count,
            "SRQ" => term.amounts.srq_count,
            "MR" => term.amounts.mr_count,
            "page" => term.amounts.doorbell_pages,
            "object" => term.amounts.other_objects,
            other => panic!("{other} in {term:?}"),
        };
        assert_eq!(factors * value(part), column as f64, "{term:?}");
    }
}

#[test]
fn every_row_multiplies_out() {
    let settings = [
        "",
        "UCX_TLS=rc,sm UCX_IB_PCI_RELAXED_ORDERING=on NVSHMEM_IB_ENABLE_IBGDA=1 MV2_USE_XRC=1",
    ];
    let mut checked = 0;
    for (id, settings) in StackId::ALL
        .iter()
        .flat_map(|id| settings.map(|settings| (id, settings)))
    {
        let job = Job {
            adapters: 2,
            ports: 2,
            communicators: 3,
            buffers: "1G/100K".parse().ok(),
            ..job(id.name(), 128, 8)
        };
        let job = job.with(settings);
        let all = drivers::ALL
            .iter()
            .filter_map(|driver| needs(&job, &on(driver.name)).ok());
        for term in all
            .flat_map(|needs| needs.arithmetic)
            .filter(|term| term.what.contains(" x "))
        {
            check(&term);
            checked += 1;
        }
    }
    assert!(checked > 500, "{checked}");
}
