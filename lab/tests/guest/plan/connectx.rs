//! `plan` on the modelled ConnectX-5, against what its firmware and an rdma cgroup count.

use pintop_lab::Scratch;
use serde_json::Value;

use super::figures::{Figures, compare_with_spare_regions};

#[derive(Clone, Copy)]
struct Mpi {
    name: &'static str,
    /// As `--stack` names it.
    stack: &'static str,
    /// Shell commands that select it.
    set_up: &'static str,
    program: &'static str,
    /// The buffers of 1 MiB that it is given. UD registers only a buffer that it sends from, and
    /// openib registers one anew that is first sent from and then received into.
    buffers: u64,
}

const UCX_13: Mpi = Mpi {
    name: "UCX 1.13",
    stack: "ucx@1.13",
    set_up: "",
    program: "steady",
    buffers: 1,
};
const UCX_22: Mpi = Mpi {
    name: "UCX 1.22",
    stack: "ucx@1.22",
    set_up: "use_mpi openmpi5",
    program: "steady.openmpi5",
    buffers: 1,
};
const OPENIB: Mpi = Mpi {
    name: "openib 4.1",
    stack: "openib@4.1",
    set_up: "export OMPI_MCA_pml=ob1 OMPI_MCA_btl_openib_allow_ib=1",
    program: "steady",
    buffers: 2,
};

const RC: &str = "UCX_TLS=rc,self";
const DC: &str = "UCX_TLS=dc,self";
const UD: &str = "UCX_TLS=ud,self";
const DEFAULTS: &str = "";
const OPENIB_ONLY: &str = "OMPI_MCA_btl=openib,self";

/// What the job holds while every rank idles, which is what is gone once it has ended.
struct Held {
    figures: Figures,
    /// On the fullest adapter.
    cgroup_objects: u64,
}

fn measure(lab: &Scratch, mpi: Mpi, settings: &str, ranks: u64) -> Held {
    let Mpi {
        set_up,
        program,
        buffers,
        ..
    } = mpi;
    // With a real adapter's speed UCX copies small messages by itself; here it has to be told.
    let output = lab.ok(&format!(
        r#"{set_up}
        unset UCX_TLS; export UCX_ZCOPY_THRESH=16384 {settings}
        in_cgroup rdma.max 'mlx5_0 hca_object=max'
        rm -f done; : >pids
        mpirun -n {ranks} {program} {buffers} done >pids & job=$!
        until [ "$(grep -c '^pid' pids)" = {ranks} ]; do kill -0 $job || exit; nap; done
        firmware held
        awk '/^VmPin/ {{ sum += $2 }} END {{ print sum }}' $(awk '/^pid/ {{ print "/proc/" $2 "/status" }}' pids)
        sed 's/.*hca_object=//' "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/rdma.current" | sort -n | tail -1
        touch done; wait $job && firmware held"#
    ));
    let values = serde_json::Deserializer::from_str(&output).into_iter();
    let values: Vec<Value> = values.map(Result::unwrap).collect();
    let [during, pinned_kib, cgroup_objects, after] = &values[..] else {
        panic!("{output}")
    };
    let total = |held: &Value, kind: &str| -> u64 {
        let devices = held.as_object().unwrap().values();
        devices
            .map(|device| device[kind].as_u64().unwrap_or(0))
            .sum()
    };
    let count = |kind| total(during, kind) - total(after, kind);
    let bytes = pinned_kib.as_u64().unwrap() * 1024;
    Held {
        figures: Figures {
            qps: count("qp"),
            cqs: count("cq"),
            srqs: count("rmp"),
            regions: count("mr"),
            bytes,
        },
        cgroup_objects: cgroup_objects.as_u64().unwrap(),
    }
}

/// `plan` is told the job, and finds the adapters in the node's snapshot.
fn predicts(lab: &Scratch, mpi: Mpi, settings: &str, ranks: u64) -> Value {
    let options: String = settings
        .split_whitespace()
        .map(|it| format!(" --set {it}"))
        .collect();
    let Mpi {
        name,
        stack,
        buffers,
        ..
    } = mpi;
    lab.run("in_cgroup rdma.max 'mlx5_0 hca_object=9000'; test -e node.json || pintop check --save node.json");
    let job =
        format!("--stack {stack} --nodes 1 --ppn {ranks} --buffers {buffers}MiB/1MiB{options}");
    let plan = lab
        .pintop(&format!("plan {job} --device node.json --json"))
        .json();
    let held = measure(lab, mpi, settings, ranks);
    let shown = if settings.is_empty() {
        "none".into()
    } else {
        format!("`{settings}`")
    };
    let case = format!("{name} | {shown} | {} | {ranks}", plan["job"]["adapters"]);
    // `plan` takes every buffer to be sent from. openib registers one that is only received into
    // with the adapters that happen to carry a part of its message, not always with all.
    let other_adapters = plan["job"]["adapters"].as_u64().unwrap() - 1;
    let spare = ranks * other_adapters * (buffers - 1);
    compare_with_spare_regions(&case, Figures::of(&plan["per_node"]), held.figures, spare);
    let mut limits = plan["limits"].as_array().unwrap().iter();
    let cgroup = limits
        .find(|limit| limit["cause"] == "rdma-cgroup")
        .unwrap();
    let planned = cgroup["used"]["value"].as_u64().unwrap();
    let allowed = held.cgroup_objects..=held.cgroup_objects + spare;
    assert!(
        allowed.contains(&planned),
        "{case}: {planned} objects in the cgroup, not {allowed:?}"
    );
    plan
}

fn predicts_every_transport(adapters: &str, mpi: Mpi, ranks: u64) {
    let lab = Scratch::recorded(adapters);
    for settings in [RC, DC, UD, DEFAULTS] {
        predicts(&lab, mpi, settings, ranks);
    }
}

#[test]
fn the_node_itself_gives_the_plan_that_its_snapshot_gives() {
    let lab = Scratch::on("mlx5 adapters=2");
    let from_snapshot = predicts(&lab, UCX_13, RC, 2);
    let job = format!("--stack ucx@1.13 --nodes 1 --ppn 2 --buffers 1MiB/1MiB --set {RC}");
    let live = lab.run(&format!(
        "in_cgroup rdma.max 'mlx5_0 hca_object=9000'; pintop plan {job} --json"
    ));
    for part in ["job", "per_node"] {
        assert_eq!(live.json()[part], from_snapshot[part]);
    }
}

#[test]
#[ignore = "replayed"]
fn on_one_adapter_openib() {
    predicts(&Scratch::recorded("mlx5"), OPENIB, OPENIB_ONLY, 2);
}

#[test]
#[ignore = "replayed"]
fn on_one_adapter_ucx_13() {
    predicts_every_transport("mlx5", UCX_13, 2);
}

#[test]
#[ignore = "replayed"]
fn on_one_adapter_ucx_22() {
    predicts_every_transport("mlx5", UCX_22, 2);
}

#[test]
#[ignore = "replayed"]
fn on_two_adapters_openib() {
    predicts(
        &Scratch::recorded("mlx5 adapters=2"),
        OPENIB,
        OPENIB_ONLY,
        2,
    );
}

#[test]
#[ignore = "replayed"]
fn on_two_adapters_ucx_13() {
    predicts_every_transport("mlx5 adapters=2", UCX_13, 2);
}

#[test]
#[ignore = "replayed"]
fn on_two_adapters_ucx_22() {
    predicts_every_transport("mlx5 adapters=2", UCX_22, 2);
}
