//! The source line of a crash, from the backtrace in the job's output.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use pintop_core::{evidence::Frame, units::Address};
use pintop_logs::{
    backtrace::{Place, own_place},
    job_end,
};
use pintop_record::job::Summary;

/// Where the rank that died first was. `symbolizer` is as for [`pintop_trace::Renaming`].
pub fn place(summary: &Summary, logs: &[PathBuf], symbolizer: &'static str) -> Option<Frame> {
    let first = summary.diagnosis.first_to_fail.as_ref()?;
    let death = summary.diagnosis.silent_death.as_ref()?;
    if !death.ending.is_crash() || first.ending != Some(death.ending) {
        return None;
    }
    let processes = summary.processes.iter();
    let of_rank = processes.filter(|it| it.host == first.host && it.rank == first.rank);
    let pids: Vec<u32> = of_rank.filter_map(|it| Some(it.pid?.0)).collect();
    // A pipe has been read already, and opening it again could wait for good.
    logs.iter().filter(|log| log.is_file()).find_map(|log| {
        let text = File::open(log).and_then(job_end::tail).ok()?;
        match pids.iter().find_map(|pid| own_place(&text, *pid))? {
            Place::Line(frame) => Some(frame),
            Place::Code {
                binary,
                symbol,
                offset,
            } => {
                let beside_the_log = log.with_file_name("").join(&binary);
                let mut files = [beside_the_log, PathBuf::from(&binary)].into_iter();
                let named = files
                    .find(|it| is_older(it, summary.started))
                    .and_then(|file| {
                        pintop_trace::name_code(&file, symbol.as_deref(), offset, symbolizer)
                    });
                named.or(Some(Frame {
                    module: binary.rsplit('/').next()?.into(),
                    offset: Address(offset),
                    function: symbol.map(Into::into),
                    ..Frame::default()
                }))
            }
        }
    })
}

/// A program that was built again since the job started would give a wrong line.
fn is_older(binary: &Path, started: f64) -> bool {
    let about = binary.metadata().ok().filter(|it| it.is_file());
    let changed = about.and_then(|it| it.modified().ok()?.duration_since(UNIX_EPOCH).ok());
    changed.is_some_and(|it| it.as_secs_f64() <= started)
}
