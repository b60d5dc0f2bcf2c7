//! UCX's interfaces, queues and buffer pools, from `ib_iface.c`, `rc_iface.c`, `dc_mlx5.c` and `ud_iface.c`
//! at 1.18.1, and its choice of transport from `ucp/wireup/select.c`.

use crate::{
    drivers::Queue,
    model::{Amounts, Cache, Change, Error, Model, Sheet},
    stacks::Version,
    units::{Bytes, count, counted},
};

pub static MODEL: Model = Model {
    newest: Some(Version::new(1, 22)),
    estimate,
    changes: |_| {
        let pools =
            "UCX_RC_RX_QUEUE_LEN=256 UCX_RC_RX_BUFS_GROW=256 UCX_UD_RX_QUEUE_LEN=256 UCX_UD_RX_BUFS_GROW=256";
        vec![
            Change::new("DC", "UCX_TLS=dc,sm,self", "slightly higher latency"),
            Change::new("smaller pools", pools, "slower many-to-one traffic"),
            Change::new("UD", "UCX_TLS=ud,sm,self", "less bandwidth for large messages"),
        ]
    },
    reads: &[
        "UCX_TLS",
        "UCX_NUM_EPS",
        "UCX_*_MAX_NUM_EPS",
        "UCX_*_NUM_DCI",
        "UCX_*X_QUEUE_LEN",
        "UCX_*X_BUFS_GROW",
        "UCX_*_SEG_SIZE",
        "UCX_IB_NUM_PATHS",
        "UCX_MAX_RNDV_RAILS",
        "UCX_*RCACHE_MAX_REGIONS",
        "UCX_*RCACHE_MAX_SIZE",
        "UCX_RCACHE_ENABLE",
        "UCX_IB_REG_METHODS",
    ],
    flavours: &[],
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Rc,
    Dc,
    Ud,
}

/// A worker opens one for each port and each transport that UCX_TLS allows.
#[derive(Clone, Copy)]
struct Interface {
    name: &'static str,
    kind: Kind,
    /// The words of UCX_TLS that name it.
    words: &'static [&'static str],
}

/// The preferred one of each kind comes first.
const INTERFACES: [Interface; 5] = [
    Interface { name: "rc_mlx5", kind: Kind::Rc, words: &["rc_mlx5", "rc_x", "rc", "ib"] },
    Interface { name: "rc_verbs", kind: Kind::Rc, words: &["rc_verbs", "rc_v", "rc", "ib"] },
    Interface { name: "dc_mlx5", kind: Kind::Dc, words: &["dc_mlx5", "dc_x", "dc", "ib"] },
    Interface { name: "ud_mlx5", kind: Kind::Ud, words: &["ud_mlx5", "ud_x", "ud", "ib"] },
    Interface { name: "ud_verbs", kind: Kind::Ud, words: &["ud_verbs", "ud_v", "ud", "ib"] },
];
const SHARED_MEMORY: &[&str] = &["sm", "shm", "mm", "posix", "sysv", "xpmem"];
const HUGE_PAGE: u64 = 2 << 20;

fn allows(sheet: &Sheet, words: &[&str]) -> bool {
    let list = sheet.setting("UCX_TLS").unwrap_or("all").to_ascii_lowercase();
    let named = |list: &str| {
        list.split(',')
            .map(|word| word.trim().trim_start_matches('\\'))
            .any(|word| word == "all" || words.contains(&word))
    };
    list.strip_prefix('^').map_or_else(|| named(&list), |excluded| !named(excluded))
}

impl Interface {
    fn exists(self, sheet: &Sheet) -> bool {
        (sheet.driver.has_dc || !self.name.ends_with("mlx5"))
            && (sheet.driver.has_rc || self.kind == Kind::Ud)
    }

    /// UCX reads a setting under the interface's name, its kind's, or that of all InfiniBand transports.
    fn number(self, sheet: &Sheet, suffix: &str) -> Result<Option<u64>, Error> {
        let kind = if self.kind == Kind::Ud { "UD" } else { "RC" };
        let names = [&self.name.to_uppercase(), &self.name[..2].to_uppercase(), kind, "IB"];
        sheet.number(&names.map(|name| format!("UCX_{name}_{suffix}")))
    }

    fn receive_depth(self, sheet: &Sheet) -> Result<u64, Error> {
        Ok(self.number(sheet, "RX_QUEUE_LEN")?.unwrap_or(if self.kind == Kind::Ud { 4096 } else { 4095 }))
    }

    fn pair(self, sheet: &Sheet) -> Result<Amounts, Error> {
        let send =
            self.number(sheet, "TX_QUEUE_LEN")?.unwrap_or(if self.kind == Kind::Dc { 128 } else { 256 });
        let recv = if self.kind == Kind::Ud { self.receive_depth(sheet)? } else { 0 };
        Ok(sheet.queue(Queue::Pair { send, recv, inline: 64 }))
    }

