//! libfabric's `verbs;ofi_rxm`, from `prov/rxm` at 2.3.1, and in outline its efa and psm3 providers.

use crate::{
    drivers::Queue,
    model::{Amounts, Cache, Change, Error, Flavour, Model, Sheet},
    stacks::Version,
    units::{Bytes, count, counted},
};

/// What Intel MPI 2021.19 sets by itself, as measured.
const INTEL: &str = "FI_OFI_RXM_USE_SRX=1 FI_OFI_RXM_BUFFER_SIZE=32768";

pub static MODEL: Model = Model {
    newest: Some(Version::new(2, 3)),
    estimate,
    changes: |_| {
        let shorter = "FI_OFI_RXM_USE_SRX=1 FI_OFI_RXM_MSG_RX_SIZE=1024 FI_OFI_RXM_BUFFER_SIZE=8192";
        vec![
            Change::new("a shared receive queue", "FI_OFI_RXM_USE_SRX=1", "about 10% more latency"),
            Change::new(
                "XRC",
                "FI_VERBS_PREFER_XRC=1 FI_OFI_RXM_USE_SRX=1",
                "about 10% more latency, from the shared queue",
            ),
            Change::new("smaller pools", shorter, "a lower message rate; earlier rendezvous"),
        ]
    },
    reads: &[
        "FI_PROVIDER",
        "I_MPI_FABRICS",
        "MPIR_CVAR_NOLOCAL",
        "FI_OFI_RXM_USE_SRX",
        "FI_OFI_RXM_MSG_*X_SIZE",
        "FI_OFI_RXM_BUFFER_SIZE",
        "FI_VERBS_PREFER_XRC",
        "FI_UNIVERSE_SIZE",
        "FI_MR_CACHE_MAX_COUNT",
        "FI_MR_CACHE_MAX_SIZE",
    ],
    flavours: &[
        Flavour { names: &["intel-mpi", "intelmpi", "impi"], settings: INTEL },
        Flavour { names: &["mpich"], settings: "" },
    ],
};

/// Buffers in each registration of a pool.
const CHUNK: u64 = 1024;
/// What a receive and a send buffer hold beside their data, as measured.
const HEADERS: [u64; 2] = [320, 496];

fn estimate(sheet: &mut Sheet) -> Result<(), Error> {
    let regions = sheet.size(&["FI_MR_CACHE_MAX_COUNT"])?.map_or(1024, |regions| regions.0);
    sheet.needs.cache = Cache { regions: Some(regions), bytes: sheet.size(&["FI_MR_CACHE_MAX_SIZE"])? };
    let provider = sheet.setting("FI_PROVIDER").unwrap_or(if sheet.driver.has_rc { "verbs" } else { "efa" });
    let elsewhere =
        |stack| Err(Error(format!("FI_PROVIDER={provider} is a layer over another stack; plan for {stack}")));
    match provider.to_ascii_lowercase().as_str() {
        "verbs" | "verbs;ofi_rxm" => rxm(sheet),
        "efa" => efa(sheet),
        "psm3" => psm3(sheet),
        "mlx" | "ucx" => elsewhere("ucx"),
        "psm" | "psm2" => elsewhere("psm"),
        _ => Err(Error(format!("FI_PROVIDER={provider} is not modelled; verbs, efa and psm3 are"))),
    }
}

