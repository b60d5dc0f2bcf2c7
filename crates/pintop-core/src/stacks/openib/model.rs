//! The openib BTL's queues and pools, from `btl_openib_mca.c`, `btl_openib_component.c` (`setup_qps`),
//! `btl_openib_endpoint.c` and `connect/` at 1.3 to 4.1.

use super::{TWO_QUEUES, XRC_QUEUES, has_xrc};
use crate::{
    drivers::Queue,
    evidence::Object,
    model::{
        Amounts, Cache, Calculation, Change, Error, Factor, Job, Model, Pattern, Product, Row,
        Settings,
    },
    stack_id::StackId,
    units::Bytes,
    version::Version,
};

const QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";
const INCLUDE: &str = "OMPI_MCA_btl_openib_if_include";
const RESIZE: &str = "OMPI_MCA_btl_openib_enable_srq_resize";

pub static MODEL: Model = Model {
    newest: Some(Version::new(4, 1)),
    estimate,
    changes,
    at_its_least: "",
    reads: &[
        QUEUES,
        "OMPI_MCA_btl",
        INCLUDE,
        RESIZE,
        "OMPI_MCA_btl_openib_free_list_inc",
        "OMPI_MCA_btl_openib_use_eager_rdma",
        "OMPI_MCA_mpi_preconnect_mpi",
        "OMPI_MCA_mpi_leave_pinned",
        "OMPI_MCA_mpool_rdma_rcache_size_limit",
    ],
    products: &[Product {
        shares_version: true,
        ..Product::open_mpi(|version, driver| {
            driver.native.is_none() && version.is_some_and(|it| !it.since(4, 0))
        })
    }],
};

