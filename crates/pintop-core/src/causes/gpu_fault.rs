//! A GPU, its driver or NVLink failed, or two ranks share a GPU. The texts are CUDA's, NVML's, the
//! kernel driver's and those of NCCL 2.30.

use crate::{
    cause::Cause::GpuFault,
    evidence::Strength::*,
    finding::{Claim, Part},
    remedy::{Action, Remedy, Step},
    rules::{LogRule, Prior, Rule, Scope},
    stacks::message::*,
};

const MANUAL: &str = "\
NCCL is often the first to use every GPU, so it reports their faults, and they pass for faults of the network. \
On nodes with NVSwitches CUDA does not start until the fabric manager runs. A GPU can fall off the bus, or have \
memory or NVLink errors. Two ranks cannot share one GPU in a communicator. pintop knows this cause only from \
the job's output and the kernel's log.

No setting of the network helps. Give each rank its own GPU, or have the node repaired.";

const OWN_GPU: &str = "give each rank its own GPU, as with torch.cuda.set_device(LOCAL_RANK)";
const ENOUGH_GPUS: &str =
    "before the first collective; CUDA_VISIBLE_DEVICES must list one for each rank of a node";
const NO_MULTICAST: &str =
    "goes without NVLink's multicast, a little slower; an admin can restart the fabric manager";

