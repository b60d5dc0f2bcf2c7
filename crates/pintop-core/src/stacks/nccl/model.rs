//! NCCL's network connections, from `transport/net_ib.cc`, `transport/net.cc` and `graph/paths.cc` at 2.27.7.
//! A connection is one direction of one channel to one peer in one communicator.

use crate::{
    drivers::Queue,
    model::{Amounts, Change, Error, Model, Pattern, Per, Sheet},
    stacks::Version,
    units::{Bytes, counted},
};

pub static MODEL: Model = Model {
    newest: Some(Version::new(2, 27)),
    estimate,
    changes: |_| {
        vec![
            Change::new(
                "one QP a connection",
                "NCCL_IB_QPS_PER_CONNECTION=1",
                "traffic spreads over fewer paths",
            ),
            Change::new(
                "one channel a peer",
                "NCCL_NCHANNELS_PER_NET_PEER=1 NCCL_IB_QPS_PER_CONNECTION=1",
                "less send/recv bandwidth",
            ),
            Change::new("four channels", "NCCL_MAX_NCHANNELS=4", "less bandwidth in collectives"),
        ]
    },
    reads: &[
        "NCCL_IB_QPS_PER_CONNECTION",
        "NCCL_MAX_NCHANNELS",
        "NCCL_MAX_P2P_NCHANNELS",
        "NCCL_NCHANNELS_PER_NET_PEER",
        "NCCL_BUFFSIZE",
        "NCCL_NET_GDR_LEVEL",
        "NCCL_ALGO",
    ],
    flavours: &[],
};

/// The buffers of the LL128 and LL protocols, beside NCCL_BUFFSIZE for Simple.
const LOW_LATENCY: [Bytes; 2] = [Bytes(4_915_200), Bytes::kib(512)];

fn estimate(sheet: &mut Sheet) -> Result<(), Error> {
    if !sheet.driver.has_rc {
        return Err(Error(format!(
            "on {} NCCL runs through a plugin, which is not modelled",
            sheet.driver.name
        )));
    }
    sheet.needs.transport = "RC".into();
    if sheet.job.nodes == 1 {
        sheet.assume("the ranks of one node do not use the network");
        return Ok(());
    }
    let both_ends = connection(sheet)?;
    if sheet.job.pattern != Pattern::Collectives {
        add_send_recv(sheet, both_ends)?;
    }
    let channels = sheet.number(&["NCCL_MAX_NCHANNELS"])?.unwrap_or(32);
    let simple = Bytes(sheet.number(&["NCCL_BUFFSIZE"])?.unwrap_or(4 << 20));
    let data = LOW_LATENCY.into_iter().fold(sheet.region(simple), |sum, size| sum.plus(sheet.region(size)));
    let link = both_ends.plus(data.times(2)).times(channels);
    sheet.per = Per::Node;
    sheet.add_for_each_port(format!("rings: {} x 2 directions", counted(channels, "channel")), link);
    if !sheet.setting("NCCL_ALGO").is_some_and(|algorithms| algorithms.eq_ignore_ascii_case("ring")) {
        let links = (sheet.job.nodes - 1).min(3);
        let what =
            format!("trees: {} x {} x 2 directions", counted(channels, "channel"), counted(links, "link"));
        sheet.add_for_each_port(what, link.times(links));
    }
    sheet.assume(format!(
        "one communicator, with {}; NCCL picks the number by topology",
        counted(channels, "channel")
    ));
    sheet.assume(
        "buffers on the GPU count as pinned, as they do under a peer-memory module but not under dma-buf",
    );
    Ok(())
}

/// The sending end of one connection and the receiving end of another, without their data buffers.
fn connection(sheet: &Sheet) -> Result<Amounts, Error> {
    let qps =
        sheet.number(&["NCCL_IB_QPS_PER_CONNECTION"])?.filter(|_| sheet.version.since(2, 10)).unwrap_or(1);
    let flush = u64::from(!matches!(sheet.setting("NCCL_NET_GDR_LEVEL"), Some("0" | "LOC")));
    let scale = if sheet.version.since(2, 12) && !sheet.version.since(2, 19) { 1 } else { 4 };
    let pairs =
        sheet.queue(Queue::Pair { send: 128 * scale, recv: 64 * scale, inline: 0 }).times(2 * qps + flush);
    let fifo = sheet.region(Bytes::kib(32 * if sheet.version.since(2, 19) { 4 } else { 1 }));
    let sizes = sheet.region(Bytes::kib(8)).times(sheet.version.since(2, 20).into());
    let end = sheet.queue(Queue::Completion(128 * scale * qps)).plus(fifo).plus(sizes);
    Ok(pairs.plus(end.times(2)).plus(sheet.region(Bytes(4)).times(flush)))
}

fn add_send_recv(sheet: &mut Sheet, both_ends: Amounts) -> Result<(), Error> {
    if !sheet.version.since(2, 7) {
        return Err(Error(format!(
            "NCCL {} has no send and receive; its only pattern is collectives",
            sheet.version
        )));
    }
    let channels = sheet.number(&["NCCL_MAX_P2P_NCHANNELS"])?.unwrap_or(32);
    let crowded = sheet.version.since(2, 20) && 2 * sheet.job.ranks() > 4 * channels;
    let each = sheet.number(&["NCCL_NCHANNELS_PER_NET_PEER"])?.unwrap_or(if crowded { 1 } else { 2 });
    let peers = sheet.job.peers().remote;
    let what = format!("{} x {} x 2 directions", counted(peers, "peer"), counted(each, "channel"));
    sheet.add_for_each_port(what, both_ends.times(peers).times(each));
    let what = format!("shared buffers: 2 x {} x 2 MiB", counted(channels, "channel"));
    sheet.add(what, sheet.region(Bytes::mib(2 * channels)).times(2));
    if sheet.version.since(2, 12) && sheet.job.ppn > 1 {
        sheet.assume("ranks do not share connections; with PXN they do, and need up to ppn times fewer");
    }
    Ok(())
}
