//! What a rank needs under UCX: the interfaces that it opens, and the one that carries its messages.
//! The choice among them is from `ucp/wireup/select.c`.

use super::{
    cache::{self, RELAXED_ORDERING},
    interface::{self, Interface, Pool},
    transports::{Kind, List, Transport},
};
use crate::{
    evidence::Object,
    model::{
        Amounts, BufferCost, Calculation, Change, Error, Factor, Model, Product, Row, Settings,
    },
    units::{Bytes, count, counted},
    version::Version,
};

pub static MODEL: Model = Model {
    newest: Some(Version::new(1, 22)),
    estimate,
    changes,
    at_its_least: "",
    reads: &[
        "UCX_TLS",
        "UCX_NET_DEVICES",
        "UCX_NUM_EPS",
        "UCX_*_MAX_NUM_EPS",
        "UCX_*_NUM_DCI",
        "UCX_*X_QUEUE_LEN",
        "UCX_*X_BUFS_GROW",
        "UCX_*_SEG_SIZE",
        "UCX_IB_NUM_PATHS",
        RELAXED_ORDERING,
        "UCX_MAX_RNDV_RAILS",
        "UCX_*RCACHE_MAX_REGIONS",
        "UCX_*RCACHE_MAX_SIZE",
        "UCX_RCACHE_ENABLE",
        "UCX_IB_REG_METHODS",
    ],
    products: &[
        Product::open_mpi(|version, driver| {
            driver.native.is_none() && version.is_none_or(|it| it.since(4, 0))
        }),
        Product::named(&["hpcx", "hpc-x"]),
    ],
};

fn changes(version: Version, settings: Settings) -> Vec<Change> {
    let mut changes = vec![
        Change::new(
            "smaller pools",
            pools_of(256, settings),
            "slower many-to-one traffic",
        ),
        Change::new(
            "strict ordering",
            format!("{RELAXED_ORDERING}=no"),
            "one registration, not two; less bandwidth on AMD",
        ),
        Change::new(
            "smaller pools",
            pools_of(32, settings),
            "much slower many-to-one traffic",
        ),
    ];
    changes.extend(
        [Kind::Dc, Kind::Ud]
            .into_iter()
            .filter_map(|kind| move_to(kind, Some(version), settings)),
    );
    changes
}

/// To a transport whose queue pairs do not grow with the job; `None` if the job is on it already.
pub fn move_to(kind: Kind, version: Option<Version>, settings: Settings) -> Option<Change> {
    let setting = format!("UCX_TLS={}", List::of(settings).moved_to(kind, version)?);
    Some(match kind {
        Kind::Dc => Change::new(
            "DC",
            setting,
            "DC, on mlx5: a fixed number of QPs; slightly higher latency",
        ),
        _ => Change::new(
            "UD",
            setting,
            "UD: a fixed number of QPs; less bandwidth for large messages",
        ),
    })
}