static MESSAGES: &[Message] = &[
    sign("system not yet initialized|cudaErrorSystemNotReady|CUDA_ERROR_SYSTEM_NOT_READY", Suggests, GpuFault, "CUDA's error 802: the NVSwitches are not set up, as when the fabric manager is not running")
        .admins_command("systemctl restart nvidia-fabricmanager", "on that node; its version must be the driver's")
        .example("gpu4:100:200 [2] init.cc:90 NCCL WARN Cuda failure 802 'system not yet initialized'"),
    sign("Duplicate GPU detected|Multiple Ranks are using the same GPU", Proves, GpuFault, "two ranks use the same GPU")
        .task("one-gpu-each", OWN_GPU, ENOUGH_GPUS)
        .example("gpu4:100:200 [1] init.cc:900 NCCL WARN Duplicate GPU detected : rank 3 and rank 2 both on CUDA device 4c000"),
    sign("invalid device ordinal", Suggests, GpuFault, "a rank asked for a GPU that it does not have")
        .task("one-gpu-each", OWN_GPU, ENOUGH_GPUS)
        .example("RuntimeError: CUDA error: invalid device ordinal"),
    sign("no CUDA-capable device is detected|no ROCm-capable device is detected|No CUDA GPUs are available|Found no NVIDIA driver on your system", Suggests, GpuFault, "the process sees no GPU")
        .after(r"(?:\bfailure|\berror|Error)\b[^.]{0,40}")
        .command("nvidia-smi -L", "started as the job is; ask the scheduler or the container for GPUs if it lists none")
        .example("RuntimeError: No CUDA GPUs are available"),
    sign("busy or unavailable", Suggests, GpuFault, "another process holds the GPU, or it needs a reset").after(r"devices?(?:\(s\))? (?:is/)?are ")
        .example("RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"),
    sign("uncorrectable ECC error|uncorrectable NVLink error|CUDA_ERROR_ECC_UNCORRECTABLE|CUDA_ERROR_NVLINK_UNCORRECTABLE|peer GPU memory over nvlink or a hardware", Suggests, GpuFault, "a GPU's memory or NVLink had an error that it could not correct")
        .after(r"(?:\bfailure|\berror|Error|\bfailed)\b.{0,60}")
        .example("RuntimeError: CUDA error: uncorrectable ECC error encountered"),
    sign("fallen off the bus|GPU is lost|Unable to determine the device handle for|GPU requires reset", Suggests, GpuFault, "the driver has lost a GPU")
        .example("NVRM: GPU 0000:4c:00.0: GPU has fallen off the bus."),
    // The other numbers are mostly a program's own faults.
    sign("NVRM: Xid", Suggests, GpuFault, "the driver reports a fault of a GPU or of NVLink; compare its time with the job's")
        .then(r" \([^)]*\): (?:48|62|64|74|79|95|119|120|140|14[4-9]|150),")
        .holds(Holds::For(&[]))
        .example("NVRM: Xid (PCI:0000:4c:00): 74, pid=900, NVLink: fatal error detected on link 2"),
    sign("Driver/library version mismatch|unsupported display driver / cuda driver", Suggests, GpuFault, "the GPU's kernel driver and its libraries are of two releases")
        .admins_command("reboot", "if the driver was updated; in a container, remove the image's own libcuda")
        .example("gpu4:100:200 [0] misc/nvmlwrap.cc:100 NCCL WARN nvmlInit_v2() failed: Driver/library version mismatch"),
    sign("Failed to bind NVLink SHARP", Suggests, GpuFault, "the NVSwitches refused a multicast group")
        .fix("NCCL_NVLS_ENABLE=0", NO_MULTICAST)
        .example("gpu4:100:200 [0] transport/nvls.cc:300 NCCL WARN Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1"),
    sign("Cuda failure", Suggests, GpuFault, "NCCL could not set up NVLink's multicast")
        .after(r"nvls\.cc:\d+ (?:\(\w+\) )?NCCL WARN ")
        .then(r" (?:1|101|401|800|801|999) '")
        .fix("NCCL_NVLS_ENABLE=0", NO_MULTICAST)
        .example("gpu4:100:200 [0] transport/nvls.cc:200 NCCL WARN Cuda failure 1 'invalid argument'"),
    sign("is available but not working on this system|is available but not supported on this system", Suggests, GpuFault, "NVLink between nodes needs NVIDIA's IMEX service, and its channel in /dev")
        .after(r"MNNVL \([^)]*\) ")
        .fix("NCCL_MNNVL_ENABLE=0", "the nodes then use the network, which is slower")
        .example("gpu4:100:200 [0] mnnvl.cc:70 NCCL WARN MNNVL (cliqueSize 8) is available but not working on this system."),
    sign("P2P is disabled between NVLINK connected GPUs", Suggests, GpuFault, "NVLink joins two GPUs that cannot reach each other")
        .example("gpu4:100:200 [0] graph/paths.cc:300 NCCL WARN P2P is disabled between NVLINK connected GPUs 2 and 3."),
    sign("peer access is not supported between|peer mapping resources exhausted", Suggests, GpuFault, "two GPUs of one node cannot reach each other's memory")
        .fix("NCCL_P2P_DISABLE=1", "they then talk through host memory, which is slower")
        .example("gpu4:100:200 [0] transport/p2p.cc:200 NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'"),
    sign("unspecified launch failure|CUDA unknown error|CUDA error: unknown error|999 'unknown error'|CUDA driver initialization failed", Hints, GpuFault, "a failing GPU or driver gives this; so can a program's own kernel")
        .example("RuntimeError: CUDA error: unspecified launch failure"),
];

pub static RULE: Rule = Rule {
    prior: Prior::Common,
    claim: Some(Claim::hedged(
        "the fault is with the GPUs on {subject}, not the network",
        "the fault may be with the GPUs on {subject}, not the network",
    )),
    scope: Scope::Node,
    manual: MANUAL,
    subject: |_| Part::Node,
    remedies: |evidence| {
        let elsewhere = Action::AvoidHosts {
            scheduler: evidence.process.platform.scheduler,
            hosts: evidence.node.host.clone(),
        };
        vec![
            Remedy::user(elsewhere, "until the node is repaired"),
            Remedy::admin(
                Action::run("nvidia-smi -q; dmesg | grep -i xid"),
                "shows which GPU, and whether a reset will do",
            ),
        ]
    },
    decide: |_| {
        Step::run(
            "nvidia-smi; dmesg | grep -i xid",
            "on that node; a fault that follows the node is not the program's",
        )
    },
    log: LogRule {
        messages: MESSAGES,
        ..LogRule::PLAIN
    },
    ..Rule::FAULT
};
