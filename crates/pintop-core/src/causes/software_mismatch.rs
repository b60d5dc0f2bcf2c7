//! MPI, PMI, UCX, NCCL or a plugin lacks a feature, or their versions do not match.

use crate::{
    cause::Cause::{NoDevice, SoftwareMismatch, WrongTransport},
    evidence::Strength::*,
    finding::{Claim, Part},
    log::{Log, Printed},
    remedy::{Action, Remedy, Step},
    rules::{LogRule, Prior, Rule, Scope},
    stacks::message::*,
};

const MANUAL: &str = "\
A job is a stack of libraries that were built for each other: the launcher's PMI, MPI, UCX or libfabric, NCCL \
and CUDA. A module, a conda environment or a container can put another version first on the library path, and a \
build can lack a feature such as CUDA. The job then fails as it starts, with errors that name the network's \
libraries. pintop knows this cause only from the job's output.

No setting of the network helps. Load on every node the libraries that the program was built with.";

const LIBRARIES: &str = "ldd ./app";
const OTHER_PMI: &str = "srun --mpi=pmix ...";
const WHICH_PMI: &str =
    "or pmi2, as `srun --mpi=list` offers and the MPI was built for; or start it with mpirun";
const WITH_CUDA: &str = "use a UCX and an MPI that were built with CUDA or ROCm";
const SHOWS_CUDA: &str = "`ucx_info -d | grep -i cuda` must list something, on a node with a GPU";

