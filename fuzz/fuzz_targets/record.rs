//! A record, from its file to the job's summary.
#![no_main]

use pintop_record::{
    NodeRecord,
    job::{Directory, Summary},
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(node) = NodeRecord::parse(text) else {
        return;
    };
    let saved = String::from_utf8(node.to_bytes().unwrap()).unwrap();
    let again = NodeRecord::parse(&saved).expect("what was read can be written and read again");
    for (again, rank) in again.ranks.iter().zip(&node.ranks) {
        assert_eq!(again.incidents.len(), rank.incidents.len());
        assert_eq!(again.processes.len(), rank.processes.len());
    }

    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("fuzz.pintop"), text).unwrap();
    for run in &Directory::read(directory.path()).unwrap().runs {
        Summary::of(run, Default::default(), Some(&mut Default::default()));
    }
});
