//! NCCL's network connections, from `transport/net_ib.cc`, `transport/net.cc`, `graph/paths.cc` and
//! `graph/search.cc` at 2.28.9, and on EFA from aws-ofi-nccl 1.16. Only collectives over verbs have
//! been compared with a run.
//!
//! A connection is one direction of one channel to one peer in one communicator.

use super::connections::Layout;
use crate::{
    drivers::Queue,
    evidence::Object,
    model::{Calculation, Change, Error, Factor, Model, Pattern, Per, Product, Row, Settings},
    units::{Bytes, counted},
    version::Version,
};

const QPS_PER_CONNECTION: &str = "NCCL_IB_QPS_PER_CONNECTION";
const CHANNELS_PER_PEER: &str = "NCCL_NCHANNELS_PER_NET_PEER";
const MOST_CHANNELS: &str = "NCCL_MAX_NCHANNELS";
const LEAST_CHANNELS: &str = "NCCL_MIN_NCHANNELS";
pub const SHARE_RESOURCES: &str = "NCCL_COMM_SPLIT_SHARE_RESOURCES";

pub static MODEL: Model = Model {
    newest: Some(Version::new(2, 28)),
    estimate,
    changes,
    at_its_least: "NCCL_MAX_NCHANNELS=2",
    reads: &[
        QPS_PER_CONNECTION,
        CHANNELS_PER_PEER,
        SHARE_RESOURCES,
        MOST_CHANNELS,
        LEAST_CHANNELS,
        "NCCL_LL128_BUFFSIZE",
        "NCCL_LL_BUFFSIZE",
        "NCCL_RUNTIME_CONNECT",
        "NCCL_CUMEM_ENABLE",
        "NCCL_MAX_P2P_NCHANNELS",
        "NCCL_BUFFSIZE",
        "NCCL_P2P_NET_CHUNKSIZE",
        "NCCL_GDR_FLUSH_DISABLE",
        "NCCL_IB_MERGE_NICS",
        "NCCL_PXN_DISABLE",
        "NCCL_P2P_PXN_LEVEL",
        "NCCL_ALGO",
    ],
    products: &[Product {
        shares_version: true,
        ..Product::named(&["rccl"])
    }],
};

/// The peers of one node that share a channel (NCCL_MAX_DEV_WORK_P2P_PER_BATCH).
const PEERS_PER_BATCH: u64 = 8;

fn changes(version: Version, settings: Settings) -> Vec<Change> {
    let with_buffers = |(channels, kib, cost): (u64, u64, _)| {
        let size = kib << 10;
        let limit = at_most(channels, settings).map_or(String::new(), |it| it + " ");
        let both = format!("{limit}NCCL_BUFFSIZE={size} NCCL_LL128_BUFFSIZE={size}");
        Change::new("smaller buffers", both, cost)
    };
    let degrees = [
        (
            4,
            1024,
            "at most 4 channels, with a quarter of the buffers; less bandwidth",
        ),
        (
            2,
            512,
            "at most 2 channels, with an eighth of the buffers; much less bandwidth",
        ),
        (
            1,
            256,
            "one channel with small buffers; expect a small part of the bandwidth",
        ),
    ];
    let mut changes = fewer_connections(version, settings);
    changes.extend(degrees.map(with_buffers));
    changes
}

/// The settings that leave so many channels; `None` if the job has no more than that.
fn at_most(channels: u64, settings: Settings) -> Option<String> {
    let now = |name| settings.number(name).ok().flatten();
    // The minimum overrides the maximum.
    let lowers = [
        (
            MOST_CHANNELS,
            now(MOST_CHANNELS).is_none_or(|it| it > channels),
        ),
        (LEAST_CHANNELS, now(LEAST_CHANNELS) > Some(channels)),
    ];
    let needed = lowers.iter().filter(|(_, is_needed)| *is_needed);
    let each: Vec<String> = needed
        .map(|(name, _)| format!("{name}={channels}"))
        .collect();
    (!each.is_empty()).then(|| each.join(" "))
}

