//! Seeing it coming, and making it fit.

mod advice;

use pintop_lab::Scratch;

/// How to choose an MPI, the build of `blocks` for it, and how the settings of its cache begin.
type Mpi = [&'static str; 3];
const UCX_13: Mpi = ["", "blocks", "UCX_IB_RCACHE"];
const UCX_22: Mpi = ["use_mpi openmpi5", "blocks.openmpi5", "UCX_RCACHE"];

/// The job dies of the cause as it is, and finishes with the right results under `--fit`.
fn fits([mpi, program, _]: Mpi, cause: &str, limit: &str, blocks: &str, says: &str) {
    let lab = Scratch::new();
    let job = |flag| {
        lab.run(&format!(
            "{mpi}\n{limit}\nas mpirun -n 2 pintop run --out out {flag} -- {program} {blocks}"
        ))
    };
    let plain = job("");
    assert!(plain.status != 0 && plain.stderr.contains(&format!("error[{cause}]")));
    let fitted = job("--fit");
    assert!(fitted.status == 0 && fitted.stdout.contains("blocks arrived intact"));
    assert_eq!(fitted.stderr.matches(says).count(), 1, "said once: {says}");
}

fn raises_a_low_soft_memlock(mpi: Mpi) {
    // Under a limit too low for its buffer pools, UCX does not die: it retries for ever.
    let says = "raised the soft memlock limit from 64 MiB to unlimited";
    fits(mpi, "memlock", "ulimit -Sl 65536", "30 512", says);
}

fn keeps_the_cache_under_memlock(mpi: Mpi) {
    let says = format!("set {}_MAX_SIZE=", mpi[2]);
    fits(mpi, "memlock", "ulimit -l 81920", "70 512", &says);
}

fn keeps_the_cache_under_a_shared_limit(mpi: Mpi) {
    // UCX 1.22 would otherwise retry this errno for ever.
    let limit = "in_cgroup rdma.max 'rxe0 hca_object=160'; export UCX_IB_REG_RETRY_CNT=3";
    let says = format!("set {}_MAX_REGIONS=", mpi[2]);
    fits(mpi, "rdma-cgroup", limit, "100 32", &says);
}

#[test]
fn a_low_soft_memlock_is_raised() {
    raises_a_low_soft_memlock(UCX_13);
}

#[test]
fn cached_regions_are_kept_under_a_limit_that_the_ranks_share() {
    keeps_the_cache_under_a_shared_limit(UCX_22);
}

#[test]
#[ignore = "slow"]
fn each_limit_is_fitted_under_either_ucx() {
    raises_a_low_soft_memlock(UCX_22);
    keeps_the_cache_under_memlock(UCX_13);
    keeps_the_cache_under_memlock(UCX_22);
    keeps_the_cache_under_a_shared_limit(UCX_13);
}

#[test]
fn ranks_that_grow_toward_a_shared_limit_are_warned_early_and_accurately() {
    let lab = Scratch::new();
    let ran = lab.run(
        "in_cgroup rdma.max 'rxe0 hca_object=1200'
         for rank in 0 1; do
           as env PMI_RANK=$rank PMI_SIZE=2 pintop run --out out --warn-after 6 --on-warning 'echo $(date +%s.%N) $PINTOP_CAUSE >>warned' \
             -- exhaust regions 5000 4 100 &
         done
         await 'test -s warned'; await 'pintop report out --json >early.json; grep -q \"at this rate\" early.json'
         wait -n; kill $(pgrep -x exhaust); wait",
    );
    let report = lab.run("pintop report out --json").json();
    let (started, died) = (
        report["started"].as_f64().unwrap(),
        report["first_failure"]["time"].as_f64().unwrap(),
    );
    let warned = lab.read("warned");
    let warned: f64 = warned
        .strip_suffix(" rdma-cgroup\n")
        .unwrap()
        .parse()
        .unwrap();
    let said = ran
        .stderr
        .split("runs out of RDMA objects in about ")
        .nth(1)
        .unwrap();
    let left = said.split(' ').next().unwrap().parse::<f64>().unwrap()
        * if said.contains("minutes (") {
            60.0
        } else {
            1.0
        };
    println!(
        "warned at {:.0}% of its life: {left} s said, {:.1} s left",
        (warned - started) / (died - started) * 100.0,
        died - warned
    );
    assert!(
        warned - started < (died - started) / 4.0 && (left / (died - warned) - 1.0).abs() < 0.2
    );
    assert!(said.contains("keep_regions") && lab.read("early.json").contains("at this rate"));
    assert!(
        lab.run("pintop report out")
            .stdout
            .contains("released none of its")
    );
}

#[test]
#[ignore = "slow"]
fn a_cache_that_grows_toward_its_bound_is_not_expected_to_pass_it() {
    let lab = Scratch::new();
    let warns = |bound: u32| {
        let job = "mpirun -n 2 pintop run --out out --warn-after 4 -- blocks 100 32 100";
        let limit = "in_cgroup rdma.max 'rxe0 hca_object=600'";
        let ran = lab.run(&format!(
            "{limit}; UCX_IB_RCACHE_MAX_REGIONS={bound} as {job}"
        ));
        assert_eq!(ran.status, 0);
        ran.stderr.contains("at this rate")
    };
    assert_eq!([150, 5000].map(warns), [false, true]);
}

#[test]
fn jobs_that_level_off_or_churn_get_no_warning_and_one_that_stops_growing_has_it_taken_back() {
    let lab = Scratch::new();
    lab.ok("ulimit -l 8192; start() { as env HOLD=1 pintop run --out $1 --warn-after 6 -- exhaust \"${@:2}\" >$1.log 2>&1 & }
            start level regions 30 64 50; start churn churn 500 2000 10; start stops regions 150 16 100
            await 'grep -q \"no longer holds\" stops.log'");
    assert!(
        lab.read("stops.log")
            .contains("warning[memlock]: at this rate")
    );
    assert!(!(lab.read("level.log") + &lab.read("churn.log")).contains("warning"));
    assert!(
        lab.run("pintop report churn")
            .stdout
            .contains("registered many times")
    );
}
