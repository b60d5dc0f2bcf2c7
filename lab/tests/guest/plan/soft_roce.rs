//! `plan` on Soft-RoCE, against what the kernel counts.

use pintop_lab::Scratch;
use serde_json::Value;

use super::figures::{Figures, compare};

struct Stack {
    name: &'static str,
    /// Shell commands that select it.
    set_up: &'static str,
    program: &'static str,
    /// The same, for `plan`.
    options: &'static str,
}

const UCX_13_RC: Stack = Stack {
    name: "UCX 1.13 rc",
    set_up: "export UCX_TLS=rc,self",
    program: "exchange",
    options: "--stack ucx@1.13 --set UCX_TLS=rc,self",
};
const UCX_13_UD: Stack = Stack {
    name: "UCX 1.13 ud",
    set_up: "export UCX_TLS=ud,self",
    program: "exchange",
    options: "--stack ucx@1.13 --set UCX_TLS=ud,self",
};
const UCX_22_RC: Stack = Stack {
    name: "UCX 1.22 rc",
    set_up: "use_mpi openmpi5; export UCX_TLS=rc,self",
    program: "exchange.openmpi5",
    options: "--stack ucx@1.22 --set UCX_TLS=rc,self",
};
const UCX_22_UD: Stack = Stack {
    name: "UCX 1.22 ud",
    set_up: "use_mpi openmpi5; export UCX_TLS=ud,self",
    program: "exchange.openmpi5",
    options: "--stack ucx@1.22 --set UCX_TLS=ud,self",
};
const INTEL: Stack = Stack {
    name: "Intel MPI 2021.19",
    set_up: "use_mpi intel",
    program: "exchange.mpich",
    options: "--stack intel-mpi --set I_MPI_FABRICS=ofi",
};

/// The device's totals while every rank idles after its exchange, less the kernel's own; and their
/// VmPin.
fn measure(lab: &Scratch, stack: &Stack, ranks: u64, pattern: &str) -> Figures {
    let Stack {
        set_up, program, ..
    } = stack;
    let output = lab.ok(&format!(
        r#"{set_up}
        rdma -j resource show rxe0
        rm -f done; : >pids
        mpirun -n {ranks} {program} {pattern} done >pids & job=$!
        until [ "$(grep -c '^pid' pids)" = {ranks} ]; do kill -0 $job || exit; nap; done
        rdma -j resource show rxe0
        awk '/^VmPin/ {{ sum += $2 }} END {{ print sum }}' $(awk '/^pid/ {{ print "/proc/" $2 "/status" }}' pids)
        touch done; wait $job"#
    ));
    let values: Vec<Value> = serde_json::Deserializer::from_str(&output)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let count =
        |key: &str| values[1][0][key].as_u64().unwrap() - values[0][0][key].as_u64().unwrap();
    Figures {
        qps: count("qp"),
        cqs: count("cq"),
        srqs: count("srq"),
        regions: count("mr"),
        bytes: values[2].as_u64().unwrap() * 1024,
    }
}

fn predicts(lab: &Scratch, stack: &Stack, ranks: u64, [planned, run]: [&str; 2]) -> Figures {
    let shape = format!("--device rxe --nodes 1 --ppn {ranks} --pattern {planned}");
    let plan = lab
        .pintop(&format!("plan {} {shape} --json", stack.options))
        .json();
    let measured = measure(lab, stack, ranks, run);
    compare(
        &format!("{} | {ranks}", stack.name),
        Figures::of(&plan["per_node"]),
        measured,
    );
    measured
}

const ALL: [&str; 2] = ["all-to-all", "all"];

fn projects_eight_ranks(lab: &Scratch, stack: &Stack, measured: Figures) {
    let Stack {
        name,
        set_up,
        program,
        ..
    } = stack;
    lab.ok(&format!(
        "{set_up}; for n in 2 4; do mpirun -n $n pintop run --out run-$n -- {program} all || exit; done"
    ));
    assert_eq!(
        lab.pintop("plan --from run-2 run-4 --nodes 1 --ppn 8")
            .status,
        0
    );
    let plan = lab
        .pintop("plan --from run-2 run-4 --nodes 1 --ppn 8 --json")
        .json();
    let [low, projected, high] = [
        &plan["range"]["per_node_low"],
        &plan["per_node"],
        &plan["range"]["per_node_high"],
    ]
    .map(Figures::of);
    compare(&format!("{name}, from 2 and 4 | 8"), projected, measured);
    assert!(
        (low.qps..=high.qps).contains(&measured.qps),
        "{low:?} to {high:?}"
    );
}

