//! A process's regions as text: the total, how far to trust it, and the regions in groups.

use pintop_core::{
    call_path::call_path,
    text::printable,
    units::{Address, Bytes, count, counted},
};
use pintop_node::regions::{
    Agreement, Category, Inventory, Kind, Region, RegionSource, RegionTotals,
};

use super::{
    findings::{BOLD, line},
    obstacle::WordedObstacle,
    table::table,
};

/// The rest of a table is folded into one row.
const MOST_ROWS: usize = 12;
/// So few regions are clearer listed than summarised by size.
const FEW: usize = 10;

pub fn inventory(inventory: &Inventory, all: bool) -> String {
    let is_listed = all || inventory.regions.len() <= FEW;
    let mut blocks = vec![heading(inventory)];
    if inventory.source != RegionSource::Netlink {
        let places = inventory
            .by_mapping()
            .into_iter()
            .map(|(key, tally)| (place(key), tally));
        blocks.push(groups("LIES IN", places.collect(), all));
    }
    if inventory.regions.len() > FEW {
        blocks.push(groups(
            "SIZE",
            inventory
                .by_size()
                .into_iter()
                .map(|tally| (sizes(&tally), tally))
                .collect(),
            true,
        ));
    }
    let devices: Vec<_> = inventory
        .by_device()
        .into_iter()
        .map(|(name, tally)| (name.into(), tally))
        .collect();
    if devices.len() > 1 {
        blocks.push(groups("DEVICE", devices, true));
    }
    blocks.push(groups("REGISTERED BY", inventory.by_site(), all));
    blocks.push(fork_protected(inventory, all));
    if is_listed && !inventory.regions.is_empty() {
        let rows = inventory
            .regions
            .iter()
            .map(|region| row(inventory, region));
        let by = if inventory.sites.is_empty() {
            ""
        } else {
            "REGISTERED BY"
        };
        blocks.push(table(
            0,
            &["ADDRESS", ">LENGTH", "DEVICE", "LIES IN", by],
            rows,
        ));
    } else if !is_listed {
        blocks.push("`--all` lists every region.\n".into());
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn heading(inventory: &Inventory) -> String {
    let Inventory {
        pid,
        pinned,
        locked,
        resident,
        ..
    } = *inventory;
    let rank = inventory
        .rank
        .map(|rank| format!(", rank {rank}"))
        .unwrap_or_default();
    let mut text = format!(
        "{BOLD}pid {pid} ({}{rank}) {}{BOLD:#}\n",
        printable(&inventory.command),
        holds(inventory)
    );
    if inventory.source == RegionSource::None
        && inventory.regions.is_empty()
        && (pinned + locked).0 == 0
    {
        return text;
    }
    let source = match inventory.source {
        RegionSource::Trace => "the table of the `pintop run` that it is under",
        RegionSource::Memory => "libibverbs' records in its memory, read while it ran",
        RegionSource::Pause => "the kernel, asked while the process was paused",
        RegionSource::Netlink => "netlink, which has lengths but no addresses",
        RegionSource::None => "/proc; it has no RDMA device open",
    };
    text += &line("source", source);
    let verdict = match inventory.check.status {
        Agreement::AddsUp => "adds up",
        Agreement::Changing => "does not add up",
        Agreement::Mismatch => "DOES NOT ADD UP",
        Agreement::Unchecked => "not checked",
    };
    text += &line("check", &format!("{verdict}: {}", inventory.check.text));
    let is_miscounted = inventory
        .mr_count
        .is_some_and(|n| n.value != inventory.count(Kind::Mr));
    if inventory.check.status == Agreement::Mismatch && is_miscounted {
        let instead = match inventory.source {
            RegionSource::Memory => "; if it stays so, use --pause",
            _ => "",
        };
        text += &line(
            "you can",
            &format!("try again, since a busy process is caught mid-change{instead}"),
        );
    }
    let total = inventory.pinned_total();
    if let Some(unique) = total
        .unique
        .filter(|unique| *unique < total.charged && inventory.source != RegionSource::Netlink)
    {
        let twice = total.charged - unique;
        text += &line(
            "overlap",
            &format!("{unique} is unique; {twice} is charged again for the same pages"),
        );
    }
    if pinned > resident {
        text += &line(
            "resident",
            &format!("{resident}; pinned is a charge, not physical memory"),
        );
    }
    for obstacle in &inventory.obstacles {
        let obstacle = WordedObstacle::new(obstacle, inventory.pid);
        text += &(line("because", &obstacle.reason) + &line("you can", &obstacle.remedy));
    }
    text
}

/// `has 56 MiB pinned in 5 MRs and 2 io_uring buffers, and 1 MiB locked`
fn holds(inventory: &Inventory) -> String {
    let found = |kind, noun| {
        Some(inventory.count(kind))
            .filter(|n| *n > 0)
            .map(|n| counted(n, noun))
    };
    let by_kernel = || {
        inventory
            .mr_count
            .filter(|n| n.value > 0)
            .map(|n| format!("{n} MRs"))
    };
    // The charge is the kernel's, so its own count goes with it where that is exact.
    let is_exact = inventory.mr_count.is_some_and(|n| n.is_exact());
    let regions = inventory
        .mr_count
        .filter(|n| is_exact && n.value > 0)
        .map(|n| counted(n.value, "MR"));
    let parts = [
        regions.or_else(|| found(Kind::Mr, "MR")).or_else(by_kernel),
        found(Kind::IoUring, "io_uring buffer"),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    let pinned = match (inventory.pinned, parts.join(" and ")) {
        (Bytes(0), parts) if parts.is_empty() => "nothing pinned".into(),
        (pinned, parts) if parts.is_empty() => format!("{pinned} pinned"),
        (pinned, parts) => format!("{pinned} pinned in {parts}"),
    };
    let locked = Some(inventory.locked)
        .filter(|bytes| bytes.0 > 0)
        .map(|bytes| format!(", and {bytes} locked"));
    format!("has {pinned}{}", locked.unwrap_or_default())
}

fn groups(title: &str, mut groups: Vec<(String, RegionTotals)>, all: bool) -> String {
    if groups.is_empty() {
        return String::new();
    }
    let rest = groups.split_off(if all || groups.len() <= MOST_ROWS {
        groups.len()
    } else {
        MOST_ROWS - 1
    });
    let row = |(name, tally): (String, RegionTotals)| {
        let unique = tally.unique.map_or("?".into(), |bytes| bytes.to_string());
        vec![count(tally.count), tally.charged.to_string(), unique, name]
    };
    let others = (!rest.is_empty()).then(|| {
        let (regions, charged) = rest.iter().fold((0, Bytes(0)), |(n, bytes), (_, t)| {
            (n + t.count, bytes + t.charged)
        });
        vec![
            count(regions),
            charged.to_string(),
            String::new(),
            format!("({} others)", rest.len()),
        ]
    });
    table(
        0,
        &[">REGIONS", "> CHARGED", ">  UNIQUE", title],
        groups.into_iter().map(row).chain(others),
    )
}

fn place(
    Category {
        kind,
        is_dmabuf,
        mapping,
        path,
    }: Category,
) -> String {
    let mapping = match mapping {
        _ if is_dmabuf => "dma-buf (not charged)".into(),
        Some(pintop_core::evidence::MemoryKind::Unmapped) => "unmapped since".into(),
        Some(mapping) => mapping.to_string(),
        None => "?".into(),
    };
    let by = match kind {
        Kind::Mr => "",
        Kind::IoUring => " (io_uring)",
        Kind::Mlock => " (mlock)",
    };
    format!(
        "{mapping}{}{by}",
        path.map(|path| format!(" {path}")).unwrap_or_default()
    )
}

fn sizes(tally: &RegionTotals) -> String {
    match (tally.shortest.to_string(), tally.longest.to_string()) {
        (shortest, longest) if shortest == longest => shortest,
        (shortest, longest) => format!("{shortest} to {longest}"),
    }
}

fn site(inventory: &Inventory, index: usize) -> String {
    call_path(inventory.sites.get(index).map_or(&[], Vec::as_slice))
}

fn row(inventory: &Inventory, region: &Region) -> Vec<String> {
    vec![
        match (region.address, region.dmabuf_offset) {
            (Some(address), _) => address.to_string(),
            (None, Some(offset)) => format!("offset {:#x}", offset.0),
            (None, None) => "?".into(),
        },
        count(region.length.0),
        region.device.as_deref().unwrap_or("-").into(),
        place(region.into()),
        region
            .site
            .map(|index| site(inventory, index))
            .unwrap_or_default(),
    ]
}

fn fork_protected(inventory: &Inventory, all: bool) -> String {
    let ranges = &inventory.fork_protected;
    if ranges.is_empty() {
        return String::new();
    }
    let total: Bytes = ranges
        .iter()
        .map(|range| Bytes(range.end - range.start))
        .sum();
    let shown = ranges
        .iter()
        .take(if all { ranges.len() } else { MOST_ROWS });
    let rows = shown.map(|range| {
        vec![
            Address(range.start).to_string(),
            count(range.end - range.start),
        ]
    });
    let ranges = counted(ranges.len() as u64, "range");
    format!("Fork protection marks {total} in {ranges}, which probably hold the regions:\n")
        + &table(0, &["ADDRESS", ">LENGTH"], rows)
}
