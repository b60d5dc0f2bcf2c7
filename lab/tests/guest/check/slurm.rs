use pintop_lab::Scratch;
use serde_json::json;

use super::{answer, apply, notes, origin, text};

/// The slurmd of n2 has 64 KiB.
const SET_UP: &str = "start_controller 3
    on n1 slurmd -N n1; on n2 prlimit --memlock=65536 slurmd -N n2; on n3 slurmd -N n3; idle 3";

#[test]
fn through_srun_the_odd_node_and_the_dead_one_stand_out_and_remedies_work() {
    let lab = Scratch::new();
    let admin = |script: &str| {
        lab.ok(&format!(
            "set -e; source $LAB_CHECKOUT/lab/vm/slurm.sh\n{script}"
        ))
    };
    admin(SET_UP);

    let three = answer(
        &lab,
        "as pintop check --json --via 'srun -l -N3 -n6' --save three.json",
        1,
    );
    assert_eq!(
        (&three["findings"][0]["hosts"], origin(&three, "n2")),
        (&json!(["n2"]), "slurmd")
    );
    assert!(
        lab.run("pintop check three.json")
            .stdout
            .starts_with("2 of 3 nodes fit and alike; n2 memlock 64 KiB\n")
    );

    let direct = lab.run("as srun -N3 -n6 pintop check --save own");
    let mut verdicts: Vec<&str> = direct
        .stdout
        .lines()
        .filter_map(|line| Some(line.split_once(" for RDMA jobs")?.0))
        .collect();
    verdicts.sort_unstable();
    assert_eq!(
        (direct.status, verdicts),
        (1, vec!["n1 is fit", "n2 is not fit", "n3 is fit"])
    );
    assert_eq!(
        answer(&lab, "pintop check --json own.n?", 1)["nodes"],
        three["nodes"]
    );

    let as_a_health_check = answer(&lab, "pintop check --json --pid $(</run/slurm/n2.pid)", 1);
    assert_eq!(origin(&as_a_health_check, "node01"), "slurmd");

    let lift = text(&three["findings"][0]["remedies"][0]["action"]);
    admin(&format!(
        "pid=$(</run/slurm/n2.pid); kill $pid; await \"! grep -qs slurmd /proc/$pid/cmdline\"
         ulimit -l 64; {lift}; on n2 slurmd -N n2; idle 3"
    ));
    assert!(
        lab.ok("as pintop check --via 'srun -N3'")
            .starts_with("3 nodes fit and alike\n")
    );

    let pairs = answer(&lab, "as pintop check --json --via 'srun -N3' --pairs", 0);
    assert_eq!(pairs["pairs"]["rails"][0]["connected"], 3);

    let low = |launcher: &str, status| {
        answer(
            &lab,
            &format!("ulimit -Sl 128; as pintop check --json --via '{launcher} -N3'"),
            status,
        )
    };
    let propagated = low("srun", 1);
    let finding = &propagated["findings"][0];
    assert_eq!(
        (&finding["hosts"], origin(&propagated, "n1")),
        (&json!(["n1", "n2", "n3"]), "slurm-propagation")
    );
    assert!(notes(finding).contains("(inferred)"));
    low(text(&finding["remedies"][0]["action"]), 0);
    apply(&finding["remedies"][1]);
    admin("scontrol reconfigure; idle 3");
    low("srun", 0);

    admin("idle 3; kill -KILL $(</run/slurm/n3.pid)");
    let dead = lab.run("as pintop check --via 'srun -N3' --queue-timeout 1m");
    assert_eq!(dead.status, 1);
    assert!(
        dead.stdout
            .starts_with("2 of 3 nodes fit and alike; n3 did not answer\n")
    );

    admin("scontrol update nodename=n3 state=drain reason=test");
    let queued = answer(
        &lab,
        "as pintop check --json --via 'srun -N3' --queue-timeout 2s",
        2,
    );
    assert_eq!(
        (text(&queued["launcher"]["state"]), &queued["absent"]),
        ("queued", &json!([]))
    );
    let drained = lab.run("as pintop check --via 'srun -w n3' --queue-timeout 2s");
    assert!(
        drained
            .stdout
            .contains("needs a node that is down, drained")
    );
}
