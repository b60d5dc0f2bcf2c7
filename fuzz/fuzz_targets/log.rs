//! A log, from its bytes to the findings.
#![no_main]

use pintop_logs::{Given, Logs};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut logs = Logs::default();
    // A damaged archive is an error, and what came before the damage is still explained.
    logs.read("log", bytes);
    for finding in pintop_core::judge(&logs.finish(&Given::default()))
        .diagnosis
        .findings
    {
        assert!(!finding.summary().is_empty());
    }
});
