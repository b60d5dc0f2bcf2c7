//! Runs a traced job, and checks what is said of it.

use pintop_lab::{Ran, Scratch};
use serde_json::Value;

/// Two ranks that exchange a few messages through UCX, with nothing to fall back to.
pub const MPI: &str = "as timeout 30 mpirun -n 2 RUN blocks 2 32";

pub struct Job {
    pub ran: Ran,
    pub report: Value,
}

impl Job {
    /// `RUN` in the script stands for `pintop run`. Its output is left in the file `log`.
    pub fn run(lab: &Scratch, script: &str) -> Self {
        let script = script.replace("RUN", "pintop run --out out --");
        let ran = lab.run(&format!(
            "rm -rf out; ({script}) >log 2>&1; status=$?; pintop report out >&2; cat log; exit $status"
        ));
        let report = lab.pintop("report out --json").json();
        Self { ran, report }
    }

    /// The job must fail. The report must name this cause first, and so must the job's own output
    /// once it is more than a guess.
    pub fn fails_of(lab: &Scratch, cause: &str, script: &str) -> Self {
        let job = Self::run(lab, script);
        assert_ne!(job.ran.status, 0);
        // After MPI_Abort the launcher may leave time only for the warning at the rank's start.
        let mut said = job.ran.stdout.lines().filter_map(|line| {
            line.strip_prefix("pintop: error[")
                .or(line.strip_prefix("pintop: warning["))
        });
        let first = said
            .find(|line| !line.ends_with("(possible)"))
            .unwrap_or_default();
        assert!(first.starts_with(&format!("{cause}]")), "{first}");
        assert_first(&job.report, "error", cause);
        job
    }

    /// The job must finish, with no finding at all.
    pub fn is_fine(lab: &Scratch, script: &str) -> Self {
        let job = Self::run(lab, script);
        assert_eq!((job.ran.status, job.causes()), (0, Vec::new()));
        assert!(
            !job.ran.stdout.contains("pintop: error")
                && !job.ran.stdout.contains("pintop: warning")
        );
        job
    }

    pub fn causes(&self) -> Vec<&str> {
        let findings = self.report["findings"].as_array().unwrap().iter();
        findings
            .map(|finding| finding["cause"].as_str().unwrap())
            .collect()
    }

    /// The first remedy, which must be a shell command.
    pub fn advice(&self) -> &str {
        self.report["findings"][0]["remedies"][0]["action"]
            .as_str()
            .unwrap()
    }

    pub fn used_rdma(&self) -> bool {
        self.report["network"]["used_rdma"].as_bool().unwrap()
    }
}

/// At least `likely`.
pub fn assert_first(report: &Value, severity: &str, cause: &str) {
    let best = &report["findings"][0];
    assert_eq!([&best["severity"], &best["cause"]], [severity, cause]);
    assert_ne!(best["confidence"], "possible");
}

/// Breaks something in the guest, and mends it when dropped, even after a failed assertion.
pub struct Fault<'a> {
    lab: &'a Scratch,
    mend: &'a str,
}

impl<'a> Fault<'a> {
    pub fn new(lab: &'a Scratch, cause: &str, mend: &'a str) -> Self {
        let fault = Self { lab, mend };
        lab.ok(cause);
        fault
    }
}

impl Drop for Fault<'_> {
    fn drop(&mut self) {
        self.lab.run(self.mend);
    }
}

/// The script, where that directory is empty, as in a container that was not given it.
pub fn without(directory: &str, script: &str) -> String {
    format!("export -f as; unshare --mount bash -c 'mount -t tmpfs none {directory} && {script}'")
}

pub const PROVIDERS: &str = "/usr/lib/x86_64-linux-gnu/libibverbs";