/// Settings that only restore a default are listed only for a job that has left it.
pub fn fewer_connections(version: Version, settings: Settings) -> Vec<Change> {
    let is_raised = |name| settings.number(name).is_ok_and(|value| value > Some(1));
    let changes = [
        is_raised(QPS_PER_CONNECTION).then(|| {
            Change::new("one QP a connection", format!("{QPS_PER_CONNECTION}=1"), "traffic spreads over fewer paths")
        }),
        settings.is_on("NCCL_PXN_DISABLE").is_ok_and(|is_on| is_on).then(|| {
            Change::new("PXN", "NCCL_PXN_DISABLE=0", "a node's GPUs share connections; needs NVLink")
        }),
        // From 2.20 a large job has one channel a peer by itself.
        (is_raised(CHANNELS_PER_PEER) || !version.since(2, 20)).then(|| {
            Change::new("one channel a peer", format!("{CHANNELS_PER_PEER}=1"), "the default from 2.20 in large jobs; less send/recv bandwidth")
        }),
        version.since(2, 18).then(|| {
            let cost = "communicators made by ncclCommSplit share connections, and must not run at the same time";
            Change::new("shared connections", format!("{SHARE_RESOURCES}=1"), cost)
        }),
    ];
    let cost = "fewer rings and trees; less bandwidth in collectives";
    let fewer =
        [4, 2, 1].map(|it| Some(Change::new("fewer channels", at_most(it, settings)?, cost)));
    changes.into_iter().chain(fewer).flatten().collect()
}

/// What repeats every row of one communicator.
#[derive(Clone, Copy)]
struct Repeats {
    communicators: u64,
    /// The ports that are fused into one NIC. A connection has queues and regions on each.
    ports: u64,
}

impl Repeats {
    fn add(self, calculation: &mut Calculation, row: Row) {
        calculation.add_for_each_adapter(
            row.repeated(self.ports, "port")
                .repeated(self.communicators, "communicator"),
        );
    }
}

fn estimate(calculation: &mut Calculation) -> Result<(), Error> {
    let (job, settings, is_efa) = (
        calculation.job,
        calculation.settings,
        !calculation.driver.has_rc,
    );
    calculation.needs.transport = if is_efa { "aws-ofi-nccl" } else { "RC" }.into();
    if job.nodes == 1 {
        calculation.assume("the ranks of one node do not use the network");
        return Ok(());
    }
    let fuses = calculation.version.since(2, 20) && !settings.is_off("NCCL_IB_MERGE_NICS")?;
    let repeats = Repeats {
        communicators: if settings.is_on(SHARE_RESOURCES)? {
            1
        } else {
            job.communicators
        },
        ports: if fuses { job.ports } else { 1 },
    };
    let channels = settings.number(MOST_CHANNELS)?.unwrap_or(32);
    let channels = channels.max(settings.number(LEAST_CHANNELS)?.unwrap_or(1));
    // The lab has no NVLink, so no PXN.
    let is_without_pxn = job.pattern == Pattern::AllToAll && (job.ppn == 1 || job.adapters == 1);
    calculation.needs.checked = (job.pattern == Pattern::Collectives || is_without_pxn)
        && matches!(calculation.driver.name, "mlx5" | "rxe")
        && calculation.version.since(2, 27)
        && !calculation.version.since(2, 29);
    if is_efa {
        add_efa_endpoints(calculation, repeats);
    }
    if job.pattern != Pattern::Collectives {
        add_send_recv(calculation, repeats, channels)?;
    }
    add_rings_and_trees(calculation, repeats, channels)?;
    let communicators = match job.communicators {
        1 => "one communicator (see --communicators)".into(),
        several => format!("each of {several} communicators spans all ranks"),
    };
    calculation.assume(format!(
        "{communicators}, with {}; NCCL picks the number by topology",
        counted(channels, "channel")
    ));
    calculation.assume("buffers on the GPU count as pinned, as they do under a peer-memory module but not under dma-buf");
    Ok(())
}

