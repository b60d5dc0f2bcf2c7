//! The text and JSON of every command, on fixed inputs. A change of wording is reviewed here.
//!
//! To add a case, add a line below. `UPDATE_EXPECT=1 cargo test --test snapshots` writes its files
//! in `expected/`. Commands run in `inputs/`, whose README says where each file came from.

#[macro_use]
mod harness;
mod live;
mod one_judge;
#[path = "../../../pintop-node/tests/common/proc_files.rs"]
mod proc_files;

text! {
    help: "help",
    help_run: "help run",
    help_report: "help report",
    help_ps: "help ps",
    help_top: "help top",
    help_maps: "help maps",
    help_stuck: "help stuck",
    help_explain: "help explain",
    help_check: "help check",
    help_plan: "help plan",
    help_export: "help export",
    help_memlock: "help memlock",
    help_unknown_topic: "help nonsense",
}

text_and_json! {
    report_memlock: "report records/memlock",
    report_rdma_cgroup: "report records/rdma-cgroup",
    report_healthy: "report records/healthy",
    report_killed: "report records/killed",
    report_crash: "report records/crash",
}

text! {
    report_verbose_healthy: "report -v records/healthy",
    report_verbose_rdma_cgroup: "report -v records/rdma-cgroup",
    report_brief_memlock: "report --brief records/memlock",
    report_brief_rdma_cgroup: "report --brief records/rdma-cgroup",
    report_brief_healthy: "report --brief records/healthy",
    report_brief_killed: "report --brief records/killed",
    report_brief_crash: "report --brief records/crash",
    report_not_a_record: "report logs/clean.log",
}

text_and_json! {
    explain_ucx_memlock: "explain logs/ucx-memlock.log",
    explain_ucx_mlx4: "explain logs/ucx-mlx4.log",
    explain_openib_qp: "explain logs/openib-qp.log --nodes 256 --ppn 8 --device mthca",
    explain_devx_qp: "explain logs/devx-qp.log",
    explain_nccl_gpu: "explain logs/nccl-gpu.log",
    explain_slurm_oom: "explain logs/slurm-oom.log",
    explain_clean: "explain logs/clean.log",
}

text! {
    explain_openib_qp_without_hints: "explain logs/openib-qp.log",
    explain_with_snapshot: "explain logs/bare-enomem.log --snapshot nodes/low-memlock.json",
    explain_verbose: "explain -v logs/ucx-mlx4.log",
    explain_bare_enomem: "explain logs/bare-enomem.log",
    explain_segfault: "explain logs/segfault.log",
}

text_and_json! {
    check_healthy: "check nodes/healthy.json",
    check_low_memlock: "check nodes/low-memlock.json",
    check_connectx: "check nodes/connectx.json",
    check_faults: "check ../../released/snapshot-1-faults.json",
    check_fleet: "check nodes/fleet.json",
}

text! {
    check_fleet_all: "check --all nodes/fleet.json",
    check_expect: "check nodes/connectx.json --expect nodes/healthy.json",
    check_not_a_snapshot: "check logs/clean.log",
}

text_and_json! {
    plan_ucx_rc: "plan --stack ucx@1.18 --device mlx5 --nodes 64 --ppn 64 --set UCX_TLS=rc,sm,self",
    plan_ucx_buffers: "plan --stack ucx@1.6 --device mlx4 --nodes 9 --ppn 2 --buffers 52GB/128KiB",
    plan_openib: "plan --stack openib@1.3 --device mthca --nodes 256 --ppn 8",
    plan_from_run: "plan --from records/healthy --nodes 16",
}

text! {
    plan_ucx_default: "plan --stack ucx@1.18 --device mlx5 --nodes 128 --ppn 32",
    plan_memlock: "plan --stack ucx@1.13 --device mlx5 --nodes 4 --ppn 8 --limit memlock=8MiB",
    plan_qib: "plan --stack openib@1.10 --device qib --nodes 32 --ppn 16",
    plan_mvapich2: "plan --stack mvapich2@2.3 --device mlx4 --nodes 100 --ppn 16",
    plan_intel_mpi: "plan --stack intel-mpi --device mlx5 --nodes 32 --ppn 48",
    plan_psm2: "plan --stack psm2 --device hfi1 --nodes 16 --ppn 64",
    plan_nccl: "plan --stack nccl@2.21 --device mlx5 --nodes 64 --ppn 8 --adapters 8",
    plan_nccl_efa: "plan --stack nccl --device efa --nodes 16 --ppn 8 --adapters 32 --communicators 3",
    plan_nvshmem: "plan --stack nvshmem --device connectx-7 --nodes 16 --ppn 8 --adapters 8 --set NVSHMEM_IB_ENABLE_IBGDA=1 --set NVSHMEM_IBGDA_NUM_RC_PER_PE=24 --limit doorbell-pages=2048",
    plan_two_adapters: "plan --stack openmpi@5 --device connectx-6 --nodes 8 --ppn 16 --adapters 2 --set UCX_IB_PCI_RELAXED_ORDERING=on --buffers 8GiB/1MiB --limit memlock=16GiB",
    plan_snapshot: "plan --stack ucx --device nodes/connectx.json --nodes 32 --ppn 16",
    plan_unknown_stack: "plan --stack nonsense --device mlx5 --nodes 2 --ppn 2",
}
