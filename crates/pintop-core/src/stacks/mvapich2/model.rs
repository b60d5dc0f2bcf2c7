//! MVAPICH2's queues and pools, from `gen2/ibv_param.c`, `vbuf.c` and `dreg.c` at 1.4 and 2.3.7.

use crate::{
    drivers::Queue,
    evidence::Object,
    model::{Cache, Calculation, Change, Error, Factor, Job, Model, Pattern, Product, Row},
    units::Bytes,
    version::Version,
};

pub static MODEL: Model = Model {
    newest: Some(Version::new(2, 3)),
    estimate,
    changes: |_, _| {
        vec![
            Change::new(
                "XRC",
                "MV2_USE_XRC=1 MV2_USE_UD_HYBRID=0",
                "MVAPICH2 must be built with XRC",
            ),
            Change::new(
                "UD hybrid",
                "MV2_USE_UD_HYBRID=1 MV2_HYBRID_ENABLE_THRESHOLD=1",
                "less bandwidth to all but the busiest peers",
            ),
            Change::new("no fast path", "MV2_USE_RDMA_FAST_PATH=0", "higher latency"),
            Change::new(
                "a shorter SRQ",
                "MV2_SRQ_MAX_SIZE=1024",
                "stalls under many-to-one traffic",
            ),
            Change::new("UD", "MV2_USE_ONLY_UD=1", "less bandwidth"),
        ]
    },
    at_its_least: "",
    reads: &[
        "MV2_USE_XRC",
        "MV2_USE_UD_HYBRID",
        "MV2_USE_ONLY_UD",
        "MV2_HYBRID_ENABLE_THRESHOLD",
        "MV2_HYBRID_MAX_RC_CONN",
        "MV2_UD_NUM_ZCOPY_RNDV_QPS",
        "MV2_UD_VBUF_POOL_SIZE",
        "MV2_ON_DEMAND_THRESHOLD",
        "MV2_NUM_QP_PER_PORT",
        "MV2_DEFAULT_MAX_SEND_WQE",
        "MV2_DEFAULT_MAX_CQ_SIZE",
        "MV2_SRQ_SIZE",
        "MV2_SRQ_MAX_SIZE",
        "MV2_VBUF_TOTAL_SIZE",
        "MV2_USE_RDMA_FAST_PATH",
        "MV2_POLLING_SET_LIMIT",
        "MV2_NUM_RDMA_BUFFER",
        "MV2_NDREG_ENTRIES",
        "MV2_DREG_CACHE_LIMIT",
        "MV2_USE_LAZY_MEM_UNREGISTER",
    ],
    products: &[Product {
        shares_version: true,
        ..Product::named(&["mvapich"])
    }],
};

fn estimate(calculation: &mut Calculation) -> Result<(), Error> {
    if calculation.version.since(3, 0) {
        return Err(Error(
            "MVAPICH 3 and later run on UCX or libfabric; plan for that stack".into(),
        ));
    }
    calculation.require(calculation.driver.has_rc, "RC transport")?;
    let (newer, ranks) = (calculation.version.since(2, 0), calculation.job.ranks());
    let xrc = calculation.settings.is_on("MV2_USE_XRC")?;
    calculation.require(!xrc || calculation.driver.has_xrc, "XRC")?;
    let only_ud = calculation.settings.is_on("MV2_USE_ONLY_UD")?;
    let wants_hybrid = calculation.settings.flag("MV2_USE_UD_HYBRID")?;
    if !newer && (only_ud || wants_hybrid == Some(true)) {
        return Err(Error(format!(
            "UD is modelled from MVAPICH2 2.0, not in {}",
            calculation.version
        )));
    }
    let threshold = calculation
        .settings
        .number("MV2_HYBRID_ENABLE_THRESHOLD")?
        .unwrap_or(512);
    let hybrid = only_ud || newer && wants_hybrid != Some(false) && ranks >= threshold;

    let at_start = !xrc
        && !hybrid
        && ranks
            <= calculation
                .settings
                .number("MV2_ON_DEMAND_THRESHOLD")?
                .unwrap_or(64);
    let pattern = if at_start {
        Pattern::AllToAll
    } else {
        calculation.job.pattern
    };
    let peers = Job {
        pattern,
        ..calculation.job.clone()
    }
    .peers();
    let connected = match hybrid {
        true if only_ud => 0,
        true => peers.remote.min(
            calculation
                .settings
                .number("MV2_HYBRID_MAX_RC_CONN")?
                .unwrap_or(128),
        ),
        false => peers.remote,
    };
    let rails = calculation
        .settings
        .number("MV2_NUM_QP_PER_PORT")?
        .unwrap_or(1);
    let send = calculation
        .settings
        .number("MV2_DEFAULT_MAX_SEND_WQE")?
        .unwrap_or(64);
    let pair = calculation.queue(Queue::Pair {
        send,
        recv: 0,
        inline: 128,
    });
    if xrc {
        let (nodes, pair) = (
            peers.nodes.min(connected),
            pair.plus(calculation.objects(Object::Qp, 1)),
        );
        calculation.add_for_each_port(Row::pairs("XRC QP", pair.times(rails)).times(nodes, "node"));
        calculation
            .assume("XRC takes a send and a receive QP for each remote node, as in Open MPI");
    } else {
        calculation
            .add_for_each_port(Row::pairs("RC QP", pair.times(rails)).times(connected, "peer"));
    }
    let entries = calculation
        .settings
        .number("MV2_DEFAULT_MAX_CQ_SIZE")?
        .unwrap_or(40_000);
    let set_up = calculation
        .queue(Queue::Pair {
            send: 64,
            recv: 512,
            inline: 0,
        })
        .times(newer.into());
    calculation.add(Row::new(
        "completion queue and set-up",
        calculation.queue(Queue::Completion(entries)).plus(set_up),
    ));
    if hybrid {
        add_datagrams(calculation)?;
    }
    if !only_ud {
        add_pools(calculation, connected)?;
    }
    calculation.needs.transport = match (only_ud, hybrid, xrc) {
        (true, ..) => "UD",
        (_, true, _) => "UD hybrid",
        (.., true) => "XRC",
        _ => "RC",
    }
    .into();

    let usual = if newer {
        ranks.saturating_mul(2).saturating_add(8192).min(16_384)
    } else {
        1100
    };
    let off = calculation.settings.is_off("MV2_USE_LAZY_MEM_UNREGISTER")?;
    let regions = if off {
        0
    } else {
        calculation
            .settings
            .number("MV2_NDREG_ENTRIES")?
            .unwrap_or(usual)
    };
    let pages = calculation
        .settings
        .size("MV2_DREG_CACHE_LIMIT")?
        .filter(|pages| pages.0 > 0);
    calculation.needs.cache = Cache {
        regions: Some(regions),
        bytes: pages.map(|pages| calculation.site.page().times(pages.0)),
    };
    Ok(())
}

