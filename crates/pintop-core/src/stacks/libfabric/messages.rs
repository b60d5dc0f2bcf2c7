//! What libfabric's providers print, and what MPI libraries say when a call to it fails.

use crate::{
    Cause::*,
    evidence::{CallKind, Strength::*},
    stacks::message::*,
};

const NO_ENTRIES: &str =
    "the NIC had no list entry left for a posted receive or an unexpected message";
const MATCH_IN_SOFTWARE: &str = "the CPU matches messages once the NIC's list entries run out";
const LARGER_QUEUE: &str = "FI_CXI_DEFAULT_CQ_SIZE=262144 FI_CXI_CQ_FILL_PERCENT=20";
const QUEUE_COST: &str = "takes more memory, and holds senders back sooner";
const EFA_POOL: &str = "Failure to post internal receive buffers";

pub static MESSAGES: &[Message] = &[
    fails(
        "Unable to register MR|Unable to register efa_|Unable to register MSG MR|Failed to register internal buffer",
        "fi_mr_reg",
    ),
    fails("OFI memory registration failed|Open MPI failed to register your buffer", "fi_mr_reg").block(),
    fails("Unable to alloc send buffer MR|Unable to alloc recv buffer MR", "ibv_reg_mr"),
    fails("Unable to create recv CQ completion channel", "ibv_create_comp_channel"),
    fails("OFI endpoint open failed|OFI call ep failed", "fi_endpoint"),
    fails("OFI EP enable failed|OFI call ep_enable failed", "fi_enable"),
    fails("OFI event queue create failed|OFI call opencq failed", "fi_cq_open"),
    fails("OFI fi_open domain failure", "fi_domain"),
    fails("failed an OFI Libfabric library call", "fi_endpoint").then(r" \((?<call>fi_\w+)").block(),
    implies(EFA_POOL, "fi_mr_reg"),
    implies("PSM3 can't open nic unit", "fi_endpoint"),
    sign(EFA_POOL, Allows, Hugepages, "the efa provider takes its buffer pools from huge pages"),
    sign(EFA_POOL, Excludes, BadAddress, "the buffer is libfabric's own"),
    sign(
        "PSM3 can't open nic unit",
        Allows,
        WrongTransport,
        "PSM3 gets selected on machines that have no adapter for it",
    ),
    sign("Unable to initialize verbs", Hints, WrongTransport, "PSM3 was selected on a Mellanox card, which `verbs` and `mlx` are made for")
        .then(r" NIC \S*mlx"),
    sign("Failed to get", Suggests, WrongTransport, "PSM3 was selected, and tried a plain network interface")
        .then(r" (?:eth|en|em|docker|bond|wl|br|veth|tun|lo)\S* \(unit \d+\) cpu set"),
    sign(
        "OFI addrinfo() failed|OFI fi_getinfo() failed|OFI fi_getinfo() call failed|No eligible providers were found",
        Hints,
        WrongTransport,
        "no provider that was asked for works here",
    )
    .or(&[NoDevice, DeviceAccess, Provider])
    .holds(Holds::For(&[CallKind::DeviceList])),
    noise("fi_getinfo: provider", "libfabric asks each provider in turn").then(r" \S+ returned"),
    // Slingshot, from prov/cxi of libfabric 2.3 and from older wordings.
    sign(
        "LE resources not recovered during flow control|LE exhaustion during flow control|due to failure to append LE|Receive LE resources exhausted",
        Proves,
        NicQueues,
        NO_ENTRIES,
    )
    .fix("FI_CXI_RX_MATCH_MODE=hybrid", MATCH_IN_SOFTWARE),
    sign("Cassini Event Queue overflow detected|H/W Event Queue overflow detected", Proves, NicQueues, "events came faster than the program took them")
        .fix(LARGER_QUEUE, QUEUE_COST),
    sign("Control EQ drops detected", Suggests, NicQueues, "the queue for the provider's own messages overflowed"),
    sign("Flow control UX LE resources", Suggests, NicQueues, "senders were held back for want of list entries")
        .fix("FI_CXI_RX_MATCH_MODE=hybrid", MATCH_IN_SOFTWARE)
        .advisory(),
    sign("Flow control EQ full", Suggests, NicQueues, "senders were held back by a full event queue").fix(LARGER_QUEUE, QUEUE_COST).advisory(),
    sign("Flow control overflow no match", Suggests, NicQueues, "senders were held back by a full overflow buffer")
        .fix("FI_CXI_OFLOW_BUF_MIN_POSTED=6", "twice the usual buffers for unexpected messages")
        .advisory(),
    sign("Flow control request list full", Suggests, NicQueues, "senders were held back by a full request buffer")
        .fix("FI_CXI_REQ_BUF_MIN_POSTED=12", "twice the usual buffers for requests")
        .advisory(),
    sign(
        "Failed to allocate TXQ|Failed to allocate TGQ|Unable to allocate CMDQ|Failed to allocated EQ|Failed to allocate PTE|Failed to allocate CT,|Failed to allocate LNI",
        Hints,
        HwContexts,
        "the Slingshot NIC refused one more of its queues",
    ),
    fails("cxil_map lni:|cxil_map failed|cxil_map() failed|Failed to acquire mapping|Failed to map MR buffer", "fi_mr_reg")
        .then(r"(?:[^\[<]{0,100}?:? ?-(?<errno>\d+)\b)?"),
    noise("cxil_map: write error", "the cxi driver refused a mapping, which the provider may retry"),
    symptom("PTLTE_NOT_FOUND", Symptom::PeerLeft, "a peer was lost"),
    sign("Unreachable remote", Hints, Addressing, "the peer never answered; on EFA that is often the security group").or(&[PeerDied]),
    sign("efa_device_construct_gid failed", Hints, DeviceAccess, "the efa provider could not open the device").holds(Holds::Beside(&[CallKind::Context])),
    sign(
        "Failed to register CUDA buffer with the EFA|Failed to register ROCr buffer with the EFA",
        Hints,
        GpuMemory,
        "the efa provider's trial registration of GPU memory failed",
    )
    .advisory(),
    fault("EFA provider to work safely when fork", "the efa provider ends a job that forks, unless RDMAV_FORK_SAFE=1 is set").outside_rdma(),
    follows("Unable to initialize verbs", "PSM3 could not start"),
    symptom("OFI poll failed|Unresponsive receiver", Symptom::PeerSilent, "a send to a peer failed"),
    symptom("Bad queue pair (QP) number", Symptom::PeerLeft, "a peer was lost"),
    mention("<warn>|<info>", Fact::Warnings),
    mention(":efa:|EFA provider|Provider is efa|provider: efa|EFA internal error", Fact::Driver("efa")),
    version("libfabric"),
];