    /// What it takes by being open.
    fn open(self, sheet: &mut Sheet) -> Result<(), Error> {
        let depth = self.receive_depth(sheet)?;
        let sends = if self.kind == Kind::Ud { 256 } else { 4096 };
        let completions = sheet.queues(&[Queue::Completion(sends), Queue::Completion(depth)]);
        let own = match self.kind {
            Kind::Ud if sheet.version.since(1, 7) => {
                self.pair(sheet)?.plus(chunk(sheet, 128, sheet.driver.mtu + 128))
            }
            Kind::Ud => self.pair(sheet)?,
            Kind::Rc | Kind::Dc => sheet.queue(Queue::Shared(depth)),
        };
        sheet.add_for_each_port(format!("{} interface", self.name), completions.plus(own));
        if self.kind == Kind::Dc {
            let initiators =
                self.number(sheet, "NUM_DCI")?.unwrap_or(if sheet.version.since(1, 18) { 32 } else { 8 });
            let keepalive = u64::from(sheet.version.since(1, 12) && !sheet.version.since(1, 15));
            let target = Amounts { qp_count: 1, ..sheet.nothing };
            let what = format!("1 DC target + {}", counted(initiators + keepalive, "initiator"));
            sheet.add_for_each_port(what, target.plus(self.pair(sheet)?.times(initiators + keepalive)));
        }
        Ok(())
    }

    /// The pools that it fills once it carries traffic.
    fn activate(self, sheet: &mut Sheet) -> Result<(), Error> {
        let segment = self.number(sheet, "SEG_SIZE")?.unwrap_or(8256);
        let (receive, send) = match self.kind {
            Kind::Ud => (sheet.driver.mtu.min(segment) + 128, sheet.driver.mtu.min(segment) + 64),
            _ if sheet.version.since(1, 7) => (segment + 128, segment + 64),
            _ => (segment, segment),
        };
        let depth = self.receive_depth(sheet)?;
        let step = match self.number(sheet, "RX_BUFS_GROW")? {
            Some(step @ 1..) => step,
            _ if depth < 1024 => 1024,
            _ => (depth * 11 + 5) / 10,
        };
        // RC posts a replacement while it still holds a buffer; UD has its first 128 to spare.
        let steps = (depth + u64::from(self.kind != Kind::Ud)).div_ceil(step).max(1);
        let what = format!("{} receive pool: {} x {} B", self.name, count(step * steps), count(receive));
        sheet.add_for_each_port(what, chunk(sheet, step, receive).times(steps));
        let step = self.number(sheet, "TX_BUFS_GROW")?.filter(|step| *step > 0).unwrap_or(1024);
        let what = format!("{} send pool: {} x {} B", self.name, count(step), count(send));
        sheet.add_for_each_port(what, chunk(sheet, step, send));
        Ok(())
    }
}

fn chunk(sheet: &Sheet, buffers: u64, size: u64) -> Amounts {
    sheet.region(chunk_length(sheet.version, buffers, size))
}

/// Huge pages are used unless they would double the chunk.
fn chunk_length(version: Version, buffers: u64, size: u64) -> Bytes {
    let length = buffers * size + 112;
    let huge = length.next_multiple_of(HUGE_PAGE);
    Bytes(if version.since(1, 7) && huge < 2 * length { huge } else { length })
}

fn estimate(sheet: &mut Sheet) -> Result<(), Error> {
    if sheet.version.major != 1 {
        return Err(Error(format!("there is no UCX {}; give the version that `ucx_info -v` prints, not Open MPI's", sheet.version)));
    }
    sheet.needs.cache = cache(sheet)?;
    let present: Vec<Interface> =
        INTERFACES.into_iter().filter(|interface| interface.exists(sheet)).collect();
    let allowed: Vec<Interface> =
        present.iter().copied().filter(|interface| allows(sheet, interface.words)).collect();
    let data = choose(sheet, &allowed)?;
    // RC and DC bring UD with them, to set connections up; `rc_x` and `rc_v` bring only their own kind of UD.
    let serves =
        |ud: &Interface, other: &Interface| other.kind == Kind::Dc || other.name[2..] == ud.name[2..];
    let is_open = |one: &Interface| {
        allowed.iter().any(|other| other.name == one.name || one.kind == Kind::Ud && serves(one, other))
    };
    let open: Vec<Interface> = present.into_iter().filter(is_open).collect();

    if data.kind == Kind::Rc {
        connect(sheet, data)?;
    }
    for interface in &open {
        interface.open(sheet)?;
    }
    if sheet.job.nodes > 1 || !allows(sheet, SHARED_MEMORY) {
        let set_up =
            open.iter().copied().find(|interface| interface.kind == Kind::Ud && data.kind != Kind::Ud);
        [data].into_iter().chain(set_up).try_for_each(|interface| interface.activate(sheet))?;
    }
    sheet.needs.transport = data.name[..2].into();
    let measured = [(1, 13), (1, 22)].contains(&(sheet.version.major, sheet.version.minor));
    sheet.needs.checked = measured && sheet.driver.name == "rxe";
    let mtu = count(sheet.driver.mtu);
    sheet.assume(format!(
        "one worker a rank (one-sided and collective libraries add their own); an MTU of {mtu}"
    ));
    Ok(())
}

