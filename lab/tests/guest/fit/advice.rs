//! Advice is proved by following it: a job meets a limit, and then finishes both with the
//! printed remedy and under `--fit`.

use pintop_lab::Scratch;

const LAMMPS: &str = "lmp -log none -in grow.lammps";
const LAMMPS_INPUT: &str = "cp $LAB_CHECKOUT/lab/programs/*.lammps .";
const LAMMPS_FINISHED: &str = "Total wall time";
const BLOCKS_FINISHED: &str = "blocks arrived intact";
const RELAXED: &str = "export UCX_IB_PCI_RELAXED_ORDERING=on";
/// UCX 1.22 would otherwise retry a cgroup's errno for ever.
const UCX_22: &str = "use_mpi openmpi5; export UCX_IB_REG_RETRY_CNT=3";

struct Job<'a> {
    /// Shell commands that set the limit and choose the MPI.
    set_up: &'a str,
    command: &'a str,
    prints_when_finished: &'a str,
    dies_of: &'a str,
}

impl Job<'_> {
    /// UCX retries for ever when it cannot fill a pool, so the job is ended once it is diagnosed.
    fn advised_settings(&self, lab: &Scratch) -> String {
        let Self {
            set_up,
            command,
            dies_of,
            ..
        } = self;
        let ran = lab.run(&format!(
            "{set_up}
             (as $IDLY timeout 300 mpirun -n 2 pintop run --out out -- {command}) >said 2>&1 & job=$!
             until grep -q 'error.{dies_of}' said; do kill -0 $job || break; nap; done
             pkill -TERM -P $job; wait $job; cat said"
        ));
        let (_, diagnosis) = ran.stdout.split_once(&format!("error[{dies_of}]")).unwrap();
        let remedy = &diagnosis[diagnosis.find("export ").unwrap()..];
        remedy.split(['#', '\n']).next().unwrap().trim().into()
    }

    /// Returns what it wrote to stderr.
    fn finishes(&self, lab: &Scratch, remedy: &str, wrapper: &str) -> String {
        let Self {
            set_up, command, ..
        } = self;
        let ran = lab.run(&format!(
            "{set_up}\n{remedy}\nas $IDLY timeout 300 mpirun -n 2 {wrapper} {command}"
        ));
        assert!(ran.status == 0 && ran.stdout.contains(self.prints_when_finished));
        // UCX logs a failed registration even where it goes on without it.
        assert!(!ran.stdout.contains("UCX  ERROR") && !ran.stderr.contains("error["));
        ran.stderr
    }

    fn is_rescued(&self, lab: &Scratch) {
        let remedy = self.advised_settings(lab);
        let fitted = self.finishes(lab, "", "pintop run --out fitted --fit --");
        // The same settings need no second run.
        let mut settings = remedy.split(' ').skip(1);
        if !settings.all(|setting| fitted.contains(&format!(" {setting} "))) {
            self.finishes(lab, &remedy, "");
        }
    }
}

fn blocks<'a>(set_up: &'a str, command: &'a str, dies_of: &'a str) -> Job<'a> {
    Job {
        set_up,
        command,
        prints_when_finished: BLOCKS_FINISHED,
        dies_of,
    }
}

fn rescues_lammps(set_up: &str, dies_of: &str) {
    let lab = Scratch::new();
    lab.ok(LAMMPS_INPUT);
    let job = Job {
        set_up,
        command: LAMMPS,
        prints_when_finished: LAMMPS_FINISHED,
        dies_of,
    };
    job.is_rescued(&lab);
}

/// `hca_object` on each of two adapters.
fn cgroup(objects: u64) -> String {
    format!(
        r#"in_cgroup rdma.max 'mlx5_0 hca_object={objects}'
        echo 'mlx5_1 hca_object={objects}' >"/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/rdma.max""#
    )
}

const TWO_ADAPTERS: &str = "mlx5 adapters=2 relaxed_ordering_write=1";

#[test]
#[ignore = "slow"]
fn connectx_with_two_adapters_and_relaxed_ordering_keeps_within_memlock() {
    let set_up = format!("ulimit -l 409600; {RELAXED}");
    blocks(&set_up, "blocks 60 1024", "memlock").is_rescued(&Scratch::on(TWO_ADAPTERS));
}

#[test]
#[ignore = "slow"]
fn connectx_with_two_adapters_and_relaxed_ordering_keeps_within_a_cgroup() {
    let set_up = format!("{}\n{UCX_22}; {RELAXED}", cgroup(140));
    blocks(&set_up, "blocks.openmpi5 60 32", "rdma-cgroup").is_rescued(&Scratch::on(TWO_ADAPTERS));
}

#[test]
#[ignore = "slow"]
fn lammps_keeps_within_a_cgroup_of_few_objects() {
    rescues_lammps("in_cgroup rdma.max 'rxe0 hca_object=40'", "rdma-cgroup");
}

#[test]
#[ignore = "slow"]
fn lammps_keeps_within_8_mib_of_memlock() {
    rescues_lammps("ulimit -l 8192", "memlock");
}