/// Settings that give every pool so many buffers. They include any that the job has set for one
/// transport, since those would win.
fn pools_of(buffers: u64, settings: Settings) -> String {
    let suffixes = ["_RX_QUEUE_LEN", "_RX_BUFS_GROW", "_TX_BUFS_GROW"];
    let is_for_one = |name: &&String| {
        ["UCX_RC_", "UCX_DC_", "UCX_UD_"]
            .iter()
            .any(|start| name.starts_with(start))
            && suffixes.iter().any(|suffix| name.ends_with(suffix))
    };
    let for_all = suffixes.iter().map(|suffix| format!("UCX_IB{suffix}"));
    let names = for_all.chain(settings.0.keys().filter(is_for_one).cloned());
    names
        .map(|name| format!("{name}={buffers}"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// The ports over which something is repeated.
#[derive(Clone, Copy)]
struct Spread {
    adapters: u64,
    /// On each of them.
    ports: u64,
}

impl Spread {
    const ONE_PORT: Self = Self {
        adapters: 1,
        ports: 1,
    };

    /// So many of the rank's ports at most, on as many adapters as can be.
    fn over(ports: u64, calculation: &Calculation) -> Self {
        let adapters = ports.clamp(1, calculation.adapters);
        Self {
            adapters,
            ports: (ports / adapters).clamp(1, calculation.job.ports),
        }
    }

    fn repeat(self, row: Row) -> Row {
        row.repeated(self.ports, "port").on_adapters(self.adapters)
    }
}

/// The ports over which large messages are split, which UCX calls rails.
#[derive(Clone, Copy)]
struct Rails {
    to_other_nodes: u64,
    within_the_node: u64,
    /// The larger of those that the job uses.
    most: u64,
}

impl Rails {
    /// Within a node UCX adds the adapter to shared memory, unless the adapter is much slower.
    /// Until 1.16, shared memory takes one of the rails.
    fn of(calculation: &Calculation, kind: Kind, has_shared_memory: bool) -> Result<Self, Error> {
        let to_other_nodes = match kind {
            Kind::Ud => 1,
            Kind::Rc | Kind::Dc => calculation
                .settings
                .number("UCX_MAX_RNDV_RAILS")?
                .unwrap_or(2)
                .max(1),
        };
        let within_the_node = match has_shared_memory {
            true if calculation.driver.is_software => 0,
            true if !calculation.version.since(1, 16) => (to_other_nodes - 1).max(1),
            _ => to_other_nodes,
        };
        let most = if calculation.job.nodes > 1 {
            to_other_nodes
        } else {
            within_the_node
        };
        Ok(Self {
            to_other_nodes,
            within_the_node,
            most,
        })
    }
}

fn estimate(calculation: &mut Calculation) -> Result<(), Error> {
    let (version, driver) = (calculation.version, calculation.driver);
    if version.major != 1 {
        return Err(Error(format!(
            "there is no UCX {version}; give the version that `ucx_info -v` prints, not Open MPI's"
        )));
    }
    let list = List::of(calculation.settings);
    let data = choose(calculation, &list.allowed(version, driver))?;
    let data = Interface::new(calculation, data)?;
    let opened = list
        .opened(version, driver)
        .into_iter()
        .map(|it| Interface::new(calculation, it));
    let opened: Vec<Interface> = opened.collect::<Result<_, _>>()?;

    calculation.open_every_adapter("UCX_NET_DEVICES");
    calculation.needs.cache = cache::bounds(calculation)?;
    let has_shared_memory = list.allows_shared_memory();
    let rails = Rails::of(calculation, data.transport.kind, has_shared_memory)?;
    let is_relaxed = cache::has_relaxed_ordering(calculation)?;
    calculation.needs.buffer_cost = BufferCost {
        adapters: Spread::over(rails.most, calculation).adapters,
        registrations: if is_relaxed { 2 } else { 1 },
        indirect_keys: (is_relaxed && driver.has_dc).into(),
    };

    match data.transport.kind {
        Kind::Rc => connect(calculation, &data, &opened, rails)?,
        Kind::Dc => add_initiators_on_demand(calculation, &data, rails.most, has_shared_memory),
        Kind::Ud => {}
    }
    if calculation.job.nodes > 1 || !has_shared_memory {
        if data.transport.kind == Kind::Ud {
            add_pool(
                calculation,
                &data,
                "receives",
                data.receive_pool,
                Spread::ONE_PORT,
            );
        }
        add_pool(
            calculation,
            &data,
            "sends",
            data.send_pool,
            Spread::ONE_PORT,
        );
        calculation.add(
            Row::new("peers' addresses", calculation.address_handles(1))
                .times(calculation.job.peers().nodes + 1, "node"),
        );
    }
    opened
        .iter()
        .for_each(|interface| open(calculation, interface));
    add_memory_domain(calculation, &opened);

    calculation.needs.transport = data.transport.kind.word().into();
    let is_measured = [(1, 13), (1, 22)].contains(&(version.major, version.minor));
    calculation.needs.checked = is_measured && matches!(driver.name, "rxe" | "mlx5");
    let mtu = count(driver.mtu);
    calculation.assume(format!(
        "one worker a rank (one-sided and collective libraries add their own); an MTU of {mtu}"
    ));
    Ok(())
}

/// The transport that carries the messages.
fn choose(calculation: &mut Calculation, allowed: &[Transport]) -> Result<Transport, Error> {
    let best = |kind| {
        allowed
            .iter()
            .copied()
            .find(|transport| transport.kind == kind)
    };
    let (Some(rc), Some(scalable)) = (best(Kind::Rc), best(Kind::Dc).or(best(Kind::Ud))) else {
        let (list, driver) = (
            calculation.settings.text("UCX_TLS").unwrap_or_default(),
            calculation.driver.name,
        );
        let has = if calculation.site.driver().is_some() {
            "has"
        } else {
            "is known to have"
        };
        let none = || {
            Error(format!(
                "UCX_TLS={list} names no transport that {driver} {has}"
            ))
        };
        return allowed.first().copied().ok_or_else(none);
    };
    let mut names = calculation.settings.0.keys();
    let is_set = names.any(|name| name.starts_with("UCX_RC") && name.ends_with("_MAX_NUM_EPS"));
    let most = interface::setting(calculation, rc, "MAX_NUM_EPS")?.or((!is_set).then_some(256));
    let endpoints = calculation
        .settings
        .number("UCX_NUM_EPS")?
        .unwrap_or(calculation.job.ranks());
    let other = scalable.kind.word().to_uppercase();
    match most.filter(|most| calculation.version.since(1, 7) && endpoints > *most) {
        Some(most) => {
            let ranks = counted(most, "rank");
            calculation.assume(format!(
                "UCX chooses {other}, as it does above {ranks} unless UCX_TLS allows only RC"
            ));
            Ok(scalable)
        }
        None => {
            calculation.assume(format!(
                "UCX chooses RC, the most demanding; it may prefer {other} from some tens of ranks"
            ));
            Ok(rc)
        }
    }
}

/// What an interface takes whether or not it is used.
fn open(calculation: &mut Calculation, interface: &Interface) {
    let name = interface.transport.name;
    let everywhere = Spread {
        adapters: calculation.adapters,
        ports: calculation.job.ports,
    };
    calculation.add_for_each_port(Row::new(
        format!("{name} interface"),
        interface.own_queues(calculation),
    ));
    if let Some(pool) = interface.idle_pool {
        add_pool(calculation, interface, "while idle", pool, everywhere);
    }
    if interface.transport.kind == Kind::Dc {
        add_pool(
            calculation,
            interface,
            "receives",
            interface.receive_pool,
            everywhere,
        );
        if !calculation.version.since(1, 18) {
            let initiators = interface.pair(calculation).times(interface.initiators);
            calculation.add_for_each_port(Row::pairs("DC initiator", initiators));
        }
    }
}

/// From 1.18, DC makes an initiator only when all that it has are busy with other peers.
fn add_initiators_on_demand(
    calculation: &mut Calculation,
    dc: &Interface,
    rails: u64,
    has_shared_memory: bool,
) {
    let peers = calculation.job.peers();
    let busy = peers.remote + if has_shared_memory { 0 } else { peers.local };
    if calculation.version.since(1, 18) {
        let row = Row::pairs(
            "DC initiator",
            dc.pair(calculation).times(busy.min(dc.initiators)),
        );
        calculation.add(Spread::over(rails, calculation).repeat(row));
    }
}

/// RC's queue pairs, and the pools that connecting fills.
fn connect(
    calculation: &mut Calculation,
    rc: &Interface,
    opened: &[Interface],
    rails: Rails,
) -> Result<(), Error> {
    let remote = Factor::new(calculation.job.peers().remote, "remote peer");
    // Open MPI connects to every rank of its node as it starts, itself included.
    let local = Factor::new(calculation.job.ppn, "local rank");
    let paths = paths(calculation)?;
    for (peers, rails) in [
        (remote, rails.to_other_nodes),
        (local, rails.within_the_node),
    ] {
        let Spread { adapters, ports } = Spread::over(rails, calculation);
        let lanes = (ports * paths).min(rails / adapters);
        let row = Row::pairs("RC QP", rc.pair(calculation).times(lanes)).on_adapters(adapters);
        calculation.add(row.times(peers.count, peers.noun));
    }
    if rails.most > 0 {
        add_pool(
            calculation,
            rc,
            "receives",
            rc.receive_pool,
            Spread::over(rails.most, calculation),
        );
        if let Some(ud) = opened
            .iter()
            .find(|interface| interface.transport.kind == Kind::Ud)
        {
            add_pool(
                calculation,
                ud,
                "receives",
                ud.receive_pool,
                Spread::ONE_PORT,
            );
            add_pool(calculation, ud, "sends", ud.send_pool, Spread::ONE_PORT);
        }
    }
    Ok(())
}

/// The QPs that it takes to fill one port.
fn paths(calculation: &mut Calculation) -> Result<u64, Error> {
    if let Some(paths) = calculation.settings.number("UCX_IB_NUM_PATHS")? {
        return Ok(paths.max(1));
    }
    let ports = calculation
        .site
        .device
        .iter()
        .flat_map(|device| &device.ports);
    let mut rates = ports
        .map(|port| &port.rate)
        .filter(|rate| !rate.is_empty())
        .peekable();
    if rates.peek().is_none() && calculation.driver.has_dc {
        calculation.assume("one path a port; NDR and bonded RoCE have two, and twice the RC QPs (UCX_IB_NUM_PATHS=2)");
    }
    if rates.any(|rate| rate.contains("NDR") || rate.contains("XDR"))
        && calculation.version.since(1, 13)
    {
        calculation.assume("two paths a port, as UCX chooses from NDR on (UCX_IB_NUM_PATHS)");
        return Ok(2);
    }
    Ok(1)
}

fn add_pool(
    calculation: &mut Calculation,
    interface: &Interface,
    purpose: &str,
    pool: Pool,
    spread: Spread,
) {
    let chunks = calculation
        .region(pool.chunk_length(calculation.version))
        .times(pool.chunks);
    let cost = calculation.needs.buffer_cost;
    if cache::is_per_adapter(calculation.version) && spread.adapters >= cost.adapters {
        calculation.needs.pools_in_cache = calculation
            .needs
            .pools_in_cache
            .plus(chunks.times(spread.ports));
    }
    let label = format!("{} {purpose}", interface.transport.name);
    let row = Row::buffers(
        label,
        &[Factor::new(pool.chunks * pool.buffers_per_chunk, "buffer")],
        pool.buffer,
        chunks,
    );
    calculation.add(spread.repeat(row.registered(cost.registrations)));
}

/// What UCX makes once on an mlx5 adapter: a page of zeros, pages of doorbell records, from 1.14 a
/// region and a key that peers read to flush their writes, and from 1.18 a doorbell page.
fn add_memory_domain(calculation: &mut Calculation, opened: &[Interface]) {
    if !calculation.driver.has_dc || !calculation.version.since(1, 8) {
        return;
    }
    let records = calculation
        .umem(Bytes::kib(8))
        .times(opened.iter().any(Interface::uses_devx).into());
    let flush = calculation
        .region(Bytes::kib(4))
        .plus(calculation.objects(Object::Mr, 1));
    let doorbell = Amounts {
        doorbell_pages: calculation.version.since(1, 18).into(),
        ..calculation.nothing
    };
    let all = calculation
        .umem(Bytes::kib(4))
        .plus(records)
        .plus(flush.times(calculation.version.since(1, 14).into()));
    calculation.add_for_each_adapter(Row::new("memory domain", all.plus(doorbell)));
}
