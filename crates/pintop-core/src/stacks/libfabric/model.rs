//! libfabric's `verbs;ofi_rxm`, from `prov/rxm` at 2.3.1, and in outline its efa and psm3 providers.

use crate::{
    drivers::Queue,
    evidence::Object,
    model::{Cache, Calculation, Change, Error, Factor, Model, Product, Row},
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
    at_its_least: "",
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

fn estimate(calculation: &mut Calculation) -> Result<(), Error> {
    let regions = calculation
        .settings
        .size("FI_MR_CACHE_MAX_COUNT")?
        .map_or(1024, |regions| regions.0);
    calculation.needs.cache = Cache {
        regions: Some(regions),
        bytes: calculation.settings.size("FI_MR_CACHE_MAX_SIZE")?,
    };
    let provider =
        calculation
            .settings
            .text("FI_PROVIDER")
            .unwrap_or(if calculation.driver.has_rc {
                "verbs"
            } else {
                "efa"
            });
    let elsewhere = |stack| {
        Err(Error(format!(
            "FI_PROVIDER={provider} is a layer over another stack; plan for {stack}"
        )))
    };
    match provider.to_ascii_lowercase().as_str() {
        "verbs" | "verbs;ofi_rxm" => rxm(calculation),
        "efa" => efa(calculation),
        "psm3" => psm3(calculation),
        "mlx" | "ucx" => elsewhere("ucx"),
        "psm" | "psm2" => elsewhere("psm"),
        _ => Err(Error(format!(
            "FI_PROVIDER={provider} is not modelled; verbs, efa and psm3 are"
        ))),
    }
}

fn rxm(calculation: &mut Calculation) -> Result<(), Error> {
    calculation.require(calculation.driver.has_rc, "RC transport")?;
    let shared = calculation.settings.is_on("FI_OFI_RXM_USE_SRX")?;
    let xrc = shared && calculation.settings.is_on("FI_VERBS_PREFER_XRC")?;
    calculation.require(!xrc || calculation.driver.has_xrc, "XRC")?;
    if xrc && !calculation.version.since(1, 8) {
        return Err(Error(format!(
            "XRC is modelled from libfabric 1.8, not in {}",
            calculation.version
        )));
    }
    let no_shm = calculation.settings.text("I_MPI_FABRICS") == Some("ofi")
        || calculation.settings.is_on("MPIR_CVAR_NOLOCAL")?;
    let reach = calculation.job.peers();
    let peers = reach.remote + if no_shm { reach.local } else { 0 };
    let send = calculation
        .settings
        .number("FI_OFI_RXM_MSG_TX_SIZE")?
        .unwrap_or(128);
    let depth = calculation
        .settings
        .number("FI_OFI_RXM_MSG_RX_SIZE")?
        .unwrap_or(if shared { 4096 } else { 128 });
    let pair = calculation.queue(Queue::Pair {
        send,
        recv: if shared { 0 } else { depth },
        inline: 256,
    });
    if xrc {
        let both = pair.plus(calculation.objects(Object::Qp, 1));
        calculation.add(Row::pairs("XRC QP", both).times(reach.nodes, "node"));
        calculation
            .assume("XRC takes a send and a receive QP for each remote node, as in Open MPI");
    } else {
        calculation.add(Row::pairs("RC QP", pair).times(peers, "peer"));
    }
    let universe = calculation.settings.number("FI_UNIVERSE_SIZE")?.unwrap_or(
        if calculation.version.since(1, 10) {
            1024
        } else {
            256
        },
    );
    let entries = if shared {
        depth + send * universe
    } else {
        (depth + send) * universe
    };
    calculation.add(Row::new(
        "completion queue",
        calculation.queue(Queue::Completion(entries)),
    ));
    // `vrb_get_qp_cap` makes one, and `vrb_find_max_inline` within it another.
    calculation.needs.probes.cq_count = 2;

    let size = calculation
        .settings
        .number("FI_OFI_RXM_BUFFER_SIZE")?
        .unwrap_or(16_384);
    let mut posted = vec![Factor::new(depth, "buffer")];
    if shared {
        calculation.add(Row::new(
            "shared receive queue",
            calculation.queue(Queue::Shared(depth)),
        ));
    } else {
        posted.insert(0, Factor::new(peers, "peer"));
    }
    let one_chunk = [Factor::new(CHUNK, "buffer")];
    // A message that arrives before its receive keeps its buffer, and another is posted in its place.
    if add_pool(calculation, "receives", &posted, size + RECEIVE_HEADER).is_multiple_of(CHUNK) {
        add_pool(
            calculation,
            "unexpected messages",
            &one_chunk,
            size + RECEIVE_HEADER,
        );
    }
    add_pool(calculation, "sends", &one_chunk, size + SEND_HEADER);

    calculation.needs.transport = if xrc {
        "verbs;ofi_rxm with XRC"
    } else {
        "verbs;ofi_rxm"
    }
    .into();
    calculation.needs.checked = calculation.driver.name == "rxe" && shared && size == 32_768;
    if calculation.settings.text("FI_PROVIDER").is_none() && calculation.driver.has_xrc {
        calculation.assume(
            "the verbs provider is selected; on this card Intel MPI prefers mlx, which is UCX",
        );
    }
    calculation.assume("one endpoint a rank, on one port");
    Ok(())
}

/// Returns the number of buffers.
fn add_pool(calculation: &mut Calculation, label: &str, counts: &[Factor], size: u64) -> u64 {
    let buffers = counts
        .iter()
        .map(|factor| factor.count)
        .fold(1, u64::saturating_mul);
    let chunks = calculation
        .region(Bytes(size).times(CHUNK))
        .times(buffers.div_ceil(CHUNK));
    calculation.add(Row::buffers(label, counts, Bytes(size), chunks));
    buffers
}

fn efa(calculation: &mut Calculation) -> Result<(), Error> {
    calculation.require(!calculation.driver.has_rc, "efa provider")?;
    let endpoint = calculation.queues(&[
        Queue::Pair {
            send: 0,
            recv: 0,
            inline: 0,
        },
        Queue::Completion(8192),
    ]);
    calculation.add(Row::new("one connectionless endpoint", endpoint));
    calculation.needs.transport = "efa".into();
    // The provider overwrites FI_MR_CACHE_MAX_COUNT and _SIZE with these (`efa_mr.c`).
    let bound = |name| Ok::<_, Error>(calculation.settings.size(name)?.filter(|most| most.0 > 0));
    let regions = bound("FI_EFA_MR_MAX_CACHED_COUNT")?.map(|regions| regions.0);
    calculation.needs.cache = Cache {
        regions,
        bytes: bound("FI_EFA_MR_MAX_CACHED_SIZE")?,
    };
    calculation.leave_out_pools(
        "no formula is known for the efa provider's buffer pools, or for its cache's own bound",
    );
    Ok(())
}

fn psm3(calculation: &mut Calculation) -> Result<(), Error> {
    let queues = [
        Queue::Datagram {
            send: 4080,
            recv: 4095,
            inline: 64,
        },
        Queue::Completion(4080),
        Queue::Completion(4095),
    ];
    calculation.add_for_each_port(Row::new("one UD endpoint", calculation.queues(&queues)));
    let mtu = Bytes(calculation.driver.mtu);
    for (label, buffers) in [("sends", 4080), ("receives", 4095)] {
        let pool = calculation.region(mtu.times(buffers));
        calculation.add_for_each_port(Row::buffers(
            label,
            &[Factor::new(buffers, "buffer")],
            mtu,
            pool,
        ));
    }
    calculation.needs.transport = "psm3".into();
    calculation.needs.cache = Cache::OFF;
    calculation.assume("PSM3_RDMA is 0, its default; 2 and 3 add a QP for each peer");
    Ok(())
}
