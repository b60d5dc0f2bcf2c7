//! Jobs under a real Slurm with its defaults: bare, under `pintop run`, and at a site that traces
//! them all.

mod binding;
mod endings;
mod leaks;
mod remedies;
mod signals;
mod site;
mod torch;
mod two_hosts;

use pintop_lab::{Ran, Scratch};

const FUNCTIONS: &str = "source $LAB_CHECKOUT/lab/vm/slurm.sh";

pub struct Cluster(pub Scratch);

impl Cluster {
    /// `start` is a script that calls the functions of `lab/vm/slurm.sh`.
    pub fn new(start: &str) -> Self {
        let cluster = Self(Scratch::new());
        cluster.ok(&format!("set -e; {start}"));
        cluster
    }

    pub fn run(&self, script: &str) -> Ran {
        self.0.run(&format!("{FUNCTIONS}\n{script}"))
    }

    pub fn ok(&self, script: &str) -> String {
        self.0.ok(&format!("{FUNCTIONS}\n{script}"))
    }

    /// Returns the job's id.
    pub fn submit(&self, mode: &str, flags: &str, script: &str) -> String {
        let id = self.ok(&format!("submit {mode} '{flags}' '{script}'"));
        id.trim().into()
    }

    /// Waits for all jobs, and returns this one's output.
    pub fn output_of(&self, job: &str) -> String {
        self.ok(&format!("await_jobs; cat slurm-{job}.out"))
    }
}

impl Drop for Cluster {
    /// Other tests would find the spool.
    fn drop(&mut self) {
        self.0.run("rm -rf /var/spool/pintop");
    }
}
