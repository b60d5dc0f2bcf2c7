//! The lines that describe one adapter.

use pintop_core::evidence::{
    Adapter, DataDirect, Gid, Isolation, LoopbackResult, Object, Port, ProbeEnd,
};

const MOST_ADDRESSES: usize = 6;

/// The parts that are known, with commas between.
pub fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    let known: Vec<String> = parts
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty())
        .collect();
    known.join(", ")
}

/// Some of them may be empty.
pub fn lines(adapter: &Adapter) -> Vec<String> {
    let device = &adapter.device;
    let mut lines = Vec::new();
    for it in &device.ports {
        lines.push(port(adapter, it));
        lines.extend(it.is_active().then(|| gids(it)).into_iter().flatten());
    }
    let probe = adapter
        .probe
        .as_ref()
        .filter(|probe| probe.stop == ProbeEnd::Reached);
    let native = device.driver().and_then(|driver| driver.native);
    lines.push(joined([
        probe.map(|probe| format!("registered {}", probe.registered)),
        device
            .firmware
            .as_ref()
            .map(|version| format!("firmware {version}")),
        native.map(|native| format!("built for {}", native.name)),
        device.isolation.map(isolation),
    ]));
    let table = |object: Object| {
        Some(format!(
            "{}s {}",
            object.short(),
            device.table(object).reading()?
        ))
    };
    lines.push(joined([Object::Mr, Object::Qp, Object::Cq].map(table)));
    lines
}

fn port(adapter: &Adapter, port: &Port) -> String {
    let test = adapter
        .loopbacks
        .iter()
        .find(|test| test.port == port.number);
    let tested = test.and_then(|test| match test.result {
        LoopbackResult::Passed => Some("loopback passed"),
        LoopbackResult::RegisteredOnly => {
            Some("registers memory (no loopback on this kind of device)")
        }
        LoopbackResult::Refused(_) | LoopbackResult::Undelivered(_) => None,
    });
    let state = Some(format!(
        "port {} {}",
        port.number,
        port.state.to_lowercase()
    ));
    match port.is_active() {
        true => joined([
            state,
            Some(format!("{} {}", port.link_layer, port.rate)),
            port.mtu.map(|mtu| format!("MTU {mtu}")),
            tested.map(str::to_owned),
        ]),
        false => joined([
            state,
            Some(port.link_layer.clone()),
            port.physical_state
                .as_ref()
                .map(|it| format!("physical state {it}")),
        ]),
    }
}

/// A line for each address: `GID 2 (RoCE v1), 3 (RoCE v2): 192.0.2.1 on eth0`
fn gids(port: &Port) -> Vec<String> {
    let Some(gids) = &port.gids else {
        return Vec::new();
    };
    let index = |gid: &Gid| match gid.roce_version {
        Some(version) => Some(format!("{} (RoCE v{version})", gid.index)),
        None => Some(gid.index.to_string()),
    };
    let describe = |same: &[Gid]| {
        let address = same[0].address.trim_start_matches("::ffff:");
        let interface = same[0].interface.as_ref().map(|name| format!(" on {name}"));
        format!(
            "  GID {}: {address}{}",
            joined(same.iter().map(index)),
            interface.unwrap_or_default()
        )
    };
    let mut lines: Vec<String> = gids
        .chunk_by(|a, b| a.address == b.address)
        .map(describe)
        .collect();
    if lines.len() > MOST_ADDRESSES + 1 {
        let more = lines.split_off(MOST_ADDRESSES).len();
        lines.push(format!("  and {more} more addresses, which --json lists"));
    }
    lines.extend(gids.is_empty().then(|| "  no GID".into()));
    lines
}

fn isolation(
    Isolation {
        iommu,
        acs,
        data_direct,
    }: Isolation,
) -> String {
    let data_direct = match data_direct {
        Some(DataDirect::SetUp) => ", set up for Data Direct",
        Some(DataDirect::NotSetUp) => ", not set up for Data Direct",
        None => "",
    };
    let acs = match acs {
        Some(true) => "ACS on",
        Some(false) => "ACS off",
        None => "ACS unknown (it takes root, and a PCI bridge that can be seen)",
    };
    format!(
        "IOMMU {}, {acs}{data_direct}",
        iommu.map_or("in an unknown mode", |it| it.mode())
    )
}
