//! How each library marks its errors, and how a job shows that it succeeded.

use pintop_core::{
    mark::{Layer, Level::*, Reporter::*},
    stacks::message::*,
};

/// Open MPI, PMIx and PRRTE put this line above and below each block of help.
const RULE: &str = "-------------------------------------------------------------------------- ";
const EXCEPTIONS: &str = "RuntimeError:|ValueError:|TypeError:|AssertionError|AttributeError:|ImportError:|OSError:|\
    FileNotFoundError:|PermissionError:|ZeroDivisionError:|NotImplementedError|torch.AcceleratorError:|XlaRuntimeError:|\
    what():|Fortran runtime error:|forrtl: severe|Fatal error:|ERROR on proc";

pub static MESSAGES: &[Message] = &[
    // NCCL has no level above WARN.
    mark("NCCL WARN |RCCL WARN |NCCL ERROR ", Nccl, Error)
        .example("gpu4:100:200 [1] graph/rings.cc:50 NCCL WARN Error : ring 2 does not contain rank 5"),
    mark("Last error: ", Nccl, Error).after(r"nccl.*")
        .example("ncclInternalError: Internal check failed.\nLast error:\nProxy append mismatch"),
    mark("NCCL error|NCCL Error|Test NCCL failure|Failed, NCCL", Nccl, Secondary).then(r":| in\b| \d| \S+:\d")
        .example("RuntimeError: NCCL Error 3: internal error - please report this issue"),
    mark("Test CUDA failure|Test HIP failure", Program, Error).about(Layer::Gpu)
        .example("gpu4: Test CUDA failure common.cu:900 'operation not permitted'"),
    mark("UCX ERROR |UCX FATAL |UCC ERROR ", Ucx, Error)
        .example("[1700000000.000001] [cn2:700:0] wireup.c:10 UCX ERROR lane 3 was reconfigured"),
    mark("UCX WARN ", Ucx, Warning)
        .example("[1700000000.000001] [cn2:700:0] tag_match.c:60 UCX WARN unexpected tag-receive descriptor 0x55d0 was not matched"),
    mark("Fatal: |Assertion `", Ucx, Error).after(r":\d+ ?:\w+:\d+\] \S+:\d+ ")
        .example("[cn2:700:0:700] ucp_ep.c:900 Fatal: the lane has no endpoint"),
    // libfabric has no level above this one, and its providers also use it while they are tried.
    mark("<warn> ", Libfabric, Secondary).after(r"\(\):\d+").about(Layer::Rdma)
        .example("libfabric:77:1700000000::verbs:eq:vrb_eq_cm_process_event():900<warn> the event has no owner"),
    mark(RULE, OpenMpi, Error).block()
        .example("--------------------------------------------------------------------------\nThere are not enough slots available in the system."),
    mark("OPAL ERROR: |ORTE_ERROR_LOG: |OMPI_ERROR_LOG: |PRTE ERROR: |PRTE_ERROR_LOG: ", OpenMpi, Error).about(Layer::Launch)
        .example("[cn2:00900] OPAL ERROR: Unreachable in file ext3x_client.c at line 110"),
    // The transports' own errors begin with the process's name and a place in the source.
    mark("][btl_|][../|][connect/|][base/btl_", OpenMpi, Error).after(r"\[\[\d+,\d+\],\d+\]?")
        .example("[cn2][[5120,1],4][btl_tcp_proc.c:400:mca_btl_tcp_proc_create] the peer has no address list"),
    mark("Error: ", OpenMpi, Error).after(r"\] \S*(?:ucx|ucc|hcoll)\w*\.[ch]:\d+ (?:- \w+\(\) )?")
        .example("[cn2:00900] pml_ucx.c:200 Error: Failed to receive UCX worker address"),
    mark("PMIX ERROR: ", Pmix, Secondary).about(Layer::Launch)
        .example("[cn2:00900] PMIX ERROR: NO-PERMISSIONS in file dstore_base.c at line 230"),
    mark("error stack:", Mpich, Error)
        .example("Other MPI error, error stack:\nMPIR_Init_thread(170)...:\nMPID_Init(500)..........: the node map is empty"),
    // The classes OTHER and INTERN say nothing.
    mark("*** MPI_ERR_", OpenMpi, Secondary).then("[^OI]|I[^N]|IN[^T]").about(Layer::Usage)
        .example("[cn2:00900] *** MPI_ERR_TRUNCATE: message truncated"),
    mark("MPICH ERROR|Assertion failed in file", Mpich, Secondary)
        .example("Assertion failed in file src/mpid/ch4/src/ch4_impl.h at line 300: count >= 0"),
    mark("gloo/transport/|gloo/rendezvous/|gloo::EnforceNotMet|gloo::IoException|Gloo connectFullMesh", Gloo, Error)
        .after(r"(?:Error:|what\(\):|instance of|enforce fail at|\[E\w*) [^\[]{0,60}(?:\[(?:enforce fail at )?\S*)?")
        .about(Layer::Tcp)
        .example("RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:400] the preamble is too short"),
    mark("] ERROR failed to connect", Gloo, Secondary).after(r"gloo/\S+").about(Layer::Tcp)
        .example("[gloo/transport/tcp/debug_logger.cc:9] ERROR failed to connect, rank=1, size=2"),
    mark("non-zero status:|NULL value", Nvshmem, Error).after(r"\.(?:cpp|cu|h|c):\d+: ")
        .example("src/host/team/team.cu:500: non-zero status: 2 the team has no slot left"),
    mark("DistBackendError:|c10::DistBackendError|c10::Error", Pytorch, Secondary)
        .example("torch.distributed.DistBackendError: the communicator was aborted"),
    mark("DistNetworkError:|DistStoreError:", Pytorch, Secondary).about(Layer::Tcp)
        .example("torch.distributed.DistStoreError: the store has no such key"),
    mark(EXCEPTIONS, Program, Error).about(Layer::Program)
        .example("ValueError: the batch has no rows"),
    mark("srun: error:|srun: fatal:|slurmstepd: error:|sbatch: error:|] error: ***", Launcher, Secondary).about(Layer::Launch)
        .example("srun: error: Unable to create step for job 88: More processors requested than permitted"),
    mark("HYDU_|HYDT_|HYD_pmc|HYD_sock|HYD_spawn", Launcher, Secondary).after(r"\[(?:mpiexec|proxy)[^\]]*\] ").about(Layer::Launch)
        .example("[proxy:0:1@cn2] HYDU_create_process (utils/launch/launch.c:70): execvp error on file ./app"),
    mention("mooncake|local_nic: |MC_GID_INDEX|GID is NULL, please|No suitable GID found", Fact::Uses(Mooncake))
        .example("loading mooncake.engine"),
    mention("[c10d]|TCPStore|torch.distributed", Fact::Uses(Pytorch))
        .example("[c10d] The server socket is listening"),
    // A script may print any words of success whatever happened, so only programs' own count.
    mention(
        "# Avg bus bandwidth|Total wall time:|All processes entering MPI_Finalize|worker group successfully finished|State: COMPLETED (exit code 0)|Exit_status=0|Exit_status = 0",
        Fact::Succeeded,
    )
    .example("Total wall time: 0:02:11"),
    mention("Successfully completed.", Fact::Succeeded).then(" Resource usage summary")
        .example("Successfully completed.\n\nResource usage summary:"),
    mention("COMPLETED", Fact::Succeeded).then(r"(?: Reason=None Dependency=\S+| 0:0\b)")
        .example("88  solver  COMPLETED  0:0"),
];
