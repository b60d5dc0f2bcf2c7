//! What libfabric's providers print, and what MPI libraries say when a call to it fails.

use crate::{Cause::*, evidence::Strength::*, stacks::message::*};

const EFA_POOL: &str = "Failure to post internal receive buffers";

pub static MESSAGES: &[Message] = &[
    fails(
        "Unable to register MR|Unable to register efa_|Unable to register MSG MR|Failed to register internal buffer",
        "fi_mr_reg",
    ),
    fails(
        "OFI memory registration failed|Open MPI failed to register your buffer",
        "fi_mr_reg",
    )
    .block(),
    fails(
        "Unable to alloc send buffer MR|Unable to alloc recv buffer MR",
        "ibv_reg_mr",
    ),
    fails(
        "Unable to create recv CQ completion channel",
        "ibv_create_comp_channel",
    ),
    fails("OFI endpoint open failed|OFI call ep failed", "fi_endpoint"),
    fails(
        "OFI EP enable failed|OFI call ep_enable failed",
        "fi_enable",
    ),
    fails(
        "OFI event queue create failed|OFI call opencq failed",
        "fi_cq_open",
    ),
    fails("OFI fi_open domain failure", "fi_domain"),
    fails("failed an OFI Libfabric library call", "fi_endpoint")
        .then(r" \((?<call>fi_\w+)")
        .block(),
    implies(EFA_POOL, "fi_mr_reg"),
    implies("PSM3 can't open nic unit", "fi_endpoint"),
    sign(
        EFA_POOL,
        Allows,
        Hugepages,
        "the efa provider takes its buffer pools from huge pages",
    ),
    sign(
        EFA_POOL,
        Excludes,
        BadAddress,
        "the buffer is libfabric's own",
    ),
    sign(
        "PSM3 can't open nic unit",
        Allows,
        WrongTransport,
        "PSM3 gets selected on machines that have no adapter for it",
    ),
    sign(
        "Unable to initialize verbs",
        Hints,
        WrongTransport,
        "PSM3 was selected on a Mellanox card, which `verbs` and `mlx` are made for",
    )
    .then(r" NIC \S*mlx"),
    sign(
        "Failed to get",
        Suggests,
        WrongTransport,
        "PSM3 was selected, and tried a plain network interface",
    )
    .then(r" (?:eth|en|em|docker|bond|wl|br|veth|tun|lo)\S* \(unit \d+\) cpu set"),
    sign(
        "OFI addrinfo() failed|OFI fi_getinfo() failed",
        Hints,
        WrongTransport,
        "no provider that was asked for works here",
    )
    .holds(Holds::Alone),
    sign(
        "Failed to register CUDA buffer with the EFA|Failed to register ROCr buffer with the EFA",
        Hints,
        GpuMemory,
        "the efa provider's trial registration of GPU memory failed",
    )
    .advisory(),
    fault(
        "EFA provider to work safely when fork",
        "the efa provider ends a job that forks, unless RDMAV_FORK_SAFE=1 is set",
    ),
    follows("Unable to initialize verbs", "PSM3 could not start"),
    lost_peer(
        "OFI poll failed|Unresponsive receiver",
        "a send to a peer failed",
    ),
    mention(
        ":efa:|EFA provider|Provider is efa|provider: efa|EFA internal error",
        Fact::Driver("efa"),
    ),
    version("libfabric"),
];