fn add_datagrams(calculation: &mut Calculation) -> Result<(), Error> {
    let pairs = 1 + calculation
        .settings
        .number("MV2_UD_NUM_ZCOPY_RNDV_QPS")?
        .unwrap_or(64);
    let each = calculation.queues(&[
        Queue::Pair {
            send: 64,
            recv: 4096,
            inline: 0,
        },
        Queue::Completion(4096),
    ]);
    calculation.add(Row::new("UD", each).times(pairs, "endpoint"));
    let (buffers, mtu) = (
        calculation
            .settings
            .number("MV2_UD_VBUF_POOL_SIZE")?
            .unwrap_or(8192),
        calculation.driver.mtu,
    );
    let pool = calculation.region(Bytes(mtu).times(buffers));
    calculation.add(Row::buffers(
        "UD pool",
        &[Factor::new(buffers, "buffer")],
        Bytes(mtu),
        pool,
    ));
    calculation.assume(
        "UD queues hold 4,096 receives each, and RC goes to 128 peers at most (64 in smaller jobs)",
    );
    Ok(())
}

fn add_pools(calculation: &mut Calculation, connected: u64) -> Result<(), Error> {
    let newer = calculation.version.since(2, 0);
    let vbuf = Bytes(
        calculation
            .settings
            .number("MV2_VBUF_TOTAL_SIZE")?
            .unwrap_or(if newer { 16 << 10 } else { 9 << 10 }),
    );
    let (name, usual, first, step) = if newer {
        ("MV2_SRQ_MAX_SIZE", 8192, 80, 16)
    } else {
        ("MV2_SRQ_SIZE", 512, 512, 128)
    };
    let posted = calculation.settings.number(name)?.unwrap_or(usual);
    calculation.add(Row::new(
        "shared receive queue",
        calculation.queue(Queue::Shared(posted)),
    ));
    let pool = calculation.pool(posted + 1, vbuf, first, step);
    calculation.add(Row::buffers(
        "receives",
        &[Factor::new(posted, "buffer")],
        vbuf,
        pool,
    ));
    if newer {
        for size in [Bytes(256), Bytes(5120), vbuf] {
            calculation.add(Row::buffers(
                "sends",
                &[Factor::new(80, "buffer")],
                size,
                calculation.region(size.times(80)),
            ));
        }
        calculation.assume(
            "the shared receive queue has grown to its full size; it starts with 80 buffers",
        );
    }
    if !calculation.settings.is_off("MV2_USE_RDMA_FAST_PATH")? {
        let peers = connected.min(
            calculation
                .settings
                .number("MV2_POLLING_SET_LIMIT")?
                .unwrap_or(if newer { 64 } else { u64::MAX }),
        );
        let (buffers, size) = (
            calculation
                .settings
                .number("MV2_NUM_RDMA_BUFFER")?
                .unwrap_or(16),
            if newer { Bytes::kib(5) } else { vbuf },
        );
        let ring = Row::buffers(
            "fast path",
            &[Factor::new(buffers, "buffer")],
            size,
            calculation.region(size.times(buffers)),
        );
        calculation.add(ring.times(2, "direction").times(peers, "peer"));
    }
    calculation.assume(format!(
        "buffers of {vbuf}; MVAPICH2 picks the size by CPU, adapter and job (MV2_VBUF_TOTAL_SIZE)"
    ));
    Ok(())
}
