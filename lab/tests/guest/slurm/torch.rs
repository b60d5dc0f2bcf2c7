//! PyTorch under srun.

use serde_json::json;

use super::Cluster;

const TORCH: &str = "export PATH=$LAB_STACKS/torch-cpu/bin:$PATH OMP_NUM_THREADS=1";
const TRAIN: &str = "$LAB_CHECKOUT/lab/torch/train.py";

#[test]
#[ignore = "PyTorch is slow to import"]
fn the_worker_of_torchrun_that_segfaults_is_named_first() {
    let cluster = Cluster::new("start_site DefMemPerCPU=2000");
    let torchrun = "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint n1:29400 --rdzv-conf read_timeout=900";
    let script = format!("{TORCH}; srun $RUN {torchrun} {TRAIN} --fault segfault");
    let job = cluster.submit("run", "-N 2", &script);
    assert!(
        cluster
            .output_of(&job)
            .contains("pintop: rank 1 on n2 was killed by SIGSEGV")
    );
    let report = cluster
        .run(&format!("as pintop report --job {job} --json"))
        .json();
    let first = &report["first_to_fail"];
    assert_eq!([&first["rank"], &first["host"]], [&json!(1), &json!("n2")]);
    assert_eq!(report["runs"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "PyTorch is slow to import"]
fn the_workers_of_mp_spawn_are_one_run_at_a_site_on_nccl() {
    let cluster = Cluster::new("start_site DefMemPerCPU=5000");
    let script = format!(
        "source $LAB_CHECKOUT/lab/vm/hosts.sh; use_torch cuda; use_nccl
        export NCCL_SHM_DISABLE=1 NCCL_P2P_DISABLE=1
        srun env LD_PRELOAD=libcuda.so.1 python {TRAIN} --backend nccl --spawn 2"
    );
    let job = cluster.submit("site", "-N 1", &script);
    assert!(cluster.output_of(&job).contains("rank 1: all sums right"));
    let report = cluster
        .run(&format!("as pintop report --job {job} --json"))
        .json();
    assert_eq!(report["runs"].as_array().unwrap().len(), 1);
    assert_eq!(report["network"]["rdma_processes"], 2);
}
