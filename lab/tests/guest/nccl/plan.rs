//! `plan --stack nccl` against what the real library makes.

use std::collections::BTreeMap;

use crate::{
    hosts::Hosts,
    plan::figures::{Figures, compare},
};

/// `case` is the version, the hosts, the ranks on each and the channels.
fn compare_on(hosts: &Hosts, device: &str, case: (&str, u32, u32, u32), settings: &str) {
    compare_for(("", "--pattern collectives"), hosts, device, case, settings);
}

/// `work` is the program's arguments, and what says the same to `plan`.
fn compare_for(
    work: (&str, &str),
    hosts: &Hosts,
    device: &str,
    case: (&str, u32, u32, u32),
    settings: &str,
) {
    let (arguments, pattern) = work;
    let (version, nodes, ppn, channels) = case;
    let settings =
        format!("NCCL_MIN_NCHANNELS={channels} NCCL_MAX_NCHANNELS={channels} {settings}");
    // The pause lets the collector read the kernel's own count of pinned bytes.
    let job = hosts.is_fine(&format!(
        "use_nccl {version}; export HOSTS={nodes} PER_HOST={ppn} {settings}; ranks RUN allreduce -n 1 -k 4 -p 3000{arguments}"
    ));
    let mut by_host: BTreeMap<&str, [u64; 4]> = BTreeMap::new();
    for process in job.report["processes"].as_array().unwrap() {
        let sums = by_host
            .entry(process["host"].as_str().unwrap())
            .or_default();
        let fields = [
            "peak_mr_count",
            "peak_qp_count",
            "peak_cq_count",
            "peak_pinned_bytes",
        ];
        for (sum, field) in sums.iter_mut().zip(fields) {
            *sum += process[field].as_u64().unwrap();
        }
    }
    let [regions, qps, cqs, bytes] = by_host.into_values().max().unwrap();
    let set: String = settings
        .split_whitespace()
        .map(|it| format!(" --set {it}"))
        .collect();
    let plan = hosts.lab.pintop(&format!(
        "plan --json --stack nccl@{version} --device {device} --nodes {nodes} --ppn {ppn} {pattern}{set}"
    ));
    let measured = Figures {
        qps,
        cqs,
        srqs: 0,
        regions,
        bytes,
    };
    let name = format!(
        "NCCL {version} on {device}, {nodes} x {ppn} ranks, {pattern}, {}",
        settings.trim()
    );
    compare(&name, Figures::of(&plan.json()["per_node"]), measured);
}

#[test]
#[ignore = "replayed"]
fn on_connectx_for_2_4_and_8_ranks() {
    let hosts = Hosts::on_connectx(4);
    for (case, settings) in [
        (("2.28.9", 2, 1, 2), ""),
        (("2.27.7", 2, 1, 2), ""),
        (("2.28.9", 2, 1, 4), "NCCL_IB_QPS_PER_CONNECTION=2"),
        (
            ("2.28.9", 2, 1, 1),
            "NCCL_BUFFSIZE=262144 NCCL_LL128_BUFFSIZE=262144",
        ),
        (("2.28.9", 4, 1, 1), "NCCL_IB_QPS_PER_CONNECTION=4"),
        (("2.28.9", 2, 2, 3), "NCCL_GDR_FLUSH_DISABLE=1"),
        (("2.28.9", 4, 2, 2), ""),
    ] {
        compare_on(&hosts, "mlx5", case, settings);
    }
}

#[test]
#[ignore = "replayed"]
fn on_soft_roce_for_2_and_8_ranks() {
    let hosts = Hosts::on_soft_roce();
    compare_on(&hosts, "rxe", ("2.28.9", 2, 1, 2), "");
    compare_on(&hosts, "rxe", ("2.28.9", 8, 1, 1), "");
}

#[test]
#[ignore = "replayed"]
fn for_all_to_all_and_for_several_communicators() {
    let hosts = Hosts::on_connectx(4);
    let (all_to_all, three) = (
        (" -x", "--pattern all-to-all"),
        (" -c 2", "--pattern collectives --communicators 3"),
    );
    for (work, case, settings) in [
        (three, ("2.28.9", 2, 1, 2), ""),
        (
            three,
            ("2.28.9", 2, 1, 2),
            "NCCL_COMM_SPLIT_SHARE_RESOURCES=1",
        ),
        (all_to_all, ("2.28.9", 2, 1, 2), ""),
        (
            all_to_all,
            ("2.28.9", 2, 1, 4),
            "NCCL_NCHANNELS_PER_NET_PEER=4",
        ),
        (all_to_all, ("2.28.9", 4, 1, 2), ""),
        (all_to_all, ("2.27.7", 2, 2, 2), ""),
    ] {
        compare_for(work, &hosts, "mlx5", case, settings);
    }
}
