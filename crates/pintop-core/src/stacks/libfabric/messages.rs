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
    )
    .example("efa_mr_reg_impl():850<warn> Unable to register MR of 65536 bytes: Cannot allocate memory"),
    fails("OFI memory registration failed|Open MPI failed to register your buffer", "fi_mr_reg").block()
        .example("OFI memory registration failed (ofi_win.c:120:win_allgather:Cannot allocate memory)"),
    fails("Unable to alloc send buffer MR|Unable to alloc recv buffer MR", "ibv_reg_mr")
        .example("cn4:rank3: Unable to alloc send buffer MR on mlx5_1: Cannot allocate memory"),
    fails("Unable to create recv CQ completion channel", "ibv_create_comp_channel")
        .example("cn4:rank3: Unable to create recv CQ completion channel on mlx5_1: Cannot allocate memory"),
    fails("OFI endpoint open failed|OFI call ep failed", "fi_endpoint")
        .example("OFI endpoint open failed (ofi_init.c:1500:create_endpoint:Cannot allocate memory)"),
    fails("OFI EP enable failed|OFI call ep_enable failed", "fi_enable")
        .example("OFI EP enable failed (ofi_init.c:1300:create_endpoint:Cannot allocate memory)"),
    fails("OFI event queue create failed|OFI call opencq failed", "fi_cq_open")
        .example("OFI event queue create failed (ofi_init.c:900:create_cq:Cannot allocate memory)"),
    fails("OFI fi_open domain failure|OFI fi_open domain failed", "fi_domain")
        .example("OFI fi_open domain failure (ofi_init.c:800:create_vni_domain:Cannot allocate memory)"),
    fails("failed an OFI Libfabric library call", "fi_endpoint").then(r" \((?<call>fi_\w+)").block()
        .example("Open MPI failed an OFI Libfabric library call (fi_endpoint).  This is highly unusual."),
    implies(EFA_POOL, "fi_mr_reg")
        .example("libfabric:77:1700000000::efa:cq:progress():300<warn> Failure to post internal receive buffers"),
    implies("PSM3 can't open nic unit", "fi_endpoint")
        .example("vm1:rank2: PSM3 can't open nic unit: -1 (err=23)"),
    sign(EFA_POOL, Allows, Hugepages, "the efa provider takes its buffer pools from huge pages")
        .example("libfabric:77:1700000000::efa:cq:progress():300<warn> Failure to post internal receive buffers"),
    sign(EFA_POOL, Excludes, BadAddress, "the buffer is libfabric's own")
        .example("libfabric:77:1700000000::efa:cq:progress():300<warn> Failure to post internal receive buffers"),
    sign(
        "PSM3 can't open nic unit",
        Allows,
        WrongTransport,
        "PSM3 gets selected on machines that have no adapter for it",
    )
    .example("vm1:rank2: PSM3 can't open nic unit: -1 (err=23)"),
    sign("Unable to initialize verbs", Hints, WrongTransport, "PSM3 was selected on a Mellanox card, which `verbs` and `mlx` are made for")
        .then(r" NIC \S*mlx")
        .example("cn4:rank3.app: Unable to initialize verbs NIC /sys/class/infiniband/mlx5_1 (unit 1:0)"),
    sign("Failed to get", Suggests, WrongTransport, "PSM3 was selected, and tried a plain network interface")
        .then(r" (?:eth|en|em|docker|bond|wl|br|veth|tun|lo)\S* \(unit \d+\) cpu set")
        .example("vm1:rank2.app: Failed to get ens5 (unit 0) cpu set"),
    sign(
        "OFI addrinfo() failed|OFI fi_getinfo() failed|OFI fi_getinfo() call failed|No eligible providers were found",
        Hints,
        WrongTransport,
        "no provider that was asked for works here",
    )
    .or(&[NoDevice, DeviceAccess, Provider])
    .holds(Holds::For(&[CallKind::DeviceList]))
    .example("OFI fi_getinfo() failed (ofi_init.c:2600:find_provider:No data available)"),
    noise("fi_getinfo: provider", "libfabric asks each provider in turn").then(r" \S+ returned")
        .example("fi_getinfo: provider usnic returned -61 (No data available)"),
    noise(
        "Failed to dlopen|Failed to initialize hmem iface|gdrcopy initialization failed|cuda_gdrcopy_hmem_init|Failed to find cu|Failed to find nvml",
        "libfabric looks for each kind of GPU in turn",
    )
    .after(r"<warn> ")
    .example("libfabric:77:1700000000::core:core:cuda_hmem_dl_init():400<warn> Failed to dlopen libcudart.so"),
    noise("Error getting prov_links|realpath: No such file", "libfabric asks each provider in turn").after(r"<warn> ")
        .example("libfabric:77:1700000000::verbs:fabric:vrb_get_device_bus_attr():500<warn> realpath: No such file or directory (2)"),
    mention("Opened fabric:|libfabric provider:|Selected Provider is", Fact::ChoseProvider)
        .example("[0] MPI startup(): libfabric provider: verbs;ofi_rxm"),
    // Slingshot, from prov/cxi of libfabric 2.3 and from older wordings.
    sign(
        "LE resources not recovered during flow control|LE exhaustion during flow control|due to failure to append LE|Receive LE resources exhausted",
        Proves,
        NicQueues,
        NO_ENTRIES,
    )
    .fix("FI_CXI_RX_MATCH_MODE=hybrid", MATCH_IN_SOFTWARE)
    .example("nid000812: RXC (0x1a3:0) PtlTE 77:[Fatal] LE resources not recovered during flow control."),
    sign("Cassini Event Queue overflow detected|H/W Event Queue overflow detected", Proves, NicQueues, "events came faster than the program took them")
        .fix(LARGER_QUEUE, QUEUE_COST)
        .example("nid000812: H/W Event Queue overflow detected."),
    sign("Control EQ drops detected", Suggests, NicQueues, "the queue for the provider's own messages overflowed")
        .example("nid000812: Control EQ drops detected"),
    sign("Flow control UX LE resources", Suggests, NicQueues, "senders were held back for want of list entries")
        .fix("FI_CXI_RX_MATCH_MODE=hybrid", MATCH_IN_SOFTWARE)
        .advisory()
        .example("nid000812: RXC (0x1a3:0) PtlTE 77: Flow control UX LE resources"),
    sign("Flow control EQ full", Suggests, NicQueues, "senders were held back by a full event queue").fix(LARGER_QUEUE, QUEUE_COST).advisory()
        .example("nid000812: RXC (0x1a3:0) PtlTE 77: Flow control EQ full"),
    sign("Flow control overflow no match", Suggests, NicQueues, "senders were held back by a full overflow buffer")
        .fix("FI_CXI_OFLOW_BUF_MIN_POSTED=6", "twice the usual buffers for unexpected messages")
        .advisory()
        .example("nid000812: RXC (0x1a3:0) PtlTE 77: Flow control overflow no match, increasing the buffers"),
    sign("Flow control request list full", Suggests, NicQueues, "senders were held back by a full request buffer")
        .fix("FI_CXI_REQ_BUF_MIN_POSTED=12", "twice the usual buffers for requests")
        .advisory()
        .example("nid000812: RXC (0x1a3:0) PtlTE 77: Flow control request list full, increasing the buffers"),
    sign(
        "Failed to allocate TXQ|Failed to allocate TGQ|Unable to allocate CMDQ|Failed to allocated EQ|Failed to allocate PTE|Failed to allocate CT,|Failed to allocate LNI",
        Hints,
        HwContexts,
        "the Slingshot NIC refused one more of its queues",
    )
    .example("nid000812: Failed to allocate TXQ, ret: -28"),
    fails("cxil_map lni:|cxil_map failed|cxil_map() failed|Failed to acquire mapping|Failed to map MR buffer", "fi_mr_reg")
        .then(r"(?:[^\[<]{0,100}?:? ?-(?<errno>\d+)\b)?")
        .example("nid000812: cxil_map lni: 9 base: 0x7f0000000000 len: 65536 map_flags: 0xD failure: -12, Cannot allocate memory"),
    noise("cxil_map: write error", "the cxi driver refused a mapping, which the provider may retry")
        .example("cxil_map: write error"),
    sign("UNDELIVERABLE", Hints, NicQueues, "the peer's NIC took no more messages, as when its list entries run out; a dead peer or link does the same")
        .after(r"(?:error -|Error:|\() ?")
        .fix("FI_CXI_RX_MATCH_MODE=software", "the CPU matches every message")
        .holds(Holds::Alone)
        .example("MPIDI_OFI_handle_cq_error(1062): Input/output error - UNDELIVERABLE"),
    mention(":cxi:|FI_CXI_|SLINGSHOT_|cxil_map|PTLTE_|- UNDELIVERABLE|provider: cxi|Provider is cxi|MPICH ERROR [Rank", Fact::Slingshot)
        .example("NET/OFI Selected Provider is cxi (found 4 nics)"),
    symptom("PTLTE_NOT_FOUND", Symptom::PeerLeft, "a peer was lost")
        .example("MPIDI_OFI_handle_cq_error(1062): Input/output error - PTLTE_NOT_FOUND"),
    sign("Unreachable remote", Hints, Addressing, "the peer never answered; on EFA that is often the security group").or(&[PeerDied])
        .example("Completion for a send gave status 13: Unreachable remote"),
    sign("efa_device_construct_gid failed", Hints, DeviceAccess, "the efa provider could not open the device").holds(Holds::Beside(&[CallKind::Context]))
        .example("libfabric:77:1700000000::efa:core:efa_device_list_initialize():90<warn> efa_device_construct_gid failed for device 0"),
    sign(
        "Failed to register CUDA buffer with the EFA|Failed to register ROCr buffer with the EFA",
        Hints,
        GpuMemory,
        "the efa provider's trial registration of GPU memory failed",
    )
    .advisory()
    .example("Failed to register CUDA buffer with the EFA device, FI_HMEM transfers that require peer to peer support will fail."),
    fault("EFA provider to work safely when fork", "the efa provider ends a job that forks, unless RDMAV_FORK_SAFE=1 is set").outside_rdma()
        .example("Your job will end. Set RDMAV_FORK_SAFE for the EFA provider to work safely when fork() is called."),
    follows("Unable to initialize verbs", "PSM3 could not start")
        .example("cn4:rank3.app: Unable to initialize verbs"),
    symptom("OFI poll failed|Unresponsive receiver", Symptom::PeerSilent, "a send to a peer failed")
        .example("OFI poll failed (ofi_events.c:600:MPIDI_OFI_handle_cq_error:Input/output error)"),
    symptom("Bad queue pair (QP) number", Symptom::PeerLeft, "a peer was lost")
        .example("Completion for a send gave status 9: Bad queue pair (QP) number"),
    mention("<warn>|<info>", Fact::Warnings)
        .example("libfabric:77:1700000000::core:core:fi_ini():900<info> loading providers"),
    mention(":efa:|EFA provider|Provider is efa|provider: efa|EFA internal error", Fact::Driver("efa"))
        .example("NET/OFI Selected Provider is efa (found 4 nics)"),
    version("libfabric")
        .example("libfabric: 1.22.0"),
];
