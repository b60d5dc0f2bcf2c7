//! The openib BTL's queues and pools, from `btl_openib_mca.c`, `btl_openib_component.c` (`setup_qps`),
//! `btl_openib_endpoint.c` and `connect/` at 1.3 to 4.1.

use super::{TWO_QUEUES, XRC_QUEUES, has_xrc};
use crate::{
    drivers::Queue,
    model::{Amounts, Cache, Change, Error, Model, Sheet},
    stacks::{StackId, Version},
    units::{Bytes, count, counted},
};

const QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";

pub static MODEL: Model = Model {
    newest: Some(Version::new(4, 1)),
    estimate,
    changes,
    reads: &[
        QUEUES,
        "OMPI_MCA_btl",
        "OMPI_MCA_btl_openib_free_list_inc",
        "OMPI_MCA_btl_openib_use_eager_rdma",
        "OMPI_MCA_mpi_preconnect_mpi",
        "OMPI_MCA_mpi_leave_pinned",
        "OMPI_MCA_mpool_rdma_rcache_size_limit",
    ],
    flavours: &[],
};

fn changes(version: Version) -> Vec<Change> {
    let queues = |title, list: &str, cost| Change::new(title, format!("{QUEUES}={list}"), cost);
    let ucx = Change::new("UCX", "OMPI_MCA_pml=ucx OMPI_MCA_btl=^openib", "Open MPI must be built with it");
    let ucx = version.since(3, 0).then_some(Change { stack: Some(StackId::Ucx), ..ucx });
    let others = [
        queues("XRC", XRC_QUEUES, "Open MPI must be built with XRC; it saves queue pairs, but little memory"),
        queues("two queues", TWO_QUEUES, "small messages take large buffers; not with RoCE or iWARP"),
        queues(
            "one queue",
            "S,65536,256,192,64",
            "every message takes a 64 KiB buffer; not with RoCE or iWARP",
        ),
    ];
    ucx.into_iter().chain(others).collect()
}

fn default_queues(version: Version) -> &'static str {
    match (version.major, version.minor, version.patch) {
        (2.., ..) => "S,128,256,192,128:S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64",
        (_, ..6, _) | (_, 6, Some(..5)) | (_, 7, Some(..2)) => {
            "P,128,256,192,128:S,2048,256,128,32:S,12288,256,128,32:S,65536,256,128,32"
        }
        _ => "P,128,256,192,128:S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64",
    }
}

/// One entry of `btl_openib_receive_queues`.
struct Receive {
    /// `P`, `S` or `X`.
    kind: char,
    size: u64,
    buffers: u64,
    /// Further receives that a `P` queue posts for flow control.
    reserve: u64,
    sends: u64,
}

impl Receive {
    fn parse(entry: &str) -> Option<Self> {
        let mut fields = entry.split(',').map(str::trim);
        let kind = fields.next()?.to_ascii_uppercase().parse().ok().filter(|kind| "PSX".contains(*kind))?;
        let numbers: Vec<u64> =
            fields.map(|field| field.parse().ok().filter(|n| *n < 1 << 28)).collect::<Option<_>>()?;
        let (size, buffers, given) =
            (*numbers.first()?, *numbers.get(1)?, |index: usize| numbers.get(index).copied());
        let low = given(2).unwrap_or(buffers - buffers / 4);
        if buffers <= low || numbers.len() > 6 {
            return None;
        }
        let (reserve, sends) = match kind {
            'P' => (
                given(4).or((2 * buffers).checked_div(given(3).unwrap_or(2 * (buffers - low))))?,
                buffers + 1,
            ),
            _ => (0, given(3).unwrap_or(low / 4)),
        };
        Some(Self { kind, size, buffers, reserve, sends })
    }

    fn buffer(&self) -> Bytes {
        Bytes((self.size + 21).next_multiple_of(64))
    }
}

fn receive_queues(sheet: &Sheet) -> Result<Vec<Receive>, Error> {
    let list = sheet.setting(QUEUES).unwrap_or(default_queues(sheet.version));
    let bad = |entry| {
        Error(format!(
            "`{entry}` in {QUEUES} is not a queue; write P, S or X, then size,buffers[,low,...] with low under buffers"
        ))
    };
    let queues: Vec<Receive> = list
        .split(':')
        .map(|entry| Receive::parse(entry).ok_or_else(|| bad(entry)))
        .collect::<Result<_, _>>()?;
    let xrc = queues.iter().filter(|queue| queue.kind == 'X').count();
    if xrc > 0 {
        if xrc < queues.len() {
            return Err(Error(format!("{QUEUES} cannot mix X queues with P or S")));
        }
        if !has_xrc(sheet.version) {
            return Err(Error(format!(
                "Open MPI {} has no XRC; it is in 1.3 to 2.0.3 and in 2.1.1",
                sheet.version
            )));
        }
        sheet.require(sheet.driver.has_xrc, "XRC")?;
    }
    Ok(queues)
}

