//! Each kind of remedy that a user types reaches the ranks of two hosts, under each launcher.

use serde_json::Value;

use super::two_hosts::{HYDRA, Hosts, MPIRUN, SRUN};

const ONLY_THE_LABS: &str =
    r#" --export=$(IFS=,; echo "PATH,LAB_SCRATCH,${!UCX_*},${!OMPI_*},${!PMIX_*}")"#;

impl Hosts {
    /// The first remedy must begin with `start`. It is typed in as it stands, and the job must finish.
    fn follows(&self, finding: &Value, start: &str, launch: &str, program: &str) {
        let advice = finding["remedies"][0]["action"].as_str().unwrap();
        assert!(advice.starts_with(start), "{advice}");
        let (before, launcher) = launch.rsplit_once("; ").unwrap_or((":", launch));
        let (launch, program) = match advice.split_once("...") {
            Some((options, "")) => {
                let own = launcher.split_once(' ').unwrap().1;
                (format!("{before}; {options}{own}"), program.into())
            }
            Some((_, wrapper)) => (launch.into(), wrapper.replace("./app", program)),
            None => (format!("{before}; {advice}; {launcher}"), program.into()),
        };
        self.finishes(&launch, &program);
    }
}

#[test]
#[ignore = "ten MPI jobs on two hosts"]
fn a_growing_cache_gets_a_bound() {
    const PROGRAM: &str = "blocks 40 2048";
    let hosts = Hosts::new();
    for (launch, option, start) in [
        (MPIRUN, "", "mpirun -x UCX_"),
        (HYDRA, "", "export UCX_"),
        (HYDRA, " -genv UCX_RCACHE_MAX_SIZE 4g", "mpiexec -genv UCX_"),
        (SRUN, "", "export UCX_"),
        (SRUN, ONLY_THE_LABS, "export UCX_"),
    ] {
        let finding = hosts.finding(&format!("{launch}{option}"), PROGRAM);
        assert!(!finding.to_string().contains("pile up"));
        assert_eq!(
            finding.to_string().contains("--export=ALL"),
            option == ONLY_THE_LABS
        );
        hosts.follows(&finding, start, launch, PROGRAM);
    }
}

#[test]
#[ignore = "a slow MPI job on two hosts"]
fn the_early_warning_gives_the_fix_that_the_error_gives() {
    let hosts = Hosts::new();
    let finding = hosts.finding(MPIRUN, "blocks 80 1024 400");
    let said = hosts.0.0.read("said");
    let warning = said.split("pintop: warning[memlock]").nth(1).unwrap();
    let fix = warning.split("you can").nth(1).unwrap().trim_start();
    assert!(fix.starts_with(finding["remedies"][0]["action"].as_str().unwrap()));
}

#[test]
#[ignore = "six MPI jobs on two hosts"]
fn a_wrong_variable_is_taken_away() {
    const PROGRAM: &str = "blocks 2 32";
    let hosts = Hosts::with(":");
    for (launch, start) in [
        (
            format!("{MPIRUN} -x UCX_NET_DEVICES=mlx5_9:1"),
            "mpirun ... env -u",
        ),
        (
            format!("{HYDRA} -genv UCX_NET_DEVICES mlx5_9:1"),
            "mpiexec ... env -u",
        ),
        (format!("export UCX_NET_DEVICES=mlx5_9:1; {SRUN}"), "unset "),
    ] {
        let finding = hosts.finding_of("no-device", &launch, PROGRAM);
        hosts.follows(&finding, start, &launch, PROGRAM);
    }
}

#[test]
#[ignore = "six MPI jobs on two hosts"]
fn a_soft_limit_is_raised() {
    const PROGRAM: &str = "blocks 40 2048";
    let hosts = Hosts::with("ulimit -Sl 65536");
    for (launch, start) in [
        (MPIRUN.into(), "mpirun ... prlimit"),
        (HYDRA.into(), "mpiexec ... prlimit"),
        (format!("ulimit -Sl 65536; {SRUN}"), "ulimit -l"),
    ] {
        let finding = hosts.finding(&launch, PROGRAM);
        hosts.follows(&finding, start, &launch, PROGRAM);
    }
}
