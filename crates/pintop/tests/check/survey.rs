use std::fs;

use pintop::survey::Surveyor;
use pintop_core::{Cause, units::Bytes};

use crate::machine::Machine;

#[test]
fn ranks_are_grouped_under_their_launcher_and_a_process_that_vanishes_is_left_out() {
    const LIMIT: &str = "1048576 1048576";
    let mut machine = Machine::new("init", LIMIT);
    for (name, parent, pinned_kib, environment) in [
        ("mpiexec", 1, 0, ""),
        ("hydra_pmi_proxy", 2, 0, ""),
        ("sh", 3, 0, "PMI_RANK=0"),
        ("app", 4, 512, "PMI_RANK=0"),
        ("app", 3, 1000, "PMI_RANK=1"),
        ("other", 1, 4, "LSB_JOBID=9"),
        ("going", 1, 4, ""),
    ] {
        machine
            .start(parent, name, LIMIT)
            .own("environ", environment);
        let status = machine
            .root
            .text(&format!("/proc/{}/status", machine.last))
            .unwrap();
        machine.own(
            "status",
            &status.replace("VmPin:\t0", &format!("VmPin:\t{pinned_kib}")),
        );
    }
    fs::remove_file(machine.root.path("/proc/8/limits")).unwrap();

    let survey = Surveyor::new(machine.root.clone()).survey();
    let jobs: Vec<_> = survey
        .jobs()
        .iter()
        .map(|job| (job.id.unwrap().id.clone(), job.holding.pinned))
        .collect();
    assert_eq!(
        jobs,
        [
            ("mpiexec-2".into(), Some(Bytes::kib(1512))),
            ("9".into(), Some(Bytes::kib(4)))
        ]
    );
    let nearest = survey.processes[0].nearest().unwrap();
    assert_eq!(
        (nearest.usage.cause, nearest.share()),
        (Cause::Memlock, Some(0.5))
    );
    assert!(
        survey.processes[1].holding.is_overcharged()
            && !survey.processes[0].holding.is_overcharged()
    );
}
