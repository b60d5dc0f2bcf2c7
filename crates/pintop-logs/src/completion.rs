//! The status of a failed transfer, in each library's wording.

use std::sync::LazyLock;

use pintop_core::evidence::Completion;
use regex::bytes::Regex;

use crate::words::{number, number_in_either_base, regex};

/// `enum ibv_wc_status`, the syndrome by which mlx5 reports it, and its names.
const STATUSES: &[(u32, u8, &str)] = &[
    (1, 0x01, "local length|LOC_LEN"),
    (2, 0x02, "local QP operation|LOC_QP_OP"),
    (4, 0x04, "local protection|LOC_PROT"),
    (5, 0x05, "flushed|WR_FLUSH"),
    (9, 0x12, "remote invalid req|invalid request|REM_INV_REQ"),
    (10, 0x13, "remote access|REM_ACCESS"),
    (11, 0x14, "remote op|REM_OP"),
    (13, 0x16, "RNR.retry|receiver not ready"),
    (12, 0x15, "retry (?:counter |count )?exceeded|RETRY_EXC"),
];

/// From the words of a message that says that a transfer failed.
pub fn read(statement: &[u8]) -> Option<Completion> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        let each: Vec<String> = STATUSES
            .iter()
            .map(|(.., names)| format!("({names})"))
            .collect();
        regex(&each.join("|"))
    });
    static NUMBERED: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\b(?:status|error|code)(?: number| code)?[ =:]+(\d\d?)\b"));
    static VENDOR: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"\b(?:vendor[ _](?:err|error|code)|vend|syndrom)[ =:]+(0x[0-9a-f]+|\d+)")
    });
    // libmlx5 prints the whole entry. Its last row has the vendor's code and then the syndrome.
    static ENTRY: LazyLock<Regex> =
        LazyLock::new(|| regex(r"error:(?: [0-9a-f]{8}){13} [0-9a-f]{4}([0-9a-f]{4})\b"));
    if let Some(entry) = ENTRY.captures(statement) {
        let codes = u16::from_str_radix(str::from_utf8(&entry[1]).ok()?, 16).ok()?;
        let [vendor, syndrome] = codes.to_be_bytes();
        let (status, ..) = STATUSES.iter().find(|(_, its, _)| *its == syndrome)?;
        return Some(Completion {
            status: *status,
            vendor_error: Some(vendor.into()),
        });
    }
    let named = NAMED.captures(statement).and_then(|found| {
        let index = found.iter().skip(1).position(|group| group.is_some())?;
        Some(STATUSES[index].0)
    });
    let status = named.or_else(|| number(&NUMBERED.captures(statement)?[1]))?;
    let vendor = VENDOR
        .captures(statement)
        .and_then(|found| number_in_either_base(&found[1]));
    (status != 0).then_some(Completion {
        status,
        vendor_error: vendor.filter(|code| *code != 0),
    })
}
