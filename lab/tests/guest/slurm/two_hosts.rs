//! Two hosts that mpirun and mpiexec reach over ssh, and srun through Slurm.

use serde_json::Value;

use super::Cluster;

/// Only the lab's own settings come with a login.
const START: &str = r#"
    start_controller 2 $PROPAGATION DefMemPerCPU=1000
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

pub const HYDRA: &str = "mpiexec -hosts n1,n2";
pub const MPIRUN: &str = "mpirun -H n1,n2";
pub const SRUN: &str = "srun -K -N 2 --mpi=pmix";

pub struct Hosts(pub Cluster);

impl Drop for Hosts {
    fn drop(&mut self) {
        self.0.run("kill $(cat n?.pid); rm -r /home/tester/.ssh");
    }
}

impl Hosts {
    /// Both kinds of daemon give their ranks 128 MiB.
    pub fn new() -> Self {
        Self::with("ulimit -l 131072; PROPAGATION=PropagateResourceLimitsExcept=MEMLOCK")
    }

    /// `site` runs in the shell that starts the daemons.
    pub fn with(site: &str) -> Self {
        Self(Cluster::new(&format!("{site}\n{START}")))
    }

    /// UCX may retry a failed registration for good, so the job is ended once it has its diagnosis.
    fn run(&self, launch: &str, program: &str) -> i32 {
        let (mpi, program) = match launch.contains("mpiexec") {
            true => ("use_mpi mvapich", program.replace("blocks", "blocks.mpich")),
            false => ("export OMPI_MCA_osc=ucx", program.into()),
        };
        let job =
            format!("{launch} pintop run --out out --warn-after 3s --stuck-after 8s -- {program}");
        let script = format!(
            "rm -rf out; : >said; set -m; {mpi}
            as bash -c '{job}' >said 2>&1 &
            while kill -0 $! 2>/dev/null && ! grep -q 'pintop: error' said; do read -rt 1 <>/run/lab/silent; done
            kill -- -$! 2>/dev/null; wait $!; status=$?
            await_jobs; grep -v 'UCX  ERROR' said | head -60; exit $status"
        );
        self.0.run(&script).status
    }

    /// On Soft-RoCE, UCX 1.13 now and then hangs or aborts as it closes its connections under srun.
    /// It aborts so without pintop too. The job has done all its work by then.
    pub fn finishes(&self, launch: &str, program: &str) {
        let status = self.run(launch, program);
        let said = self.0.0.read("said");
        let failed_in_closing = (said.contains("> MPI_Finalize")
            || said.contains("wait_ctx->cb_id"))
            && !said.contains("UCX  ERROR");
        assert!(status == 0 || failed_in_closing, "{launch} {program}");
    }

    /// The finding of a job that runs out of locked memory.
    pub fn finding(&self, launch: &str, program: &str) -> Value {
        self.finding_of("memlock", launch, program)
    }

    pub fn finding_of(&self, cause: &str, launch: &str, program: &str) -> Value {
        assert_ne!(self.run(launch, program), 0, "it must fail");
        let report = self.0.0.pintop("report out --json").json();
        let hosts = report["processes"].as_array().unwrap().iter();
        let mut hosts: Vec<_> = hosts.map(|it| it["host"].as_str().unwrap()).collect();
        hosts.sort_unstable();
        assert_eq!(hosts, ["n1", "n2"]);
        assert_eq!(report["findings"][0]["cause"], cause);
        report["findings"][0].clone()
    }
}
