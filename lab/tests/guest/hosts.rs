//! The hosts of `lab/vm/hosts.sh`, for jobs of NCCL and PyTorch.

use pintop_lab::Scratch;

use crate::faults::job::Job;

const FUNCTIONS: &str = "source $LAB_CHECKOUT/lab/vm/hosts.sh";

pub struct Hosts {
    pub lab: Scratch,
    has_networks: bool,
}

impl Hosts {
    /// Each has a ConnectX and a network of its own.
    pub fn on_connectx(count: u32) -> Self {
        Self::apart(Scratch::recorded(&format!("mlx5 adapters={count}")), count)
    }

    pub fn apart(lab: Scratch, count: u32) -> Self {
        lab.ok(&format!("{FUNCTIONS}; make_hosts {count}"));
        Self {
            lab,
            has_networks: true,
        }
    }

    /// They differ only in name.
    pub fn on_soft_roce() -> Self {
        Self {
            lab: Scratch::recorded("rxe"),
            has_networks: false,
        }
    }

    /// `report` cannot ask the collectors in other networks for their last records, so it waits for them.
    fn script(script: &str) -> String {
        format!(
            "{FUNCTIONS}; ({script}); status=$?; await '! pgrep -f ^[^\\ ]*.collect$ >/dev/null'; exit $status"
        )
    }

    /// The command, for two hosts.
    pub fn test_of_pairs(&self) -> &'static str {
        self.lab.ok(&format!(r#"echo '{FUNCTIONS}; at "$@"' >at"#));
        "pintop check --via 'pdsh -R exec -w n[1-2] bash at %h' --pairs --ignore hardware"
    }

    pub fn run(&self, script: &str) -> Job {
        Job::run(&self.lab, &Self::script(script))
    }

    pub fn fails_of(&self, cause: &str, script: &str) -> Job {
        Job::fails_of(&self.lab, cause, &Self::script(script))
    }

    pub fn is_fine(&self, script: &str) -> Job {
        Job::is_fine(&self.lab, &Self::script(script))
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        let networks = if self.has_networks {
            "remove_hosts"
        } else {
            ":"
        };
        let script = format!("{networks}; rm -f /dev/nvidiactl /etc/nccl.conf");
        self.lab.run(&Self::script(&script));
    }
}