fn rxm(sheet: &mut Sheet) -> Result<(), Error> {
    sheet.require(sheet.driver.has_rc, "RC transport")?;
    let shared = sheet.flag("FI_OFI_RXM_USE_SRX")? == Some(true);
    let xrc = shared && sheet.flag("FI_VERBS_PREFER_XRC")? == Some(true);
    sheet.require(!xrc || sheet.driver.has_xrc, "XRC")?;
    if xrc && !sheet.version.since(1, 8) {
        return Err(Error(format!("XRC is modelled from libfabric 1.8, not in {}", sheet.version)));
    }
    let no_shm =
        sheet.setting("I_MPI_FABRICS") == Some("ofi") || sheet.flag("MPIR_CVAR_NOLOCAL")? == Some(true);
    let reach = sheet.job.peers();
    let peers = reach.remote + if no_shm { reach.local } else { 0 };
    let send = sheet.number(&["FI_OFI_RXM_MSG_TX_SIZE"])?.unwrap_or(128);
    let depth = sheet.number(&["FI_OFI_RXM_MSG_RX_SIZE"])?.unwrap_or(if shared { 4096 } else { 128 });
    let pair = sheet.queue(Queue::Pair { send, recv: if shared { 0 } else { depth }, inline: 256 });
    if xrc {
        sheet.add(format!("{} x 1 XRC send QP", counted(reach.nodes, "node")), pair.times(reach.nodes));
        let targets = Amounts { qp_count: reach.nodes, ..sheet.nothing };
        sheet.add(format!("{} x 1 XRC receive QP", counted(reach.nodes, "node")), targets);
        sheet.assume("XRC takes a send and a receive QP for each remote node, as in Open MPI");
    } else {
        sheet.add(format!("{} x 1 RC QP", counted(peers, "peer")), pair.times(peers));
    }
    let universe =
        sheet.number(&["FI_UNIVERSE_SIZE"])?.unwrap_or(if sheet.version.since(1, 10) { 1024 } else { 256 });
    let entries = if shared { depth + send * universe } else { (depth + send) * universe };
    sheet.add("completion queue", sheet.queue(Queue::Completion(entries)));
    // `vrb_get_qp_cap` makes one, and `vrb_find_max_inline` within it another.
    sheet.needs.probes.cq_count = 2;

    let size = sheet.number(&["FI_OFI_RXM_BUFFER_SIZE"])?.unwrap_or(16_384);
    let [receives, sends] = HEADERS.map(|header| sheet.region(Bytes(size + header).times(CHUNK)));
    let each = format!("{} x {}", count(depth), Bytes(size));
    if shared {
        let pool = receives.times(depth.div_ceil(CHUNK)).plus(sheet.queue(Queue::Shared(depth)));
        sheet.add(format!("shared receive queue: {each}"), pool);
    } else {
        let chunks = depth.saturating_mul(peers).div_ceil(CHUNK);
        sheet.add(format!("receive pool: {} x {each}", counted(peers, "peer")), receives.times(chunks));
    }
    // A message that arrives before its receive keeps its buffer, and another is posted in its place.
    if (if shared { depth } else { depth.saturating_mul(peers) }).is_multiple_of(CHUNK) {
        sheet.add(format!("unexpected messages: 1,024 x {}", Bytes(size)), receives);
    }
    sheet.add(format!("send pool: 1,024 x {}", Bytes(size)), sends);

    sheet.needs.transport = if xrc { "verbs;ofi_rxm with XRC" } else { "verbs;ofi_rxm" }.into();
    sheet.needs.checked = sheet.driver.name == "rxe" && shared && size == 32_768;
    if sheet.setting("FI_PROVIDER").is_none() && sheet.driver.has_xrc {
        sheet.assume("the verbs provider is selected; on this card Intel MPI prefers mlx, which is UCX");
    }
    sheet.assume("one endpoint a rank, on one port");
    Ok(())
}

fn efa(sheet: &mut Sheet) -> Result<(), Error> {
    sheet.require(!sheet.driver.has_rc, "efa provider")?;
    let endpoint = sheet.queues(&[Queue::Pair { send: 0, recv: 0, inline: 0 }, Queue::Completion(8192)]);
    sheet.add("one connectionless endpoint", endpoint);
    sheet.needs.transport = "efa".into();
    let regions = sheet.size(&["FI_MR_CACHE_MAX_COUNT"])?.map(|regions| regions.0);
    sheet.needs.cache.regions = regions;
    sheet.leave_out_pools(
        "no formula is known for the efa provider's buffer pools, or for its cache's own bound",
    );
    Ok(())
}

fn psm3(sheet: &mut Sheet) -> Result<(), Error> {
    let queues = [
        Queue::Pair { send: 4080, recv: 4095, inline: 64 },
        Queue::Completion(4080),
        Queue::Completion(4095),
    ];
    sheet.add_for_each_port("one UD endpoint", sheet.queues(&queues));
    let mtu = Bytes(sheet.driver.mtu);
    let pools = sheet.region(mtu.times(4080)).plus(sheet.region(mtu.times(4095)));
    sheet.add_for_each_port(format!("pools: (4,080 + 4,095) x {mtu}"), pools);
    sheet.needs.transport = "psm3".into();
    sheet.needs.cache = Cache { regions: Some(0), bytes: None };
    sheet.assume("PSM3_RDMA is 0, its default; 2 and 3 add a QP for each peer");
    Ok(())
}