fn predicts_and_projects(stack: &Stack) {
    let lab = Scratch::new();
    let [.., eight] = [2, 4, 8].map(|ranks| predicts(&lab, stack, ranks, ALL));
    projects_eight_ranks(&lab, stack, eight);
}

#[test]
#[ignore = "replayed"]
fn ucx_rc_at_eight_ranks_is_predicted_and_projected_from_two_and_four() {
    let lab = Scratch::recorded("rxe");
    projects_eight_ranks(&lab, &UCX_13_RC, predicts(&lab, &UCX_13_RC, 8, ALL));
}

#[test]
#[ignore = "replayed"]
fn intel_mpi_is_predicted() {
    predicts(&Scratch::recorded("rxe"), &INTEL, 4, ALL);
}

#[test]
fn this_node_and_its_snapshot_give_the_real_limits() {
    let lab = Scratch::new();
    lab.run("in_cgroup rdma.max 'rxe0 hca_object=400'; as pintop check --save node.json");
    let job = "pintop plan --stack ucx --ppn 4 --set UCX_TLS=rc,sm,self --nodes 64 --json";
    for script in [
        format!("in_cgroup rdma.max 'rxe0 hca_object=400'; as {job}"),
        format!("{job} --device node.json"),
    ] {
        let ran = lab.run(&script);
        let plan = ran.json();
        assert_eq!(
            (ran.status, &plan["device"], &plan["findings"][0]["cause"]),
            (1, &"rxe0".into(), &"rdma-cgroup".into())
        );
        assert!(
            plan["stack"]["version"]
                .as_str()
                .unwrap()
                .starts_with("1.13"),
            "the installed UCX"
        );
        let table = plan["limits"]
            .as_array()
            .unwrap()
            .iter()
            .find(|limit| limit["cause"] == "max-qp")
            .unwrap();
        assert_eq!(
            table["cap"]["limit"],
            serde_json::json!({"value": 1_048_560, "basis": "measured"})
        );
    }
}

#[test]
#[ignore = "slow"]
fn every_size_of_ucx_13_rc() {
    predicts_and_projects(&UCX_13_RC);
}

#[test]
#[ignore = "slow"]
fn every_size_of_ucx_13_ud() {
    predicts_and_projects(&UCX_13_UD);
}

#[test]
#[ignore = "slow"]
fn every_size_of_ucx_22_rc() {
    predicts_and_projects(&UCX_22_RC);
}

#[test]
#[ignore = "slow"]
fn every_size_of_ucx_22_ud() {
    predicts_and_projects(&UCX_22_UD);
}

#[test]
#[ignore = "slow"]
fn every_size_of_intel_mpi() {
    predicts_and_projects(&INTEL);
}

#[test]
#[ignore = "slow"]
fn other_patterns_and_settings_are_predicted() {
    let lab = Scratch::new();
    predicts(
        &lab,
        &Stack {
            name: "Intel MPI 2021.19, 2 neighbours",
            ..INTEL
        },
        6,
        ["neighbours:2", "2"],
    );
    let unshared = Stack {
        name: "Intel MPI 2021.19, no SRQ",
        set_up: "use_mpi intel; export FI_OFI_RXM_USE_SRX=0",
        options: "--stack intel-mpi --set I_MPI_FABRICS=ofi --set FI_OFI_RXM_USE_SRX=0",
        ..INTEL
    };
    predicts(&lab, &unshared, 4, ALL);
    let small = Stack {
        name: "UCX 1.13 rc, smaller pools",
        set_up: "export UCX_{RC,UD}_RX_{QUEUE_LEN,BUFS_GROW}=256",
        options: "--stack ucx@1.13 --set UCX_TLS=rc,self \
            --set UCX_RC_RX_QUEUE_LEN=256 --set UCX_RC_RX_BUFS_GROW=256 \
            --set UCX_UD_RX_QUEUE_LEN=256 --set UCX_UD_RX_BUFS_GROW=256",
        ..UCX_13_RC
    };
    predicts(&lab, &small, 2, ALL);
    let local = Stack {
        name: "UCX 1.22 rc, with shared memory",
        set_up: "use_mpi openmpi5; export UCX_TLS=rc,sm,self",
        options: "--stack ucx@1.22 --set UCX_TLS=rc,sm,self",
        ..UCX_22_RC
    };
    predicts(&lab, &local, 2, ALL);
}