fn estimate(sheet: &mut Sheet) -> Result<(), Error> {
    if !sheet.version.since(1, 3) || sheet.version.since(5, 0) {
        return Err(Error(format!(
            "openib is modelled for Open MPI 1.3 to 4.1, not {}; 5.0 has none",
            sheet.version
        )));
    }
    sheet.require(sheet.driver.has_rc, "RC transport")?;
    let queues = receive_queues(sheet)?;
    let mut job = sheet.job.clone();
    if sheet.flag("OMPI_MCA_mpi_preconnect_mpi")? == Some(true) {
        job.pattern = crate::plan::Pattern::AllToAll;
    }
    let local = if has_shared_memory(sheet) { 0 } else { job.peers().local };
    let peers = job.peers().remote + local;
    let xrc = queues[0].kind == 'X';
    sheet.needs.transport = if xrc { "XRC" } else { "RC" }.into();
    if xrc {
        let nodes = job.peers().nodes + local.min(1);
        let send = (queues.iter().map(|queue| queue.sends).sum::<u64>() * job.ppn).min(16_351);
        let pair = sheet
            .queue(Queue::Pair { send, recv: 0, inline: 128 })
            .plus(Amounts { qp_count: 1, ..sheet.nothing });
        sheet.add_for_each_port(format!("{} x 2 XRC QPs", counted(nodes, "node")), pair.times(nodes));
    } else {
        let pairs = queues.iter().enumerate().map(|(index, queue)| Queue::Pair {
            send: queue.sends,
            recv: if queue.kind == 'P' { queue.buffers + queue.reserve } else { 0 },
            inline: if index == 0 || index + 1 == queues.len() { 128 } else { 0 },
        });
        let what = format!("{} x {}", counted(peers, "peer"), counted(queues.len() as u64, "RC QP"));
        sheet.add_for_each_port(what, sheet.queues(&pairs.collect::<Vec<_>>()).times(peers));
    }
    add_pools(sheet, &queues, peers)?;

    // Room is made for every peer that is known, connected or not.
    let entries = queues.iter().map(|queue| match queue.kind {
        'S' => queue.buffers + queue.sends,
        _ => (queue.buffers + queue.reserve).saturating_mul(job.ranks()).min(1 << 30),
    });
    sheet.add("completion queues", sheet.queue(Queue::Completion(entries.sum::<u64>().max(1000))).times(2));
    if sheet.version.since(2, 0) {
        let udcm = sheet.queues(&[
            Queue::Pair { send: 512, recv: 512, inline: 0 },
            Queue::Completion(512),
            Queue::Completion(512),
        ]);
        sheet.add_for_each_port("connection manager", udcm.plus(sheet.region(Bytes::kib(256))));
    }
    let limit = sheet
        .size(&["OMPI_MCA_mpool_rdma_rcache_size_limit"])?
        .filter(|limit| limit.0 > 0 && !sheet.version.since(1, 7));
    let off = sheet.flag("OMPI_MCA_mpi_leave_pinned")? == Some(false);
    sheet.needs.cache = Cache { regions: off.then_some(0), bytes: limit };
    sheet.assume("shared receive queues have grown to their full size; send pools stay at their first step");
    if job.buffers.is_some() {
        sheet.assume(
            "openib evicts idle buffers when a registration fails, so a full table may only slow it down",
        );
    }
    Ok(())
}

fn add_pools(sheet: &mut Sheet, queues: &[Receive], peers: u64) -> Result<(), Error> {
    let step = sheet.number(&["OMPI_MCA_btl_openib_free_list_inc"])?.unwrap_or(32);
    for queue in queues {
        let (buffer, posted) = (queue.buffer(), queue.buffers + queue.reserve);
        let each = format!("{} x {} B", count(posted), count(buffer.0));
        if queue.kind == 'P' {
            let pool = sheet.pool(posted * peers, buffer, 8, step);
            sheet.add_for_each_port(format!("P queue: {} x {each}", counted(peers, "peer")), pool);
        } else {
            let pool = sheet
                .pool(posted, buffer, 8, step)
                .plus(sheet.queue(Queue::Shared(queue.buffers + queue.sends)));
            sheet.add_for_each_port(format!("{} queue: {each}", queue.kind), pool);
        }
    }
    let sends = queues
        .iter()
        .fold(sheet.region(Bytes(1)), |sum, queue| sum.plus(sheet.region(queue.buffer().times(8))));
    sheet.add("send and control pools", sends);
    if sheet.flag("OMPI_MCA_btl_openib_use_eager_rdma")? != Some(false) {
        let what = format!("eager RDMA: {} x 17 x 12,352 B", counted(peers.min(16), "peer"));
        sheet.add_for_each_port(what, sheet.region(Bytes(17 * 12_352)).times(peers.min(16)));
    }
    Ok(())
}

fn has_shared_memory(sheet: &Sheet) -> bool {
    let named = |list: &str| list.split(',').any(|btl| matches!(btl.trim(), "sm" | "vader" | "smcuda"));
    sheet
        .setting("OMPI_MCA_btl")
        .is_none_or(|list| list.strip_prefix('^').map_or_else(|| named(list), |excluded| !named(excluded)))
}