/// EFA is connectionless. Each communicator's thread opens, on each of the GPU's adapters, a CQ and
/// an endpoint each for data and for control; and one more endpoint to set connections up.
fn add_efa_endpoints(calculation: &mut Calculation, repeats: Repeats) {
    calculation.adapters = (calculation.job.adapters / calculation.job.ppn).max(1);
    let endpoint = calculation.objects(Object::Qp, 1);
    let rail = endpoint.times(2).plus(calculation.objects(Object::Cq, 1));
    repeats.add(calculation, Row::new("endpoints", rail));
    calculation.add(
        Row::new("connection manager", endpoint).repeated(repeats.communicators, "communicator"),
    );
    calculation.assume("the plugin uses its RDMA protocol, as on P5; SENDRECV has one endpoint fewer on each adapter");
    calculation.leave_out_pools(
        "the plugin's and libfabric's own buffers are left out, so MRs and bytes are lower bounds",
    );
}

/// The queues and control buffers of connections. The factors say how many of them a rank or a node
/// sends on, and receives on.
fn add_ends(
    calculation: &mut Calculation,
    repeats: Repeats,
    label: &str,
    [sending, receiving]: [&[Factor]; 2],
) -> Result<(), Error> {
    if !calculation.driver.has_rc {
        return Ok(());
    }
    let version = calculation.version;
    let qps = calculation
        .settings
        .number(QPS_PER_CONNECTION)?
        .filter(|_| version.since(2, 10))
        .unwrap_or(1);
    let requests = if version.since(2, 12) && !version.since(2, 19) {
        64
    } else {
        256
    };
    let pair = calculation.queue(Queue::Pair {
        send: 2 * requests,
        recv: requests,
        inline: 0,
    });
    let fifo = calculation.region(Bytes::kib(if version.since(2, 19) { 128 } else { 32 }));
    let sizes = calculation
        .region(Bytes::kib(8))
        .times(version.since(2, 20).into());
    let end = pair
        .times(qps)
        .plus(calculation.queue(Queue::Completion(2 * requests * qps)))
        .plus(fifo)
        .plus(sizes);
    let word = calculation.region(Bytes(8));
    let has_scratchpad =
        version.since(2, 29) || version.since(2, 28) && version.patch.is_none_or(|it| it >= 7);
    // Where GPUDirect is possible, every receiving end has a loopback QP to flush the GPU's writes.
    let flushes =
        !calculation.driver.is_software && !calculation.settings.is_on("NCCL_GDR_FLUSH_DISABLE")?;
    let rows = [
        (
            "sending",
            sending,
            end.plus(word.times(has_scratchpad.into())),
        ),
        (
            "receiving",
            receiving,
            end.plus(pair.plus(word).times(flushes.into())),
        ),
    ];
    for (direction, factors, each) in rows {
        let row = Row::new(format!("{label}, {direction}"), each);
        let row = (factors.iter()).rfold(row, |row, factor| row.times(factor.count, factor.noun));
        repeats.add(calculation, row);
    }
    Ok(())
}

fn add_rings_and_trees(
    calculation: &mut Calculation,
    repeats: Repeats,
    channels: u64,
) -> Result<(), Error> {
    // The plugin sets its own default.
    let usual = if calculation.driver.has_rc {
        4 << 20
    } else {
        8 << 20
    };
    let (job, settings, version) = (calculation.job, calculation.settings, calculation.version);
    let connects_on_demand = version.since(2, 22)
        && !settings.is_off("NCCL_RUNTIME_CONNECT")?
        && !settings.is_off("NCCL_CUMEM_ENABLE")?;
    let algorithms = settings.text("NCCL_ALGO");
    let has_trees =
        !connects_on_demand || !algorithms.is_some_and(|it| it.eq_ignore_ascii_case("ring"));
    if connects_on_demand && has_trees {
        calculation
            .assume("every algorithm gets used; NCCL connects each only when it first needs it");
    }
    let layout = Layout {
        nodes: job.nodes,
        ppn: job.ppn,
        channels,
        has_trees,
        has_binomial_trees: has_trees && job.ppn == 1 && version.since(2, 23),
    };
    let (ends, label) = (
        layout.busiest(),
        if has_trees {
            "rings and trees"
        } else {
            "rings"
        },
    );
    calculation.per = Per::Node;
    // The ranks that are nearest to an adapter have all of the node's connections.
    calculation.needs.node_terms_shared_by = Some(job.adapters);
    let [sending, receiving] =
        [ends.sending, ends.receiving].map(|it| [Factor::new(it, "connection")]);
    add_ends(calculation, repeats, label, [&sending, &receiving])?;
    let all = ends.sending + ends.receiving;
    for (protocol, name, usual) in [
        ("Simple", "NCCL_BUFFSIZE", usual),
        ("LL128", "NCCL_LL128_BUFFSIZE", 4_915_200),
        ("LL", "NCCL_LL_BUFFSIZE", 512 << 10),
    ] {
        let size = Bytes(settings.number(name)?.unwrap_or(usual));
        let (counts, regions) = (
            [Factor::new(all, "connection")],
            calculation.region(size).times(all),
        );
        repeats.add(
            calculation,
            Row::buffers(format!("{protocol} buffers"), &counts, size, regions),
        );
    }
    Ok(())
}