static MESSAGES: &[Message] = &[
    // The launcher and MPI
    sign(
        "OMPI was not built with SLURM|PMI2_Init failed to intialize|PMI2_Init failed to initialize|No PMIx server was reachable, but a PMI|Couldn't find the specified plugin name for mpi/|Cannot create context for mpi/|srun: error: Invalid MPI type",
        Suggests,
        SoftwareMismatch,
        "srun and this MPI have no version of PMI in common",
    )
    .command(OTHER_PMI, WHICH_PMI)
    .example("PMI2_Init failed to intialize.  Return code: 14"),
    sign("PMI_Init returned|PMI2_Job_GetId returned|PMIx_Init returned|PMIx_Init failed|PMI server not found|PMI_Init failed", Hints, SoftwareMismatch, "MPI could not talk to the launcher, as when they speak different versions of PMI")
        .command(OTHER_PMI, WHICH_PMI)
        .example("MPIR_pmi_init(110): PMI2_Job_GetId returned 14"),
    sign("PACK-MISMATCH|UNPACK-INADEQUATE-SPACE|Data unpack would read past end of buffer|Data unpack had inadequate space", Hints, SoftwareMismatch, "a daemon could not read another's message, as between two versions of Open MPI or PMIx")
        .command("mpirun --map-by node sh -c 'hostname; ompi_info --version'", "every node must have the same")
        .example("[cn2:900] PMIX ERROR: PACK-MISMATCH in file server/pmix_server.c at line 300"),
    sign("detected a mismatch in versions|has detected a version mismatch|version mismatch between mpirun", Suggests, SoftwareMismatch, "the nodes have different versions of MPI")
        .example("Open MPI detected a mismatch in versions between two processes."),
    sign("selected pml", Hints, SoftwareMismatch, "two ranks chose different layers of Open MPI, as when one node lacks UCX or an adapter").then(r" \w+, but peer")
        .or(&[NoDevice])
        .example("[cn2:900] [[5120,1],4] selected pml ob1, but peer [[5120,1],0] on cn1 selected pml ucx"),
    sign("A requested component was not found|cannot be selected", Hints, SoftwareMismatch, "Open MPI lacks a component that the job asks for, or it cannot run here")
        .after(r"(?:^|- |PML \w+ )")
        .or(&[WrongTransport, NoDevice])
        .holds(Holds::Alone)
        .example("[cn2:900] PML ucx cannot be selected"),
    // UCX
    sign("address version mismatch|incompatible client server connection establishment", Suggests, SoftwareMismatch, "the two sides run different versions of UCX")
        .command("ldd ./app | grep libuc; ucx_info -v", "on both sides; put the same UCX first in LD_LIBRARY_PATH")
        .example("[cn2:900:0] address.c:1000 UCX ERROR address version mismatch: expected 0, actual 3"),
    sign("UCP API version is incompatible|UCP version is incompatible", Suggests, SoftwareMismatch, "the program was built for a newer UCX than it loaded")
        .command("ldd ./app | grep libuc; ucx_info -v", "put the newer UCX first in LD_LIBRARY_PATH")
        .advisory()
        .example("[cn2:900:0] ucp_context.c:2000 UCX WARN UCP API version is incompatible: required >= 1.18, actual 1.12.1"),
    sign("not available, please use one", Suggests, SoftwareMismatch, "this UCX has no transport for GPUs: it was built without, or sees no GPU")
        .after(r"transports? '(?:\w+', ?')*(?:cuda|cuda_copy|cuda_ipc|rocm\w*)'[^ ]* (?:is|are) ")
        .task("use-gpu-aware-build", WITH_CUDA, SHOWS_CUDA)
        .advisory()
        .example("[cn2:900:0] ucp_context.c:1000 UCX WARN transport 'cuda_copy' is not available, please use one or more of: mm, self, tcp"),
    sign("UCX CUDA support was not found|UCX was built without CUDA|UCX is not configured with CUDA support|library is not CUDA-aware|MPI is not CUDA-aware|was not compiled with CUDA support", Suggests, SoftwareMismatch, "the library cannot move GPU memory")
        .task("use-gpu-aware-build", WITH_CUDA, SHOWS_CUDA)
        .advisory()
        .example("W0101 10:00:00.000001 71 ucx_utils.cpp:500] 8 NVIDIA GPU(s) were detected, but UCX CUDA support was not found!"),
    sign("process_vm_readv|process_vm_writev", Hints, SoftwareMismatch, "a copy between ranks met memory that the CPU cannot read, as when a build without CUDA gets a GPU's")
        .then(r".{0,160}Bad address")
        .task("use-gpu-aware-build", WITH_CUDA, SHOWS_CUDA)
        .example("[cn2:900:0] cma_ep.c:80 UCX ERROR process_vm_readv(pid=901 length=4096) returned -1: Bad address"),
    sign("but GTL library is not linked", Proves, SoftwareMismatch, "Cray MPICH needs its GTL library for GPU memory")
        .task("link-gtl", "link again with the craype-accel module of the GPU loaded", "or unset MPICH_GPU_SUPPORT_ENABLED")
        .example("MPIDI_CRAY_init: GPU_SUPPORT_ENABLED is requested, but GTL library is not linked"),
    // NCCL and CUDA
    sign("Mismatched NCCL version detected", Proves, SoftwareMismatch, "the ranks run different versions of NCCL")
        .example("gpu4:100:200 [0] init.cc:1000 NCCL WARN Mismatched NCCL version detected : rank 8 version 22703 rank 0 version 22105"),
    sign("NCCL library is too old|NCCL library is not backwards compatible|NCCL version mismatch with remote peer", Suggests, SoftwareMismatch, "the NCCL that was loaded is not of the version that the program or its peer has")
        .example("gpu4:100:200 [0] dev_runtime.cc:900 NCCL WARN NCCL library is too old."),
    sign("CUDA driver version is insufficient|CUDA Driver version found is|NVIDIA driver on your system is too old|compiled with an unsupported toolchain", Suggests, SoftwareMismatch, "a library was built for a newer CUDA than the driver supports")
        .task("use-older-cuda", "use a build for the CUDA version that nvidia-smi shows", "or have the driver updated")
        .example("gpu4:100:200 [0] init.cc:90 NCCL WARN Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"),
    sign("no kernel image is available|invalid device function", Suggests, SoftwareMismatch, "a library was not built for this kind of GPU")
        .task("build-for-this-gpu", "use a build for this GPU's architecture", "`nvidia-smi --query-gpu=compute_cap --format=csv` gives it")
        .example("gpu4:100:200 [0] enqueue.cc:100 NCCL WARN Cuda failure 'invalid device function'"),
    sign("doesn't have NCCL built in|doesn't have MPI built in", Proves, SoftwareMismatch, "this PyTorch was built without that backend")
        .task("use-other-build", "install a PyTorch that has it, or use the gloo backend", "builds for the CPU have no NCCL")
        .example("RuntimeError: Distributed package doesn't have NCCL built in"),
    // The dynamic linker. NCCL and Open MPI also look for symbols that a plugin need not have.
    sign("undefined symbol:", Suggests, SoftwareMismatch, "the library that was loaded is not the one that the program was built with")
        .after(r"(?:symbol lookup error|ImportError|OSError): \S+ ")
        .then(r" (?:p?nccl|uc[pstm]_|fi_|P?MPI|ompi_|opal_|orte_|pmix?[_2]|nvshmem)")
        .example("ImportError: /opt/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommRegister"),
    sign("version `FABRIC_", Suggests, SoftwareMismatch, "the libfabric that was loaded is older than the one that the program was built with").then(r"[\d.]+' not found")
        .example("./app: /usr/lib64/libfabric.so.1: version `FABRIC_1.7' not found (required by libmpi.so.12)"),
];

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "the job's libraries do not fit together; it is not the network",
        "the job's libraries may not fit together",
    )),
    scope: Scope::Process,
    manual: MANUAL,
    subject: |_| Part::Job,
    remedies: |_| {
        let action = Action::task(
            "load-matching-libraries",
            "put the libraries that it was built with first in LD_LIBRARY_PATH, on every node",
        );
        vec![Remedy::user(
            action,
            format!("`{LIBRARIES}` shows which it gets"),
        )]
    },
    decide: |_| {
        Step::run(
            LIBRARIES,
            "started as the job is, on each node; shows which libraries it gets",
        )
    },
    log: LogRule {
        messages: MESSAGES,
        meaning,
        ..LogRule::PLAIN
    },
    ..Rule::FAULT
};

/// A library only warns of what it lacks, and crashes when the program needs that.
fn meaning(meaning: Meaning, printed: &Printed, log: &Log) -> Option<Meaning> {
    let is_a_later_crash =
        |it: &Printed| it.symptom() == Some(Symptom::Crash) && it.first.place > printed.first.place;
    Some(Meaning {
        advisory: meaning.advisory && !log.messages.iter().any(is_a_later_crash),
        ..meaning
    })
}
