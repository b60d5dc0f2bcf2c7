//! NCCL and NVSHMEM, against counts worked out by hand from their sources.

use super::*;

/// 64 nodes of 8 GPUs, each GPU with an adapter of its own.
fn cluster(stack: &str) -> Job {
    Job {
        adapters: 8,
        ..job(stack, 64, 8)
    }
}

/// A rank's QPs for send and receive, without those of rings and trees.
fn send_recv_qps(job: &Job) -> u64 {
    let qps = |job: &Job| needs(job, &on("mlx5")).unwrap().per_rank.qp_count;
    qps(job)
        - qps(&Job {
            pattern: Pattern::Collectives,
            ..job.clone()
        })
}

#[test]
fn pxn_leaves_an_nccl_rank_one_peer_on_each_node() {
    let with = |settings| send_recv_qps(&cluster("nccl@2.27").with(settings));
    // A sending, a receiving and a flush QP for each peer.
    assert_eq!([with(""), with("NCCL_PXN_DISABLE=1")], [63 * 3, 504 * 3]);
    assert_eq!(
        send_recv_qps(&cluster("nccl@2.11")),
        504 * 2 * 3,
        "before PXN, with two channels a peer"
    );
}

#[test]
fn communicators_and_fused_ports_multiply_nccls_connections() {
    let one = cluster("nccl@2.27");
    let many = Job {
        communicators: 5,
        ports: 2,
        ..one.clone()
    };
    assert_eq!(
        node(&many, "mlx5").qp_count,
        10 * node(&one, "mlx5").qp_count
    );
    let shared = many.with("NCCL_COMM_SPLIT_SHARE_RESOURCES=1 NCCL_IB_MERGE_NICS=0");
    assert_eq!(node(&shared, "mlx5"), node(&one, "mlx5"));
}

#[test]
fn only_the_flush_setting_removes_nccls_flush_qps() {
    let with = |settings| send_recv_qps(&cluster("nccl@2.27").with(settings));
    assert_eq!(
        [
            with("NCCL_GDR_FLUSH_DISABLE=1"),
            with("NCCL_NET_GDR_LEVEL=LOC")
        ],
        [63 * 2, 63 * 3]
    );
}

#[test]
fn nccl_is_not_told_to_set_its_defaults() {
    let advice = |settings| {
        let mut evidence = on("mlx5");
        let job = job("nccl@2.27", 2, 8).with(settings);
        (evidence.process.stacks, evidence.process.settings) =
            (job.stack.into_iter().collect(), job.settings);
        let remedies = crate::stacks::remedies(Cause::MaxQp, &evidence);
        remedies
            .iter()
            .map(|remedy| remedy.action.to_string())
            .collect::<String>()
    };
    assert!(!advice("").contains("QPS_PER_CONNECTION") && !advice("").contains("PER_NET_PEER"));
    assert!(advice("NCCL_IB_QPS_PER_CONNECTION=4").contains("NCCL_IB_QPS_PER_CONNECTION=1"));
}

#[test]
fn nccl_on_efa_has_endpoints_for_each_adapter_and_none_for_peers() {
    let qps = |nodes| {
        let job = Job {
            adapters: 32,
            communicators: 3,
            ..job("nccl", nodes, 8)
        };
        needs(&job, &on("efa")).unwrap().per_rank.qp_count
    };
    assert_eq!([qps(2), qps(2000)], [3 * (4 * 2 + 1); 2]);
}

#[test]
fn nvshmems_gpu_takes_a_doorbell_page_for_each_qp() {
    let mut site = on("mlx5");
    site.device.as_mut().unwrap().doorbell_pages.cap = Some(Cap::Limit(Figure::quoted(8192)));
    let job = cluster("nvshmem").with("NVSHMEM_IB_ENABLE_IBGDA=1 NVSHMEM_IBGDA_NUM_RC_PER_PE=24");
    let plan = planned(&job, &site);
    // One more for the DC initiator, and one for the context.
    assert_eq!(plan.needs.per_adapter.doorbell_pages, 511 * 24 + 2);
    assert_eq!(errors(&plan), [Cause::HwContexts]);
    assert_eq!(alternative(&plan, "one QP a peer").fits, Some(true));
}