fn add_send_recv(
    calculation: &mut Calculation,
    repeats: Repeats,
    channels: u64,
) -> Result<(), Error> {
    let (job, settings, version) = (calculation.job, calculation.settings, calculation.version);
    if !version.since(2, 7) {
        return Err(Error(format!(
            "NCCL {version} has no send and receive; its only pattern is collectives"
        )));
    }
    let channels = settings
        .number("NCCL_MAX_P2P_NCHANNELS")?
        .unwrap_or(channels)
        .min(channels);
    let is_crowded = version.since(2, 20) && 2 * job.ranks() > 4 * channels;
    let for_each_peer = settings
        .number(CHANNELS_PER_PEER)?
        .unwrap_or(if is_crowded { 1 } else { 2 });
    let peers = match uses_pxn(calculation)? {
        true if job.pattern == Pattern::AllToAll => Factor::new(
            job.peers().nodes * job.ppn.div_ceil(PEERS_PER_BATCH),
            "peer",
        ),
        _ => Factor::new(job.peers().remote, "peer"),
    };
    let factors = [peers, Factor::new(for_each_peer, "channel")];
    add_ends(calculation, repeats, "send/recv", [&factors; 2])?;
    let usual = if calculation.driver.has_rc {
        128 << 10
    } else {
        512 << 10
    };
    let chunk = Bytes(settings.number("NCCL_P2P_NET_CHUNKSIZE")?.unwrap_or(usual));
    let counts = [
        Factor::new(2, "direction"),
        Factor::new(channels, "channel"),
        Factor::new(16, "step"),
    ];
    let both = calculation.region(chunk.times(16 * channels)).times(2);
    repeats.add(
        calculation,
        Row::buffers("send/recv buffers", &counts, chunk, both),
    );
    Ok(())
}

/// Under PXN a GPU hands its sends to the local GPU on the receiver's rail, so each rank connects to
/// one rank of every other node. NCCL uses it wherever the hardware allows, which a plan cannot
/// see: it is taken to be on in nodes with several adapters.
fn uses_pxn(calculation: &mut Calculation) -> Result<bool, Error> {
    let (job, settings) = (calculation.job, calculation.settings);
    let is_possible = calculation.version.since(2, 12)
        && calculation.driver.has_rc
        && job.pattern == Pattern::AllToAll
        && job.ppn > 1;
    let is_disabled = settings.flag("NCCL_PXN_DISABLE")?;
    if !is_possible
        || is_disabled == Some(true)
        || settings.number("NCCL_P2P_PXN_LEVEL")? == Some(0)
    {
        return Ok(false);
    }
    let is_on = job.adapters > 1 || is_disabled == Some(false);
    let factor = job.ppn.min(PEERS_PER_BATCH);
    calculation.assume(match is_on {
        true => format!("PXN is on, which needs NVLink; without it a rank has {factor} times the peers (NCCL_PXN_DISABLE=1)"),
        false => format!("PXN is off; with NVLink it is on, and a rank has 1/{factor} of the peers (NCCL_PXN_DISABLE=0)"),
    });
    Ok(is_on)
}
