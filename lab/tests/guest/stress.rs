//! What is too slow for every run; `cargo xtask stress` runs it on both kernels.

use pintop_lab::Scratch;
use serde_json::{Value, json};

fn report(lab: &Scratch) -> Value {
    lab.run("pintop report out --json").json()
}

#[test]
#[ignore = "stress"]
fn sixty_four_processes_that_fail_at_once_get_one_diagnosis_and_all_their_records() {
    let lab = Scratch::new();
    let ran = lab.run(
        "ulimit -l 1024; mkfifo go; exec 9<>go
         for rank in $(seq 0 63); do
           as env PMI_RANK=$rank PMI_SIZE=64 pintop run --out out -- sh -c 'echo >>ready; read line <&9; exec exhaust regions 100 128' &
         done
         until test \"$(cat ready 2>/dev/null | wc -l)\" = 64; do sleep 1; done; seq 64 >&9; wait",
    );
    assert_eq!(ran.stderr.matches("pintop: error[").count(), 1);
    let report = report(&lab);
    assert_eq!(
        [&report["findings"][0]["cause"], &report["missing_ranks"]],
        [&json!("memlock"), &json!([])]
    );
    assert_eq!(report["processes"].as_array().unwrap().len(), 64);
}

#[test]
#[ignore = "stress"]
fn a_million_short_lived_regions_are_all_counted_in_a_small_record() {
    let lab = Scratch::new();
    let size = lab.ok("as pintop run --out out -- exhaust churn 10 999990; cat out/* | wc -c");
    let report = report(&lab);
    let regions = report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|site| site["object"] == "mr");
    assert_eq!(
        regions
            .map(|site| site["made"].as_u64().unwrap())
            .sum::<u64>(),
        1_000_000
    );
    assert_eq!(report["processes"][0]["peak_mr_count"], 10);
    assert!(size.trim().parse::<u64>().unwrap() < 100_000);
}

#[test]
#[ignore = "stress"]
fn kills_at_random_moments_leave_no_process_no_broken_record_and_no_wrong_finding() {
    let lab = Scratch::new();
    lab.ok("RANDOM=1
            for round in $(seq 45); do
              setsid setpriv --reuid tester --regid tester --clear-groups pintop run --out out -- exhaust churn 200 100000000 2>/dev/null &
              rank=$!; await 'pgrep -x exhaust >/dev/null'; sleep $((RANDOM % 3)).$((RANDOM % 1000))
              case $((round % 3)) in 0) kill -9 $rank ;; 1) kill -9 -- -$rank ;; 2) kill -9 $(pgrep -x exhaust) ;; esac
              wait $rank; await '! pgrep -r R,S,D,T -x \"exhaust|pintop|pintop-collect\" >/dev/null' || exit
              await '! pgrep -x exhaust >/dev/null' || exit
            done 2>/dev/null");
    for run in 1..=report(&lab)["runs"].as_array().unwrap().len() {
        let report = lab
            .run(&format!("pintop report out --json --run {run}"))
            .json();
        // The program does register one page again and again.
        let mut findings = report["findings"].as_array().unwrap().iter();
        assert!(findings.all(|it| it["cause"] == "re-registration"));
        assert_eq!(report["skipped"], json!([]));
    }
    assert_eq!(
        lab.ok("as pintop run --out other -- true; ls /dev/shm/pintop-4242 | grep -vc libpintop || true"),
        "0\n"
    );
}

#[test]
#[ignore = "stress"]
fn writers_killed_in_the_middle_of_their_work_do_not_stop_the_tracing() {
    let lab = Scratch::new();
    let job = "for round in $(seq 60); do timeout -s KILL 0.$((500 + round * 7)) exhaust churn 50 100000000; done; exec exhaust regions 777";
    lab.ok(&format!(
        "as pintop run --out out -- sh -c '{job}' 2>/dev/null"
    ));
    assert!(
        report(&lab)["processes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|process| process["peak_mr_count"] == 777 && process["lower_bound"] == false)
    );
}

#[test]
#[ignore = "stress"]
fn hundreds_of_short_lived_children_do_not_hide_the_one_that_fails() {
    let lab = Scratch::new();
    let job =
        "for child in $(seq 300); do exhaust regions 2 && /bin/true; done; exhaust regions 100 128";
    assert!(
        lab.run(&format!(
            "ulimit -l 1024; as pintop run --out out -- sh -c '{job}'"
        ))
        .stderr
        .contains("error[memlock]")
    );
    assert_eq!(report(&lab)["findings"][0]["cause"], "memlock");
    assert!(lab.ok("cat out/* | wc -c").trim().parse::<u64>().unwrap() < 5_000_000);
}

#[test]
#[ignore = "stress"]
fn every_mpi_finishes_when_healthy_and_is_diagnosed_when_not() {
    for (mpi, build) in [
        ("", ""),
        ("use_mpi openmpi5", ".openmpi5"),
        ("use_mpi mvapich", ".mpich"),
        ("use_mpi intel", ".mpich"),
    ] {
        let lab = Scratch::new();
        let job = |program: &str, words: &str| {
            format!("as timeout 400 mpirun -n 2 pintop run --out out -- {program}{build} {words}")
        };
        assert!(
            lab.ok(&format!("{mpi}\n{}", job("blocks", "50 128")))
                .contains("arrived intact")
        );
        assert_eq!(report(&lab)["findings"], json!([]));
        assert!(
            lab.run(&format!(
                "{mpi}\nulimit -l 200000; {}",
                job("giving-up", "")
            ))
            .stderr
            .contains("error[memlock]")
        );
        assert_eq!(report(&lab)["first_failure"]["rank"], 1);
    }
}

#[test]
#[ignore = "stress"]
fn thirty_two_ranks_that_start_at_once_on_a_busy_node_are_all_counted_exactly() {
    let lab = Scratch::new();
    lab.ok("for spinner in 1 2 3 4; do while :; do :; done & spinners+=($!); done
            for rank in $(seq 0 31); do
              as env PMI_RANK=$rank PMI_SIZE=32 pintop run --out out -- exhaust regions 2000 & ranks+=($!)
            done
            wait ${ranks[@]}; kill ${spinners[@]}");
    let report = report(&lab);
    let processes = report["processes"].as_array().unwrap().iter();
    let exact = processes.filter(|it| it["peak_mr_count"] == 2000 && it["lower_bound"] == false);
    assert_eq!((exact.count(), &report["caveats"]), (32, &json!([])));
}
