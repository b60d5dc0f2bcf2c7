//! A record, from its file to the job's summary.
#![no_main]

use pintop_record::{
    Record,
    job::{Directory, Summary},
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(record) = Record::parse(text) else {
        return;
    };
    let saved = String::from_utf8(record.to_bytes().unwrap()).unwrap();
    let again = Record::parse(&saved).expect("what was read can be written and read again");
    assert_eq!(
        (again.incidents.len(), again.processes.len()),
        (record.incidents.len(), record.processes.len())
    );

    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("fuzz.pintop"), text).unwrap();
    for run in &Directory::read(directory.path()).unwrap().runs {
        Summary::of(run, |_| None, Some(&mut Default::default()));
    }
});
