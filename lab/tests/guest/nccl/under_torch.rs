//! PyTorch's CUDA build, on its own copy of NCCL.

use crate::hosts::Hosts;

#[test]
#[ignore = "replayed"]
fn each_worker_has_its_rank_and_its_call_sites() {
    let hosts = Hosts::on_connectx(2);
    let job = hosts.is_fine(
        "use_nccl; use_torch cuda
        on_hosts RUN torchrun --nnodes 2 --master-addr n1 --no-python \
          env LD_PRELOAD=libcuda.so.1 python $LAB_CHECKOUT/lab/torch/train.py --backend nccl",
    );
    let processes = job.report["processes"].as_array().unwrap();
    let ranks: Vec<_> = processes
        .iter()
        .map(|it| [&it["rank"], &it["peak_qp_count"]])
        .collect();
    assert_eq!(ranks, [[0, 6], [1, 6]]);
    let text = hosts.lab.pintop("report out -v").stdout;
    assert!(text.contains("NCCL's own thread") && !text.contains("no call stack"));
}