fn changes(version: Version, _: Settings) -> Vec<Change> {
    let queues = |title, list: &str, cost| Change::new(title, format!("{QUEUES}={list}"), cost);
    let ucx = Change::new(
        "UCX",
        "OMPI_MCA_pml=ucx OMPI_MCA_btl=^openib",
        "Open MPI must be built with it",
    );
    let ucx = version.since(3, 0).then_some(Change {
        stack: Some(StackId::Ucx),
        ..ucx
    });
    let others = [
        queues(
            "XRC",
            XRC_QUEUES,
            "Open MPI must be built with XRC; it saves queue pairs, but little memory",
        ),
        queues(
            "two queues",
            TWO_QUEUES,
            "small messages take large buffers; not with RoCE or iWARP",
        ),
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
        (2.., ..) => {
            "S,128,256,192,128:S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64"
        }
        (_, ..6, _) | (_, 6, Some(..5)) | (_, 7, Some(..2)) => {
            "P,128,256,192,128:S,2048,256,128,32:S,12288,256,128,32:S,65536,256,128,32"
        }
        _ => "P,128,256,192,128:S,2048,1024,1008,64:S,12288,1024,1008,64:S,65536,1024,1008,64",
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    PerPeer,
    Shared,
    Xrc,
}

/// One entry of `btl_openib_receive_queues`.
struct Receive {
    kind: Kind,
    size: u64,
    buffers: u64,
    /// Further receives that a `P` queue posts for flow control.
    reserve: u64,
    sends: u64,
    /// What a shared queue posts at first. It doubles that whenever it runs low.
    first_posted: u64,
}

impl Receive {
    fn parse(entry: &str) -> Option<Self> {
        let mut fields = entry.split(',').map(str::trim);
        let kind = match fields.next()? {
            "P" | "p" => Kind::PerPeer,
            "S" | "s" => Kind::Shared,
            "X" | "x" => Kind::Xrc,
            _ => return None,
        };
        let numbers: Vec<u64> = fields
            .map(|field| field.parse().ok().filter(|n| *n < 1 << 28))
            .collect::<Option<_>>()?;
        let (size, buffers, given) = (*numbers.first()?, *numbers.get(1)?, |index: usize| {
            numbers.get(index).copied()
        });
        let low = given(2).unwrap_or(buffers - buffers / 4);
        if buffers <= low || numbers.len() > 6 {
            return None;
        }
        let (reserve, sends) = match kind {
            Kind::PerPeer => (
                given(4).or((2 * buffers).checked_div(given(3).unwrap_or(2 * (buffers - low))))?,
                buffers + 1,
            ),
            _ => (0, given(3).unwrap_or(low / 4)),
        };
        let first_posted = given(4).unwrap_or(buffers / 4).clamp(1, buffers);
        Some(Self {
            kind,
            size,
            buffers,
            reserve,
            sends,
            first_posted,
        })
    }

    fn buffer(&self) -> Bytes {
        Bytes((self.size + 21).next_multiple_of(64))
    }
}

fn receive_queues(calculation: &Calculation) -> Result<Vec<Receive>, Error> {
    let list = calculation
        .settings
        .text(QUEUES)
        .unwrap_or(default_queues(calculation.version));
    let bad = |entry| {
        Error(format!(
            "`{entry}` in {QUEUES} is not a queue; write P, S or X, then size,buffers[,low,...] with low under buffers"
        ))
    };
    let queues: Vec<Receive> = list
        .split(':')
        .map(|entry| Receive::parse(entry).ok_or_else(|| bad(entry)))
        .collect::<Result<_, _>>()?;
    let xrc = queues
        .iter()
        .filter(|queue| queue.kind == Kind::Xrc)
        .count();
    if xrc > 0 {
        if xrc < queues.len() {
            return Err(Error(format!("{QUEUES} cannot mix X queues with P or S")));
        }
        if !has_xrc(calculation.version) {
            return Err(Error(format!(
                "Open MPI {} has no XRC; it is in 1.3 to 2.0.3 and in 2.1.1",
                calculation.version
            )));
        }
        calculation.require(calculation.driver.has_xrc, "XRC")?;
    }
    Ok(queues)
}

fn estimate(calculation: &mut Calculation) -> Result<(), Error> {
    if !calculation.version.since(1, 3) || calculation.version.since(5, 0) {
        return Err(Error(format!(
            "openib is modelled for Open MPI 1.3 to 4.1, not {}; 5.0 has none",
            calculation.version
        )));
    }
    calculation.require(calculation.driver.has_rc, "RC transport")?;
    let queues = receive_queues(calculation)?;
    calculation.open_every_adapter(INCLUDE);
    calculation.needs.buffer_cost.adapters = calculation.adapters;
    let preconnects = calculation.settings.is_on("OMPI_MCA_mpi_preconnect_mpi")?;
    let pattern = if preconnects {
        Pattern::AllToAll
    } else {
        calculation.job.pattern
    };
    let reach = Job {
        pattern,
        ..calculation.job.clone()
    }
    .peers();
    let local = if has_shared_memory(calculation) {
        0
    } else {
        reach.local
    };
    let peers = reach.remote + local;
    if queues[0].kind == Kind::Xrc {
        add_xrc(calculation, &queues, reach.nodes + local.min(1));
    } else {
        add_rc(calculation, &queues, peers);
    }
    add_pools(calculation, &queues, peers)?;
    add_completion_queues(calculation, &queues);
    if calculation.version.since(2, 0) {
        let datagrams = Queue::Datagram {
            send: 1,
            recv: 512,
            inline: 0,
        };
        let udcm = calculation.queues(&[datagrams, Queue::Completion(512), Queue::Completion(512)]);
        calculation.add_for_each_port(Row::new(
            "connection manager",
            udcm.plus(calculation.region(Bytes::kib(64))),
        ));
    }
    let limit = calculation
        .settings
        .size("OMPI_MCA_mpool_rdma_rcache_size_limit")?;
    calculation.needs.cache = match calculation.settings.is_off("OMPI_MCA_mpi_leave_pinned")? {
        true => Cache::OFF,
        false => Cache {
            regions: None,
            bytes: limit.filter(|limit| limit.0 > 0 && !calculation.version.since(1, 7)),
        },
    };
    calculation.needs.checked = calculation.driver.name == "mlx5"
        && calculation.version.since(4, 1)
        && calculation.settings.text(QUEUES).is_none();
    if calculation.job.buffers.is_some() {
        calculation.assume("openib evicts idle buffers when a registration fails, so a full table may only slow it down");
    }
    Ok(())
}

/// `max_inline_data` in `mca-btl-openib-device-params.ini`.
fn inline(calculation: &Calculation) -> u64 {
    if calculation.driver.has_dc { 256 } else { 128 }
}

fn add_xrc(calculation: &mut Calculation, queues: &[Receive], nodes: u64) {
    calculation.needs.transport = "XRC".into();
    let send =
        (queues.iter().map(|queue| queue.sends).sum::<u64>() * calculation.job.ppn).min(16_351);
    let sender = calculation.queue(Queue::Pair {
        send,
        recv: 0,
        inline: inline(calculation),
    });
    let both = sender.plus(calculation.objects(Object::Qp, 1));
    calculation.add_for_each_port(Row::pairs("XRC QP", both).times(nodes, "node"));
}

fn add_rc(calculation: &mut Calculation, queues: &[Receive], peers: u64) {
    calculation.needs.transport = "RC".into();
    let all_are_shared = queues.iter().all(|queue| queue.kind == Kind::Shared);
    let pairs = queues.iter().enumerate().map(|(index, queue)| {
        let is_last = index + 1 == queues.len();
        Queue::Pair {
            // With no `P` queue, the last one also carries flow control.
            send: queue.sends + u64::from(is_last && all_are_shared),
            recv: if queue.kind == Kind::PerPeer {
                queue.buffers + queue.reserve
            } else {
                0
            },
            inline: if index == 0 || is_last {
                inline(calculation)
            } else {
                0
            },
        }
    });
    let pairs = calculation.queues(&pairs.collect::<Vec<_>>());
    calculation.add_for_each_port(Row::pairs("RC QP", pairs).times(peers, "peer"));
    if calculation.version.since(2, 0) {
        calculation.add_for_each_port(Row::new("loopback, for atomics", pairs));
    }
}

/// A `P` or `X` queue makes room for every peer that is known, connected or not.
fn add_completion_queues(calculation: &mut Calculation, queues: &[Receive]) {
    let entries = queues.iter().map(|queue| match queue.kind {
        Kind::Shared => queue.buffers + queue.sends,
        _ => (queue.buffers + queue.reserve)
            .saturating_mul(calculation.job.ranks())
            .min(1 << 30),
    });
    let least = if calculation.version.since(1, 6) {
        8192
    } else {
        1000
    };
    let one = calculation.queue(Queue::Completion(entries.sum::<u64>().max(least)));
    calculation.add_for_each_adapter(Row::new("completion queues", one.times(2)));
}

/// Every pool starts with so many buffers (`btl_openib_free_list_num`).
const FIRST_BUFFERS: u64 = 8;
/// The peers that get a ring of their own, and that ring's buffers.
const EAGER_PEERS: u64 = 16;
const EAGER_BUFFERS: u64 = 17;
const EAGER_BUFFER: Bytes = Bytes(12_352);

fn add_pools(calculation: &mut Calculation, queues: &[Receive], peers: u64) -> Result<(), Error> {
    let step = calculation
        .settings
        .number("OMPI_MCA_btl_openib_free_list_inc")?
        .unwrap_or(32);
    let starts_small = calculation.version.since(1, 5) && !calculation.settings.is_off(RESIZE)?;
    let (mut shared_queues, mut growth) = (calculation.nothing, Bytes(0));
    for queue in queues {
        let buffer = queue.buffer();
        let row = if queue.kind == Kind::PerPeer {
            let posted = queue.buffers + queue.reserve;
            let counts = [Factor::new(peers, "peer"), Factor::new(posted, "buffer")];
            Row::buffers(
                "P queue",
                &counts,
                buffer,
                calculation.pool(posted * peers, buffer, FIRST_BUFFERS, step),
            )
        } else {
            let posted = if starts_small {
                queue.first_posted
            } else {
                queue.buffers
            };
            growth += buffer
                .times(queue.buffers - posted)
                .times(calculation.adapters * calculation.job.ports);
            shared_queues =
                shared_queues.plus(calculation.queue(Queue::Shared(queue.buffers + queue.sends)));
            let pool = calculation.pool(posted, buffer, FIRST_BUFFERS, step);
            Row::buffers(
                "shared queue",
                &[Factor::new(posted, "buffer")],
                buffer,
                pool,
            )
        };
        calculation.add_for_each_port(row);
    }
    calculation.add_for_each_port(Row::new("shared receive queues", shared_queues));
    let sends = queues
        .iter()
        .map(|queue| calculation.region(queue.buffer().times(FIRST_BUFFERS)));
    let sends = sends.fold(calculation.region(Bytes(1)), Amounts::plus);
    calculation.add_for_each_adapter(Row::new("send and control pools", sends));
    // Small messages keep to one adapter.
    if !calculation
        .settings
        .is_off("OMPI_MCA_btl_openib_use_eager_rdma")?
    {
        let ring = calculation.region(EAGER_BUFFER.times(EAGER_BUFFERS));
        let row = Row::buffers(
            "eager RDMA",
            &[Factor::new(EAGER_BUFFERS, "buffer")],
            EAGER_BUFFER,
            ring,
        );
        calculation.add(row.times(peers.min(EAGER_PEERS), "peer"));
    }
    if growth > Bytes(0) {
        calculation.assume(format!(
            "shared queues keep their first size; under load they add up to {growth} a rank \
             (--set btl_openib_enable_srq_resize=0 plans for that)"
        ));
    }
    calculation.assume("send pools keep their first size");
    Ok(())
}

fn has_shared_memory(calculation: &Calculation) -> bool {
    let named = |list: &str| {
        list.split(',')
            .any(|btl| matches!(btl.trim(), "sm" | "vader" | "smcuda"))
    };
    calculation
        .settings
        .text("OMPI_MCA_btl")
        .is_none_or(|list| {
            list.strip_prefix('^')
                .map_or_else(|| named(list), |excluded| !named(excluded))
        })
}
