//! Each kind of leak gets its own advice. Following it once, to the letter, makes the job
//! finish on two hosts, under mpirun over ssh and under srun.

use std::fs;

use serde_json::Value;

use super::two_hosts::{Hosts, MPIRUN, SRUN};

impl Hosts {
    /// `mend` gives the statements that make a call on the leaked object, and free its memory.
    fn mends_a_leak(&self, source: &str, compiler: &str, mend: fn(&str) -> String) -> Value {
        let build = |program: &str| {
            let idle = "-L/run/lab/bin -Wl,--no-as-needed,-rpath,/run/lab/bin -l:idle.so";
            (self.0).ok(&format!("{compiler} -g {source} {idle} -o {program}"));
        };
        (self.0).ok(&format!("cp $LAB_CHECKOUT/lab/programs/{source} ."));
        build("leaky");
        let [finding, by_srun] = [MPIRUN, SRUN].map(|launch| self.finding(launch, "./leaky"));
        assert_eq!(finding["remedies"][0], by_srun["remedies"][0]);

        let advice = &finding["remedies"][0]["action_data"]["arguments"];
        let (_, line) = advice["line"].as_str().unwrap().split_once(':').unwrap();
        let statements = mend(advice["call"].as_str().unwrap());
        let text = self.0.0.read(source);
        let mut lines: Vec<&str> = text.lines().collect();
        lines.insert(line.trim_end_matches(')').parse().unwrap(), &statements);
        fs::write(self.0.0.path(source), lines.join("\n")).unwrap();
        build("mended");
        for launch in [MPIRUN, SRUN] {
            self.finishes(launch, "./mended");
        }
        finding
    }
}

#[test]
#[ignore = "four MPI jobs on two hosts"]
fn a_leaked_window_is_freed() {
    let mend = |call: &str| format!("call {call}(window, error)\ndeallocate(field)");
    let finding = Hosts::new()
        .mends_a_leak("windows.f90", "mpif90", mend)
        .to_string();
    assert!(finding.contains("windows pile up, at ") && !finding.contains("RCACHE"));
}

#[test]
#[ignore = "four MPI jobs on two hosts"]
fn a_leaked_request_is_completed() {
    let mend = |call: &str| format!("{call}(&request, MPI_STATUS_IGNORE); free(field);");
    let finding = Hosts::new().mends_a_leak("requests.c", "mpicc", mend);
    assert!(finding.to_string().contains("requests pile up"));
}