/// The interface that carries the messages.
fn choose(sheet: &mut Sheet, allowed: &[Interface]) -> Result<Interface, Error> {
    let [rc, dc, ud] =
        [Kind::Rc, Kind::Dc, Kind::Ud].map(|kind| allowed.iter().copied().find(|one| one.kind == kind));
    let (Some(rc), Some(scalable)) = (rc, dc.or(ud)) else {
        let list = sheet.setting("UCX_TLS").unwrap_or_default();
        let has = if std::ptr::eq(sheet.driver, &crate::drivers::UNKNOWN) { "is known to have" } else { "has" };
        let none = || Error(format!("UCX_TLS={list} names no transport that {} {has}", sheet.driver.name));
        return rc.or(dc).or(ud).ok_or_else(none);
    };
    let unbounded =
        sheet.job.settings.keys().any(|name| name.starts_with("UCX_RC") && name.ends_with("_MAX_NUM_EPS"));
    let most = rc
        .number(sheet, "MAX_NUM_EPS")?
        .or((!unbounded).then_some(256))
        .filter(|_| sheet.version.since(1, 7));
    let endpoints = sheet.number(&["UCX_NUM_EPS"])?.unwrap_or(sheet.job.ranks());
    let other = scalable.name[..2].to_uppercase();
    match most.filter(|most| endpoints > *most) {
        Some(most) => {
            sheet.assume(format!(
                "UCX chooses {other}, as it does above {} unless UCX_TLS allows only RC",
                counted(most, "rank")
            ));
            Ok(scalable)
        }
        None => {
            sheet.assume(format!(
                "UCX chooses RC, the most demanding; it may prefer {other} from some tens of ranks"
            ));
            Ok(rc)
        }
    }
}

fn connect(sheet: &mut Sheet, rc: Interface) -> Result<(), Error> {
    let peers = sheet.job.peers();
    let paths = sheet.number(&["UCX_IB_NUM_PATHS"])?;
    let lanes = (sheet.job.ports * paths.unwrap_or(1))
        .min(sheet.number(&["UCX_MAX_RNDV_RAILS"])?.unwrap_or(2))
        .max(1);
    let qps = rc.pair(sheet)?.times(lanes);
    let each = counted(lanes, "RC QP");
    sheet.add(format!("{} x {each}", counted(peers.remote, "remote peer")), qps.times(peers.remote));
    if !allows(sheet, SHARED_MEMORY) {
        // Open MPI makes an endpoint to every rank of the node at start, the rank itself included.
        sheet.add(format!("{} x {each}", counted(sheet.job.ppn, "local rank")), qps.times(sheet.job.ppn));
    }
    if paths.is_none() && sheet.driver.has_dc {
        sheet.assume(
            "one path a port; NDR and bonded RoCE have two, and twice the RC QPs (UCX_IB_NUM_PATHS=2)",
        );
    }
    Ok(())
}

/// Only the names that this version reads have any effect.
fn cache(sheet: &mut Sheet) -> Result<Cache, Error> {
    let direct = super::has_reg_methods(sheet.version)
        && sheet.setting("UCX_IB_REG_METHODS").is_some_and(|methods| !methods.contains("rcache"));
    if direct || super::has_rcache_enable(sheet.version) && sheet.flag("UCX_RCACHE_ENABLE")? == Some(false) {
        return Ok(Cache { regions: Some(0), bytes: None });
    }
    let (job, names) = (sheet.job, super::bound_names(sheet.version));
    for name in job.settings.keys().filter(|name| name.contains("RCACHE_MAX_")) {
        if !names.is_some_and(|names| names.contains(&name.as_str())) {
            sheet.assume(format!("{name} does nothing in UCX {}", sheet.version));
        }
    }
    let Some([regions, size]) = names else { return Ok(Cache::default()) };
    let regions = sheet.size(&[regions.to_owned()])?.map(|regions| regions.0);
    Ok(Cache { regions, bytes: sheet.size(&[size.to_owned()])? })
}

/// github.com/openucx/ucx: pull request 733 and issue 9902.
#[test]
fn chunks_have_the_published_lengths() {
    let old = Version::new(1, 2);
    assert_eq!(chunk_length(old, 4505, 8256), Bytes(37_193_392));
    assert_eq!(chunk_length(old, 4506, 4224), Bytes(19_033_456));
    assert_eq!(chunk_length(old, 1024, 4160), Bytes(4_259_952));
    assert_eq!(chunk_length(Version::new(1, 16), 4505, 8384), Bytes(39_845_864 + 24));
}
