//! libfabric's `verbs;ofi_rxm`, from `prov/rxm` at 2.3.1, and in outline its efa and psm3 providers.

use crate::{
    drivers::Queue,
    evidence::Object,
    model::{Cache, Change, Error, Factor, Model, Product, Row, Sheet},
    units::Bytes,
    version::Version,
};

/// What Intel MPI 2021.19 sets by itself, as measured.
const INTEL: &str = "FI_OFI_RXM_USE_SRX=1 FI_OFI_RXM_BUFFER_SIZE=32768";

pub static MODEL: Model = Model {
    newest: Some(Version::new(2, 3)),
    estimate,
    changes: |_, _| {
        let shorter =
            "FI_OFI_RXM_USE_SRX=1 FI_OFI_RXM_MSG_RX_SIZE=1024 FI_OFI_RXM_BUFFER_SIZE=8192";
        vec![
            Change::new(
                "a shared receive queue",
                "FI_OFI_RXM_USE_SRX=1",
                "about 10% more latency",
            ),
            Change::new(
                "XRC",
                "FI_VERBS_PREFER_XRC=1 FI_OFI_RXM_USE_SRX=1",
                "about 10% more latency, from the shared queue",
            ),
            Change::new(
                "smaller pools",
                shorter,
                "a lower message rate; earlier rendezvous",
            ),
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
        "FI_EFA_MR_MAX_CACHED_COUNT",
        "FI_EFA_MR_MAX_CACHED_SIZE",
    ],
    products: &[
        Product {
            settings: INTEL,
            ..Product::named(&["intel-mpi", "intelmpi", "impi"])
        },
        Product::named(&["mpich"]),
        Product::open_mpi(|_, driver| !driver.has_rc),
    ],
};

/// Buffers in each registration of a pool.
const CHUNK: u64 = 1024;
/// What a buffer holds beside its data, as measured.
const RECEIVE_HEADER: u64 = 320;
const SEND_HEADER: u64 = 496;

fn estimate(sheet: &mut Sheet) -> Result<(), Error> {
    let regions = sheet
        .settings
        .size("FI_MR_CACHE_MAX_COUNT")?
        .map_or(1024, |regions| regions.0);
    sheet.needs.cache = Cache {
        regions: Some(regions),
        bytes: sheet.settings.size("FI_MR_CACHE_MAX_SIZE")?,
    };
    let provider = sheet
        .settings
        .text("FI_PROVIDER")
        .unwrap_or(if sheet.driver.has_rc { "verbs" } else { "efa" });
    let elsewhere = |stack| {
        Err(Error(format!(
            "FI_PROVIDER={provider} is a layer over another stack; plan for {stack}"
        )))
    };
    match provider.to_ascii_lowercase().as_str() {
        "verbs" | "verbs;ofi_rxm" => rxm(sheet),
        "efa" => efa(sheet),
        "psm3" => psm3(sheet),
        "mlx" | "ucx" => elsewhere("ucx"),
        "psm" | "psm2" => elsewhere("psm"),
        _ => Err(Error(format!(
            "FI_PROVIDER={provider} is not modelled; verbs, efa and psm3 are"
        ))),
    }
}

fn rxm(sheet: &mut Sheet) -> Result<(), Error> {
    sheet.require(sheet.driver.has_rc, "RC transport")?;
    let shared = sheet.settings.is_on("FI_OFI_RXM_USE_SRX")?;
    let xrc = shared && sheet.settings.is_on("FI_VERBS_PREFER_XRC")?;
    sheet.require(!xrc || sheet.driver.has_xrc, "XRC")?;
    if xrc && !sheet.version.since(1, 8) {
        return Err(Error(format!(
            "XRC is modelled from libfabric 1.8, not in {}",
            sheet.version
        )));
    }
    let no_shm = sheet.settings.text("I_MPI_FABRICS") == Some("ofi")
        || sheet.settings.is_on("MPIR_CVAR_NOLOCAL")?;
    let reach = sheet.job.peers();
    let peers = reach.remote + if no_shm { reach.local } else { 0 };
    let send = sheet
        .settings
        .number("FI_OFI_RXM_MSG_TX_SIZE")?
        .unwrap_or(128);
    let depth = sheet
        .settings
        .number("FI_OFI_RXM_MSG_RX_SIZE")?
        .unwrap_or(if shared { 4096 } else { 128 });
    let pair = sheet.queue(Queue::Pair {
        send,
        recv: if shared { 0 } else { depth },
        inline: 256,
    });
    if xrc {
        let both = pair.plus(sheet.objects(Object::Qp, 1));
        sheet.add(Row::pairs("XRC QP", both).times(reach.nodes, "node"));
        sheet.assume("XRC takes a send and a receive QP for each remote node, as in Open MPI");
    } else {
        sheet.add(Row::pairs("RC QP", pair).times(peers, "peer"));
    }
    let universe =
        sheet
            .settings
            .number("FI_UNIVERSE_SIZE")?
            .unwrap_or(if sheet.version.since(1, 10) {
                1024
            } else {
                256
            });
    let entries = if shared {
        depth + send * universe
    } else {
        (depth + send) * universe
    };
    sheet.add(Row::new(
        "completion queue",
        sheet.queue(Queue::Completion(entries)),
    ));
    // `vrb_get_qp_cap` makes one, and `vrb_find_max_inline` within it another.
    sheet.needs.probes.cq_count = 2;

    let size = sheet
        .settings
        .number("FI_OFI_RXM_BUFFER_SIZE")?
        .unwrap_or(16_384);
    let mut posted = vec![Factor::new(depth, "buffer")];
    if shared {
        sheet.add(Row::new(
            "shared receive queue",
            sheet.queue(Queue::Shared(depth)),
        ));
    } else {
        posted.insert(0, Factor::new(peers, "peer"));
    }
    let one_chunk = [Factor::new(CHUNK, "buffer")];
    // A message that arrives before its receive keeps its buffer, and another is posted in its place.
    if add_pool(sheet, "receives", &posted, size + RECEIVE_HEADER).is_multiple_of(CHUNK) {
        add_pool(
            sheet,
            "unexpected messages",
            &one_chunk,
            size + RECEIVE_HEADER,
        );
    }
    add_pool(sheet, "sends", &one_chunk, size + SEND_HEADER);

    sheet.needs.transport = if xrc {
        "verbs;ofi_rxm with XRC"
    } else {
        "verbs;ofi_rxm"
    }
    .into();
    sheet.needs.checked = sheet.driver.name == "rxe" && shared && size == 32_768;
    if sheet.settings.text("FI_PROVIDER").is_none() && sheet.driver.has_xrc {
        sheet.assume(
            "the verbs provider is selected; on this card Intel MPI prefers mlx, which is UCX",
        );
    }
    sheet.assume("one endpoint a rank, on one port");
    Ok(())
}

/// Returns the number of buffers.
fn add_pool(sheet: &mut Sheet, label: &str, counts: &[Factor], size: u64) -> u64 {
    let buffers = counts
        .iter()
        .map(|factor| factor.count)
        .fold(1, u64::saturating_mul);
    let chunks = sheet
        .region(Bytes(size).times(CHUNK))
        .times(buffers.div_ceil(CHUNK));
    sheet.add(Row::buffers(label, counts, Bytes(size), chunks));
    buffers
}

fn efa(sheet: &mut Sheet) -> Result<(), Error> {
    sheet.require(!sheet.driver.has_rc, "efa provider")?;
    let endpoint = sheet.queues(&[
        Queue::Pair {
            send: 0,
            recv: 0,
            inline: 0,
        },
        Queue::Completion(8192),
    ]);
    sheet.add(Row::new("one connectionless endpoint", endpoint));
    sheet.needs.transport = "efa".into();
    // The provider overwrites FI_MR_CACHE_MAX_COUNT and _SIZE with these (`efa_mr.c`).
    let bound = |name| Ok::<_, Error>(sheet.settings.size(name)?.filter(|most| most.0 > 0));
    let regions = bound("FI_EFA_MR_MAX_CACHED_COUNT")?.map(|regions| regions.0);
    sheet.needs.cache = Cache {
        regions,
        bytes: bound("FI_EFA_MR_MAX_CACHED_SIZE")?,
    };
    sheet.leave_out_pools(
        "no formula is known for the efa provider's buffer pools, or for its cache's own bound",
    );
    Ok(())
}

fn psm3(sheet: &mut Sheet) -> Result<(), Error> {
    let queues = [
        Queue::Datagram {
            send: 4080,
            recv: 4095,
            inline: 64,
        },
        Queue::Completion(4080),
        Queue::Completion(4095),
    ];
    sheet.add_for_each_port(Row::new("one UD endpoint", sheet.queues(&queues)));
    let mtu = Bytes(sheet.driver.mtu);
    for (label, buffers) in [("sends", 4080), ("receives", 4095)] {
        let pool = sheet.region(mtu.times(buffers));
        sheet.add_for_each_port(Row::buffers(
            label,
            &[Factor::new(buffers, "buffer")],
            mtu,
            pool,
        ));
    }
    sheet.needs.transport = "psm3".into();
    sheet.needs.cache = Cache::OFF;
    sheet.assume("PSM3_RDMA is 0, its default; 2 and 3 add a QP for each peer");
    Ok(())
}
