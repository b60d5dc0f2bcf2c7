//! A leak and a cache each get their own advice. Following it once, to the letter, makes the job
//! finish on two hosts, under mpirun over ssh and under srun.

use std::fs;

use serde_json::Value;

use super::Cluster;

/// Both kinds of daemon give their ranks 128 MiB. Only the lab's own settings come with a login.
const START: &str = r#"
    ulimit -l 131072
    start_controller 2 PropagateResourceLimitsExcept=MEMLOCK DefMemPerCPU=1000
    mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f hostkey
    rm -rf /home/tester/.ssh; as ssh-keygen -q -t ed25519 -N '' -f /home/tester/.ssh/id_ed25519
    as cp /home/tester/.ssh/{id_ed25519.pub,authorized_keys}
    printf '%s\n' 'StrictHostKeyChecking no' 'LogLevel error' 'KexAlgorithms curve25519-sha256' |
      as tee /home/tester/.ssh/config >/dev/null
    settings=$(env | grep -E '^(UCX_|HWLOC_|PMIX_|PATH=|LAB_SCRATCH=)' | xargs)
    for i in 1 2; do
      on n$i slurmd -N n$i
      printf '%s\n' "ListenAddress 127.0.1.$i" "HostKey $PWD/hostkey" "PidFile $PWD/n$i.pid" \
        "SetEnv $settings" >n$i.conf
      on n$i /usr/sbin/sshd -f $PWD/n$i.conf; await "[ -s n$i.pid ]"
    done
    idle 2
"#;

const MPIRUN: &str = "mpirun -H n1,n2";
const SRUN: &str = "srun -K -N 2 --mpi=pmix";

struct Hosts(Cluster);

impl Drop for Hosts {
    fn drop(&mut self) {
        self.0.run("kill $(cat n?.pid); rm -r /home/tester/.ssh");
    }
}

impl Hosts {
    fn new() -> Self {
        Self(Cluster::new(START))
    }

    /// UCX may retry a failed registration for good, so the job is ended once it has its diagnosis.
    fn run(&self, launch: &str, program: &str) -> i32 {
        let job = format!("export OMPI_MCA_osc=ucx; {launch} pintop run --out out -- {program}");
        let script = format!(
            "rm -rf out; : >said; set -m
            as bash -c '{job}' >said 2>&1 &
            while kill -0 $! 2>/dev/null && ! grep -q 'pintop: error' said; do read -rt 1 <>/run/lab/silent; done
            kill -- -$! 2>/dev/null; wait $!; status=$?
            await_jobs; grep -v 'UCX  ERROR' said | head -60; exit $status"
        );
        self.0.run(&script).status
    }

    /// The finding of a job that runs out of locked memory.
    fn finding(&self, launch: &str, program: &str) -> Value {
        assert_ne!(self.run(launch, program), 0, "it must fail");
        let report = self.0.0.pintop("report out --json").json();
        let hosts = report["processes"].as_array().unwrap().iter();
        let mut hosts: Vec<_> = hosts.map(|it| it["host"].as_str().unwrap()).collect();
        hosts.sort_unstable();
        assert_eq!(hosts, ["n1", "n2"]);
        assert_eq!(report["findings"][0]["cause"], "memlock");
        report["findings"][0].clone()
    }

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
            assert_eq!(self.run(launch, "./mended"), 0, "{launch}");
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

#[test]
#[ignore = "six MPI jobs on two hosts"]
fn a_growing_cache_gets_a_bound_that_reaches_the_ranks() {
    const PROGRAM: &str = "blocks 40 2048";
    let hosts = Hosts::new();
    let only_the_labs =
        r#" --export=$(IFS=,; echo "PATH,LAB_SCRATCH,${!UCX_*},${!OMPI_*},${!PMIX_*}")"#;
    for (launch, option, start) in [
        (MPIRUN, "", "mpirun -x UCX_"),
        (SRUN, "", "export UCX_"),
        (SRUN, only_the_labs, "export UCX_"),
    ] {
        let finding = hosts.finding(&format!("{launch}{option}"), PROGRAM);
        let advice = finding["remedies"][0]["action"].as_str().unwrap();
        assert!(advice.starts_with(start) && !finding.to_string().contains("pile up"));
        assert_eq!(advice.contains("--export=ALL"), !option.is_empty());
        let followed = match advice.strip_suffix("...") {
            Some(start) => format!("{start}{}", launch.split_once(' ').unwrap().1),
            None => format!("{advice}; {launch}"),
        };
        assert_eq!(hosts.run(&followed, PROGRAM), 0, "{followed}");
    }
}
